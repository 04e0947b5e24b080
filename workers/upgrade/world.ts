import { findPolicy } from "../../shared/database/policy.ts";
import { messageOf } from "../../shared/errors.ts";
import { upgradeKind } from "../../shared/resources/pg-upgrade.ts";
import { postgresClusterKind } from "../../shared/resources/postgres-cluster.ts";
import { statefulSetKind } from "../platform/kubernetes/workloads.ts";
import type { PostgresTarget } from "../platform/postgres-pods.ts";
import type { World } from "./gate.ts";
import type { PodPlan, UpgradeRun } from "./notes.ts";

/** Reads what `spec.postgresClusterName` names. */
export async function observe(run: UpgradeRun): Promise<World> {
  const pods = run.services.platform.postgresPods;
  try {
    const cluster = await findTarget(run);
    if (!cluster || !pods) return { cluster };
    const taskImage = run.object.spec?.image ?? pods.defaultImage;
    return { cluster, pods: { ...(await pods.instances(cluster)), taskImage, defaultImage: pods.defaultImage } };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

/** A PostgresCluster, or else, for our own kind, a StatefulSet that has a policy. */
async function findTarget({ services, object }: UpgradeRun): Promise<PostgresTarget | undefined> {
  const { kube, platform } = services;
  const id = { namespace: object.metadata.namespace, name: object.spec?.postgresClusterName ?? "" };
  const cluster = await kube.get(postgresClusterKind, id);
  if (!platform.postgresPods || (!cluster && object.kind !== upgradeKind.kind)) return cluster;
  const policy = await findPolicy(kube, { kind: cluster?.kind ?? statefulSetKind.kind, ...id });
  const connection = policy?.spec?.connection;
  return cluster ? { ...cluster, connection } : policy && platform.postgresPods.findStatefulSet(id, connection);
}

/** `toImage` is what the cluster is to run afterwards; null leaves that to its operator. */
export function podPlanOf(
  { cluster, pods }: World,
  { from, to }: { from: number; to: number },
  toImage: string | null | undefined,
): PodPlan | undefined {
  if (!cluster || !pods?.primary) return undefined;
  const { connection, statefulSets, spec } = cluster;
  return {
    primary: pods.primary,
    replicas: pods.replicas,
    connection,
    images: toImage === undefined ? undefined : { [from]: spec?.image ?? null, [to]: toImage },
    sizes: statefulSets && Object.fromEntries(statefulSets.map((set) => [set.metadata.name, set.spec.replicas])),
  };
}
