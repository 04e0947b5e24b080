import { quoteTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { isServerError, type Session } from "../server/session.ts";
import { type Move, PLAIN_SETTINGS, renaming, type Statement, sendBatch } from "./batch.ts";
import { distinct, existing, tableExists } from "./catalog.ts";
import { restoreWording, type Work } from "./define.ts";
import { triggersOf } from "./definitions.ts";
import { isAmong, keysOf } from "./foreign-keys.ts";
import type { LiveServer } from "./live-server.ts";
import { LockQueue } from "./lock-queue.ts";
import { lockTables, writingOrder } from "./lock-tables.ts";
import { keptKeys } from "./outgoing.ts";
import { type Outgoing, type Plan, type Ties, tiesOf } from "./plan.ts";
import { keepingCounters, type Located, locate, onStandIns, tying, untying } from "./rewire.ts";

// RENAME drags a table's triggers, and other tables' keys, along with it, and their names are unique in a schema.
// So they are dropped and made again around it, while every table that they touch is locked.

/** Where everything is at one moment. */
interface Scene {
  tables: Located[];
  /** The outgoing tables that still have their names. */
  leaving: TableName[];
}

/** Puts the plan's tables in place of the outgoing ones. After an error, the live tables have their keys and triggers. */
export async function swapTables(work: Work, surveyed: Outgoing): Promise<void> {
  const { live, writer, plan } = work;
  const { session, holding } = live;
  if (live.mariadb) await sendBatch(writer, staging(live, await locate(live, plan)));
  const scene = await look(live, plan, surveyed);
  const shared = await sharedTables(live, plan, scene, surveyed);
  const queue = live.mariadb ? await LockQueue.open(live, shared.length) : undefined;
  await lock(live, writer, shared, scene);
  try {
    // A key or a trigger may have changed while the lock was awaited.
    const outgoing = (await holding.read("swap")) ?? {
      tables: surveyed.tables,
      keys: [...(await keysOf(session, surveyed.tables)), ...keptKeys(surveyed)],
      triggers: await triggersOf(session, surveyed.tables),
    };
    await holding.write("swap", outgoing);
    const { keys, triggers } = tiesOf(plan);
    const ties = { keys: [...keys, ...keptKeys(outgoing)], triggers };
    const first = [
      ...(await keepingCounters(session, scene.tables, scene.leaving)),
      ...(await clearing(live, scene, outgoing)),
    ];
    try {
      if (queue) await swapByQueue(work, queue, { ...scene, shared, first, ties });
      else {
        const coming = scene.tables.filter(({ placed }) => !placed).map(({ at, to }): Move => [at, to]);
        const moves = [...scene.leaving.map((name): Move => [name, holding.aside(name)]), ...coming];
        await sendBatch(writer, [...first, ...renaming(moves), ...tying(ties)]);
        await restoreWording(work, triggers);
      }
    } catch (error) {
      if (isServerError(error)) await revert(work, outgoing);
      throw error;
    }
  } finally {
    await sendBatch(writer, ["UNLOCK TABLES"]).finally(() => queue?.close());
  }
}

/** Whether a swap that was begun has moved any table, after which it can only be finished. */
export async function hasMoved(live: LiveServer, plan: Plan, outgoing: Outgoing): Promise<boolean> {
  const { tables, leaving } = await look(live, plan, outgoing);
  const isPast = ({ placed, at, index, to }: Located): boolean =>
    placed || isAmong(at, [live.holding.ready(index, to)]);
  return leaving.length < outgoing.tables.length || tables.some(isPast);
}

/** Gives the live tables back their keys and triggers after a swap that was begun, and that has moved no table. */
export async function abandonSwap(work: Work, outgoing: Outgoing): Promise<void> {
  const { live, writer, plan } = work;
  const scene = await look(live, plan, outgoing);
  await lock(live, writer, await sharedTables(live, plan, scene, outgoing), scene);
  await revert(work, outgoing).finally(() => sendBatch(writer, ["UNLOCK TABLES"]));
}

/**
 * MariaDB allows no RENAME under LOCK TABLES. So the staged tables get the keys and triggers, and each RENAME waits at
 * the head of its table's queue. It names a table that only the batch's last statements make, so it fails, and changes
 * nothing, unless the whole batch has run. Writes to the other tables are held back until every RENAME is through.
 */
async function swapByQueue(
  { live: { holding }, writer }: Work,
  queue: LockQueue,
  { tables, leaving, shared, first, ties }: Scene & { shared: TableName[]; first: Statement[]; ties: Ties },
): Promise<void> {
  const pending = tables.filter(({ placed }) => !placed);
  const replacing = pending.filter(({ to }) => isAmong(to, leaving));
  const unmatched = leaving.filter((name) => !replacing.some(({ to }) => isAmong(name, [to])));
  const renames = replacing.flatMap(({ index, to }) =>
    renaming([
      [to, holding.aside(to)],
      [holding.ready(index, to), to],
    ]),
  );
  const gates = shared
    .filter((name) => !isAmong(name, leaving))
    .map((name) => `FLUSH TABLES ${quoteTable(name)} WITH READ LOCK`);
  const last = [
    ...replacing.map(({ at, index, to }): Move => [at, holding.ready(index, to)]),
    ...unmatched.map((name): Move => [name, holding.aside(name)]),
  ].map(([from, to]) => `ALTER TABLE ${quoteTable(from)} RENAME TO ${quoteTable(to)}`);
  const missing = pending.filter((table) => !replacing.includes(table)).map(({ at, to }): Move => [at, to]);

  const { outcomes } = await queue.enqueue([...renames, ...gates]);
  const standIns = pending.map(({ at, to }): Move => [to, at]);
  await sendBatch(writer, [...first, ...tying(onStandIns(ties, standIns)), ...last, "UNLOCK TABLES"]);
  const failure = (await Promise.all(outcomes.slice(0, renames.length))).find(Boolean);
  // It is no server error any more, so the task is tried again, and finishes the swap.
  if (failure) throw new Error(`a RENAME of the swap failed: ${(failure as Error).message}`);
  queue.close();
  await sendBatch(writer, renaming(missing));
}

/** Needs the lock. MariaDB cannot move a table back under it. */
async function revert(work: Work, outgoing: Outgoing): Promise<void> {
  const { writer, plan } = work;
  // After a failed ALTER, MariaDB lets no other session even look at the table.
  await writer.query(PLAIN_SETTINGS);
  const live = { ...work.live, session: writer };
  const { holding } = live;
  if (live.mariadb && (await hasMoved(live, plan, outgoing))) return;
  const scene = await look(live, plan, outgoing);
  const moves = [
    ...scene.tables.filter(({ placed }) => placed).map(({ to, index }): Move => [to, holding.table(index)]),
    ...outgoing.tables.filter((name) => !isAmong(name, scene.leaving)).map((name): Move => [holding.aside(name), name]),
  ];
  await sendBatch(writer, [...(await clearing(live, scene, outgoing)), ...renaming(moves), ...tying(outgoing)]);
  await restoreWording(work, outgoing.triggers);
  await holding.forget("swap");
}

async function look(live: LiveServer, plan: Plan, outgoing: Outgoing): Promise<Scene> {
  const leaving: TableName[] = [];
  for (const name of outgoing.tables)
    if (!(await tableExists(live.session, live.holding.aside(name)))) leaving.push(name);
  return { tables: await locate(live, plan), leaving };
}

function staging({ holding }: LiveServer, tables: readonly Located[]): string[] {
  const moves = tables
    .filter(({ placed }) => !placed)
    .map(({ at, index, to }): Move => [at, holding.staged(index, to)]);
  return renaming(moves.filter(([from, to]) => !isAmong(from, [to])));
}

function clearing({ session }: LiveServer, { tables, leaving }: Scene, outgoing: Outgoing): Promise<Statement[]> {
  return untying(session, [...leaving, ...tables.map(({ at }) => at)], keptKeys(outgoing));
}

/** The tables of the swap that clients can reach, with their parents and children. */
async function sharedTables(
  { session }: LiveServer,
  plan: Plan,
  scene: Scene,
  outgoing: Outgoing,
): Promise<TableName[]> {
  const keys = [...outgoing.keys, ...tiesOf(plan).keys];
  const names = [
    ...scene.leaving,
    ...plan.tables.map(({ to }) => to),
    ...keys.flatMap(({ child, parent }) => [child, parent]),
  ];
  return writingOrder(await existing(session, distinct(names)), { keys, triggers: outgoing.triggers });
}

function lock(live: LiveServer, writer: Session, shared: TableName[], { tables }: Scene): Promise<void> {
  return lockTables(live, writer, { shared, own: tables.filter(({ placed }) => !placed).map(({ at }) => at) });
}
