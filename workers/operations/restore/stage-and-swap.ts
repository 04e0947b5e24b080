import { type Database, isStopped } from "../../../shared/database/database.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { identityOf } from "../../../shared/database/lookup.ts";
import { FIRST_MEMBER_ONLY } from "../../../shared/resources/annotations.ts";
import type { Member } from "../../hosts/host.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { archiverOf } from "../../platform/platform.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome, wait } from "../../runtime/step.ts";
import { HOUR, type RestoreRun, type RestoreStep } from "./notes.ts";
import { besideMember, changeOnce, ownArchive, planDataTask, targetDatabase } from "./target-database.ts";

const RECHECK_MS = 200;
const CRASH_LIMIT = 3;
const ARCHIVER_PATIENCE_SECONDS = 15;

export const stageAndReplay: RestoreStep = {
  name: "stage",
  state: "Restoring",
  deadlineSeconds: 12 * HOUR,
  followsProgress: true,
  cancellable: true,
  run: (run) =>
    runTask(run, {
      action: "stageRestore",
      prefix: "restore",
      doing: "Checking the backup and staging it beside the database, which keeps serving.",
      async prepare() {
        const database = await targetDatabase(run);
        const { members } = await hostOf(run.services, database).members();
        // A database made together with its restore has no Secret and no volume yet.
        const isNew =
          !database.status.state ||
          (database.status.state === "initializing" && !members.some(({ ready, crashes }) => ready || crashes > 0));
        if (isNew && run.now - Date.parse(database.metadata.creationTimestamp) < 300_000) {
          return wait("ClusterNotReady", `Waiting for the new cluster ${database.metadata.name} to start.`, 500);
        }
        const plan = await planDataTask(run);
        await run.note({ staging: true });
        return plan;
      },
      neverStarted: () => run.note({ staging: false }),
      done: ({ inPlace }) => run.note({ inPlace }).then(() => CONTINUE),
    }),
};

export const stopDatabase: RestoreStep = {
  name: "stop",
  state: "Stopping Cluster",
  deadlineSeconds: HOUR,
  async run(run) {
    if (!run.notes.stopping) {
      const database = await targetDatabase(run);
      const view = await hostOf(run.services, database).members();
      const { members, volumes = database.members.size, startTogether } = view;
      // An earlier restore keeps the others stopped if it could not save their data.
      const wasAlone = database.metadata.annotations?.[FIRST_MEMBER_ONLY] !== undefined;
      // Members stop from the highest down, so a first member that is well sees every commit.
      const firstIsWell = !wasAlone && members.some(({ ordinal, ready }) => ordinal === 0 && ready);
      // A paused database has no pods, but its members' volumes are still there.
      const count = Math.max(volumes, ...members.map(({ ordinal }) => ordinal + 1));
      const others = (run.notes.names?.length ?? (firstIsWell ? 1 : count)) - 1;
      const drain = Array.from({ length: others }, (_, index) => index + 1);
      await run.note({ stopping: { wasPaused: database.paused, wasAlone, drain, startTogether } });
    }
    if (!(await retireArchiver(run))) return wait("StoppingArchiver", "Waiting for the archiver to stop.", RECHECK_MS);
    return awaitStop(run, await changeOnce(run, (host) => host.stop(run.reference, run.notes.names?.[0])));
  },
};

/**
 * MySQL delays its shutdown by ten seconds while anyone reads its binlog stream, so a lone member's archiver goes
 * while it still serves. The swap archives the rest from the first member's files. True once the stop can begin.
 */
async function retireArchiver(run: RestoreRun): Promise<boolean> {
  const begun = run.notes.patched?.includes(run.progress.step);
  if (begun || run.noted("stopping").drain.length > 0 || run.secondsInStep > ARCHIVER_PATIENCE_SECONDS) return true;
  const database = await targetDatabase(run);
  const host = hostOf(run.services, database);
  const { members } = await host.members();
  // Should the first of several members fail meanwhile, only the archiver would see what the others commit.
  if (members.length > 1) return true;
  // Fences off a worker that was frozen and replaced.
  await run.patchMetadata({});
  await host.reserve(run.reference);
  return run.services.platform.archivers.remove(archiverOf(refOf(database)));
}

