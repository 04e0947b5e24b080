import { findCondition } from "../../shared/kube/conditions.ts";
import { type PgUpgrade, pgUpgradeKind } from "../../shared/resources/pg-upgrade.ts";
import { operation } from "../workflow/operation.ts";
import { removeTasks } from "../workflow/run-task.ts";
import { thenReplicas } from "./after-serving.ts";
import { awaitPermission, rehearse } from "./begin.ts";
import { refresh, release, reopenFiles, tidyVolume } from "./finish.ts";
import { resume, rollBack, stopNew } from "./go-back.ts";
import type { UpgradeNotes } from "./notes.ts";
import { checkReplicas, replaceReplicaData, startReplicas } from "./replicas.ts";
import { discardSnapshot, findStorage, releaseWal, shipWal, snapshotBase } from "./snapshot.ts";
import { summary, upgradeStatus } from "./status.ts";
import { leaveStopped, recordVersion, startNew, stopOld, upgradeData } from "./switch-over.ts";

const steps = operation<PgUpgrade, UpgradeNotes>({
  kind: pgUpgradeKind,
  queue: "upgrade",
  steps: [
    awaitPermission,
    findStorage,
    rehearse,
    checkReplicas,
    snapshotBase,
    stopOld,
    shipWal,
    upgradeData,
    startNew,
    leaveStopped,
    recordVersion,
  ],
  undo: [removeTasks("stop-tasks", "RollingBack"), stopNew, rollBack, resume],
  close: [
    replaceReplicaData,
    startReplicas,
    refresh,
    releaseWal,
    reopenFiles,
    discardSnapshot,
    tidyVolume,
    removeTasks("remove-tasks", "Tidying"),
    release,
  ],
  isFinal: ({ status }) => findCondition(status?.conditions, "Succeeded") !== undefined,
  status: upgradeStatus,
  summary,
});

export const upgrade = thenReplicas(steps);
