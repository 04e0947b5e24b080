import { KEEP_STOPPED, OPERATION } from "../../../../shared/resources/annotations.ts";
import { releaseDatabase } from "../../../runtime/database-lease.ts";
import { runTask } from "../../../runtime/run-task.ts";
import { CONTINUE } from "../../../runtime/step.ts";
import { changeDatabase, databaseOf, findDatabase, isKeptStopped, plannedHost } from "../database.ts";
import { closePermission } from "../gate/await-permission.ts";
import {
  continueWith,
  hasReached,
  LONG_DEADLINE_SECONDS,
  SHORT_DEADLINE_SECONDS,
  type UpgradeRun,
  type UpgradeStep,
} from "../notes.ts";
import { besideServer, onVolume, onVolumeOf } from "../task-plan.ts";
import { handOver } from "./start-server.ts";

export const refresh: UpgradeStep = {
  name: "refresh",
  state: "Finishing",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  skip: (run) => !newVersionServes(run),
  run: (run) =>
    runTask(run, {
      action: "postgres-refresh",
      doing: `PostgreSQL ${run.noted("plan").to} is serving. Updating its extensions and statistics.`,
      prepare: () => besideServer(run, {}),
      done: () => continueWith(run, { refreshed: true }),
    }),
};

/** Takes back the changes to a deleted database's volume, where the next database of that name would start on it. */
export const leaveVolume: UpgradeStep = {
  name: "leave-volume",
  state: "Tidying",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  skip: (run) => !run.progress.failure || !hasReached(run, "rehearsal") || !plannedHost(run).deleted,
  async run(run) {
    const { name, uid } = run.noted("plan").cluster;
    const deleted = plannedHost(run).deleted?.({ namespace: run.object.metadata.namespace, name, uid });
    if (!deleted || (await findDatabase(run))) return CONTINUE;
    const extra = {
      snapshot: run.notes.snapshotWhole ? run.notes.snapshot : undefined,
      isOnline: run.noted("plan").logical !== undefined,
    };
    return runTask(run, {
      action: "postgres-leave-volume",
      doing: `Cleaning up the volume that ${name} left.`,
      // Its server may still be shutting down.
      retries: 10,
      prepare: () => onVolumeOf(run, deleted, extra),
      done: (leftAt) => continueWith(run, { leftAt }),
    });
  },
};

/** Where the upgrade ends without starting a server, the data goes back to where one can start on it. */
export const reopenFiles: UpgradeStep = {
  name: "reopen",
  state: "Tidying",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: (run) => !run.notes.stoppedAt || isStuck(run),
  async run(run) {
    const { from, to } = run.noted("plan");
    return (await findDatabase(run)) ? handOver(run, run.notes.wayBack === "refused" ? to : from) : CONTINUE;
  },
};

export const tidyVolume: UpgradeStep = {
  name: "tidy",
  state: "Tidying",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  skip: (run) => !hasReached(run, "rehearsal") || isStuck(run),
  async run(run) {
    if (!(await findDatabase(run))) return CONTINUE;
    return runTask(run, {
      action: "postgres-tidy",
      doing: "Deleting what is no longer needed.",
      prepare: () =>
        onVolume(run, { dropOld: newVersionServes(run) && !keepsOldFolder(run), systemId: run.notes.systemId }),
    });
  },
};

export const release: UpgradeStep = {
  name: "release",
  state: "Tidying",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  async run(run) {
    await closePermission(run);
    const database = run.notes.plan && (await findDatabase(run));
    if (database && (database.metadata.annotations?.[OPERATION] === run.reference || isKeptStopped(run, database))) {
      await changeDatabase(run, database, { annotations: { [OPERATION]: null, [KEEP_STOPPED]: null } });
    }
    await releaseDatabase(run, databaseOf(run));
    return CONTINUE;
  },
};

/** After a roll-back that did not end well, the scratch folder may hold the best copy there is. */
function isStuck(run: UpgradeRun): boolean {
  return !!run.progress.failure && hasReached(run, "upgrade") && !run.notes.recovered;
}

/** After an online upgrade whose snapshot could not be completed, it is the only way back. */
export function keepsOldFolder({ notes }: UpgradeRun): boolean {
  return notes.plan?.logical !== undefined && !notes.snapshotWhole;
}

function newVersionServes({ progress, notes }: UpgradeRun): boolean {
  return !progress.failure && notes.plan?.online === true && !notes.plan.dryRun;
}
