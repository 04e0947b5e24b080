import { isStoredByOthers } from "../../../shared/database/operations/backups.ts";
import { isSafetyBackup, ON_VOLUME, safetyOf } from "../../../shared/database/operations/safety-backups.ts";
import { formatBytes, kubeTime } from "../../../shared/format.ts";
import { withCondition } from "../../../shared/kube/conditions.ts";
import {
  type Backup,
  type BackupStatus,
  backupKind,
  SOURCE_SOUND,
} from "../../../shared/resources/operations/backup.ts";
import { storageUrl } from "../../../shared/storage/storage-from-spec.ts";
import { operation, type Standing } from "../../runtime/operation.ts";
import { removeTasks } from "../../runtime/run-task.ts";
import { awaitTurn } from "./await-turn.ts";
import { checkRequest } from "./check-request.ts";
import { chooseBaseStep } from "./choose-base.ts";
import { awaitDatabase, copyDatabase, tidyMembers } from "./copy-database.ts";
import { deleteData } from "./delete-data.ts";
import { claimDestination, discardParts, releaseDestination } from "./destination.ts";
import { type BackupNotes, type BackupRun, type BackupStep, backupNotes } from "./notes.ts";
import { dropOldData, storeOldData, whereTheFilesAre } from "./safety-backup.ts";
import { afterPause, persistent } from "./setbacks.ts";

/** A safety backup of a database that has no storage. */
const staysOnVolume = (run: { object: Backup }): boolean => isSafetyBackup(run.object) && !run.object.spec?.storageName;

const stopCopy: BackupStep = removeTasks("stop-copy", "Running");
const dropTasks: BackupStep = removeTasks("remove-tasks", "Running");
const checkSafety = afterPause(persistent(checkRequest));

export const backup = operation<Backup, BackupNotes>({
  kind: backupKind,
  queue: "backup",
  notes: backupNotes,
  modes: {
    copy: {
      steps: [checkRequest, awaitTurn, awaitDatabase, chooseBaseStep, claimDestination, copyDatabase],
      undo: [stopCopy, discardParts],
      close: [tidyMembers, dropTasks, releaseDestination],
    },
    safety: {
      steps: [checkSafety, persistent(chooseBaseStep), persistent(claimDestination), persistent(storeOldData)],
      undo: [stopCopy, discardParts],
      close: [tidyMembers, dropOldData, dropTasks],
    },
    onVolume: { steps: [checkSafety], undo: [stopCopy], close: [dropTasks] },
  },
  modeOf: (run) => (staysOnVolume(run) ? "onVolume" : isSafetyBackup(run.object) ? "safety" : "copy"),
  opening: "Checking the request.",
  isFinal: ({ metadata, status }) =>
    status?.state === "Succeeded" || status?.state === "Failed" || isStoredByOthers({ metadata }),
  status,
  summary: (run) =>
    staysOnVolume(run)
      ? whereTheFilesAre(run.object)
      : `Stored ${formatBytes(run.noted("storedBytes"))} in ${destinationOf(run)}.${typeOf(run)}${warningOf(run)}`,
  afterwards: deleteData,
});

/** The cause also goes in a condition, because upstream's older CRDs prune `error`. */
function status(run: BackupRun, standing: Standing): BackupStatus {
  const common = { ...run.notes.shown, destination: destinationOf(run) };
  const onVolume = isSafetyBackup(run.object) && !run.notes.dropped ? whereTheFilesAre(run.object) : undefined;
  const complete = (value: "True" | "False", reason: string, message: string): BackupStatus["conditions"] =>
    withCondition(run.object.status?.conditions, { type: "Complete", status: value, reason, message });
  switch (standing.phase) {
    case "working": {
      const stuck =
        !["Starting", "Copy", "StoreOldData", "DropOldData", "TidyMembers", "RemovingTasks"].includes(
          standing.reason,
        ) || run.progress.failure;
      const shortMessage = stuck ? standing.message : "The backup is under way.";
      return {
        ...common,
        state: standing.reason === "Suspended" ? "Suspended" : standing.state,
        progress: standing.message,
        error: stuck ? standing.message : undefined,
        conditions: complete("False", standing.reason, shortMessage),
      };
    }
    case "succeeded":
      return {
        ...common,
        state: "Succeeded",
        completed: kubeTime(new Date()),
        type: run.notes.type,
        base: run.notes.base?.name,
        storedBytes: run.notes.storedBytes,
        progress: onVolume,
        conditions: withWarning(
          run,
          complete("True", "Succeeded", staysOnVolume(run) ? `${onVolume}` : `The manifest is stored.${typeOf(run)}`),
        ),
      };
    case "failed":
      return {
        ...common,
        state: "Failed",
        error:
          onVolume && standing.reason !== "SafetyBackupMissing" ? `${standing.message} ${onVolume}` : standing.message,
        conditions: complete("False", standing.reason, standing.message),
      };
  }
}

function withWarning({ notes }: BackupRun, conditions: BackupStatus["conditions"]): BackupStatus["conditions"] {
  const { warning: message } = notes;
  return message
    ? withCondition(conditions, { type: SOURCE_SOUND, status: "False", reason: "Damaged", message })
    : conditions;
}

function typeOf({ notes: { type, base, whyFull } }: BackupRun): string {
  if (type !== "Incremental") return whyFull ? ` It is a full backup. ${whyFull}` : "";
  return base
    ? ` It is incremental, on ${base.name}.`
    : " It needs no other backup, but only `refloat export` makes a stream of it.";
}

function warningOf({ notes }: BackupRun): string {
  return notes.warning ? ` ${notes.warning}` : "";
}

function destinationOf(run: BackupRun): string | undefined {
  const { storage, folder, claimed } = run.notes;
  if (isSafetyBackup(run.object) && run.notes.storedBytes === undefined)
    return `${ON_VOLUME}${safetyOf(run.object)?.instance ?? `${run.object.spec?.pxcCluster}-pxc-${safetyOf(run.object)?.member}`}`;
  if (!storage || !claimed) return undefined;
  return storageUrl(storage, storage.type === "filesystem" ? "" : folder);
}
