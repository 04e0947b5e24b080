import { runTask } from "../../../runtime/run-task.ts";
import { CONTINUE, type Outcome } from "../../../runtime/step.ts";
import { recordDataVersion, steerDatabase, untilStopped } from "../database.ts";
import {
  continueWith,
  LONG_DEADLINE_SECONDS,
  SHORT_DEADLINE_SECONDS,
  type UpgradeRun,
  type UpgradeStep,
} from "../notes.ts";
import { whileStopped } from "../task-plan.ts";
import { handOver, startOn } from "./start-server.ts";

export const stopOld: UpgradeStep = {
  name: "stop",
  state: "Stopping",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: ({ notes }) => !notes.plan?.online,
  foreseen: true,
  async run(run) {
    await run.note({ reached: "stop" });
    return untilStopped(run, await steerDatabase(run, { shutdown: true }));
  },
};

export const upgradeData: UpgradeStep = {
  name: "upgrade",
  state: "Upgrading",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  run: (run) => changeData(run, "postgres-upgrade", "Upgrading the data."),
};

/** Runs the task after which only a roll-back brings the present version back. */
export function changeData(
  run: UpgradeRun,
  action: "postgres-upgrade" | "postgres-swap-in-snapshot",
  doing: string,
): Promise<Outcome> {
  return runTask(run, {
    action,
    doing,
    async prepare() {
      const plan = await whileStopped(run, {});
      if ("input" in plan) await run.note({ reached: "upgrade" });
      return plan;
    },
    done: ({ tally, systemId }) => continueWith(run, { tally, systemId }),
  });
}

export const startNew: UpgradeStep = {
  name: "start",
  state: "Starting",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: ({ notes }) => !notes.plan?.online,
  foreseen: true,
  run: (run) => startOn(run, run.noted("plan").to),
};

export const leaveStopped: UpgradeStep = {
  name: "hand-over",
  state: "Finishing",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: ({ notes }) => !notes.stoppedAt,
  run: (run) => handOver(run, run.noted("plan").to),
};

/** The new version may be serving by now, so this never gives up: a failure here would stop it to roll back. */
export const recordVersion: UpgradeStep = {
  name: "record-version",
  state: "Finishing",
  deadlineSeconds: Number.POSITIVE_INFINITY,
  async run(run) {
    const { driven, online, to } = run.noted("plan");
    if (driven && !online) await steerDatabase(run, { postgresVersion: to });
    await recordDataVersion(run);
    return CONTINUE;
  },
};
