import { withBandwidth } from "../../../shared/database/bandwidth.ts";
import type { Database } from "../../../shared/database/database.ts";
import { readingKeys } from "../../../shared/database/encryption/encryption.ts";
import { unplacedBackups } from "../../../shared/database/history/coverage.ts";
import {
  historyOfObjects,
  listRecords,
  objectOf,
  placesOf,
  type Records,
  withHistory,
} from "../../../shared/database/history/load-history.ts";
import { triedImage } from "../../../shared/database/image.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { lineageOf } from "../../../shared/database/lineage.ts";
import { checkSecrets, requireNamedDatabase } from "../../../shared/database/lookup.ts";
import {
  findBackup,
  listBackups,
  pointOf,
  refuseDeleted,
  timeOfBackup,
} from "../../../shared/database/operations/backups.ts";
import { imageForBackup } from "../../../shared/database/operations/before-upgrade.ts";
import { locateBackup } from "../../../shared/database/operations/locate.ts";
import { isSafetyBackup, isStored } from "../../../shared/database/operations/safety-backups.ts";
import { findPolicy } from "../../../shared/database/policy.ts";
import { configuredReplaySettings } from "../../../shared/engines/mysql/replay-settings.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { basesOf, type History } from "../../../shared/recovery/history.ts";
import { BINLOGS_EXPIRED, TIMELINE } from "../../../shared/resources/annotations.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import type { Drill } from "../../../shared/resources/operations/drill.ts";
import { databaseNamedBy, isOf } from "../../../shared/resources/operations/operation-kinds.ts";
import type { SqlCheck } from "../../../shared/resources/policy/drills.ts";
import { archivesForTask } from "../../hosts/task-input.ts";
import { CONTINUE, fail } from "../../runtime/step.ts";
import { noteEngine, settleTarget } from "../../runtime/target.ts";
import { warnOfUnservedFields } from "../../runtime/unserved-fields.ts";
import type { DrillRequest, DrillRun, DrillStep } from "./notes.ts";
import { startsOnly } from "./try-image.ts";

const SERVED = ["pxcCluster", "targetRef", "backupName", "mode"];
const LONGEST_TIMEOUT_SECONDS = 86_400;
/** The SQL checks travel in one environment variable, which Linux limits to 128 KiB. */
const LONGEST_CHECKS = 64 * 1024;

export const checkRequest: DrillStep = {
  name: "check",
  state: "Starting",
  deadlineSeconds: 300,
  cancellable: true,
  async run(run) {
    const { kube } = run.services;
    if (run.object.spec?.checks?.length) {
      const mend = "Move them to spec.drills.checks of the cluster's BackupPolicy.";
      return fail(
        "CheckInvalid",
        `spec.checks is set, but a drill runs no SQL of its own, which could read the data. ${mend}`,
      );
    }
    await settleTarget(run);
    await warnOfUnservedFields(run, [...SERVED, "checks"]);
    if (startsOnly(run.object)) return CONTINUE;
    const request = await resolve(run);
    await run.note({ request });
    await checkSecrets(kube, run.object.metadata.namespace, request);
    return CONTINUE;
  },
};

async function resolve(run: DrillRun): Promise<DrillRequest> {
  const {
    object: drill,
    services: { kube },
  } = run;
  const { mode = "Restore" } = drill.spec ?? {};
  const { database, backup, timeline: chosen } = await chooseBackup(kube, drill);
  await noteEngine(run, database);
  const { name, uid } = backup.metadata;
  const keys = await readingKeys(kube, [drill, backup, database]);
  const { storage, folder } = locateBackup(backup.status ?? {}, database, `${name}'s status`);
  const input: DrillRequest["input"] = {
    backup: { storage: await withBandwidth(kube, refOf(database), "drills", { ...storage, ...keys }), folder },
    checks: mode === "Restore" ? await checksOf(kube, database) : [],
  };
  const hasBinlogs =
    database.archive.enabled &&
    !isSafetyBackup(backup) &&
    !pointOf(backup)?.unlogged &&
    !(BINLOGS_EXPIRED in (backup.metadata.annotations ?? {}));
  // A fault of the archive must not count against a new image.
  if (mode === "Restore" && hasBinlogs && !triedImage(drill)) {
    const records = await listRecords(kube, database, "live");
    const archives = await archivesForTask(kube, database.metadata.namespace, placesOf(records), keys);
    const timeline = drill.metadata.annotations?.[TIMELINE] ?? chosen;
    const lineage = lineageOf(database, records.sources);
    input.pitr = {
      target: { type: "latest" },
      timeline,
      crossGaps: false,
      archives,
      lineage,
      settings: configuredReplaySettings(database),
    };
  }
  const tried = { kind: backup.kind, name, uid };
  return {
    mode,
    cluster: database.metadata.name,
    kind: database.kind,
    tried,
    storageName: backup.status?.storageName,
    image: imageForBackup(database, backup),
    input,
  };
}

