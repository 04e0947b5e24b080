import type { Kind } from "../../../shared/kube/kube-client.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { isDryRun } from "../../../shared/resources/operations/rehearsal.ts";
import type { Upgrade } from "../../../shared/resources/operations/upgrade.ts";
import { statefulSetKind } from "../../../shared/resources/workloads.ts";
import type { PostgresTarget } from "../../hosts/postgres/contract.ts";
import { claimDatabase, releaseDatabase } from "../../runtime/database-lease.ts";
import { CONTINUE, type Outcome, wait } from "../../runtime/step.ts";
import { warnOfUnservedFields } from "../../runtime/unserved-fields.ts";
import { findCluster } from "./cluster.ts";
import { type Hold, holdOf, isDriven } from "./gate.ts";
import type { Plan, UpgradeRun, UpgradeStep } from "./notes.ts";
import { needingPermission, retiringName, takingPermission, usingPermission } from "./permission.ts";
import { observe, podPlanOf, type World } from "./world.ts";

const SERVED_FIELDS = [
  "postgresClusterName",
  "fromPostgresVersion",
  "toPostgresVersion",
  "jobs",
  "transferMethod",
  "undo",
];
const POD_FIELDS = [
  "image",
  "imagePullPolicy",
  "imagePullSecrets",
  "metadata",
  "resources",
  "affinity",
  "tolerations",
  "priorityClassName",
];
const HOLD_RECHECK_MS = 5000;

/** Waits, for as long as it takes, until the upgrade may begin and has the database to itself. */
export const awaitPermission: UpgradeStep = {
  name: "await-permission",
  state: "Waiting",
  deadlineSeconds: Number.POSITIVE_INFINITY,
  cancellable: true,
  async run(run) {
    if (run.notes.plan) return usePermission(run);
    await warnOfUnservedFields(run, servedFields(run));
    const first = await observe(run);
    const taking = first.cluster && needingPermission(run.object, first) && takingPermission(run.object, first.cluster);
    if (first.cluster && taking) await annotateCluster(run, first.cluster, taking);
    const early = holdOf(run.object, first);
    if (early) return held(run, early);
    const target = { ...databaseOf(run), kind: first.cluster?.kind ?? postgresClusterKind.kind };
    // The cluster's annotation permits this upgrade alone. An older one cannot begin, so to wait for it is to wait for ever.
    const claim = await claimDatabase(run, target, () => false);
    if (claim.next !== "continue") return claim;
    // The last holder may have changed the cluster since it was read.
    const world = await observe(run);
    const hold = holdOf(run.object, world);
    if (hold) return held(run, hold);
    const permitted = needingPermission(run.object, world) !== undefined;
    await run.note({ plan: { ...planOf(run.object, world), permitted } });
    return usePermission(run);
  },
};

async function usePermission(run: UpgradeRun): Promise<Outcome> {
  const cluster = run.notes.plan?.permitted ? await findCluster(run) : undefined;
  const using = cluster && usingPermission(run.object, cluster);
  if (using) await annotateCluster(run, cluster, using);
  return CONTINUE;
}

/** At the end, since a repeat of the request that began it may have put the permission back. */
export async function closePermission(run: UpgradeRun): Promise<void> {
  await usePermission(run);
  const { permitted, dryRun } = run.notes.plan ?? {};
  const cluster = permitted && !dryRun && !run.progress.failure ? await findCluster(run) : undefined;
  const retiring = cluster && retiringName(run.object, cluster);
  if (retiring) await annotateCluster(run, cluster, retiring);
}

/** Has a conflict if the cluster changed after it was read. */
async function annotateCluster(run: UpgradeRun, cluster: PostgresTarget, annotations: object): Promise<void> {
  const kind: Kind = cluster.statefulSets ? statefulSetKind : postgresClusterKind;
  const { resourceVersion } = cluster.metadata;
  await run.services.kube.patch(kind, cluster.metadata, { metadata: { resourceVersion, annotations } });
}

/** The database whose Lease this upgrade takes. */
export function databaseOf({ notes, object }: UpgradeRun): { kind: string; name: string } {
  const kind = notes.plan?.cluster.kind ?? postgresClusterKind.kind;
  return { kind, name: notes.plan?.cluster.name ?? object.spec?.postgresClusterName ?? "" };
}

async function held(run: UpgradeRun, { reason, message }: Hold): Promise<Outcome> {
  if (reason !== "PGClusterErrorWhenObservingWorld") {
    for (const { kind } of [postgresClusterKind, statefulSetKind])
      await releaseDatabase(run, { ...databaseOf(run), kind });
  }
  return wait(reason, message, HOLD_RECHECK_MS);
}

function servedFields({ services, object }: UpgradeRun): string[] {
  if (!services.hosts.postgresPods) return SERVED_FIELDS;
  return [...SERVED_FIELDS, ...POD_FIELDS, ...(isDriven(object) ? ["toPostgresImage"] : [])];
}

function planOf(upgrade: Upgrade, world: World): Plan {
  const { kind, metadata, spec } = world.cluster as PostgresCluster;
  const { fromPostgresVersion: from = 0, toPostgresVersion: to = 0, transferMethod, jobs } = upgrade.spec ?? {};
  return {
    cluster: { kind, name: metadata.name, uid: metadata.uid },
    from,
    to,
    method: transferMethod ?? "Link",
    jobs: jobs || 1,
    driven: isDriven(upgrade),
    online: !spec?.shutdown,
    dryRun: isDryRun(upgrade) || undefined,
    undoes: upgrade.spec?.undo?.upgradeName,
    pods: podPlanOf(world, { from, to, driven: isDriven(upgrade) }, upgrade.spec),
  };
}
