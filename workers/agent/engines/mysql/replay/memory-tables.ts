import type { LoggedSql } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import {
  namesIn,
  readLoggedSql,
  TRANSACTION_CONTROL,
  tablesIn,
} from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import { classifyStatement, type Statement } from "../../../../../shared/engines/mysql/binlog/statements.ts";
import type { TablePattern } from "../../../../../shared/engines/mysql/binlog/table-pattern.ts";
import { overlaps, showTablePattern } from "../../../../../shared/engines/mysql/binlog/table-pattern.ts";
import { showName, showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { formatGtid } from "../../../../../shared/recovery/gtid-set.ts";
import { listTables } from "../server/contents.ts";
import type { Session } from "../server/session.ts";
import type { Applier } from "./applier.ts";
import { CopySchema } from "./copy-schema.ts";
import { idOf } from "./differences.ts";
import type { ReplayPiece, ReplayStream } from "./replay.ts";
import { definitionChange } from "./skip-statements.ts";

/** These statements leave a table empty or new, so that from then on the binlog has all of its rows. */
const MAKES_WHOLE = /^(TRUNCATE|DELETE|DROP TABLE|DROP DATABASE|CREATE TABLE)$/;

/**
 * Keeps a replay away from the rows of MEMORY tables, which the copy has lost as any restart loses them.
 * Their DDL is applied. A statement that would carry the lost rows into another table is refused.
 * All that is done to the `ignored` tables is passed over.
 */
export async function* sparingMemoryTables(
  source: ReplayStream,
  session: Session,
  applier: Applier,
  ignored: TableName[] = [],
): ReplayStream {
  let lost = await listTables(session, ["MEMORY"]);
  if (ignored.length > 0) applier.ignore(ignored);
  if (lost.length === 0) return yield* source;
  let indirect = new Set<string>();
  const spare = async (): Promise<void> => {
    const schema = new CopySchema(session);
    const { tables } = await schema.names();
    indirect = await schema.reaching(lost.map(({ table }) => table));
    // MariaDB's filter ignores case, and must not take in another table.
    const isAlone = (name: TableName): boolean =>
      tables.get(name.table.toLowerCase())?.filter((it) => idOf(it) === idOf(name)).length === 1;
    applier.ignore([...ignored, ...lost.filter(isAlone)]);
  };
  await spare();
  let gtid = "";
  let isFirst = false;
  let pending: Statement | undefined;

  for await (const chunk of source) {
    let passed: ReplayPiece[] = [];
    for (const piece of chunk) {
      if (piece.kind === "begin") [gtid, isFirst] = [formatGtid(piece.transaction.gtid), true];
      if (piece.kind === "statement" && lost.length > 0 && !TRANSACTION_CONTROL.test(piece.sql)) {
        const logged = readLoggedSql(piece.event);
        const ddl = definitionChange(logged);
        const read = ddl ? undefined : readsLostRows(logged, lost, indirect);
        if (read) throw rowsLost(gtid, read);
        const names = namesIn(logged.sql);
        const isConcerned =
          lost.some(({ table }) => names.has(table.toLowerCase())) || [...indirect].some((name) => names.has(name));
        const statement = ddl ?? classifyStatement(logged.sql, logged.database);
        // The filter would also pass over a GRANT on such a table, or a DROP TRIGGER that names none.
        if (statement && (isConcerned || !statement.tables.some(({ table }) => table))) pending = statement;
        if (pending && ddl && isFirst) {
          yield [...passed, { kind: "flush" }];
          passed = [];
          applier.ignore(ignored);
        }
      }
      if (piece.kind === "statement") isFirst = false;
      passed.push(piece);
      if (piece.kind !== "commit" || !pending) continue;
      yield [...passed, { kind: "flush" }];
      passed = [];
      lost = await lostAfter(pending, lost, session, gtid);
      pending = undefined;
      await spare();
    }
    yield passed;
  }
}

function isNamed({ schema, table }: TableName, pattern: TablePattern): boolean {
  return overlaps({ database: schema, table }, pattern);
}

/** A table that was renamed is still without its rows. */
async function lostAfter(
  statement: Statement,
  lost: TableName[],
  session: Session,
  gtid: string,
): Promise<TableName[]> {
  const { operation, destructive, tables } = statement;
  const isMeant = (name: TableName): boolean => tables.some((pattern) => isNamed(name, pattern));
  const others = lost.filter((name) => !isMeant(name));
  if (destructive && MAKES_WHOLE.test(operation)) return others;
  if (!/^(ALTER|RENAME) TABLE$/.test(operation) || others.length === lost.length) return lost;
  const inMemory = (await listTables(session, ["MEMORY"])).filter(isMeant);
  if (inMemory.length === 0) throw rowsLost(gtid, showTable(lost.find(isMeant) as TableName));
  return [...others, ...inMemory];
}

/** What a statement in text reads of the lost rows. The filter passes over one that can write only lost tables. */
function readsLostRows(logged: LoggedSql, lost: TableName[], indirect: Set<string>): string | undefined {
  const through = [...namesIn(logged.sql)].find((name) => indirect.has(name));
  if (through) return `behind ${showName(through)}`;
  const isLost = (pattern: TablePattern): boolean => lost.some((name) => isNamed(name, pattern));
  const tables = tablesIn(logged);
  const written = /^\s*(INSERT|REPLACE)\b/i.test(logged.sql) ? tables.slice(0, 1) : tables;
  const read = tables.find(isLost);
  return read && !written.every(isLost) ? showTablePattern(read) : undefined;
}

function rowsLost(gtid: string, table: string): Refusal {
  const why = `Transaction ${gtid} may need the rows of the MEMORY table ${table}, which no backup holds.`;
  return new Refusal("ReplayFailed", `${why} Restore to a point before it, or from a backup taken after it.`);
}