interface Chosen {
  database: Database;
  backup: Backup;
  /** The live timeline, where the backup was chosen for leading there. */
  timeline?: string;
}

async function chooseBackup(kube: KubeClient, drill: Drill): Promise<Chosen> {
  const { namespace } = drill.metadata;
  const [target, backupName] = [databaseNamedBy(drill), drill.spec?.backupName];
  if (!backupName) {
    const records = await listRecords(kube, await requireNamedDatabase(kube, namespace, target), "live");
    // The worker may have no right to the storage, which the task has.
    const { history, ...loaded } = await withHistory(kube, records, {}, async (read) => read).catch(() => ({
      ...records,
      history: historyOfObjects(records),
    }));
    return { database: records.database, ...backupToTry(loaded, history) };
  }
  const own = target ? await listBackups(kube, { ...target, namespace }) : [];
  const backup =
    own.findLast(({ metadata }) => metadata.name === backupName) ??
    (await findBackup(kube, { namespace, name: backupName }, drill.apiVersion));
  const source = databaseNamedBy(backup);
  if (target && !isOf(backup, target)) {
    const mend = `Correct spec.${drill.spec?.pxcCluster ? "pxcCluster" : "targetRef"}, or leave it out.`;
    throw new Refusal(
      "InvalidSource",
      `Backup "${backupName}" is of cluster ${source?.name}, not ${target.name}. ${mend}`,
    );
  }
  refuseDeleted(backup);
  if (isSafetyBackup(backup) && !isStored(backup))
    throw new Refusal("BackupNotSucceeded", `Safety backup "${backupName}" is not in a storage. Name another.`);
  if (backup.status?.state !== "Succeeded") {
    throw new Refusal(
      "BackupNotSucceeded",
      `Backup "${backupName}" is ${backup.status?.state ?? "not started"}, not Succeeded. Name another, or create the drill again once it has succeeded.`,
    );
  }
  return { database: await requireNamedDatabase(kube, namespace, source), backup };
}

/** The newest backup that leads to the live data, even one marked as failed, so that a drill can clear the mark. */
export function backupToTry(records: Records, history: History): Omit<Chosen, "database"> {
  const { name } = records.database.metadata;
  const { catalog, live } = history;
  const unmarked = history.backups.map((backup) => ({ ...backup, unusable: false }));
  const bases = live ? basesOf({ catalog, backups: unmarked }, live).map((base) => objectOf(records, base)) : [];
  const [backup] = [...bases, ...unplacedBackups(records, history)]
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .sort((a, b) => timeOfBackup(b) - timeOfBackup(a));
  if (backup) return { backup, timeline: bases.includes(backup) && history.observed ? live?.id : undefined };
  const which = history.backups.length > 0 ? "that leads to its present data" : "that has succeeded";
  throw new Refusal("BackupNotFound", `Cluster ${name} has no backup ${which}. Take one first.`);
}

async function checksOf(kube: KubeClient, database: Database): Promise<SqlCheck[]> {
  const policy = await findPolicy(kube, refOf(database));
  const checks = policy?.spec?.drills?.checks ?? [];
  const field = (path: string): string => `spec.drills.checks${path} of BackupPolicy ${policy?.metadata.name}`;
  refuseInvalid(checks, field);
  if (Buffer.byteLength(JSON.stringify(checks)) <= LONGEST_CHECKS) return checks;
  throw new Refusal("CheckInvalid", `${field("")} is longer than 64 KiB. Move the long queries into views.`);
}

function refuseInvalid(checks: SqlCheck[], field: (path: string) => string): void {
  const refuse = (path: string, problem: string): Refusal => new Refusal("CheckInvalid", `${field(path)} ${problem}`);
  for (const [index, { sql, timeoutSeconds = 1 }] of checks.entries()) {
    if (!sql.trim()) throw refuse(`[${index}].sql`, "is empty. Set it to a query whose first value must be true.");
    if (timeoutSeconds < 1 || timeoutSeconds > LONGEST_TIMEOUT_SECONDS)
      throw refuse(`[${index}].timeoutSeconds`, `is ${timeoutSeconds}. Set it to 1 to ${LONGEST_TIMEOUT_SECONDS}.`);
  }
}
