import { quoteName, type TableCopy } from "../../../../../shared/engines/mysql/table-name.ts";
import { messageOf, Refusal } from "../../../../../shared/errors.ts";
import { formatBytes } from "../../../../../shared/format.ts";
import { withinRoom } from "../../../files/room.ts";
import { readLiveEnds } from "../../../restore/live-end.ts";
import { archiveNewest } from "../../../restore/stage.ts";
import { type CopiedTables, type HoldingInput, liveRoom, type TablesInput } from "../../../restore/tables.ts";
import type { EngineContext } from "../../engine.ts";
import { type ScratchCopy, withScratchCopy } from "../restore/scratch-copy.ts";
import { connectFirst } from "../server/roles.ts";
import { isServerError, type Session } from "../server/session.ts";
import { copyTable, prepareSession } from "./copy-table.ts";
import { HoldingSchema, refuseTakenNames, schemaExists } from "./holding-schema.ts";
import { allowKeyless } from "./primary-keys.ts";
import { describeTable, type SourceTable } from "./source-table.ts";

/** Wsrep not ready, shutdown, a failed commit, a lock time-out, a deadlock, and two ways of being killed. */
const PASSING_ERRORS = [1047, 1053, 1180, 1205, 1213, 1317, 1927];

/** Restores into scratch space, copies the tables into the live database, and gives them their names at the very end. */
export async function restoreTables(input: TablesInput<TableCopy>, task: EngineContext): Promise<CopiedTables> {
  try {
    let copied = await withLive(input, task, async (live, holding) => {
      const receipt = await holding.readReceipt();
      if (!receipt) await refuseTakenNames(live, input.tables);
      return receipt;
    });
    if (!copied) {
      const ends = await readLiveEnds(input, task);
      await archiveNewest(input.live, task);
      copied = await withScratchCopy(input, { binlog: true, ends }, task, (scratch) =>
        copyTables(input, scratch, task),
      );
    }
    await withLive(input, task, (_, holding) => holding.publish(input.tables));
    return copied;
  } catch (error) {
    if (!isServerError(error) || PASSING_ERRORS.includes(error.errno)) throw error;
    const mend = "Mend that, or restore the backup into another cluster and take the tables from there.";
    throw new Refusal(
      "TableCopyFailed",
      `The server refused a step of the copy: ${messageOf(error).replace(/\.$/, "")}. ${mend}`,
    );
  }
}

/** Drops the holding schema with whatever is still in it. Tells whether the tables had got their names. */
export function tidyTables(input: HoldingInput, context: EngineContext): Promise<{ published: boolean }> {
  return withLive(input, context, async (_, holding) => {
    const published = await holding.isPublished();
    await holding.drop();
    return { published };
  });
}

async function copyTables(
  input: TablesInput<TableCopy>,
  scratch: ScratchCopy,
  task: EngineContext,
): Promise<CopiedTables> {
  const copy = scratch.server.session;
  await prepareSession(copy, ["sql_log_bin = 0", "check_constraint_checks = 0"]);
  const tables: SourceTable[] = [];
  for (const names of input.tables) tables.push(await describeTable(copy, names));
  // The point may lie inside an earlier attempt of this restore.
  await copy.query(`DROP DATABASE IF EXISTS ${quoteName(input.holdingSchema)}`);
  await copy.query(`CREATE DATABASE ${quoteName(input.holdingSchema)}`);

  const room = liveRoom(task.setting("dataDir"));
  await withLive(input, scratch.context, (_, holding) => holding.drop());
  // The rows are written twice: into the table, and into the binlog.
  const needed = tables.reduce((sum, { dataBytes, indexBytes }) => sum + 2 * dataBytes + indexBytes, 0);
  const spare = Math.max(0, await room.spareBytes());
  if (spare < needed)
    throw room.refusal(`has ${formatBytes(spare)} to spare, and the tables need about ${formatBytes(needed)}`);

  return withinRoom(room, scratch.context, (context) =>
    withLive(input, context, async (live, holding) => {
      await allowKeyless(live, tables);
      await holding.create();
      const rows: number[] = [];
      for (const [index, table] of tables.entries())
        rows.push(await copyTable(table, holding.table(index), { ...scratch, context }, live));
      for (const table of tables) await provideSchema(copy, live, table);
      const result = {
        position: scratch.copy.position,
        omitted: scratch.copy.omitted,
        shortfall: scratch.shortfall,
        rows,
      };
      await holding.writeReceipt(result);
      return result;
    }),
  );
}

/** The accident may have been DROP DATABASE. One that exists is not created again, which would wait for its readers. */
async function provideSchema(copy: Session, live: Session, { from, to }: TableCopy): Promise<void> {
  if (await schemaExists(live, to.schema)) return;
  const collation = await copy.value(
    "SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = ?",
    [from.schema],
  );
  await live.query(`CREATE DATABASE IF NOT EXISTS ${quoteName(to.schema)} COLLATE ${quoteName(collation)}`);
}

async function withLive<T>(
  { access, holdingSchema }: HoldingInput,
  { readSecret, signal }: EngineContext,
  use: (live: Session, holding: HoldingSchema) => Promise<T>,
): Promise<T> {
  const { session: live } = await connectFirst(access, readSecret);
  const close = (): void => live.destroy();
  signal.addEventListener("abort", close);
  try {
    signal.throwIfAborted();
    // An earlier attempt may have written through another member.
    await prepareSession(live, ["wsrep_sync_wait = 1"]);
    return await use(live, new HoldingSchema(live, holdingSchema));
  } finally {
    signal.removeEventListener("abort", close);
    live.close();
  }
}
