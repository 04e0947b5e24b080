import { safetyOf } from "../../../shared/database/operations/safety-backups.ts";
import { Refusal } from "../../../shared/errors.ts";
import { backoffMs } from "../../../shared/time/backoff.ts";
import { fail, type Outcome } from "../../runtime/step.ts";
import type { BackupNotes, BackupStep } from "./notes.ts";

/* A safety backup cannot be taken again, so where another backup would fail, it starts over until it is stored. */

/** Failures that no change to the storage can fix, so they are not retried. */
const HOPELESS = ["InvalidSpec", "SafetyBackupMissing"];
const PAUSE_MS = { first: 5000, longest: 120_000 };

/** Wraps a step so that its failure sends a safety backup back to `check`, which rereads the storage's settings. */
export function persistent(step: BackupStep): BackupStep {
  return {
    ...step,
    async run(run) {
      const safety = safetyOf(run.object);
      // An urgent safety backup may fail: its restore waits with the database down, and then rolls back.
      if (!safety || safety.urgent) return step.run(run);
      const outcome = await step.run(run).catch((error) => {
        if (error instanceof Refusal) return fail(error.reason, error.message);
        throw error;
      });
      if (outcome.next !== "fail" || HOPELESS.includes(outcome.reason)) return outcome;
      const count = (run.notes.setback?.count ?? 0) + 1;
      const until = run.now + backoffMs(count, PAUSE_MS.first, PAUSE_MS.longest);
      const setback = { count, until, reason: outcome.reason, message: outcome.message };
      const notes = { ...run.progress.notes, setback };
      await run.saveProgress({ step: "check", since: new Date(run.now).toISOString(), retry: undefined, notes });
      return pause(setback, run.now);
    },
  };
}

/** Delays a step until the setback's pause is over and the old tasks are gone, since the new task reuses their name. */
export function afterPause(step: BackupStep): BackupStep {
  return {
    ...step,
    async run(run) {
      const { setback } = run.notes;
      const { namespace, uid } = run.object.metadata;
      if (!setback) return step.run(run);
      const isDue = run.now >= setback.until && (await run.services.platform.tasks.removeAll(namespace, uid));
      return isDue ? step.run(run) : pause(setback, run.now);
    },
  };
}

function pause({ reason, message, until }: BackupNotes["setback"], now: number): Outcome {
  const recheckMs = Math.max(500, until - now);
  return { next: "wait", reason, message: `${message} It is tried again until it works.`, recheckMs, warning: true };
}
