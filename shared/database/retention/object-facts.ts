import type { KubeObject } from "../../kube/kube-client.ts";
import type { BackupFacts, DrillFacts } from "../../recovery/retention/inventory.ts";
import { BACKUP_POINT, DRILLED, HOLD, RESTORE_FAULT, VERIFIED } from "../../resources/annotations.ts";
import type { Backup } from "../../resources/operations/backup.ts";
import type { Drill } from "../../resources/operations/drill.ts";
import { hasEnded } from "../../resources/operations/operation-kinds.ts";
import { isOfClusterSchedule, policyScheduleOf } from "../../schedule/labels.ts";
import type { Database } from "../database.ts";
import { deletesItsData, isGood, isStoredByOthers, pointOf, timeOfBackup } from "../operations/backups.ts";
import { type Readers, readerOf } from "./readers.ts";

export function isHeld({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[HOLD] !== undefined;
}

export function isOnClaim({ status }: Backup): boolean {
  return status?.destination?.startsWith("pvc/") === true;
}

/** What of an operation's metadata bears on retention, as text that can be compared. */
export function marksOf(object: KubeObject | undefined): string {
  const { uid, deletionTimestamp, labels, annotations = {}, finalizers } = object?.metadata ?? {};
  const marks = [HOLD, DRILLED, VERIFIED, RESTORE_FAULT, BACKUP_POINT].map((name) => annotations[name]);
  return JSON.stringify([uid, deletionTimestamp, labels, finalizers, marks]);
}

export function backupFacts(backup: Backup, database: Database, readers: Readers): BackupFacts {
  const { kind, metadata, status } = backup;
  const point = pointOf(backup);
  const createdAt = Date.parse(metadata.creationTimestamp);
  const schedule = scheduleOf(backup, database);
  return {
    kind,
    name: metadata.name,
    state: stateOf(backup),
    createdAt,
    at: timeOfBackup(backup),
    point,
    schedule,
    held: isHeld(backup),
    reader: readerOf(backup, readers),
    // A schedule leaves the finalizer out on purpose, for deleteFromStorage: false. So do an import and an upgrade.
    // A manual backup is given one.
    dataStays:
      (schedule !== undefined || isStoredByOthers(backup)) &&
      status?.state === "Succeeded" &&
      !deletesItsData(backup) &&
      !isOnClaim(backup),
  };
}

export function drillFacts(drill: Drill): DrillFacts {
  const { kind, metadata, spec, status } = drill;
  return {
    kind,
    name: metadata.name,
    mode: spec?.mode ?? "Restore",
    finished: hasEnded(drill),
    held: isHeld(drill),
    at: Date.parse(status?.completed ?? metadata.creationTimestamp),
  };
}

function stateOf(backup: Backup): BackupFacts["state"] {
  if (backup.metadata.deletionTimestamp) return "deleting";
  if (!hasEnded(backup)) return "unfinished";
  if (backup.status?.state === "Failed") return "failed";
  return isGood(backup) ? "good" : "bad";
}

function scheduleOf(backup: Backup, database: Database): BackupFacts["schedule"] {
  const entry = database.schedules.find(({ name }) => isOfClusterSchedule(backup, database.metadata, name));
  if (entry) return { name: entry.name };
  const labels = backup.metadata.labels ?? {};
  const isCron = labels.type === "cron" || labels["percona.com/backup-type"] === "cron";
  return isCron || policyScheduleOf(backup) ? {} : undefined;
}
