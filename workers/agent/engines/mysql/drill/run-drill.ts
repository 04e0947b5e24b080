import { Refusal } from "../../../../../shared/errors.ts";
import { ProgramFailed } from "../../../../../shared/process/run-program.ts";
import { openBackup, readThrough } from "../../../../../shared/repository/open-backup.ts";
import type { SqlCheck } from "../../../../../shared/resources/policy/drills.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { withTaskStore } from "../../../task-store.ts";
import type { BackupPlace, CopySource } from "../restore/request.ts";
import { withScratchCopy } from "../restore/scratch-copy.ts";
import { progressOf } from "../restore/stage.ts";
import { checkTables } from "./check-tables.ts";
import { runSqlChecks } from "./sql-checks.ts";

export interface DrillInput extends CopySource {
  backup: BackupPlace;
  checks: SqlCheck[];
}

export interface DrillResult {
  /** From the first request to the storage until a server answered on the finished copy. */
  recoverySeconds: number;
  position: string;
  tables: number;
  /** What a SQL check found. Any other failure is thrown. */
  failure?: { reason: string; message: string };
}

/** The programs that turn intact parts into a data folder. */
const UNPACKING_FAILED = /^(mariadb-backup|xtrabackup|mbstream|xbstream) ended with status/;
/** Where a server's message begins to quote a row or a statement. */
const QUOTES_DATA = /(Duplicate entry|\bvalue\b:?|Query:|\bnear) '.*/s;

/** Cuts quoted data from a message, since whoever may run a drill need not be allowed to read the data. */
export function withoutValues(message: string): string {
  return message.replace(QUOTES_DATA, "$1 (left out; a restore from this backup shows it).");
}

/** Restores a backup into scratch space and examines it. The task is told nothing of the live database. */
export async function runDrill(input: DrillInput, context: AgentContext): Promise<DrillResult> {
  try {
    return await restoreAndCheck(input, context);
  } catch (error) {
    if (error instanceof Refusal && error.reason === "ReplayFailed")
      throw new Refusal(error.reason, withoutValues(error.message));
    if (!(error instanceof ProgramFailed && UNPACKING_FAILED.test(error.message))) throw error;
    throw new Refusal("CopyWillNotStart", `The backup could not be prepared: ${error.message}. Take a new backup.`);
  }
}

/** Reads every part against its checksum, and keeps nothing. */
export function verifyBackup(
  { backup: { storage, folder } }: Pick<DrillInput, "backup">,
  context: AgentContext,
): Promise<{ parts: number; storedBytes: number }> {
  return withTaskStore(storage, context, async (store) => {
    const backup = await openBackup(store, folder);
    await readThrough(backup, {
      signal: context.signal,
      onProgress: progressOf("Verifying the backup", backup, context),
    });
    return { parts: backup.objects, storedBytes: backup.storedBytes };
  });
}

function restoreAndCheck(input: DrillInput, task: AgentContext): Promise<DrillResult> {
  const startedAt = performance.now();
  return withScratchCopy(input, { binlog: false }, task, async ({ server, copy, context }) => {
    const recoverySeconds = Math.round((performance.now() - startedAt) / 100) / 10;
    const tables = await checkTables(server, context);
    const failure = await runSqlChecks(server, input.checks, context);
    return { recoverySeconds, position: copy.position, tables, failure };
  });
}
