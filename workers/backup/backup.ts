import { formatBytes, kubeTime } from "../../shared/format.ts";
import { withCondition } from "../../shared/kube/conditions.ts";
import { IMPORTED } from "../../shared/resources/annotations.ts";
import { type BackupStatus, type PxcBackup, pxcBackupKind } from "../../shared/resources/pxc-backup.ts";
import { storageUrl } from "../../shared/storage/storage-from-spec.ts";
import { operation, type Standing } from "../workflow/operation.ts";
import { removeTasks } from "../workflow/run-task.ts";
import { awaitTurn } from "./await-turn.ts";
import { checkRequest } from "./check-request.ts";
import { awaitDatabase, copyDatabase, tidyMembers } from "./copy-database.ts";
import { deleteData } from "./delete-data.ts";
import { claimDestination, discardParts, releaseDestination } from "./destination.ts";
import type { BackupNotes, BackupRun, BackupStep } from "./notes.ts";

export const backup = operation<PxcBackup, BackupNotes>({
  kind: pxcBackupKind,
  queue: "backup",
  steps: [checkRequest, awaitTurn, awaitDatabase, claimDestination, copyDatabase],
  undo: [stopTasks("stop-copy"), discardParts],
  close: [tidyMembers, stopTasks("remove-tasks"), releaseDestination],
  opening: "Checking the request.",
  isFinal: ({ metadata, status }) =>
    status?.state === "Succeeded" || status?.state === "Failed" || IMPORTED in (metadata.annotations ?? {}),
  status,
  summary: (run) => `Stored ${formatBytes(run.noted("storedBytes"))} in ${destinationOf(run)}.`,
  afterwards: deleteData,
});

function stopTasks(name: string): BackupStep {
  return removeTasks(name, "Running");
}

/** The cause also goes in a condition, because upstream's older CRDs prune `error`. */
function status(run: BackupRun, standing: Standing): BackupStatus {
  const common = { ...run.notes.shown, destination: destinationOf(run) };
  const complete = (value: "True" | "False", reason: string, message: string): BackupStatus["conditions"] =>
    withCondition(run.object.status?.conditions, { type: "Complete", status: value, reason, message });
  switch (standing.phase) {
    case "working": {
      const stuck =
        !["Starting", "Copy", "TidyMembers", "RemovingTasks"].includes(standing.reason) || run.progress.failure;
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
        conditions: complete("True", "Succeeded", "The manifest is stored."),
      };
    case "failed":
      return {
        ...common,
        state: "Failed",
        error: standing.message,
        conditions: complete("False", standing.reason, standing.message),
      };
  }
}

function destinationOf({ notes: { storage, folder, claimed } }: BackupRun): string | undefined {
  if (!storage || !claimed) return undefined;
  return storageUrl(storage, storage.type === "filesystem" ? "" : folder);
}
