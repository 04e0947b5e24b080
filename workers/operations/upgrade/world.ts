import { findPolicy } from "../../../shared/database/policy.ts";
import { messageOf } from "../../../shared/errors.ts";
import { TO_POSTGRES_IMAGE } from "../../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { UPGRADE_KINDS, upgradeKind } from "../../../shared/resources/operations/upgrade.ts";
import { statefulSetKind } from "../../../shared/resources/workloads.ts";
import type { Instances, PostgresTarget } from "../../hosts/postgres/contract.ts";
import { recordedProgress } from "../../runtime/progress-record.ts";
import type { Plan, PodPlan, UpgradeNotes, UpgradeRun } from "./notes.ts";

/** Reads what `spec.postgresClusterName` names. */
export async function observe(run: UpgradeRun): Promise<World> {
  const pods = run.services.hosts.postgresPods;
  try {
    const cluster = await findTarget(run);
    if (!cluster || !pods) return { cluster };
    const { image, toPostgresImage, toPostgresVersion = 0 } = run.object.spec ?? {};
    const undone = await undonePlan(run);
    const { defaultImage } = pods;
    const images = {
      defaultImage,
      taskImage: image ?? undone?.taskImage ?? defaultImage,
      toImage:
        toPostgresImage ?? run.object.metadata.annotations?.[TO_POSTGRES_IMAGE] ?? undone?.images?.[toPostgresVersion],
    };
    return { cluster, pods: { ...(await pods.instances(cluster)), ...images, unfit: pods.unfitness(cluster) } };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

/** A PostgresCluster, or else, for our own kind, a StatefulSet that has a policy. */
async function findTarget({ services, object }: UpgradeRun): Promise<PostgresTarget | undefined> {
  const { kube, hosts } = services;
  const id = { namespace: object.metadata.namespace, name: object.spec?.postgresClusterName ?? "" };
  const cluster = await kube.get(postgresClusterKind, id);
  if (!hosts.postgresPods || (!cluster && object.kind !== upgradeKind.kind)) return cluster;
  const policy = await findPolicy(kube, { kind: cluster?.kind ?? statefulSetKind.kind, ...id });
  const connection = policy?.spec?.connection;
  return cluster ? { ...cluster, connection } : policy && hosts.postgresPods.findStatefulSet(id, connection);
}

/** An undo takes its images from the upgrade that it undoes, unless it names its own. */
async function undonePlan({ services, object }: UpgradeRun): Promise<PodPlan | undefined> {
  const name = object.spec?.undo?.upgradeName;
  if (!name) return undefined;
  for (const kind of UPGRADE_KINDS) {
    const undone = await services.kube.get(kind, { namespace: object.metadata.namespace, name });
    const { plan }: Partial<UpgradeNotes> = (undone && (await recordedProgress(services.kube, undone))?.notes) ?? {};
    // A dry run names images that nobody has permitted.
    if (plan && !plan.dryRun && plan.cluster.name === object.spec?.postgresClusterName) return plan.pods;
  }
  return undefined;
}

export function podPlanOf(
  { cluster, pods }: World,
  { from, to, driven }: Pick<Plan, "from" | "to" | "driven">,
  { metadata, priorityClassName }: PodPlan["options"] = {},
): PodPlan | undefined {
  if (!cluster || !pods?.primary) return undefined;
  const { connection, statefulSets, spec } = cluster;
  return {
    primary: pods.primary,
    replicas: pods.replicas,
    connection,
    taskImage: pods.taskImage,
    options: { metadata, priorityClassName },
    images: driven && pods.toImage !== undefined ? { [from]: spec?.image ?? null, [to]: pods.toImage } : undefined,
    sizes: statefulSets && Object.fromEntries(statefulSets.map((set) => [set.metadata.name, set.spec.replicas])),
  };
}

/** The outcome of reading the upgrade's cluster. */
export interface World {
  cluster?: PostgresTarget;
  /** Where PostgreSQL runs in pods. */
  pods?: Instances & {
    /** Absent if tasks are to run in the cluster's own. */
    taskImage?: string;
    defaultImage?: string;
    unfit?: string;
    /** What the cluster is to run afterwards. Null leaves that to its operator. */
    toImage?: string | null;
  };
  error?: string;
}
