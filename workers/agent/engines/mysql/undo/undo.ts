import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { quoteTable, showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { codeOf, Refusal } from "../../../../../shared/errors.ts";
import { abridged } from "../../../../../shared/format.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { withTaskArchives } from "../../../restore/with-plan.ts";
import { withTaskStore } from "../../../task-store.ts";
import type { EngineContext } from "../../engine.ts";
import { withScratchCopy } from "../restore/scratch-copy.ts";
import { connectFirst, isMariadb } from "../server/roles.ts";
import { isServerError, type Session } from "../server/session.ts";
import { prepareSession } from "../tables/copy-table.ts";
import { Journal } from "./journal.ts";
import { tableChanged } from "./later-ddl.ts";
import { type ForeignKey, type LiveTable, readForeignKeys, readLiveTable, unsupported } from "./live-table.ts";
import { apply, plan, rowsRefused, type Undoing } from "./passes.ts";
import { relog, whyCopy } from "./relog.ts";
import { Report } from "./report.ts";
import type { CopyWanted, UndoInput, UndoneRows, UndoRemains } from "./request.ts";
import { useFormat } from "./row-writer.ts";
import { SpillMap } from "./spill-map.ts";
import { Spool } from "./spool.ts";
import { Script } from "./statements.ts";
import { losesTrack, type Since, Steps } from "./steps.ts";
import { UndoLog } from "./undo-log.ts";

type Files = Record<"logged" | "relogged", Spool> & Omit<Since, "ddl">;

const SESSION = [
  // An earlier attempt may have written through another member.
  "wsrep_sync_wait = 1",
  // Only the undone rows are locked, and no gap beside them.
  "TRANSACTION ISOLATION LEVEL READ COMMITTED",
  "innodb_lock_wait_timeout = 10",
  "sql_safe_updates = 0",
  // Or a long list of keys would be planned as a scan.
  "range_optimizer_max_mem_size = 0",
  "in_predicate_conversion_threshold = 0",
];
/** Wsrep not ready, shutdown, a failed commit, a lock time-out, a deadlock, two ways of being killed, and read-only. */
const PASSING_ERRORS = [1047, 1053, 1180, 1205, 1213, 1317, 1927, 1290];
/** The archiver has been storing a large undo all along, and is sooner done with it than this task would be. */
const ARCHIVER_PATIENCE_MS = 15_000;
const DENIED = [1044, 1142, 1227];
/** Without a key, the server searches the whole table for each row. */
const MOST_KEYLESS = 10_000;

/** Reverses transactions on the live database, or plans that. It goes on from where an earlier attempt has come to. */
export function undoRows(input: UndoInput, context: EngineContext): Promise<UndoneRows | CopyWanted> {
  // Each piece of the archive is a new buffer, which only a collection frees. A heap that grows slowly is collected sooner.
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--heap-growing-percent=30");
  return withLog(input, context, async (live, log) => {
    const folder = context.setting("scratchDir");
    await mkdir(folder, { recursive: true });
    const spool = (name: string): Spool => new Spool(join(folder, name));
    const files: Files = {
      logged: spool("logged"),
      relogged: spool("relogged"),
      departures: spool("departures"),
      departed: new SpillMap(folder),
    };
    const report = await Report.create(join(folder, "report"));
    try {
      const steps = await readSteps(input, live, log, files, context);
      if (!(steps instanceof Steps)) return steps;
      const journal = new Journal(live, input.journal);
      const writer = {
        mariadb: await isMariadb(live),
        serverId: Number(await live.value("SELECT @@global.server_id")),
      };
      const undoing = {
        input,
        live,
        writer,
        steps,
        journal,
        resumed: await journal.read(),
        report,
        doomed: new Map(),
        context,
      };
      refuseUnsafe(undoing, log);
      const outcome = await carryOut(undoing, input, log);
      await withTaskStore(input.live.storage, context, (store) => report.store(store, input.report));
      const patienceMs = steps.batches.length > 1 ? ARCHIVER_PATIENCE_MS : 0;
      const loggedAs = outcome.applied ? await readLoggedAs(log, context, () => log.readOn(patienceMs)) : undefined;
      return { ...outcome, loggedAs, tables: steps.tables.map(showTable), transactions: log.gtids.size };
    } finally {
      for (const file of Object.values(files)) file.close();
      await report.close();
    }
  });
}

/** Tells how far an undo had come when it failed. Undefined if it wrote no row. */
export function examineUndo(input: UndoInput, context: EngineContext): Promise<UndoRemains | undefined> {
  return withLog(input, context, async (live, log) => {
    const entry = await new Journal(live, input.journal).read();
    if (!entry) return undefined;
    const loggedAs = await readLoggedAs(log, context, () => log.open().then(() => log.readOn()));
    return { done: entry.done, total: entry.total, counts: entry.counts, loggedAs };
  });
}

export function tidyUndo(input: UndoInput, context: EngineContext): Promise<void> {
  return withLive(input, context, (live) => new Journal(live, input.journal).drop());
}

async function readSteps(
  input: UndoInput,
  live: Session,
  log: UndoLog,
  { logged, relogged, ...since }: Files,
  context: EngineContext,
): Promise<Steps | CopyWanted> {
  context.report({ message: "Reading the transactions from the archive." });
  await log.open(logged, since.departures);
  const stepsOf = async (spool: Spool): Promise<{ steps: Steps; keys: ForeignKey[] }> => {
    const keys = await readForeignKeys(live);
    const tables: LiveTable[] = [];
    for (const name of tablesIn(spool)) {
      const table = await readLiveTable(live, name, keys);
      if (table) tables.push(table);
    }
    // All DDL that these definitions show must have been read, or the logged columns would be taken for the live ones.
    await log.readOn();
    return { steps: new Steps(spool, tables, { ...since, ddl: log.ddl }), keys };
  };
  const { steps, keys } = await stepsOf(logged);
  const why = whyCopy(steps, keys, log.ddl);
  const { gtid, timeline } = log.first as NonNullable<UndoLog["first"]>;
  if (!why) return steps;
  if (!input.copy) return { copyBefore: gtid, timeline, why };
  const carried = await withScratchCopy(input.copy, { binlog: true }, context, (scratch) => {
    context.report({ message: "Running the transactions again on the copy." });
    return relog(scratch, log, steps.tables, relogged);
  });
  const whole = await stepsOf(relogged);
  const ties = ({ child, childColumns, parent, onUpdate }: ForeignKey): string =>
    JSON.stringify([child, childColumns, parent, onUpdate]);
  const lost = carried.find((key) => !whole.keys.some((one) => ties(one) === ties(key)));
  if (lost) throw tableChanged(lost.child, "the foreign key that carried the change to it has been altered since");
  if (whole.steps.isPartial) throw new Error("The copy's binlog lacks columns too");
  return whole.steps;
}

function tablesIn({ sources }: Spool): TableName[] {
  const names = sources.map(({ table: { database: schema, table } }) => ({ schema, table }));
  return [...new Map(names.map((name) => [quoteTable(name), name])).values()];
}

function refuseUnsafe({ steps, resumed }: Undoing, { undoneBy }: UndoLog): void {
  if (resumed && (resumed.digest !== steps.digest || resumed.total !== steps.count))
    throw new Refusal(
      "UndoInterrupted",
      "The rows to undo are no longer those that its first attempt began on. Undo again.",
    );
  for (const table of steps.tables) {
    if (table.key.length === 0 && table.rows.inserted + table.rows.updated > MOST_KEYLESS)
      throw unsupported(
        table,
        `it has no primary key, and more than ${MOST_KEYLESS} of its rows would have to be searched for`,
      );
    if (undoneBy.isEmpty || !losesTrack(table)) continue;
    const why = `These transactions have been undone already, wholly or in part, and the keys of ${showTable(table)} do not show which of its rows were.`;
    throw new Refusal("AlreadyUndone", `${why} To start over, first undo ${abridged(`${undoneBy}`, 1000)}.`);
  }
}

async function carryOut(
  undoing: Undoing,
  { mode, onConflict, gtids }: UndoInput,
  log: UndoLog,
): Promise<Pick<UndoneRows, "counts" | "applied">> {
  const { live, steps, writer, journal, resumed } = undoing;
  const lines =
    mode === "Sql" ? new Script(writer, steps.tables.some(losesTrack) ? journal.markOf(gtids) : undefined) : undefined;
  const counts = await plan(undoing, lines && { lines, opening: lines.opening(log.format, steps.tables) });
  const isRefused = onConflict === "Refuse" && counts.conflicts > 0;
  const isIdle = counts.inserted + counts.updated + counts.deleted === 0;
  if (mode !== "Apply" || (!resumed && (isRefused || isIdle))) return { counts, applied: false };
  await journal.create();
  await useFormat(live, log.format);
  return apply(undoing);
}

/** The rows are written by now, so a fault here leaves only their GTIDs untold. */
async function readLoggedAs(
  log: UndoLog,
  context: AgentContext,
  read: () => Promise<void>,
): Promise<string | undefined> {
  context.report({ message: "Waiting for the archive to hold the undo." });
  try {
    await read();
    return `${log.loggedAs}` || undefined;
  } catch {
    context.signal.throwIfAborted();
    return undefined;
  }
}

function withLog<T>(
  input: UndoInput,
  context: AgentContext,
  use: (live: Session, log: UndoLog) => Promise<T>,
): Promise<T> {
  return withTaskArchives(input.archives, context, (archives) =>
    withLive(input, context, (live) => use(live, new UndoLog(input, archives, live, context))),
  );
}

async function withLive<T>(
  { live: { access } }: UndoInput,
  { readSecret, signal }: AgentContext,
  use: (live: Session) => Promise<T>,
): Promise<T> {
  const { session: live } = await connectFirst(access, readSecret);
  const close = (): void => live.destroy();
  signal.addEventListener("abort", close);
  try {
    signal.throwIfAborted();
    await prepareSession(live, SESSION);
    return await use(live);
  } catch (error) {
    throw isServerError(error) ? withoutValues(error) : error;
  } finally {
    signal.removeEventListener("abort", close);
    live.close();
  }
}

/** A server's message may quote a row, so only its code is passed on. */
function withoutValues(error: Error & { errno: number }): Error {
  if (DENIED.includes(error.errno))
    return new Refusal(
      "PrivilegeMissing",
      `Refloat's account lacks a privilege: ${error.message}. \`refloat protect\` gives the GRANT.`,
    );
  const [, name] = /(?:for key|^Check constraint) '([^']{1,130})'(?: is violated\.)?$/.exec(error.message) ?? [];
  const answer = `The server answered with error ${error.errno}${codeOf(error) ? ` (${codeOf(error)})` : ""}${name ? ` for ${name}` : ""}.`;
  return PASSING_ERRORS.includes(error.errno) ? new Error(answer) : rowsRefused(answer);
}
