import { HEADER_SIZE } from "./event-fields.ts";

/** The parts of its session that a logged statement's meaning depends on, and that the binlog records with it. */
export interface SessionContext {
  /** When the statement began, in seconds since 1970. */
  timestamp: number;
  sqlMode?: bigint;
  /** The numbers of the client's character set, the connection's collation and the server's. */
  charsets?: [number, number, number];
  timeZone?: string;
  /** The account that ran it, where the statement depends on that. */
  invoker?: { user: string; host: string };
}

const FIELD = { sqlMode: 1, charsets: 4, timeZone: 5, catalog: 6, invoker: 11 };
/** The sizes of the other fields that may come before the invoker. */
const PASSED_OVER: Record<number, number | undefined> = { 0: 4, 3: 4, 7: 2, 8: 2, 9: 8, 10: 4 };

/** Reads a query event's status variables, as far as the first that is of no concern here. */
export function readSessionContext(event: Buffer): SessionContext {
  const context: SessionContext = { timestamp: event.readUInt32LE(0) };
  let at = HEADER_SIZE + 13;
  const end = at + event.readUInt16LE(HEADER_SIZE + 11);
  const take = (length: number): Buffer => {
    at += length;
    return event.subarray(at - length, at);
  };
  const text = (): string => take(take(1).readUInt8()).toString();
  while (at < end) {
    const field = take(1).readUInt8();
    if (field === FIELD.sqlMode) context.sqlMode = take(8).readBigUInt64LE();
    else if (field === FIELD.charsets)
      context.charsets = [take(2).readUInt16LE(), take(2).readUInt16LE(), take(2).readUInt16LE()];
    else if (field === FIELD.timeZone) context.timeZone = text();
    else if (field === FIELD.catalog) text();
    else if (field === FIELD.invoker) context.invoker = { user: text(), host: text() };
    else if (PASSED_OVER[field]) take(PASSED_OVER[field]);
    else break;
  }
  return context;
}
