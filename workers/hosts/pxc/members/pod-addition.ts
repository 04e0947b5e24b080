import type { MemberInput } from "../../../agent/protocol/member-report.ts";
import type { EnvVar, Mount } from "../../../platform/kubernetes/agent-pod.ts";

/** What one capability adds to a StatefulSet's pods. Any change of it restarts them. */
export interface PodAddition {
  /** Mounts of the main container. One with a `source` also adds its volume. */
  mounts?: Mount[];
  env?: EnvVar[];
  /** More fields of the main container, such as probes. */
  container?: object;
  /** More fields of a member's init container. */
  init?: object;
  /** For a proxy's pod. */
  initContainers?: object[];
  sidecars?: object[];
  volumes?: object[];
  /** More claim templates. They count only when the StatefulSet is made. */
  claims?: object[];
  annotations?: Record<string, string>;
  /** For a member's entrypoint. */
  input?: Partial<MemberInput>;
}

/** Lists are joined. Elsewhere the later addition wins. */
export function joinAdditions(additions: PodAddition[]): Required<PodAddition> {
  return {
    mounts: additions.flatMap(({ mounts }) => mounts ?? []),
    env: additions.flatMap(({ env }) => env ?? []),
    container: merge(additions.map(({ container }) => container)),
    init: merge(additions.map(({ init }) => init)),
    initContainers: additions.flatMap(({ initContainers }) => initContainers ?? []),
    sidecars: additions.flatMap(({ sidecars }) => sidecars ?? []),
    volumes: additions.flatMap(({ volumes }) => volumes ?? []),
    claims: additions.flatMap(({ claims }) => claims ?? []),
    annotations: merge(additions.map(({ annotations }) => annotations)),
    input: merge(additions.map(({ input }) => input)),
  };
}

function merge<T extends object>(objects: (T | undefined)[]): T {
  const entries = objects.flatMap((object) => Object.entries(object ?? {}));
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as T;
}
