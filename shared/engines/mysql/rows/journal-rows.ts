import type { MappedTable, RowEventType } from "../binlog/row-events.ts";
import { readRows } from "./row-images.ts";

/** The GTIDs that an undo names in the row which it adds to its journal. They are a TEXT in the second column. */
export function readUndoes(event: Buffer, type: RowEventType, table: MappedTable): string | undefined {
  // An event that a reader has cut short cannot be read as rows.
  const isWhole = event.length >= event.readUInt32LE(9) - 4;
  return type.operation === "INSERT" && isWhole ? readRows(event, type, table)[0]?.after?.[1]?.slice(2) : undefined;
}
