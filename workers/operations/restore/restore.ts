import { serverTimelineOf } from "../../../shared/database/lineage.ts";
import { abridged, kubeTime } from "../../../shared/format.ts";
import { planOutdated } from "../../../shared/recovery/choose-timeline.ts";
import { describeTarget } from "../../../shared/recovery/target.ts";
import { isOfServer } from "../../../shared/repository/timeline.ts";
import { isOf } from "../../../shared/resources/operations/operation-kinds.ts";
import { readProgress } from "../../../shared/resources/operations/progress.ts";
import { type Restore, type RestoreStatus, restoreKind } from "../../../shared/resources/operations/restore.ts";
import { storageUrl } from "../../../shared/storage/storage-from-spec.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { claimDatabase } from "../../runtime/database-lease.ts";
import { operation, type Standing } from "../../runtime/operation.ts";
import { removeTasks } from "../../runtime/run-task.ts";
import { CONTINUE } from "../../runtime/step.ts";
import { awaitTemplate } from "./await-template.ts";
import { checkRequest } from "./check-request.ts";
import { copyTables, tablesSummary, tidyTables, whereTheTablesAre } from "./copy-tables.ts";
import {
  HOUR,
  memberName,
  notedDatabase,
  type RestoreNotes,
  type RestoreRun,
  type RestoreStep,
  restoreNotes,
} from "./notes.ts";
import { returnOtherMembers, saveOtherMembers } from "./other-members.ts";
import { awaitAnswer, findPrimary, guardAgain, guardMembers, liftGuards } from "./primary.ts";
import { attachReplicas, guardFormerMembers, rebuildReplicas, resumeArchive, startReplicas } from "./replicas.ts";
import { returnOldData, startOriginal, stopRestored, stopTasks } from "./roll-back.ts";
import {
  awaitOthersStored,
  awaitSafetyBackups,
  keepOldData,
  makeRoom,
  setDataAside,
  withdrawSafetyBackup,
} from "./safety-backups.ts";
import { drainOtherMembers, stageAndReplay, startRestored, stopDatabase, swapData } from "./stage-and-swap.ts";
import { awaitSuccessor, withSuccessor } from "./successor.ts";
import { targetDatabase } from "./target-database.ts";
import { recordTimeline, rejoinMembers, release } from "./wind-up.ts";

const claim: RestoreStep = {
  name: "claim",
  state: "Starting",
  deadlineSeconds: 48 * HOUR,
  cancellable: true,
  async run(run) {
    const request = run.noted("request");
    const { plannedOn } = request;
    const isRival = (other: Restore): boolean =>
      isOf(other, notedDatabase(request)) && !isFinal(other) && readProgress(other)?.step !== awaitSafetyBackups.name;
    const outcome = await claimDatabase(run, notedDatabase(request), isRival);
    if (outcome.next !== "continue" || !plannedOn) return outcome;
    const database = await targetDatabase(run);
    const server = (await hostOf(run.services, database).members()).timeline ?? serverTimelineOf(database)?.timeline;
    if (server && !isOfServer(plannedOn, server)) throw planOutdated(plannedOn, server);
    return CONTINUE;
  },
};

const dropTasks: RestoreStep = removeTasks("remove-tasks", "Starting Cluster");

