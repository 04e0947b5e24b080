import type { Database } from "../../../shared/database/database.ts";
import { GUARD_FILE } from "../../../shared/engines/mysql/guard-file.ts";
import { newTimeline, timelinePrefix } from "../../../shared/recovery/timeline-id.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { accessTo, isReachable, whyUnreachable } from "../../hosts/task-input.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome, wait } from "../../runtime/step.ts";
import { HOUR, memberName, type RestoreRun, type RestoreStep } from "./notes.ts";
import { failureToStart } from "./stage-and-swap.ts";
import { mayHaveStarted } from "./successor.ts";
import { besideMember, targetDatabase } from "./target-database.ts";

/* The steps for a database whose pods Refloat does not run: nothing there tells the primary, or keeps a pod down. */

/** How long a replica's task may wait for a node. The restore goes on without that replica. */
export const REPLICA_PENDING_SECONDS = 120;

export const findPrimary: RestoreStep = {
  name: "find-primary",
  state: "Starting",
  deadlineSeconds: HOUR,
  cancellable: true,
  async run(run) {
    const database = await targetDatabase(run);
    const host = hostOf(run.services, database);
    const view = await host.members();
    const noteOrder = async (primary?: string): Promise<Outcome> => {
      const names = view.names?.toSorted((a, b) => Number(b === primary) - Number(a === primary));
      const former = Object.fromEntries(((await host.formerMembers?.()) ?? []).map((name) => [name, false]));
      await run.note({ names, former, location: await host.locateData?.(names?.[0] ?? "") });
      return CONTINUE;
    };
    // Where no server answers, the one that was last seen as the primary stands.
    if (accessTo(view).members.length === 0) return noteOrder();
    return runTask(run, {
      action: "inspectServers",
      doing: "Asking the servers which is the primary.",
      prepare: async () => ({ ...besideMember(run, database), apart: true, input: { access: accessTo(view) } }),
      done: ({ primary }) => noteOrder(primary),
    });
  },
};

/** The guard does nothing to a running server. It keeps one from starting, should anybody scale the database up. */
export const guardMembers: RestoreStep = {
  name: "guard",
  state: "Stopping Cluster",
  deadlineSeconds: 6 * HOUR,
  async run(run) {
    const database = await targetDatabase(run);
    // The primary comes last, so that a replica which holds the restore up does not keep it from restarting.
    for (const member of [...run.noted("names").keys()].reverse()) {
      if (run.notes.guarded?.[member] || run.notes.replicaFaults?.[member]) continue;
      const outcome = await placeGuard(run, database, member, `guard${member}`);
      if (outcome.next === "wait" || (outcome.next === "fail" && member === 0)) return outcome;
      if (outcome.next === "fail") await noteFault(run, member, outcome.message);
    }
    return CONTINUE;
  },
};

/** The swap has lifted the guard, and the rollback is about to move the files again. */
export const guardAgain: RestoreStep = {
  name: "guard-again",
  state: "Stopping Cluster",
  deadlineSeconds: HOUR,
  skip: (run) => !mayHaveStarted(run),
  run: async (run) => placeGuard(run, await targetDatabase(run), 0, "guard-again"),
};

/** After a failure. The primary's guard goes with its files' way back. */
export const liftGuards: RestoreStep = {
  name: "lift-guards",
  state: "Restoring",
  deadlineSeconds: HOUR,
  skip: (run) => guardedReplicas(run).length === 0,
  async run(run) {
    const database = await targetDatabase(run);
    for (const member of guardedReplicas(run)) {
      const outcome = await runTask(run, {
        action: "unguardReplica",
        prefix: `unguard${member}`,
        doing: `Letting ${memberName(run, member)} start again.`,
        pendingSeconds: REPLICA_PENDING_SECONDS,
        prepare: async () => ({ ...besideMember(run, database, member), input: { owner: run.progress.uid } }),
      });
      if (outcome.next === "wait") return outcome;
      // One replica must not keep the database down. Its guard's own text says how to lift it.
      if (outcome.next === "fail")
        await run.event({
          type: "Warning",
          reason: "GuardNotLifted",
          message: `${memberName(run, member)} may not start until the file ${GUARD_FILE} in its data folder is deleted: ${outcome.message}`,
        });
      const { [member]: _, ...guarded } = run.noted("guarded");
      await run.note({ guarded });
    }
    return CONTINUE;
  },
};

/** A pod without a readiness probe is ready even while its server fails, so only a query shows that it serves. */
export const awaitAnswer: RestoreStep = {
  name: "await-answer",
  state: "Starting Cluster",
  deadlineSeconds: HOUR,
  async run(run) {
    const database = await targetDatabase(run);
    const view = await hostOf(run.services, database).members();
    const first = view.members.find(({ ordinal }) => ordinal === 0);
    return (
      failureToStart(first) ??
      runTask(run, {
        action: "awaitTimeline",
        doing: "Waiting for the restored database to answer.",
        retries: Number.POSITIVE_INFINITY,
        async prepare() {
          if (!first || !isReachable(first))
            return wait(
              "StartingCluster",
              `Waiting for the restored database's pod. ${whyUnreachable(first)}`.trim(),
              500,
            );
          const timeline = newTimeline(timelinePrefix(database.metadata), run.progress.uid);
          return {
            ...besideMember(run, database),
            input: { access: accessTo({ ...view, members: [first] }), timeline },
          };
        },
      })
    );
  },
};

export function noteFault(run: RestoreRun, member: number, message: string): Promise<void> {
  return run.note({ replicaFaults: { ...run.notes.replicaFaults, [member]: message } });
}

function placeGuard(run: RestoreRun, database: Database, member: number, prefix: string): Promise<Outcome> {
  const note = (value: boolean): Promise<void> => run.note({ guarded: { ...run.notes.guarded, [member]: value } });
  return runTask(run, {
    action: "guardMember",
    prefix,
    doing: `Keeping ${memberName(run, member)} from starting on files that are being moved.`,
    pendingSeconds: member > 0 ? REPLICA_PENDING_SECONDS : undefined,
    async prepare() {
      const host = hostOf(run.services, database);
      if (!run.notes.guarded?.[member]) await note(false);
      if (member > 0 && !(await host.hasVolume(member))) return fail("NoVolume", "It has no volume.");
      // Once the database has been stopped, it has no other primary to ask.
      const access = run.notes.stopping ? undefined : accessTo(await host.members());
      const input = { owner: run.progress.uid, access, name: memberName(run, member), isPrimary: member === 0 };
      return { ...besideMember(run, database, member), input };
    },
    done: () => note(true).then(() => CONTINUE),
  });
}

function guardedReplicas({ notes }: RestoreRun): number[] {
  return Object.keys(notes.guarded ?? {})
    .map(Number)
    .filter((member) => member > 0 && !notes.replicaFaults?.[member]);
}
