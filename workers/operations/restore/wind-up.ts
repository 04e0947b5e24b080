import type { Database } from "../../../shared/database/database.ts";
import { withOrigin } from "../../../shared/database/lineage.ts";
import { hostOf } from "../../hosts/host-of.ts";
import { accessTo } from "../../hosts/task-input.ts";
import { releaseDatabase } from "../../runtime/database-lease.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE, fail, wait } from "../../runtime/step.ts";
import { HOUR, notedDatabase, type RestoreRun, type RestoreStep } from "./notes.ts";
import { reportOnBackup } from "./report-fault.ts";
import { holdsOthersBack } from "./safety-backups.ts";
import { besideMember, changeOnce, ownArchive, targetDatabase } from "./target-database.ts";

// Clients may have written to the restored database by now, so nothing from here on rolls it back.

export const recordTimeline: RestoreStep = {
  name: "finish",
  state: "Starting Cluster",
  deadlineSeconds: HOUR,
  skip: failed,
  run: (run) =>
    runTask(run, {
      action: "finishRestore",
      doing: "The restored database answers. Recording its timeline.",
      retries: 10,
      async prepare() {
        const database = await targetDatabase(run);
        const view = await hostOf(run.services, database).members();
        const first = view.members.filter(({ ordinal, ready }) => ordinal === 0 && ready);
        // The database's own workflow must have seen the member ready, or after a crash it resumes the old history.
        const seen = database.status.current && database.status.readyMembers;
        if (first.length === 0 || !seen)
          return wait("StartingCluster", "Waiting for the restored database to be reported ready.", 200);
        const input = {
          into: run.noted("request").into,
          access: accessTo(view, first),
          swap: run.noted("swap"),
        };
        const archive = await ownArchive(run, database).catch(() => undefined);
        return { ...besideMember(run, database), input: { ...input, ownArchive: archive } };
      },
      done: (result) => run.note(result).then(() => CONTINUE),
    }),
};

export const rejoinMembers: RestoreStep = {
  name: "rejoin",
  state: "Starting Cluster",
  deadlineSeconds: 24 * HOUR,
  skip: (run) => !run.notes.stopping,
  async run(run) {
    const database = await letOthersRejoin(run);
    const { members, wanted } = await hostOf(run.services, database).members();
    const ready = members.filter((member) => member.ready).length;
    // Only the members' state counts: the database as a whole may be waiting for this restore, as a roll-out does.
    const shown = database.status.membersState === "ready" && database.status.current;
    if (failed(run) || holdsOthersBack(run) || database.paused || (ready >= wanted && shown)) return CONTINUE;
    if (database.status.membersState === "error" && ready > 0) {
      return fail("MembersNotRejoined", `The other members cannot rejoin: ${database.status.message}`);
    }
    const stuck = members.find(({ crashes }) => crashes >= 10);
    if (stuck) return fail("MembersNotRejoined", `Member ${stuck.name} has not rejoined: ${stuck.problem}.`);
    return wait("RejoiningMembers", `The restored database answers. ${ready} of ${wanted} members are ready.`, 250);
  },
};

export async function letOthersRejoin(run: RestoreRun): Promise<Database> {
  const records = run.notes.origin && withOrigin(await targetDatabase(run), run.notes.origin);
  const firstOnly = holdsOthersBack(run) ? run.progress.uid : undefined;
  return changeOnce(run, (host) => host.rejoin({ firstOnly, records }));
}

export const release: RestoreStep = {
  name: "release",
  state: "Starting Cluster",
  deadlineSeconds: 300,
  async run(run) {
    const { request } = run.notes;
    if (request) await releaseDatabase(run, notedDatabase(request));
    await reportOnBackup(run);
    return CONTINUE;
  },
};

function failed(run: RestoreRun): boolean {
  return run.progress.failure !== undefined;
}
