import { findCondition } from "../../../shared/kube/conditions.ts";
import { type Upgrade, upgradeKind } from "../../../shared/resources/operations/upgrade.ts";
import { operation } from "../../runtime/operation.ts";
import { removeTasks } from "../../runtime/run-task.ts";
import { thenReplicas } from "./after-serving.ts";
import { awaitPermission } from "./gate/await-permission.ts";
import { type UpgradeNotes, type UpgradeStep, upgradeNotes } from "./notes.ts";
import {
  dropPublications,
  fenceClients,
  followLive,
  holdSwap,
  resumePgBouncer,
  shipWalAfterwards,
  snapshotWhileFollowing,
  stopForSwap,
} from "./online/steps.ts";
import { summary, upgradeStatus } from "./status.ts";
import { leaveVolume, refresh, release, reopenFiles, tidyVolume } from "./steps/finish.ts";
import { resume, rollBack, stopNew } from "./steps/go-back.ts";
import { holdSnapshot } from "./steps/hold-snapshot.ts";
import { joinHistory } from "./steps/join-history.ts";
import { rehearse } from "./steps/rehearse.ts";
import { checkReplicas, replaceReplicaData, startReplicas } from "./steps/replicas.ts";
import { discardSnapshot, findStorage, releaseWal, shipWal, snapshotBase } from "./steps/snapshot.ts";
import { leaveStopped, recordVersion, startNew, stopOld, upgradeData } from "./steps/switch-over.ts";
import { findSnapshot, stageSnapshot, swapInSnapshot } from "./steps/undo.ts";

const stopTasks: UpgradeStep = removeTasks("stop-tasks", "RollingBack");
const dropTasks: UpgradeStep = removeTasks("remove-tasks", "Tidying");

const checkUpgrade = [awaitPermission, findStorage, rehearse, checkReplicas];
const checkUndo = [awaitPermission, findStorage, findSnapshot, stageSnapshot, checkReplicas];
const snapshotAndStop = [snapshotBase, stopOld, shipWal];
const start = [startNew, leaveStopped, recordVersion];
const goBack = [stopTasks, stopNew, rollBack, resume];
const tidyUp = [tidyVolume, dropTasks, release];
const windUp = [releaseWal, leaveVolume, reopenFiles, discardSnapshot, ...tidyUp];

const afterUpgrade = [holdSnapshot, joinHistory, replaceReplicaData, startReplicas, refresh, ...windUp];

const steps = operation<Upgrade, UpgradeNotes>({
  kind: upgradeKind,
  queue: "upgrade",
  notes: upgradeNotes,
  keepsRecord: true,
  modes: {
    // The request may be edited until its plan is noted, so only the steps that every mode begins with are sure.
    unplanned: { steps: [awaitPermission, findStorage], undo: [stopTasks], close: [dropTasks, release] },
    rehearsal: { steps: checkUpgrade, undo: [stopTasks], close: tidyUp },
    upgrade: {
      steps: [...checkUpgrade, ...snapshotAndStop, upgradeData, ...start],
      undo: goBack,
      close: afterUpgrade,
    },
    online: {
      steps: [...checkUpgrade, followLive, holdSwap, snapshotWhileFollowing, fenceClients, stopForSwap, ...start],
      undo: goBack,
      close: [resumePgBouncer, dropPublications, shipWalAfterwards, ...afterUpgrade],
    },
    undoRehearsal: { steps: checkUndo, undo: [stopTasks], close: tidyUp },
    undo: {
      steps: [...checkUndo, ...snapshotAndStop, swapInSnapshot, ...start],
      undo: goBack,
      close: [holdSnapshot, joinHistory, replaceReplicaData, startReplicas, ...windUp],
    },
  },
  modeOf({ notes: { plan } }) {
    if (!plan) return "unplanned";
    if (plan.undoes) return plan.dryRun ? "undoRehearsal" : "undo";
    if (plan.dryRun) return "rehearsal";
    return plan.logical ? "online" : "upgrade";
  },
  isFinal: ({ status }) => findCondition(status?.conditions, "Succeeded") !== undefined,
  status: upgradeStatus,
  summary,
});

export const upgrade = thenReplicas(steps);
