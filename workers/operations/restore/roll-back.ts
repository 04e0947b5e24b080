import { claimOf } from "../../../shared/storage/storage-from-spec.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { removeTasks, runTask } from "../../runtime/run-task.ts";
import { CONTINUE, fail, wait } from "../../runtime/step.ts";
import { HOUR, type RestoreRun, type RestoreStep } from "./notes.ts";
import { holdsOthersBack } from "./safety-backups.ts";
import { awaitStop } from "./stage-and-swap.ts";
import { mayHaveStarted } from "./successor.ts";
import { besideMember, changeOnce, targetDatabase } from "./target-database.ts";

export const stopTasks: RestoreStep = { ...removeTasks("stop-tasks", "Restoring"), skip: (run) => !run.notes.request };

export const stopRestored: RestoreStep = {
  name: "stop-restored",
  state: "Stopping Cluster",
  deadlineSeconds: HOUR,
  skip: (run) => !mayHaveStarted(run),
  run: async (run) => awaitStop(run, await changeOnce(run, (host) => host.stop(run.reference))),
};

export const returnOldData: RestoreStep = {
  name: "swap-back",
  state: "Restoring",
  deadlineSeconds: 48 * HOUR,
  followsProgress: true,
  skip: (run) => !run.notes.staging,
  run: (run) =>
    runTask(run, {
      action: "undoSwap",
      doing: run.notes.stopping ? "Putting the old data back." : "Removing the staged copy.",
      // Giving up leaves the database down, so the retries must outlast a long outage of the safety backup's storage.
      retries: run.notes.safety ? 30 : undefined,
      prepare: async () => ({
        ...besideMember(run, await targetDatabase(run)),
        claimName: run.notes.safety && claimOf(run.notes.safety.storage),
        input: {
          owner: run.object.metadata.uid,
          safety: run.notes.safety,
          guarded: run.notes.guarded?.[0] !== undefined,
        },
      }),
      done: (undone) => run.note({ undone }).then(() => CONTINUE),
    }),
};

export const startOriginal: RestoreStep = {
  name: "start-original",
  state: "Starting Cluster",
  deadlineSeconds: HOUR,
  skip: (run) => !run.notes.stopping,
  async run(run) {
    const paused = run.noted("stopping").wasPaused || (await hasNoDataLeft(run));
    const firstOnly = holdsOthersBack(run) ? run.progress.uid : undefined;
    const database = await changeOnce(run, (host) => host.start({ paused, firstOnly }));
    if (database.paused) return CONTINUE;
    const { members, wanted } = await hostOf(run.services, database).members();
    const ready = members.filter((member) => member.ready).length;
    if (wanted > 0 && ready >= (firstOnly ? 1 : wanted)) return CONTINUE;
    const broken = members.find(({ crashes }) => crashes >= 3);
    if (broken)
      return fail("OldDataWillNotStart", `The old data is back in place, but does not start: ${broken.problem}.`);
    return wait("StartingCluster", "Waiting for the old database to answer.", 200);
  },
};

/** A lone member whose files were erased would start as an empty database, which clients would take for real. */
async function hasNoDataLeft(run: RestoreRun): Promise<boolean> {
  return (
    run.notes.undone?.erased === true &&
    (run.notes.names !== undefined || (await targetDatabase(run)).members.size <= 1)
  );
}
