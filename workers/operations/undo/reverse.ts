import { readingKeys } from "../../../shared/database/encryption/encryption.ts";
import { planPoint } from "../../../shared/database/history/plan.ts";
import { otherSites } from "../../../shared/database/mirrors.ts";
import { findBackup } from "../../../shared/database/operations/backups.ts";
import { locateBackup } from "../../../shared/database/operations/locate.ts";
import { Refusal } from "../../../shared/errors.ts";
import { HOW_FAR, type Undo } from "../../../shared/resources/operations/undo.ts";
import { runTask } from "../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome } from "../../runtime/step.ts";
import { servingDatabase } from "./check-request.ts";
import { conflictsMessage, remainsMessage } from "./messages.ts";
import type { UndoNotes, UndoRun, UndoStep } from "./notes.ts";
import { journalOf, planTask } from "./undo-task.ts";

const HOUR = 3600;
const RUNNING = { state: "Running", deadlineSeconds: 48 * HOUR, followsProgress: true, cancellable: true };

export const reverseRows: UndoStep = { ...RUNNING, name: "undo", run: (run) => reverse(run, false) };

export const chooseBackup: UndoStep = {
  ...RUNNING,
  name: "choose-backup",
  deadlineSeconds: 300,
  skip: (run) => !run.notes.wanted,
  async run(run) {
    const { kube } = run.services;
    const { copyBefore: gtid, timeline, why } = run.noted("wanted");
    const database = await servingDatabase(run);
    const plan = await planPoint(kube, database, { type: "transaction", gtid }, { timeline }).catch((error) => {
      if (!(error instanceof Refusal)) throw error;
      throw new Refusal(error.reason, `This undo needs a scratch copy, since ${why}. ${error.message}`);
    });
    const { name } = plan.backup;
    const backup = await findBackup(kube, { namespace: database.metadata.namespace, name }, run.object.apiVersion);
    const { storage, folder } = locateBackup(backup.status ?? {}, database, `${name}'s status`);
    await run.note({
      backup: {
        storage: {
          ...storage,
          ...(await readingKeys(kube, [run.object, backup, database])),
          ...(await otherSites(kube, [database])),
        },
        folder,
      },
    });
    return CONTINUE;
  },
};

export const reverseFromCopy: UndoStep = {
  ...RUNNING,
  name: "undo-from-copy",
  skip: (run) => !run.notes.wanted,
  run: (run) => reverse(run, true),
};

function reverse(run: UndoRun, withCopy: boolean): Promise<Outcome> {
  const { mode, onConflict } = run.noted("request");
  return runTask(run, {
    action: "undoRows",
    doing: withCopy ? `Restoring a scratch copy, since ${run.noted("wanted").why}.` : "Reading the transactions.",
    async prepare() {
      const plan = await planTask(run, { withCopy });
      if (mode === "Apply" && !("next" in plan)) await run.note({ started: true });
      return plan;
    },
    neverStarted: () => run.note({ started: false }),
    async done(result) {
      if ("copyBefore" in result) return run.note({ wanted: result, started: false }).then(() => CONTINUE);
      await run.note({ result });
      const isRefused = onConflict === "Refuse" && result.counts.conflicts > 0;
      return isRefused ? fail("Conflicts", conflictsMessage(result)) : CONTINUE;
    },
  });
}

/** After a failure, only the journal knows whether rows were written. */
export const examineJournal: UndoStep = {
  name: "examine-journal",
  state: "Running",
  deadlineSeconds: HOUR,
  skip: ({ notes }) => !notes.started || notes.result !== undefined,
  run: (run) =>
    runTask<Undo, UndoNotes, "examineUndo">(run, {
      action: "examineUndo",
      doing: "Reading how far it had come.",
      prepare: () => planTask(run),
      async done(remains) {
        await run.note({ remains: remains ?? null });
        // A deleted object takes its status with it.
        const message = remainsMessage(remains ?? undefined);
        await run.event({ type: "Warning", reason: HOW_FAR, message, once: HOW_FAR });
        return CONTINUE;
      },
    }),
};

export const dropJournal: UndoStep = {
  name: "tidy-undo",
  state: "Running",
  deadlineSeconds: HOUR,
  // A journal that could not be read stays, as the only record of what was done.
  skip: ({ notes }) => !notes.started || (notes.result === undefined && notes.remains === undefined),
  run: (run) =>
    runTask(run, {
      action: "tidyUndo",
      doing: `Dropping the journal ${journalOf(run)}.`,
      prepare: () => planTask(run),
      done: () => run.note({ tidied: true }).then(() => CONTINUE),
    }),
};
