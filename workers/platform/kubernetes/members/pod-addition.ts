import type { MemberInput } from "../../../agent/member/report.ts";
import type { EnvVar, Mount } from "../agent-pod.ts";

/** What one capability adds to a StatefulSet's pods. Any change of it restarts them. */
export interface PodAddition {
  /** For the main container. One with a `source` also adds its volume. */
  mounts?: Mount[];
  env?: EnvVar[];
  /** More fields of the main container, such as probes. */
  container?: object;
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
    container: Object.assign({}, ...additions.map(({ container }) => container)),
    sidecars: additions.flatMap(({ sidecars }) => sidecars ?? []),
    volumes: additions.flatMap(({ volumes }) => volumes ?? []),
    claims: additions.flatMap(({ claims }) => claims ?? []),
    annotations: Object.assign({}, ...additions.map(({ annotations }) => annotations)),
    input: Object.assign({}, ...additions.map(({ input }) => input)),
  };
}
