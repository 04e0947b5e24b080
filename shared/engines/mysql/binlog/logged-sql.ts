import { EVENT, FLAGS_OFFSET, readQuery } from "./event-fields.ts";
import { inflate } from "./row-events.ts";
import { nameOf, tokenize } from "./sql-tokens.ts";
import { SqlWords } from "./sql-words.ts";
import type { TablePattern } from "./table-pattern.ts";

/** A statement as the binlog has it. */
export interface LoggedSql {
  sql: string;
  /** The session's default. */
  database: string;
  /** It means something only in its own session, as when it uses a temporary table. */
  sessionBound: boolean;
}

/** The statements that only mark out a transaction. */
export const TRANSACTION_CONTROL = /^(BEGIN|COMMIT|ROLLBACK|SAVEPOINT|XA)\b/i;

const THREAD_SPECIFIC = 0x04;
const BEFORE_TABLE = [
  "INSERT",
  "REPLACE",
  "INTO",
  "TABLE",
  "UPDATE",
  "DELETE",
  "FROM",
  "JOIN",
  "STRAIGHT_JOIN",
  "USING",
];
const LANDMARKS = [...BEFORE_TABLE, ",", "SELECT", "SET", "WHERE", "GROUP", "ORDER", "DUPLICATE"];

export function isQueryEvent(event: Buffer): boolean {
  const type = event.readUInt8(4);
  return type === EVENT.query || type === EVENT.mariadbCompressedQuery;
}

/** `event` must not include the checksum. */
export function readLoggedSql(event: Buffer): LoggedSql {
  return {
    sql: statementBytes(event).toString(),
    database: readQuery(event).database,
    sessionBound: (event.readUInt8(FLAGS_OFFSET) & THREAD_SPECIFIC) !== 0,
  };
}

/** A query event's SQL, in its client's character set. */
export function statementBytes(event: Buffer): Buffer {
  const { sql } = readQuery(event);
  return event.readUInt8(4) === EVENT.query ? sql : inflate(sql);
}

/** In lower case, every word of a statement that could be the name of something. */
export function namesIn(sql: string): Set<string> {
  // Under ANSI_QUOTES a name stands in double quotes.
  const names = tokenize(sql).filter(({ kind, text }) => kind !== "sign" && !text.startsWith("'"));
  return new Set(names.map((token) => nameOf(token).toLowerCase()));
}

/** The tables that stand in a statement's text, in order. Those behind a view, a routine or a trigger do not. */
export function tablesIn({ sql, database }: LoggedSql): TablePattern[] {
  const words = new SqlWords(tokenize(sql), database);
  const tables: TablePattern[] = [];
  let inList = false;
  for (let word = words.skipPast(...LANDMARKS); word; word = words.skipPast(...LANDMARKS)) {
    if (word !== ",") inList = BEFORE_TABLE.includes(word) && !/^(INSERT|REPLACE|INTO|TABLE)$/.test(word);
    // ON DUPLICATE KEY UPDATE goes on with columns.
    if (word === "DUPLICATE") words.skipPast("UPDATE");
    if (word === "," ? !inList : !BEFORE_TABLE.includes(word)) continue;
    while (words.take("(", "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "INTO", "FROM"));
    if (words.take("SELECT")) inList = false;
    else tables.push(words.table());
  }
  return tables;
}
