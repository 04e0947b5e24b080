import { KEEP_STOPPED, OPERATION } from "../../../shared/resources/annotations.ts";
import { releaseDatabase } from "../../runtime/database-lease.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE } from "../../runtime/step.ts";
import { closePermission, databaseOf } from "./begin.ts";
import { changeCluster, findCluster, isKeptStopped } from "./cluster.ts";
import {
  hasReached,
  LONG_DEADLINE_SECONDS,
  SHORT_DEADLINE_SECONDS,
  type UpgradeRun,
  type UpgradeStep,
} from "./notes.ts";
import { handOver } from "./start-server.ts";
import { besideServer, onVolume } from "./task-plan.ts";

export const refresh: UpgradeStep = {
  name: "refresh",
  state: "Finishing",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  skip: (run) => !newVersionServes(run) || !!run.notes.plan?.undoes,
  run: (run) =>
    runTask(run, {
      action: "postgres-refresh",
      doing: `PostgreSQL ${run.noted("plan").to} is serving. Updating its extensions and statistics.`,
      prepare: () => besideServer(run, {}),
      async done() {
        await run.note({ refreshed: true });
        return CONTINUE;
      },
    }),
};

/** Where the upgrade ends without starting a server, the data goes back to where one can start on it. */
export const reopenFiles: UpgradeStep = {
  name: "reopen",
  state: "Tidying",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: (run) => !run.notes.stoppedAt || isStuck(run),
  async run(run) {
    const { from, to } = run.noted("plan");
    return (await findCluster(run)) ? handOver(run, run.notes.wayBack === "refused" ? to : from) : CONTINUE;
  },
};

export const tidyVolume: UpgradeStep = {
  name: "tidy",
  state: "Tidying",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  skip: (run) => !hasReached(run, "rehearsal") || isStuck(run),
  async run(run) {
    if (!(await findCluster(run))) return CONTINUE;
    return runTask(run, {
      action: "postgres-tidy",
      doing: "Deleting what is no longer needed.",
      prepare: () => onVolume(run, { dropOld: newVersionServes(run), systemId: run.notes.systemId }),
    });
  },
};

export const release: UpgradeStep = {
  name: "release",
  state: "Tidying",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  async run(run) {
    await closePermission(run);
    const cluster = run.notes.plan && (await findCluster(run));
    if (cluster && (cluster.metadata.annotations?.[OPERATION] === run.reference || isKeptStopped(run, cluster))) {
      await changeCluster(run, cluster, { annotations: { [OPERATION]: null, [KEEP_STOPPED]: null } });
    }
    await releaseDatabase(run, databaseOf(run));
    return CONTINUE;
  },
};

/** After a roll-back that did not end well, the scratch folder may hold the best copy there is. */
function isStuck(run: UpgradeRun): boolean {
  return !!run.progress.failure && hasReached(run, "upgrade") && !run.notes.recovered;
}

function newVersionServes({ progress, notes }: UpgradeRun): boolean {
  return !progress.failure && notes.plan?.online === true && !notes.plan.dryRun;
}
