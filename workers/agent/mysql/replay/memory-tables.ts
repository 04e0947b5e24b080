import type { LoggedSql } from "../../../../shared/binlog/logged-sql.ts";
import { namesIn, readLoggedSql, TRANSACTION_CONTROL } from "../../../../shared/binlog/logged-sql.ts";
import { tokenize } from "../../../../shared/binlog/sql-tokens.ts";
import { SqlWords } from "../../../../shared/binlog/sql-words.ts";
import type { Statement } from "../../../../shared/binlog/statements.ts";
import type { TablePattern } from "../../../../shared/binlog/table-pattern.ts";
import { overlaps } from "../../../../shared/binlog/table-pattern.ts";
import type { TableName } from "../../../../shared/database/table-name.ts";
import { showTable } from "../../../../shared/database/table-name.ts";
import { Refusal } from "../../../../shared/errors.ts";
import { formatGtid } from "../../../../shared/recovery/gtid-set.ts";
import { listTables } from "../contents.ts";
import type { Session } from "../session.ts";
import type { Applier } from "./applier.ts";
import type { ReplayPiece, ReplayStream } from "./replay.ts";
import { definitionChange } from "./skip-statements.ts";

/**
 * Keeps a replay away from the rows of MEMORY tables, which the copy has lost as any restart loses them.
 * Their DDL is applied. A statement that would carry the lost rows into another table is refused.
 */
export async function* sparingMemoryTables(source: ReplayStream, session: Session, applier: Applier): ReplayStream {
  let lost = await listTables(session, ["MEMORY"]);
  if (lost.length === 0) return yield* source;
  applier.ignore(lost);
  let gtid = "";
  let pending: Statement | undefined;
  const isLost = (pattern: TablePattern): boolean => lost.some((name) => isNamed(name, pattern));

  for await (const chunk of source) {
    let passed: ReplayPiece[] = [];
    for (const piece of chunk) {
      if (piece.kind === "begin") gtid = formatGtid(piece.transaction.gtid);
      if (piece.kind === "statement" && !TRANSACTION_CONTROL.test(piece.sql)) {
        const logged = readLoggedSql(piece.event);
        const ddl = definitionChange(logged);
        const read = ddl ? undefined : readsLostRows(logged, lost);
        if (read) throw rowsLost(gtid, read);
        if (ddl?.tables.some(isLost)) {
          yield [...passed, { kind: "flush" }];
          passed = [];
          applier.ignore([]);
          pending = ddl;
        }
      }
      passed.push(piece);
      if (piece.kind !== "commit" || !pending) continue;
      yield [...passed, { kind: "flush" }];
      passed = [];
      lost = await lostAfter(pending, lost, session, gtid);
      applier.ignore(lost);
      pending = undefined;
    }
    yield passed;
  }
}

function isNamed({ schema, table }: TableName, pattern: TablePattern): boolean {
  return overlaps({ database: schema, table }, pattern);
}

/** A table that was emptied or made anew is whole from then on. One that was renamed is still without its rows. */
async function lostAfter(ddl: Statement, lost: TableName[], session: Session, gtid: string): Promise<TableName[]> {
  const isMeant = (name: TableName): boolean => ddl.tables.some((pattern) => isNamed(name, pattern));
  const others = lost.filter((name) => !isMeant(name));
  if (/^(TRUNCATE|DROP TABLE|DROP DATABASE)$/.test(ddl.operation)) return others;
  if (!/^(ALTER|RENAME) TABLE$/.test(ddl.operation)) return lost;
  const inMemory = (await listTables(session, ["MEMORY"])).filter(isMeant);
  const converted = lost.find(isMeant);
  if (converted && inMemory.length === 0) throw rowsLost(gtid, converted);
  return [...others, ...inMemory];
}

/** The lost table that a statement in text reads, unless that is all that it names. */
function readsLostRows({ sql, database }: LoggedSql, lost: TableName[]): TableName | undefined {
  const names = namesIn(sql);
  const named = lost.find(({ table }) => names.has(table.toLowerCase()));
  if (!named) return undefined;
  const words = new SqlWords(tokenize(sql), database);
  if (!words.take("INSERT", "REPLACE", "UPDATE", "DELETE", "CREATE")) return undefined;
  while (words.take("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "INTO", "FROM"));
  const written = words.table();
  return lost.some((name) => isNamed(name, written)) ? undefined : named;
}

function rowsLost(gtid: string, table: TableName): Refusal {
  const why = `Transaction ${gtid} copies rows of the MEMORY table ${showTable(table)}, which no backup holds.`;
  return new Refusal("ReplayFailed", `${why} Restore to a point before it, or from a backup taken after it.`);
}
