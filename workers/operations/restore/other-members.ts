import { claimOf } from "../../../shared/storage/storage-from-spec.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE, fail } from "../../runtime/step.ts";
import { HOUR, type RestoreRun, type RestoreStep } from "./notes.ts";
import { keepMember, storeNow } from "./safety-backups.ts";
import { awaitStop } from "./stage-and-swap.ts";
import { besideMember, targetDatabase } from "./target-database.ts";

/*
 * Percona's operator starts all members at once, and its state transfer empties a joiner's whole volume. So what
 * another member holds beyond the first is stored before the swap, while the database is down.
 */

export const saveOtherMembers: RestoreStep = {
  name: "save-others",
  state: "Restoring",
  deadlineSeconds: 96 * HOUR,
  followsProgress: true,
  skip: (run) => membersAtRisk(run).length === 0,
  async run(run) {
    const database = await targetDatabase(run);
    const stopped = await awaitStop(run, database);
    if (stopped.next !== "continue") return stopped;
    if (!run.notes.first) {
      const read = await runTask(run, {
        action: "describeFirstMember",
        prefix: "first",
        doing: "Reading what the first member holds.",
        prepare: async () => ({
          ...besideMember(run, database),
          input: { owner: run.progress.uid, into: run.noted("request").into },
        }),
        done: (first) => run.note({ first }).then(() => CONTINUE),
      });
      if (read.next !== "continue") return read;
    }
    for (const member of membersAtRisk(run)) {
      const erased = `Percona's operator would erase the data of member ${member}`;
      const kept = await keepMember(run, database, member);
      if (kept.next === "wait") return kept;
      if (kept.next === "fail") {
        const mend = `Mend that member, or delete its volume claim to give its data up, and restore again.`;
        return fail("NoSafetyBackup", `${erased}, which cannot be saved: ${kept.message} ${mend}`);
      }
      if (!run.notes.kept?.[member]) continue;
      const stored = await storeNow(run, member, erased, (place) =>
        run.note({ othersSafety: { ...run.notes.othersSafety, [member]: place } }),
      );
      if (stored.next !== "continue") return stored;
    }
    return CONTINUE;
  },
};

export const returnOtherMembers: RestoreStep = {
  name: "return-others",
  state: "Restoring",
  deadlineSeconds: 48 * HOUR,
  followsProgress: true,
  skip: (run) => !run.notes.first,
  async run(run) {
    for (const member of membersAtRisk(run)) {
      const { kept, returned, othersSafety } = run.notes;
      if (kept?.[member] === null || returned?.[member] !== undefined) continue;
      const safety = othersSafety?.[member];
      const outcome = await runTask(run, {
        action: "returnKeptData",
        prefix: `return${member}`,
        doing: `Putting the old data of member ${member} back.`,
        retries: safety ? 30 : undefined,
        pendingSeconds: 120,
        prepare: async () => ({
          ...besideMember(run, await targetDatabase(run), member),
          claimName: safety && claimOf(safety.storage),
          input: { owner: run.progress.uid, safety },
        }),
        done: (result) => run.note({ returned: { ...returned, [member]: result.returned } }).then(() => CONTINUE),
      });
      if (outcome.next === "continue") continue;
      // A member whose files could not be set aside still has them, and must not keep the database down.
      if (outcome.next === "wait" || kept?.[member]) return outcome;
      await run.note({ returned: { ...returned, [member]: false } });
    }
    return CONTINUE;
  },
};

function membersAtRisk({ notes: { stopping } }: RestoreRun): number[] {
  return stopping?.startTogether ? stopping.drain : [];
}
