import { type MysqlCopy, quoteName, showCopy } from "../../../../../shared/engines/mysql/table-name.ts";
import { messageOf, Refusal } from "../../../../../shared/errors.ts";
import { formatBytes } from "../../../../../shared/format.ts";
import { withinRoom } from "../../../files/room.ts";
import { archiveNewest, readLiveEnds } from "../../../restore/live-end.ts";
import { type CopiedTables, type HoldingInput, liveRoom, type TablesInput } from "../../../restore/tables.ts";
import type { EngineContext } from "../../engine.ts";
import { type ScratchCopy, withScratchCopy } from "../restore/scratch-copy.ts";
import { isServerError } from "../server/session.ts";
import { checkFunctions, checkRights } from "./check-rights.ts";
import { type Chosen, chooseNames } from "./choose-names.ts";
import { copyTable, prepareSession } from "./copy-table.ts";
import { type LiveServer, withLive } from "./live-server.ts";
import { type Draft, makePlan } from "./make-plan.ts";
import { refuseMisfits, surveyOutgoing } from "./outgoing.ts";
import type { Plan } from "./plan.ts";
import { allowKeyless } from "./primary-keys.ts";
import { publish, settle } from "./publish.ts";

export type Request = Pick<TablesInput<MysqlCopy>, "access" | "holdingSchema" | "tables" | "replace" | "foreign">;

/** Wsrep not ready, shutdown, a failed commit, a lock time-out, a deadlock, and two ways of being killed. */
const PASSING_ERRORS = [1047, 1053, 1180, 1205, 1213, 1317, 1927];

/** Restores into scratch space, copies the tables into the live database, and gives them their names at the very end. */
export async function restoreTables(input: TablesInput<MysqlCopy>, task: EngineContext): Promise<CopiedTables> {
  return bringBack(input, task, async (use) => {
    const ends = await readLiveEnds(input, task);
    await archiveNewest(input.live, task);
    return withScratchCopy(input, { binlog: true, ends }, task, use);
  });
}

/** `withCopy` is called only if no earlier attempt has copied all the rows. */
export async function bringBack(
  request: Request,
  task: EngineContext,
  withCopy: (use: (scratch: ScratchCopy) => Promise<Plan>) => Promise<Plan>,
): Promise<CopiedTables> {
  try {
    const found = await withLive(
      request,
      task,
      async (live) => (await live.holding.read("plan")) ?? checkEarly(live, request),
    );
    const plan = Array.isArray(found) ? await withCopy((scratch) => copyTables(request, found, scratch, task)) : found;
    return await withLive(request, task, (live) => publish(live, plan));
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
export function tidyTables(
  input: HoldingInput,
  context: EngineContext,
): Promise<{ published: boolean; remarks?: string[] }> {
  return withLive(input, context, async (live) => {
    const { holding } = live;
    const [plan, receipt] = [await holding.read("plan"), await holding.read("receipt")];
    const outcome =
      plan && !receipt ? await settle(live, plan) : { published: Boolean(receipt), remarks: receipt?.remarks };
    await holding.drop();
    return outcome;
  });
}

/** Refuses what can be told without the backup, which may take hours to restore. */
async function checkEarly(live: LiveServer, { tables, replace = false }: Request): Promise<Chosen[]> {
  const entries = await chooseNames(live.session, tables, replace);
  if (!replace) return entries;
  const bare = { whole: true, hasKey: true, keys: [], triggers: [], defaults: [] };
  const named = entries.flatMap((entry) => ("from" in entry ? { ...entry, ...bare } : []));
  const outline = { replace, tables: named, schemas: [], grants: [] };
  // The survey itself needs some of the privileges.
  await checkRights(live, outline);
  await checkRights(live, outline, await surveyOutgoing(live, outline));
  return entries;
}

async function copyTables(
  request: Request,
  entries: Chosen[],
  scratch: ScratchCopy,
  task: EngineContext,
): Promise<Plan> {
  const copy = scratch.server.session;
  await prepareSession(copy, ["sql_log_bin = 0", "check_constraint_checks = 0"]);
  const { sources, remarks, ...draft } = await withLive(request, scratch.context, async (live): Promise<Draft> => {
    const made = await makePlan({ copy, live: live.session }, entries, request);
    const outgoing = await surveyOutgoing(live, made);
    await checkRights(live, made, outgoing);
    await checkFunctions(live, made);
    await refuseMisfits(copy, live.session, made, outgoing);
    await live.holding.drop();
    return made;
  });
  // The point may lie inside an earlier attempt of this restore.
  await copy.query(`DROP DATABASE IF EXISTS ${quoteName(request.holdingSchema)}`);
  await copy.query(`CREATE DATABASE ${quoteName(request.holdingSchema)}`);

  const room = liveRoom(task.setting("dataDir"));
  // The rows are written twice: into the table, and into the binlog.
  const needed = sources.reduce((sum, { dataBytes, indexBytes }) => sum + 2 * dataBytes + indexBytes, 0);
  const spare = Math.max(0, await room.spareBytes());
  if (spare < needed)
    throw room.refusal(`has ${formatBytes(spare)} to spare, and the tables need about ${formatBytes(needed)}`);

  return withinRoom(room, scratch.context, (context) =>
    withLive(request, context, async ({ session, holding, galera }) => {
      await allowKeyless(session, sources);
      await holding.create();
      const rows = entries.map(() => 0);
      for (const [index, table] of sources.entries()) {
        const how = { whole: draft.tables[index]?.whole ?? false, galera };
        const count = await copyTable(table, holding.table(index), { ...scratch, context }, session, how);
        rows[table.entry] = (rows[table.entry] ?? 0) + count;
      }
      const { position, omitted } = scratch.copy;
      const result = { position, omitted, shortfall: scratch.shortfall, rows, names: entries.map(showCopy), remarks };
      const plan = { ...draft, result };
      await holding.write("plan", plan);
      return plan;
    }),
  );
}
