import {
  lastSeenOf,
  layoutOf,
  type ProtectedSet,
  type Sizes,
  scaledDownOf,
  serverContainer,
} from "../../../shared/database/readers/protected-set.ts";
import { podNames, setOfPod } from "../../../shared/database/readers/stateful-set.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { SecretRef } from "../../../shared/kube/secret-ref.ts";
import { timelinePrefix } from "../../../shared/recovery/timeline-id.ts";
import { FIRST_MEMBER_ONLY, KEEP_STOPPED, OPERATION } from "../../../shared/resources/annotations.ts";
import type { Pod, StatefulSet } from "../../../shared/resources/workloads.ts";
import type { MembersView } from "../host.ts";
import { type Instance, requireSet } from "../postgres/instance.ts";
import { podMembers, podsOf } from "./pod-members.ts";
import { withShownAuthority } from "./shown-authority.ts";

/* The members of a database in StatefulSets are its pods. The primary is member 0, whichever pod that is. */

export function setsOf({ source, replicaSets }: ProtectedSet): StatefulSet[] {
  return [source, ...replicaSets];
}

export function presentSizes(database: ProtectedSet): Sizes {
  return Object.fromEntries(
    setsOf(database).map(({ metadata, spec }) => [
      metadata.name,
      { replicas: spec.replicas, start: spec.ordinals?.start },
    ]),
  );
}

/** The sizes from before a restore, for as long as that has the database scaled down or its replicas held back. */
export function heldSizes(database: ProtectedSet): Sizes | undefined {
  const { [OPERATION]: operation, [FIRST_MEMBER_ONLY]: alone } = database.metadata.annotations ?? {};
  const sizes = scaledDownOf(database)?.sizes;
  const isShifted = Object.entries(presentSizes(database)).some(([name, { start }]) => start !== sizes?.[name]?.start);
  return operation || (alone && (database.members.size <= 1 || isShifted)) ? sizes : undefined;
}

/** The sizes that the database is meant to run at, also while a restore or a person has scaled it down. */
export function usualSizes(database: ProtectedSet): Sizes {
  const { metadata, paused } = database;
  const held = heldSizes(database);
  const present = presentSizes(database);
  if (held || !paused) return { ...present, ...held };
  return { ...present, [metadata.name]: { ...present[metadata.name], replicas: 1 }, ...lastSeenOf(database).sizes };
}

/** The pods' names by member. */
export function memberNames(database: ProtectedSet, primary = lastSeenOf(database).primary): string[] {
  const sizes = usualSizes(database);
  const names = setsOf(database).flatMap((set) => {
    const { replicas = 0, start = 0 } = sizes[set.metadata.name] ?? {};
    return podNames(set, replicas, start);
  });
  return names.sort((a, b) => Number(b === primary) - Number(a === primary));
}

export async function podsOfAll(kube: KubeClient, database: ProtectedSet): Promise<Pod[]> {
  return (await Promise.all(setsOf(database).map((set) => podsOf(kube, set)))).flat();
}

export function instanceOf(database: ProtectedSet, podName: string): Instance {
  const set = requireSet(setOfPod(setsOf(database), podName), podName);
  return { set, podName, container: serverContainer(database, set) };
}

export function refuseUnfit({ replicated }: ProtectedSet): void {
  if (replicated.unfit) throw new Refusal("StatefulSetUnfit", replicated.unfit);
}

/** A caller that `tunnels` to the members through the API server need not learn their certificates first. */
export async function observeMembers(
  kube: KubeClient,
  database: ProtectedSet,
  { tunnels = false } = {},
): Promise<MembersView> {
  refuseUnfit(database);
  const { metadata, connection, passwords, replicated } = database;
  const names = memberNames(database);
  const stopping = metadata.annotations?.[KEEP_STOPPED] ? scaledDownOf(database)?.pods : undefined;
  const pods = (await podsOfAll(kube, database)).filter((pod) => stopping?.includes(pod.metadata.uid) ?? true);
  const authority = layoutOf(database).authority(database.source, serverContainer(database), connection);
  // PostgreSQL's sign-in never gives the password away.
  const mustLook = database.family === "mysql" && !authority && !tunnels;
  const members = await Promise.all(
    pods.map(async (pod) => {
      const { name } = pod.metadata;
      const { container } = instanceOf(database, name);
      const [found] = await podMembers(kube, [pod], {
        container: container.name,
        port: layoutOf(database).port(container, connection),
      });
      if (!found) return [];
      const member = mustLook ? await withShownAuthority(kube, pod, container.name, found) : found;
      // A pod that is being scaled away comes last.
      return { ...member, ordinal: names.includes(name) ? names.indexOf(name) : names.length };
    }),
  );
  const password = passwords[replicated.user] as SecretRef;

  return {
    members: members.flat().sort((a, b) => a.ordinal - b.ordinal),
    names,
    wanted: database.members.size,
    host: `${metadata.name}.${metadata.namespace}`,
    secretName: password.secretName,
    authority: authority && { secretName: authority.name, secretKey: authority.key, optional: true },
    replicated: {
      password,
      replicated: { user: replicated.user, database: timelinePrefix(metadata), alone: names.length <= 1 },
    },
  };
}
