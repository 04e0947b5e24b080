import type { KubeClient, KubeObject } from "../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../shared/resources/pxc-cluster.ts";
import { membersName } from "../platform/kubernetes/names.ts";
import { statefulSetKind } from "../platform/kubernetes/workloads.ts";
import { digestOf, isOurs } from "../platform/kubernetes/write-object.ts";
import type { MembersWarning } from "../platform/platform.ts";

/** A list that Refloat 0.1 ignored, and that could lock out the clients of a cluster which it ran. */
interface List {
  field: string;
  /** On the members' StatefulSet: `applied`, or a digest of the list that is held back. */
  mark: string;
  /** On a cluster: "true" applies the list. */
  apply: string;
  reason: string;
  effect: string;
  entries(cluster: PxcCluster): object[];
}

const APPLIED = "applied";

export const USERS: List = {
  field: "spec.users",
  mark: "refloat.dev/listed-users",
  apply: "refloat.dev/apply-users",
  reason: "UsersDeferred",
  effect: "replaces the passwords of accounts with those names",
  entries: ({ spec }) => spec?.users ?? [],
};

export const REPLICA_CHANNELS: List = {
  field: "spec.pxc.replicationChannels",
  mark: "refloat.dev/replication-channels",
  apply: "refloat.dev/apply-replication-channels",
  reason: "ReplicationDeferred",
  effect: "makes the cluster a read-only replica",
  entries: ({ spec }) => spec?.pxc?.replicationChannels?.filter(({ isSource }) => !isSource) ?? [],
};

/** The marks for the members' StatefulSet. A list is held back until the user changes it, or asks for it. */
export function deferredLists(
  cluster: PxcCluster,
  members: KubeObject | undefined,
): { record: Record<string, string>; warnings: MembersWarning[] } {
  const record: Record<string, string> = {};
  const warnings: MembersWarning[] = [];
  for (const list of [USERS, REPLICA_CHANNELS]) {
    const { field, mark, apply, reason, effect } = list;
    record[mark] = markOf(list, cluster, members);
    if (record[mark] === APPLIED) continue;
    const message = `The members were started by a Refloat that gave no effect to ${field}, and it still has none. Applying it ${effect}. To do so, change it or set the cluster's annotation ${apply} to "true".`;
    warnings.push({ reason, message, once: members?.metadata.annotations?.[mark] ? undefined : reason.toLowerCase() });
  }
  return { record, warnings };
}

/** The list has entries, and they are not held back. */
export async function isInForce(kube: KubeClient, cluster: PxcCluster, list: List): Promise<boolean> {
  if (list.entries(cluster).length === 0) return false;
  const { namespace, name } = cluster.metadata;
  return markOf(list, cluster, await kube.get(statefulSetKind, { namespace, name: membersName(name) })) === APPLIED;
}

function markOf(list: List, cluster: PxcCluster, members: KubeObject | undefined): string {
  const entries = list.entries(cluster);
  const isWanted = cluster.metadata.annotations?.[list.apply] === "true";
  if (!members || !isOurs(members) || entries.length === 0 || isWanted) return APPLIED;
  const digest = digestOf(entries);
  return (members.metadata.annotations?.[list.mark] ?? digest) === digest ? digest : APPLIED;
}