export const restore = operation<Restore, RestoreNotes>({
  kind: restoreKind,
  queue: "restore",
  notes: restoreNotes,
  modes: {
    whole: {
      steps: [
        checkRequest,
        claim,
        stageAndReplay,
        awaitTemplate,
        stopDatabase,
        drainOtherMembers,
        saveOtherMembers,
        setDataAside,
        makeRoom,
        swapData,
        startRestored,
      ],
      undo: [stopTasks, stopRestored, returnOldData, returnOtherMembers, startOriginal, withdrawSafetyBackup],
      close: [recordTimeline, keepOldData, awaitOthersStored, rejoinMembers, dropTasks, release, awaitSafetyBackups],
    },
    replicated: {
      steps: [
        checkRequest,
        claim,
        findPrimary,
        stageAndReplay,
        guardMembers,
        stopDatabase,
        setDataAside,
        makeRoom,
        swapData,
        startRestored,
        awaitAnswer,
      ],
      undo: [
        stopTasks,
        awaitSuccessor,
        ...[guardAgain, stopRestored, returnOldData, liftGuards, startOriginal].map(withSuccessor),
        withdrawSafetyBackup,
      ],
      close: [
        ...[recordTimeline, resumeArchive, keepOldData].map(withSuccessor),
        awaitOthersStored,
        ...[rebuildReplicas, startReplicas, attachReplicas, guardFormerMembers].map(withSuccessor),
        dropTasks,
        release,
        awaitSafetyBackups,
      ],
    },
    tables: { steps: [checkRequest, claim, copyTables], undo: [stopTasks], close: [tidyTables, dropTasks, release] },
  },
  modeOf({ object, notes: { request } }) {
    if ((request ?? object.spec)?.tables) return "tables";
    return request?.replicated ? "replicated" : "whole";
  },
  opening: "Checking the request.",
  isFinal,
  status,
  summary,
});

function isFinal({ status }: Restore): boolean {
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
  const from =
    "keptBy" in backup
      ? `safety backup ${run.object.spec?.backupName}`
      : storageUrl(backup.storage, backup.storage.type === "filesystem" ? "" : backup.folder);
  if (run.notes.copied) return tablesSummary(run, `${from}${pitr ? ` as of ${describeTarget(pitr.target)}` : ""}`);
  const { copy, unarchived } = run.noted("swap");
  const { inPlace, origin, safetyReport = [], undrained = {}, attached = {}, former = {} } = run.notes;
  const barred = Object.keys(former).filter((name) => former[name]);
  const replicas = Object.keys(attached).map((member) => memberName(run, Number(member)));
  return [
    `Restored ${from}${pitr ? ` to ${describeTarget(pitr.target)}` : ""}, at position ${copy.position || "0"}.`,
    copy.omitted && `Left out: ${abridged(copy.omitted, 2000)}.`,
    ...(copy.remarks ?? []),
    inPlace && "The volume had no room to stage, so the backup was verified first and then restored in place.",
    origin && `The new timeline is ${origin.timeline}.`,
    replicas.length > 0 && `Rebuilt, and replicating again: ${replicas.join(", ")}.`,
    barred.length > 0 &&
      `Scaled away, and kept from starting on the old data: ${barred.join(", ")}. Delete the claim of each before you scale up.`,
    ...Object.entries(undrained).map(
      ([member, why]) =>
        `The log of member ${member} could not be read, so commits that only it had are not archived: ${why}`,
    ),
    unarchived && `The old data's last transactions could not be archived: ${unarchived}.`,
    ...safetyReport,
    run.progress.warning && `The data is restored, but tidying up failed: ${run.progress.warning}`,
  ]
    .filter(Boolean)
    .join(" ");
}

function whereTheDataIs({
  notes: { stopping, swap, undone, safety, request, names, successor },
  progress,
}: RestoreRun): string {
  if (!stopping) return "The database was not touched.";
  if (!undone && safety)
    return `The rollback did not finish. The old data is in its safety backup: \`refloat restore ${request?.into.name} --undo\` brings it back.`;
  if (!undone) {
    const folder = `restore-${progress.uid}/previous`;
    const volume = names?.[0] ?? "the first member";
    const present = swap ? "so its data folder has the restored data" : "so its data folder may be incomplete";
    return `The rollback did not finish on the volume of ${volume}, ${present}. Any old data that was moved is in ${folder} of the work folder there. Keep that volume.`;
  }
  if (undone.erased)
    return "The first member held no database, and its files were deleted to make room. A cluster without other members stays paused. Restore again.";
  const kept = undone.keptAt ? ` Clients had written to the restored data, so it is kept in ${undone.keptAt}.` : "";
  const remade = successor ? " It was made anew meanwhile, so see that it has all of its replicas." : "";
  return `The restore was rolled back, and the database has its old data.${kept}${remade}`;
}
