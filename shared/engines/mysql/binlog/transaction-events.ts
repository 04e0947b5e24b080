import { EVENT, hasChecksums, type Transaction } from "./event-fields.ts";
import { EventReader } from "./event-reader.ts";
import { isQueryEvent, type LoggedSql, readLoggedSql } from "./logged-sql.ts";
import { type MappedTable, ROW_EVENTS, type RowEventType, readTableMap, tableIdOf } from "./row-events.ts";
import type { Piece } from "./scanner.ts";

/** A row event without its checksum, and the table map that it refers to. */
export interface RowEvent {
  event: Buffer;
  type: RowEventType;
  table: MappedTable;
  tableMap: Buffer;
}

export type Logged =
  | { kind: "begin" | "commit"; transaction: Transaction; format: Buffer }
  | ({ kind: "rows" } & RowEvent)
  | ({ kind: "statement" } & LoggedSql);

/** Each transaction's statements and whole row events, some at a time. `isWanted` may leave a transaction out. */
export async function* transactionEvents(
  source: AsyncIterable<Piece[]>,
  isWanted: (transaction: Transaction) => boolean = () => true,
): AsyncGenerator<Logged[]> {
  const maps = new Map<number, Pick<RowEvent, "table" | "tableMap">>();
  let format: Buffer = Buffer.alloc(0);
  let found: Logged[] = [];
  let reader: EventReader | undefined;
  const read = (event: Buffer): void => {
    const code = event.readUInt8(4);
    const type = ROW_EVENTS.get(code);
    const map = type && maps.get(tableIdOf(event));
    if (type && map) found.push({ kind: "rows", event, type, table: map.table, tableMap: map.tableMap });
    else if (type) throw new RangeError("a row event has no table map");
    else if (code === EVENT.tableMap) maps.set(tableIdOf(event), { table: readTableMap(event), tableMap: event });
    else if (isQueryEvent(event)) found.push({ kind: "statement", ...readLoggedSql(event) });
    else if (code === EVENT.loadData)
      found.push({ kind: "statement", sql: "LOAD DATA", database: "", sessionBound: false });
    else if (code === EVENT.xaPrepare)
      found.push({ kind: "statement", sql: "XA PREPARE", database: "", sessionBound: false });
  };
  try {
    for await (const pieces of source) {
      for (const piece of pieces) {
        if (piece.kind === "format") format = piece.event;
        if (piece.kind === "begin") {
          maps.clear();
          const options = { checksummed: hasChecksums(format), longest: Number.POSITIVE_INFINITY };
          reader = isWanted(piece.transaction) ? new EventReader(options, read) : undefined;
        }
        if (reader && (piece.kind === "begin" || piece.kind === "commit"))
          found.push({ kind: piece.kind, transaction: piece.transaction, format });
        const unpacking = piece.kind === "bytes" && reader?.push(piece.bytes);
        if (unpacking) await unpacking;
      }
      yield found;
      found = [];
    }
  } finally {
    reader?.abandon();
  }
}
