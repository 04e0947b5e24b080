import { requireNamedDatabase } from "../../../shared/database/lookup.ts";
import { formatBytes } from "../../../shared/format.ts";
import type { Drill } from "../../../shared/resources/operations/drill.ts";
import { claimOf } from "../../../shared/storage/storage-from-spec.ts";
import { podOptions, scratchFor } from "../../hosts/task-input.ts";
import { runTask, type TaskPlan } from "../../runtime/run-task.ts";
import { CONTINUE, fail, type Outcome } from "../../runtime/step.ts";
import { type DrillNotes, type DrillRun, notedDatabase } from "./notes.ts";
import { imageToTry } from "./try-image.ts";

/** Each retry starts the download from the beginning. */
const RETRIES = 3;

export function restoreBackup(run: DrillRun): Promise<Outcome> {
  const { tried, input } = run.noted("request");
  return runTask(run, {
    action: "runDrill",
    doing: `Restoring backup ${tried.name} into scratch space.`,
    retries: RETRIES,
    prepare: () => planTask(run),
    async done({ recoverySeconds, position, tables, failure }) {
      const restored = input.pitr ? "and replayed to the newest archived point" : "with nothing to replay";
      const checks = input.checks.length > 0 ? ` and ${count(input.checks.length, "SQL check")}` : "";
      const summary = `Restored backup ${tried.name} ${restored}, at position ${position || "0"}, in ${recoverySeconds} s. ${count(tables, "table")}${checks} passed.`;
      await run.note(failure ? { recoverySeconds } : { recoverySeconds, summary });
      return failure ? fail(failure.reason, failure.message) : CONTINUE;
    },
  });
}

export function verifyBackup(run: DrillRun): Promise<Outcome> {
  const { name } = run.noted("request").tried;
  return runTask<Drill, DrillNotes, "verifyBackup">(run, {
    action: "verifyBackup",
    prefix: "verify",
    doing: `Reading the parts of backup ${name} against their checksums.`,
    retries: RETRIES,
    prepare: () => planTask(run),
    async done({ parts, storedBytes }) {
      const read = `${count(parts, "part")}, ${formatBytes(storedBytes)}`;
      await run.note({ summary: `Every part of backup ${name} matches its checksum: ${read}.` });
      return CONTINUE;
    },
  });
}

/** The task needs only the database's image, so it runs whatever state the database is in. */
async function planTask(run: DrillRun): Promise<TaskPlan<"runDrill">> {
  const { kube } = run.services;
  const { mode, input, image, storageName = "" } = run.noted("request");
  const database = await requireNamedDatabase(kube, run.object.metadata.namespace, notedDatabase(run));
  return {
    database,
    member: 0,
    apart: true,
    scratch: mode === "Restore" ? await scratchFor(kube, database) : undefined,
    claimName: claimOf(input.backup.storage),
    pod: { ...podOptions(database, database.storages[storageName]), image: imageToTry(run, database) ?? image },
    input,
  };
}

function count(number: number, thing: string): string {
  return `${number} ${thing}${number === 1 ? "" : "s"}`;
}
