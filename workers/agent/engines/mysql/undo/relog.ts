import { join } from "node:path";
import { HEADER_SIZE } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import { namesIn, TRANSACTION_CONTROL } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import type { Piece } from "../../../../../shared/engines/mysql/binlog/scanner.ts";
import { classifyStatement } from "../../../../../shared/engines/mysql/binlog/statements.ts";
import { transactionEvents } from "../../../../../shared/engines/mysql/binlog/transaction-events.ts";
import type { TableColumns } from "../../../../../shared/engines/mysql/rows/columns.ts";
import { quoteName, quoteTable, showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { scanFile } from "../binlog/stored-binlogs.ts";
import type { ScratchCopy } from "../restore/scratch-copy.ts";
import { newestBinlog } from "../server/server-state.ts";
import type { Session } from "../server/session.ts";
import { readTableColumns } from "../server/table-columns.ts";
import { prepareSession } from "../tables/copy-table.ts";
import { acts, Cascades, refuseChained } from "./cascades.ts";
import { dropsForeignKey, type LaterDdl } from "./later-ddl.ts";
import { type ForeignKey, placesOf, readForeignKeys } from "./live-table.ts";
import { binlogStatement, useFormat } from "./row-writer.ts";
import type { Spool } from "./spool.ts";
import type { Steps } from "./steps.ts";
import type { UndoLog } from "./undo-log.ts";

/** Why the binlog alone is not enough for these steps, if it is not. */
export function whyCopy(
  { tables, isPartial }: Steps,
  keys: ForeignKey[],
  ddl: readonly LaterDdl[],
): string | undefined {
  let why = isPartial ? "the binlog holds only parts of these rows" : undefined;
  for (const table of tables) {
    const { deletes, changed } = table.checked;
    for (const key of table.children) {
      const isMoved = placesOf(table, key.parentColumns).some((column) => changed.has(column));
      if (isMoved && acts(key.onUpdate)) refuseChained(key, key.onUpdate, keys);
      // The server carries a key back by itself when the undo changes it back.
      if ((deletes && acts(key.onDelete)) || (isMoved && key.onUpdate === "SET NULL"))
        why ??= `the binlog lacks what a cascade did to ${showTable(key.child)}`;
    }
    const mayCascade = deletes || table.indexes.some(({ parts }) => parts.some(({ column }) => changed.has(column)));
    if (mayCascade && ddl.some(dropsForeignKey)) why ??= "a foreign key that may have cascaded was dropped since";
  }
  return why;
}

/**
 * Runs the undone transactions again on a copy from just before them, so that its binlog has every row and every
 * column that they changed, and spools that. Returns the keys along which the server carried a changed value.
 */
export async function relog(
  scratch: ScratchCopy,
  log: UndoLog,
  written: TableName[],
  into: Spool,
): Promise<ForeignKey[]> {
  const copy = scratch.server.session;
  await prepareSession(copy, ["sql_log_bin = 0", "check_constraint_checks = 0"]);
  const keys = await readForeignKeys(copy);
  const tied = tiedTo(written, keys);
  await dropTriggers(copy, tied);
  await copy.query("FLUSH BINARY LOGS");
  const first = await newestBinlog(copy);
  const cascades = new Cascades(copy, keys);
  let [isUndone, isOpen, format]: [boolean, boolean, Buffer?] = [false, false];
  for await (const logged of log.again()) {
    if (logged.kind === "begin") {
      isUndone = log.gtids.has(logged.transaction.gtid);
      if (logged.format !== format) await useFormat(copy, logged.format);
      format = logged.format;
    }
    if (logged.kind === "statement") refuseInterleaved(logged.sql, logged.database, tied);
    if (logged.kind === "commit" && isOpen) {
      await copy.query("COMMIT");
      isOpen = false;
    }
    if (logged.kind !== "rows" || !tied.has(quoteTable({ schema: logged.table.database, table: logged.table.table })))
      continue;
    if (!isOpen) for (const sql of [`SET sql_log_bin = ${Number(isUndone)}`, "BEGIN"]) await copy.query(sql);
    isOpen = true;
    // The last event that was applied has left its own setting behind.
    if (isUndone) await copy.query("SET foreign_key_checks = 1");
    if (isUndone && (await cascades.precede(logged))) continue;
    await copy.query(binlogStatement([standalone(logged.tableMap, 0), standalone(logged.event, 1)]));
  }
  for (const sql of ["SET sql_log_bin = 0", "FLUSH BINARY LOGS"]) await copy.query(sql);
  const files = (await copy.query("SHOW BINARY LOGS")).map(({ Log_name }) => Log_name ?? "");
  async function* pieces(): AsyncGenerator<Piece[]> {
    for (const file of files.slice(files.indexOf(first), -1))
      for await (const some of scanFile(join(scratch.binlogDir, file))) yield [...some];
  }
  const columns = new Map<string, TableColumns | undefined>();
  for await (const some of transactionEvents(pieces())) {
    for (const logged of some) {
      if (logged.kind !== "rows") continue;
      const name = { schema: logged.table.database, table: logged.table.table };
      if (!columns.has(quoteTable(name))) columns.set(quoteTable(name), await readTableColumns(copy, name));
      into.add(logged, 0, columns.get(quoteTable(name)));
    }
  }
  return [...cascades.carried];
}

/** These tables, and all that foreign keys join them to. */
function tiedTo(tables: TableName[], keys: ForeignKey[]): Map<string, TableName> {
  const tied = new Map(tables.map((table) => [quoteTable(table), table]));
  for (const [name] of tied) {
    for (const { parent, child } of keys) {
      if (quoteTable(parent) === name) tied.set(quoteTable(child), child);
      if (quoteTable(child) === name) tied.set(quoteTable(parent), parent);
    }
  }
  return tied;
}

/** A cascade fires none, and what the others did is among the rows. */
async function dropTriggers(copy: Session, tied: Map<string, TableName>): Promise<void> {
  const triggers = await copy.query<TableName & { name: string }>(
    "SELECT event_object_schema AS `schema`, event_object_table AS `table`, trigger_name AS name FROM information_schema.triggers",
  );
  for (const trigger of triggers)
    if (tied.has(quoteTable(trigger)))
      await copy.query(`DROP TRIGGER ${quoteName(trigger.schema)}.${quoteName(trigger.name)}`);
}

function refuseInterleaved(sql: string, database: string, tied: Map<string, TableName>): void {
  if (TRANSACTION_CONTROL.test(sql) && !/^(XA|ROLLBACK)/i.test(sql)) return;
  const names = namesIn(sql);
  const dropsSchema = classifyStatement(sql, database)?.operation === "DROP DATABASE";
  const isHit = ({ schema, table }: TableName): boolean => names.has((dropsSchema ? schema : table).toLowerCase());
  if (!TRANSACTION_CONTROL.test(sql) && ![...tied.values()].some(isHit)) return;
  const why = "Between these transactions lies DDL, or another statement that was not logged as plain rows.";
  throw new Refusal("NotUndoable", `${why} Undo them one at a time, the newest first.`);
}

/** An event without its checksum, with more flags: 1 ends its statement. */
function standalone(event: Buffer, flags: number): Buffer {
  const copy = Buffer.from(event);
  copy.writeUInt32LE(copy.length, 9);
  copy.writeUInt8(copy.readUInt8(HEADER_SIZE + 6) | flags, HEADER_SIZE + 6);
  return copy;
}
