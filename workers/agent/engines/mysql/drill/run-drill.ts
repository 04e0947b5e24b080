import { Refusal } from "../../../../../shared/errors.ts";
import { ProgramFailed } from "../../../../../shared/process/run-program.ts";
import type { DrillInput, DrillResult } from "../../../restore/drill.ts";
import type { EngineContext } from "../../engine.ts";
import { withScratchCopy } from "../restore/scratch-copy.ts";
import { checkTables } from "./check-tables.ts";
import { runSqlChecks } from "./sql-checks.ts";

/** The programs that turn intact parts into a data folder. */
const UNPACKING_FAILED = /^(mariadb-backup|xtrabackup|mbstream|xbstream) ended with status/;
/** Where a server's message begins to quote a row or a statement. */
const QUOTES_DATA = /(Duplicate entry|\bvalue\b:?|Query:|\bnear) '.*/s;

/** Cuts quoted data from a message, since whoever may run a drill need not be allowed to read the data. */
export function withoutValues(message: string): string {
  return message.replace(QUOTES_DATA, "$1 (left out; a restore from this backup shows it).");
}

/** Restores a backup into scratch space and examines it. The task is told nothing of the live database. */
export async function runDrill(input: DrillInput, context: EngineContext): Promise<DrillResult> {
  try {
    return await restoreAndCheck(input, context);
  } catch (error) {
    if (error instanceof Refusal && error.reason === "ReplayFailed")
      throw new Refusal(error.reason, withoutValues(error.message));
    if (!(error instanceof ProgramFailed && UNPACKING_FAILED.test(error.message))) throw error;
    throw new Refusal("CopyWillNotStart", `The backup could not be prepared: ${error.message}. Take a new backup.`);
  }
}

function restoreAndCheck(input: DrillInput, task: EngineContext): Promise<DrillResult> {
  const startedAt = performance.now();
  return withScratchCopy(input, { binlog: false }, task, async ({ server, copy, context }) => {
    const recoverySeconds = Math.round((performance.now() - startedAt) / 100) / 10;
    const tables = await checkTables(server, context);
    const failure = await runSqlChecks(server, input.checks, context);
    return { recoverySeconds, position: copy.position, tables, failure };
  });
}
