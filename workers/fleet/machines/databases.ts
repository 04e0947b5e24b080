import type { DatabaseRef } from "../../../shared/database/kinds.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { type Pod, podKind, statefulSetKind } from "../../../shared/resources/workloads.ts";
import { CRUNCHY_LABEL } from "../../hosts/crunchy/cluster-object.ts";
import { INSTANCE_LABEL } from "../../hosts/crunchy/crunchy.ts";
import { ARCHIVER_LABEL } from "../../platform/kubernetes/deployment-archivers.ts";
import { selectorOf } from "../../platform/kubernetes/marks.ts";
import { hasEnded } from "../../platform/kubernetes/pod-state.ts";

/** A database of the workload cluster, and where its pods are. */
export interface Placed extends DatabaseRef {
  members: { name: string; node: string; ready: boolean }[];
}

const PXC_MEMBERS = "app.kubernetes.io/name=percona-xtradb-cluster,app.kubernetes.io/component=pxc";

export async function mysqlDatabases(workload: KubeClient): Promise<Placed[]> {
  const pods = await workload.list(podKind, { labelSelector: PXC_MEMBERS });
  return group(pxcClusterKind.kind, pods, "app.kubernetes.io/instance");
}

/** The archivers' pods, each grouped as if they were the members of its database. */
export async function archivers(workload: KubeClient): Promise<Placed[]> {
  return group(pxcClusterKind.kind, await workload.list(podKind, { labelSelector: ARCHIVER_LABEL }), ARCHIVER_LABEL);
}

/** Percona's clusters, Crunchy's, and the StatefulSets that a BackupPolicy names, whoever runs them. */
export async function allDatabases(workload: KubeClient): Promise<Placed[]> {
  const [mysql, instances, sets] = await Promise.all([
    mysqlDatabases(workload),
    workload.list(podKind, { labelSelector: INSTANCE_LABEL }),
    protectedStatefulSets(workload),
  ]);
  return [...mysql, ...group(postgresClusterKind.kind, instances, `${CRUNCHY_LABEL}cluster`), ...sets];
}

async function protectedStatefulSets(workload: KubeClient): Promise<Placed[]> {
  const databases: Placed[] = [];
  for (const { metadata, spec } of await workload.list(backupPolicyKind)) {
    if (spec?.targetRef.kind !== statefulSetKind.kind) continue;
    const id = { namespace: metadata.namespace, name: spec.targetRef.name };
    const set = await workload.get(statefulSetKind, id);
    if (!set) continue;
    const labelSelector = selectorOf(set.spec.selector.matchLabels ?? {});
    const pods = await workload.list(podKind, { namespace: id.namespace, labelSelector });
    const own = pods.filter((pod) => pod.metadata.ownerReferences?.some(({ uid }) => uid === set.metadata.uid));
    databases.push({ kind: statefulSetKind.kind, ...id, members: own.flatMap(memberOf) });
  }
  return databases;
}

function group(kind: string, pods: readonly Pod[], nameLabel: string): Placed[] {
  const databases = new Map<string, Placed>();
  for (const pod of pods) {
    const { namespace, labels } = pod.metadata;
    const name = labels?.[nameLabel];
    if (!name) continue;
    const database = databases.get(`${namespace}/${name}`) ?? { kind, namespace, name, members: [] };
    database.members.push(...memberOf(pod));
    databases.set(`${namespace}/${name}`, database);
  }
  return [...databases.values()];
}

function memberOf(pod: Pod): Placed["members"] {
  const { metadata, spec, status } = pod;
  if (!spec.nodeName || hasEnded(pod)) return [];
  const ready = !metadata.deletionTimestamp && findCondition(status?.conditions, "Ready")?.status === "True";
  return [{ name: metadata.name, node: spec.nodeName, ready }];
}
