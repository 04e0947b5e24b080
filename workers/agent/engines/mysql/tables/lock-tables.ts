import { setTimeout as sleep } from "node:timers/promises";
import { isSameTable, quoteTable, showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { codeOf, Refusal } from "../../../../../shared/errors.ts";
import { firstFew } from "../../../../../shared/format.ts";
import type { Session } from "../server/session.ts";
import { sendBatch } from "./batch.ts";
import type { LiveServer } from "./live-server.ts";
import type { Ties } from "./plan.ts";

/** Clients queue behind a request for a lock, so it is given up soon and made again. */
const WAIT_SECONDS = 2;
const PAUSE_MS = 3000;
const ATTEMPTS = 60;
/** MariaDB can ask without waiting, which can make no client the victim of a deadlock. */
const ATTEMPTS_WITHOUT_WAIT = 300;
const BUSY = ["ER_LOCK_WAIT_TIMEOUT", "ER_LOCK_DEADLOCK"];

/**
 * The order in which a transaction usually writes: each parent before its children, and last the tables with neither
 * keys nor triggers, such as the log that a trigger fills.
 */
export function writingOrder(tables: readonly TableName[], { keys, triggers }: Ties): TableName[] {
  const [seen, order] = [new Set<TableName>(), [] as TableName[]];
  const visit = (table: TableName): void => {
    if (seen.has(table)) return;
    seen.add(table);
    for (const { parent } of keys.filter(({ child }) => isSameTable(child, table)))
      tables.filter((other) => isSameTable(other, parent)).forEach(visit);
    order.push(table);
  };
  for (const name of [...keys.map(({ child }) => child), ...triggers])
    tables.filter((table) => isSameTable(table, name)).forEach(visit);
  tables.forEach(visit);
  return order;
}

/**
 * Locks the `shared` tables, which clients use, in the order given, and the restore's `own`.
 * LOCK TABLES would take them by name, and a transaction that has written `orders` and goes on to `items` would
 * then fail with a deadlock. Tables behind views are locked in the order of the views.
 */
export async function lockTables(
  { session, holding, mariadb, context }: LiveServer,
  writer: Session,
  { shared, own }: { shared: readonly TableName[]; own: readonly TableName[] },
): Promise<void> {
  const views: TableName[] = [];
  for (const table of shared) {
    const view = { schema: holding.name, table: `lock${String(views.length).padStart(6, "0")}` };
    await session.query(`CREATE OR REPLACE VIEW ${quoteTable(view)} AS SELECT 1 AS one FROM ${quoteTable(table)}`);
    views.push(view);
  }
  const lock = `LOCK TABLES ${[...views, ...own].map((name) => `${quoteTable(name)} WRITE`).join(", ")}`;
  const attempt = async (seconds: number): Promise<boolean> => {
    try {
      await sendBatch(writer, [`SET lock_wait_timeout = ${seconds}`, lock, "SET lock_wait_timeout = 120"]);
      return true;
    } catch (error) {
      if (BUSY.includes(codeOf(error) ?? "")) return false;
      throw error;
    }
  };
  for (let count = 0; mariadb && count < ATTEMPTS_WITHOUT_WAIT; count++) {
    if (await attempt(0)) return;
    await sleep(count % 7);
  }
  const names = firstFew(shared.map(showTable));
  for (let count = 0; count < ATTEMPTS; count++) {
    if (await attempt(WAIT_SECONDS)) return;
    context.report({ reason: "WaitingForLock", message: `Waiting for a transaction that uses ${names} to end.` });
    await sleep(PAUSE_MS, undefined, { signal: context.signal });
  }
  throw new Refusal(
    "TableBusy",
    `For five minutes, some transaction or LOCK TABLES held one of ${names}. End it, and create the restore again.`,
  );
}
