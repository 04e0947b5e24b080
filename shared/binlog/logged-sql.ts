import { EVENT, FLAGS_OFFSET, readQuery } from "./event-fields.ts";
import { inflate } from "./row-events.ts";
import { nameOf, tokenize } from "./sql-tokens.ts";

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

export function isQueryEvent(event: Buffer): boolean {
  const type = event.readUInt8(4);
  return type === EVENT.query || type === EVENT.mariadbCompressedQuery;
}

/** `event` must not include the checksum. */
export function readLoggedSql(event: Buffer): LoggedSql {
  const { database, sql } = readQuery(event);
  return {
    sql: (event.readUInt8(4) === EVENT.query ? sql : inflate(sql)).toString(),
    database,
    sessionBound: (event.readUInt8(FLAGS_OFFSET) & THREAD_SPECIFIC) !== 0,
  };
}

/** In lower case, every word of a statement that could be the name of something. */
export function namesIn(sql: string): Set<string> {
  // Under ANSI_QUOTES a name stands in double quotes.
  const names = tokenize(sql).filter(({ kind, text }) => kind !== "sign" && !text.startsWith("'"));
  return new Set(names.map((token) => nameOf(token).toLowerCase()));
}
