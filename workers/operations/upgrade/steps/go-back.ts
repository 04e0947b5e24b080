import { runTask } from "../../../runtime/run-task.ts";
import { CONTINUE } from "../../../runtime/step.ts";
import { recordDataVersion, steerDatabase, untilStopped } from "../database.ts";
import { continueWith, hasReached, LONG_DEADLINE_SECONDS, SHORT_DEADLINE_SECONDS, type UpgradeStep } from "../notes.ts";
import { whileStopped } from "../task-plan.ts";
import { handOver, startOn } from "./start-server.ts";

export const stopNew: UpgradeStep = {
  name: "stop-new",
  state: "RollingBack",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: (run) => !run.notes.plan?.online || !hasReached(run, "upgrade"),
  run: async (run) => untilStopped(run, await steerDatabase(run, { shutdown: true })),
};

export const rollBack: UpgradeStep = {
  name: "roll-back",
  state: "RollingBack",
  deadlineSeconds: LONG_DEADLINE_SECONDS,
  skip: (run) => !hasReached(run, "upgrade"),
  run: (run) =>
    runTask(run, {
      action: "postgres-roll-back",
      doing: `Going back to PostgreSQL ${run.noted("plan").from}.`,
      // Giving up leaves the database down, so it outlasts a long fault of the storage.
      retries: 30,
      prepare: () => whileStopped(run, { snapshot: run.notes.snapshot }),
      done: (wayBack) => continueWith(run, { wayBack }),
    }),
};

export const resume: UpgradeStep = {
  name: "resume",
  state: "RollingBack",
  deadlineSeconds: SHORT_DEADLINE_SECONDS,
  skip: (run) => !hasReached(run, "stop"),
  async run(run) {
    const { online, from, to } = run.noted("plan");
    let outcome = CONTINUE;
    if (run.notes.wayBack === "refused") {
      const handedOver = await handOver(run, to);
      if (handedOver.next !== "continue") return handedOver;
      await recordDataVersion(run);
      // It has just failed to start, so it is not waited for: it comes up once someone has mended it.
      if (online) await steerDatabase(run, { shutdown: false, postgresVersion: to });
    } else if (online) {
      outcome = await startOn(run, from);
    }
    if (outcome.next === "continue") await run.note({ recovered: true });
    return outcome;
  },
};
