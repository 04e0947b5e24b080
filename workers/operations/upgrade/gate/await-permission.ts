import { readOnline } from "../../../../shared/resources/operations/online.ts";
import { isDryRun } from "../../../../shared/resources/operations/rehearsal.ts";
import type { Upgrade } from "../../../../shared/resources/operations/upgrade.ts";
import type { PostgresDatabase } from "../../../hosts/postgres/contract.ts";
import { postgresHostOf } from "../../../hosts/postgres-host-of.ts";
import { claimDatabase, releaseDatabase } from "../../../runtime/database-lease.ts";
import { CONTINUE, type Outcome, wait } from "../../../runtime/step.ts";
import { warnOfUnservedFields } from "../../../runtime/unserved-fields.ts";
import { databaseOf, findDatabase, plannedHost } from "../database.ts";
import type { Plan, UpgradeRun, UpgradeStep } from "../notes.ts";
import { type Hold, holdOf, isDriven } from "./holds.ts";
import { needingPermission, retiringName, takingPermission, usingPermission } from "./permission.ts";
import { type Survey, survey } from "./survey.ts";

const SERVED_FIELDS = [
  "postgresClusterName",
  "fromPostgresVersion",
  "toPostgresVersion",
  "jobs",
  "transferMethod",
  "undo",
  "online",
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
    const first = await survey(run);
    const taking =
      first.database && needingPermission(run.object, first) && takingPermission(run.object, first.database);
    if (first.database && taking) await annotateDatabase(run, first.database, taking);
    const early = holdOf(run.object, first);
    if (early) return held(run, early);
    const target = { ...databaseOf(run), kind: (first.database as PostgresDatabase).kind };
    // No older upgrade goes first: the database's annotation permits only this one, so the others cannot begin.
    const claim = await claimDatabase(run, target, () => false);
    if (claim.next !== "continue") return claim;
    // The last holder may have changed the database since it was read.
    const found = await survey(run);
    const hold = holdOf(run.object, found);
    if (hold) return held(run, hold);
    const permitted = needingPermission(run.object, found) !== undefined;
    await run.note({ plan: { ...planOf(run.object, found), permitted } });
    return usePermission(run);
  },
};

async function usePermission(run: UpgradeRun): Promise<Outcome> {
  const database = run.notes.plan?.permitted ? await findDatabase(run) : undefined;
  const using = database && usingPermission(run.object, database);
  if (using) await annotateDatabase(run, database, using);
  return CONTINUE;
}

/** Uses the permission up again at the end, since a repeated request for this upgrade may have put it back. */
export async function closePermission(run: UpgradeRun): Promise<void> {
  await usePermission(run);
  const { permitted, dryRun } = run.notes.plan ?? {};
  const database = permitted && !dryRun && !run.progress.failure ? await findDatabase(run) : undefined;
  const retiring = database && retiringName(run.object, database);
  if (retiring) await annotateDatabase(run, database, retiring);
}

/** Has a conflict if the database changed after it was read. */
async function annotateDatabase(run: UpgradeRun, database: PostgresDatabase, annotations: object): Promise<void> {
  const { kind } = postgresHostOf(run.services, database.kind);
  const { resourceVersion } = database.metadata;
  await run.services.kube.patch(kind, database.metadata, { metadata: { resourceVersion, annotations } });
}

async function held(run: UpgradeRun, { reason, message }: Hold): Promise<Outcome> {
  if (reason !== "PGClusterErrorWhenObservingWorld") {
    for (const { kind } of run.services.hosts.postgres(run.services.kube))
      await releaseDatabase(run, { ...databaseOf(run), kind: kind.kind });
  }
  return wait(reason, message, HOLD_RECHECK_MS);
}

function servedFields(run: UpgradeRun): string[] {
  if (!plannedHost(run).pods) return SERVED_FIELDS;
  return [...SERVED_FIELDS, ...POD_FIELDS, ...(isDriven(run.object) ? ["toPostgresImage"] : [])];
}

function planOf(upgrade: Upgrade, { database, pods }: Survey): Plan {
  const { kind, metadata, paused, members, connection, sizes } = database as PostgresDatabase;
  const { fromPostgresVersion: from = 0, toPostgresVersion: to = 0, transferMethod, jobs, online } = upgrade.spec ?? {};
  const { primary, replicas = [], taskImage, toImage } = pods ?? {};
  const driven = isDriven(upgrade);
  const options = { metadata: upgrade.spec?.metadata, priorityClassName: upgrade.spec?.priorityClassName };
  const images = driven && toImage !== undefined ? { [from]: members.image ?? null, [to]: toImage } : undefined;
  return {
    cluster: { kind, name: metadata.name, uid: metadata.uid },
    from,
    to,
    // An online upgrade links the files of its own copy.
    method: (!online && transferMethod) || "Link",
    jobs: jobs || 1,
    driven,
    online: !paused,
    logical: online ? readOnline(online) : undefined,
    dryRun: isDryRun(upgrade) || undefined,
    undoes: upgrade.spec?.undo?.upgradeName,
    pods: primary ? { primary, replicas, connection, taskImage, options, images, sizes } : undefined,
  };
}
