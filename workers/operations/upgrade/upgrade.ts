import { findCondition } from "../../../shared/kube/conditions.ts";
import { pgUpgradeKind, type Upgrade } from "../../../shared/resources/operations/upgrade.ts";
import { operation } from "../../runtime/operation.ts";
import { removeTasks } from "../../runtime/run-task.ts";
import { thenReplicas } from "./after-serving.ts";
import { awaitPermission } from "./begin.ts";
import { refresh, release, reopenFiles, tidyVolume } from "./finish.ts";
import { resume, rollBack, stopNew } from "./go-back.ts";
import { leaveVolume } from "./leave-volume.ts";
import type { UpgradeNotes, UpgradeStep } from "./notes.ts";
import { upgradeNotes } from "./notes.ts";
import { dryRunKeeps, rehearse } from "./rehearse.ts";
import { checkReplicas, replaceReplicaData, startReplicas } from "./replicas.ts";
import { discardSnapshot, findStorage, releaseWal, shipWal, snapshotBase } from "./snapshot.ts";
import { summary, upgradeStatus } from "./status.ts";
import { leaveStopped, recordVersion, startNew, stopOld, upgradeData } from "./switch-over.ts";
import { findSnapshot, stageSnapshot, swapInSnapshot } from "./undo.ts";

const stopTasks: UpgradeStep = removeTasks("stop-tasks", "RollingBack");
const dropTasks: UpgradeStep = removeTasks("remove-tasks", "Tidying");
const checks = [awaitPermission, findStorage, findSnapshot, rehearse, stageSnapshot, checkReplicas];
const unlessDryRun = dryRunKeeps([...checks, stopTasks, tidyVolume, dropTasks, release]);

const steps = operation<Upgrade, UpgradeNotes>({
  kind: pgUpgradeKind,
  queue: "upgrade",
  notes: upgradeNotes,
  keepsRecord: true,
  modes: {
    upgrade: {
      steps: [
        ...checks,
        snapshotBase,
        stopOld,
        shipWal,
        upgradeData,
        swapInSnapshot,
        startNew,
        leaveStopped,
        recordVersion,
      ].map(unlessDryRun),
      undo: [stopTasks, stopNew, rollBack, resume].map(unlessDryRun),
      close: [
        replaceReplicaData,
        startReplicas,
        refresh,
        releaseWal,
        leaveVolume,
        reopenFiles,
        discardSnapshot,
        tidyVolume,
        dropTasks,
        release,
      ].map(unlessDryRun),
    },
  },
  modeOf: () => "upgrade",
  isFinal: ({ status }) => findCondition(status?.conditions, "Succeeded") !== undefined,
  status: upgradeStatus,
  summary,
});

export const upgrade = thenReplicas(steps);