export const drainOtherMembers: RestoreStep = {
  name: "drain",
  state: "Stopping Cluster",
  deadlineSeconds: 6 * HOUR,
  skip: (run) => !run.notes.stopping?.drain.length,
  async run(run) {
    const database = await targetDatabase(run);
    const storage = await ownArchive(run, database);
    if (!storage) return CONTINUE;
    for (const member of run.noted("stopping").drain.filter((ordinal) => !run.notes.undrained?.[ordinal])) {
      const outcome = await runTask(run, {
        action: "drainMember",
        prefix: `drain${member}`,
        doing: `Archiving the last transactions of member ${member}.`,
        pendingSeconds: 120,
        prepare: async () => ({
          ...besideMember(run, database, member),
          input: { database: identityOf(database), storage },
        }),
        async done(end) {
          await run.note({ oldTimeline: end.server, drained: { ...run.notes.drained, [member]: end } });
          return CONTINUE;
        },
      });
      if (outcome.next === "wait") return outcome;
      // A broken member must not block the restore that would mend it. A failing storage must block it.
      if (outcome.next === "fail" && outcome.reason === "TaskFailed") return outcome;
      if (outcome.next === "fail") await run.note({ undrained: { ...run.notes.undrained, [member]: outcome.message } });
    }
    return CONTINUE;
  },
};

export const swapData: RestoreStep = {
  name: "swap",
  state: "Restoring",
  deadlineSeconds: 48 * HOUR,
  followsProgress: true,
  run: (run) =>
    runTask(run, {
      action: "swapData",
      doing: run.notes.inPlace
        ? "Replacing the data in place, as the volume has no room to stage it."
        : "Putting the restored data in place.",
      async prepare() {
        const stopped = await awaitStop(run, await targetDatabase(run));
        return stopped.next === "continue" ? planDataTask(run) : stopped;
      },
      done: (swap) => run.note({ swap }).then(() => CONTINUE),
    }),
};

export const startRestored: RestoreStep = {
  name: "start",
  state: "Starting Cluster",
  deadlineSeconds: HOUR,
  async run(run) {
    const database = await changeOnce(run, (host) => host.start({ firstOnly: run.progress.uid }));
    const first = (await hostOf(run.services, database).members()).members.find(({ ordinal }) => ordinal === 0);
    if (first?.ready) return CONTINUE;
    const broken = failureToStart(first);
    if (broken) return broken;
    const why = database.paused ? ` It was stopped again. ${database.terms.resume}` : "";
    return wait("StartingCluster", `Waiting for the restored database to answer.${why}`, RECHECK_MS);
  },
};

export function failureToStart(first: Member | undefined): Outcome | undefined {
  if (!first || first.crashes < CRASH_LIMIT) return undefined;
  return fail(
    "RestoredDataWillNotStart",
    `The restored database would not start: ${first.problem ?? "it keeps crashing"}.`,
  );
}

export async function awaitStop(run: RestoreRun, database: Database): Promise<Outcome> {
  const { archivers } = run.services.platform;
  const { name } = database.metadata;
  if (!isStopped(database)) {
    return wait(
      "StoppingCluster",
      `The spec.pause of cluster ${name} was cleared during the restore. Set it to true again.`,
      1000,
    );
  }
  const { members } = await hostOf(run.services, database).members();
  // Until the database's own workflow has seen the pause, it may yet start a member.
  if (members.length === 0 && database.status.current && (await archivers.remove(archiverOf(refOf(database)))))
    return CONTINUE;
  const left = members.map((member) => ` ${member.name}: ${member.problem ?? "It is still running."}`).join("");
  return wait("StoppingCluster", `Waiting for cluster ${name} to stop.${left}`, RECHECK_MS);
}
