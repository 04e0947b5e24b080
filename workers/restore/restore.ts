import { describeTarget } from "../../shared/archive/target.ts";
import { kubeTime } from "../../shared/format.ts";
import { pxcClusterKind } from "../../shared/resources/pxc-cluster.ts";
import { type PxcRestore, pxcRestoreKind, type RestoreStatus } from "../../shared/resources/pxc-restore.ts";
import { storageUrl } from "../../shared/storage/storage-from-spec.ts";
import { claimDatabase } from "../workflow/database-lease.ts";
import { operation, type Standing } from "../workflow/operation.ts";
import { removeTasks } from "../workflow/run-task.ts";
import { awaitTemplate } from "./await-template.ts";
import { checkRequest } from "./check-request.ts";
import { copyTables, tablesSummary, tidyTables, whereTheTablesAre } from "./copy-tables.ts";
import { HOUR, type RestoreNotes, type RestoreRun, type RestoreStep } from "./notes.ts";
import { returnOldData, startOriginal, stopRestored, stopTasks } from "./roll-back.ts";
import { drainOtherMembers, stageAndReplay, startRestored, stopDatabase, swapData } from "./stage-and-swap.ts";
import { recordTimeline, rejoinMembers, release } from "./wind-up.ts";

const claim: RestoreStep = {
  name: "claim",
  state: "Starting",
  deadlineSeconds: 48 * HOUR,
  cancellable: true,
  run(run) {
    const { name } = run.noted("request").into;
    return claimDatabase(
      run,
      { kind: pxcClusterKind.kind, name },
      (other) => other.spec?.pxcCluster === name && !isFinal(other),
    );
  },
};

export const restore = operation<PxcRestore, RestoreNotes>({
  kind: pxcRestoreKind,
  queue: "restore",
  steps: [
    checkRequest,
    claim,
    copyTables,
    ...[stageAndReplay, awaitTemplate, stopDatabase, drainOtherMembers, swapData, startRestored].map(unlessTables),
  ],
  undo: [stopTasks, stopRestored, returnOldData, startOriginal],
  close: [
    tidyTables,
    unlessTables(recordTimeline),
    rejoinMembers,
    removeTasks("remove-tasks", "Starting Cluster"),
    release,
  ],
  opening: "Checking the request.",
  isFinal,
  status,
  summary,
});

function unlessTables(step: RestoreStep): RestoreStep {
  return { ...step, skip: (run) => run.notes.request?.tables !== undefined || (step.skip?.(run) ?? false) };
}

function isFinal({ status }: PxcRestore): boolean {
  return status?.state === "Succeeded" || status?.state === "Failed";
}

function status(run: RestoreRun, standing: Standing): RestoreStatus {
  switch (standing.phase) {
    case "working": {
      // Where the database was never stopped, tidying up must not look like a restart.
      const state =
        (run.progress.failure || run.notes.copied) && !run.notes.stopping
          ? (run.object.status?.state ?? standing.state)
          : standing.state;
      return {
        state: standing.reason === "Replaying" ? "Point-in-time recovering" : state,
        comments: standing.message,
      };
    }
    case "succeeded":
      return { state: "Succeeded", completed: kubeTime(new Date()), comments: summary(run) };
    case "failed":
      return {
        state: "Failed",
        comments: `${standing.message} ${run.notes.holding ? whereTheTablesAre(run) : whereTheDataIs(run)}`,
      };
  }
}

function summary(run: RestoreRun): string {
  const { backup, pitr } = run.noted("request");
  const from = storageUrl(backup.storage, backup.storage.type === "filesystem" ? "" : backup.folder);
  if (run.notes.copied) return tablesSummary(run, `${from}${pitr ? ` as of ${describeTarget(pitr.target)}` : ""}`);
  const { copy, unarchived } = run.noted("swap");
  const { inPlace, origin, keptAt, undrained = {} } = run.notes;
  return [
    `Restored ${from}${pitr ? ` to ${describeTarget(pitr.target)}` : ""}, at position ${copy.position || "0"}.`,
    copy.omitted && `Left out: ${copy.omitted}.`,
    inPlace && "The volume had no room to stage, so the backup was verified first and then restored in place.",
    origin && `The new timeline is ${origin.timeline}.`,
    ...Object.entries(undrained).map(
      ([member, why]) =>
        `The binlogs of member ${member} could not be read, so commits that only it had are lost: ${why}`,
    ),
    keptAt &&
      `The old data is kept in ${keptAt}, as its last transactions could not be archived: ${unarchived}. Delete it once you no longer need them.`,
    run.progress.warning && `The data is restored, but tidying up failed: ${run.progress.warning}`,
  ]
    .filter(Boolean)
    .join(" ");
}

function whereTheDataIs({ notes: { stopping, undone }, progress }: RestoreRun): string {
  if (!stopping) return "The database was not touched.";
  if (!undone) {
    const folder = `restore-${progress.uid}/previous`;
    return `The rollback did not finish. Any old data that was moved is in the folder ${folder} of the first member's work folder.`;
  }
  if (undone.erased)
    return "The first member's old data had been deleted to make room. Other members still hold it; a cluster without any stays paused. Restore again.";
  const kept = undone.keptAt ? ` Clients had written to the restored data, so it is kept in ${undone.keptAt}.` : "";
  return `The restore was rolled back, and the database has its old data.${kept}`;
}
