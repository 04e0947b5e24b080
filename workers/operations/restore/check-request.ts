import { readingKeys } from "../../../shared/database/encryption/encryption.ts";
import { listRecords } from "../../../shared/database/history/load-history.ts";
import { getDatabase, refOf } from "../../../shared/database/kinds.ts";
import { readingVersions } from "../../../shared/database/lock.ts";
import { checkSecrets, identityOf, refuseInPlace, requireNamedDatabase } from "../../../shared/database/lookup.ts";
import { otherSites } from "../../../shared/database/mirrors.ts";
import { findBackup, refuseDeleted, refuseDeletedAt } from "../../../shared/database/operations/backups.ts";
import { imageForBackup } from "../../../shared/database/operations/before-upgrade.ts";
import { locateArchives, locateBackup } from "../../../shared/database/operations/locate.ts";
import { isSafetyBackup, isStored, noSafetyReplay } from "../../../shared/database/operations/safety-backups.ts";
import { Refusal } from "../../../shared/errors.ts";
import { parseTarget } from "../../../shared/recovery/target.ts";
import { AS_CLONE, PLANNED_ON, TIMELINE, UNSAFE_PITR } from "../../../shared/resources/annotations.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { databaseNamedBy, hasEnded, isOf } from "../../../shared/resources/operations/operation-kinds.ts";
import { RESTORE_FIELDS } from "../../../shared/resources/percona/served-fields.ts";
import type { KeptFiles } from "../../agent/protocol/tasks.ts";
import { archivesForTask } from "../../hosts/task-input.ts";
import { refuseOwnVariables } from "../../runtime/own-variables.ts";
import { CONTINUE } from "../../runtime/step.ts";
import { noteEngine, settleTarget, withTargetRef } from "../../runtime/target.ts";
import { warnOfUnservedFields } from "../../runtime/unserved-fields.ts";
import { requireSafety, whereTheFilesAre } from "../backup/safety-backup.ts";
import { refuseBorrowedAccess } from "./borrowed-access.ts";
import type { CheckedRequest, RestoreRun, RestoreStep } from "./notes.ts";
import { requestedTables } from "./requested-tables.ts";

/** Checks all that can be checked from the objects alone. The stage task checks what is stored. */
export const checkRequest: RestoreStep = {
  name: "check",
  state: "Starting",
  deadlineSeconds: 300,
  cancellable: true,
  async run(run) {
    await settleTarget(run);
    await warnOfUnservedFields(run, withTargetRef(run.object, Object.keys(RESTORE_FIELDS)));
    const request = await resolve(run);
    await checkSecrets(run.services.kube, run.object.metadata.namespace, request);
    await run.note({ request });
    return CONTINUE;
  },
};

async function resolve(run: RestoreRun): Promise<CheckedRequest> {
  const { kube } = run.services;
  const { spec = {}, metadata } = run.object;
  const { namespace, annotations = {} } = metadata;
  const target = spec.pitr && parseTarget(spec.pitr);
  if (Boolean(spec.backupName) === Boolean(spec.backupSource)) {
    const problem = spec.backupName
      ? "Both spec.backupName and spec.backupSource are set"
      : "Neither spec.backupName nor spec.backupSource is set";
    throw new Refusal("InvalidSource", `${problem}. Give exactly one of them.`);
  }
  const database = await requireNamedDatabase(kube, namespace, databaseNamedBy(run.object));
  await noteEngine(run, database);
  const tables = requestedTables(run.object, database.family);
  if (!tables) refuseInPlace(database);
  const named = spec.backupName ? await succeededBackup(run, spec.backupName) : undefined;
  await refuseDeletedAt(kube, namespace, spec.backupSource?.destination);
  const source = named?.status ?? spec.backupSource ?? {};
  const other = named && !isOf(named, refOf(database)) ? databaseNamedBy(named) : undefined;
  const origin = other && (await getDatabase(kube, { ...other, namespace }));
  const keys = await readingKeys(kube, [run.object, named, database, origin]);
  const plannedOn = tables ? undefined : annotations[PLANNED_ON]?.trim().toLowerCase();
  const { containerOptions } = spec;
  const { storageName } = source;
  refuseOwnVariables(containerOptions, database.storages[storageName ?? ""]);
  const common = {
    into: identityOf(database),
    kind: database.kind,
    replicated: database.replicated && true,
    clone: annotations[AS_CLONE] === "true" || undefined,
    sourceCluster: other?.name,
    sourceKind: other?.kind,
    tables,
    replace: tables && spec.replace,
    image: tables && imageForBackup(database, named),
    plannedOn,
    storageName,
    containerOptions,
  };
  if (named && isSafetyBackup(named)) {
    if (target) throw noSafetyReplay(named.metadata.name);
    if (!isStored(named)) return { ...common, backup: filesOnVolume(named, common) };
  }
  const field = named ? `${spec.backupName}'s status` : "spec.backupSource";
  const { storage, folder } = locateBackup(source, database, field);
  if (!named) await refuseBorrowedAccess(kube, namespace, storage, field);
  // A place that the request itself gives is read as it is.
  const sites = await otherSites(kube, [origin, database]);
  const { versions } = readingVersions([run.object, named]);
  const backup = { storage: { ...storage, ...keys, ...(named && sites), versions }, folder };
  if (!target) return { ...common, backup };

  const records = await Promise.all([database, ...(origin ? [origin] : [])].map((one) => listRecords(kube, one)));
  const places = locateArchives(spec.pitr?.backupSource, database, origin, records);
  for (const archive of spec.pitr?.backupSource ? places.current : [])
    await refuseBorrowedAccess(kube, namespace, archive, "spec.pitr.backupSource");
  // The database's own archive grows during the restore, so no time may cut it off.
  const reading = spec.pitr?.backupSource ? { versions } : { ...sites, versions: versions && {} };
  const archives = await archivesForTask(kube, namespace, places, { ...keys, ...reading });
  const pitr = { target, timeline: annotations[TIMELINE], crossGaps: UNSAFE_PITR in annotations, archives };
  return { ...common, backup, pitr };
}

function filesOnVolume(
  backup: Backup,
  { sourceCluster, tables }: Pick<CheckedRequest, "sourceCluster" | "tables">,
): KeptFiles {
  const { owner, member, urgent, restore } = requireSafety(backup);
  if (urgent && !hasEnded(backup))
    throw new Refusal(
      "BackupNotSucceeded",
      `${restore} is still storing ${backup.metadata.name}. Let that restore end.`,
    );
  if (member === 0 && !sourceCluster && !tables) return { keptBy: owner };
  const why = `Safety backup ${backup.metadata.name} is not in a storage, so it restores only whole, into its own cluster, and only from the first member's volume.`;
  throw new Refusal("BackupNotSucceeded", `${why} ${whereTheFilesAre(backup)}`);
}

async function succeededBackup({ object, services }: RestoreRun, name: string): Promise<Backup> {
  const backup = await findBackup(services.kube, { namespace: object.metadata.namespace, name }, object.apiVersion);
  refuseDeleted(backup);
  // Until a safety backup is stored, its files are on the volume.
  if (backup.status?.state === "Succeeded" || isSafetyBackup(backup)) return backup;
  const state = backup.status?.state ?? "not started";
  throw new Refusal(
    "BackupNotSucceeded",
    `Backup "${name}" is ${state}, not Succeeded. Use another backup, or create the restore again once this one has succeeded.`,
  );
}
