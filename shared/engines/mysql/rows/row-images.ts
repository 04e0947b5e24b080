import { HEADER_SIZE, packedSize, readPacked } from "../binlog/event-fields.ts";
import {
  type ColumnStorage,
  isSet,
  JSON_TYPE,
  type MappedTable,
  openRows,
  type RowEventType,
  storagesOf,
} from "../binlog/row-events.ts";

/**
 * A value as the binlog holds it, with its length in front, one character for each byte: strings are cut and compared
 * far faster than buffers. Null for NULL, and undefined where the image leaves the column out.
 */
export type Cell = string | null | undefined;
export type Image = Cell[];

/** An insert has no `before`, and a delete no `after`. */
export interface LoggedRow {
  before?: Image;
  after?: Image;
}

const LONGEST_EVENT = 1024 ** 3;
const NO_FOREIGN_KEY_CHECKS = 2;

/** Throws RangeError where the event cannot be read on. */
export function readRows(event: Buffer, type: RowEventType, table: MappedTable): LoggedRow[] {
  const { logged, body } = openRows(event, type, LONGEST_EVENT);
  const [first = [], second] = logged;
  const storages = storagesOf(table);
  const text = body.toString("latin1");
  let at = 0;
  const readImage = (columns: number[]): Image => {
    const image: Image = new Array(storages.length);
    const nulls = at;
    at += (columns.length + 7) >> 3;
    for (let place = 0; place < columns.length; place++) {
      const column = columns[place] as number;
      const { width } = storages[column] as ColumnStorage;
      const from = at;
      const isNull = (text.charCodeAt(nulls + (place >> 3)) >> (place & 7)) & 1;
      if (!isNull) at += width < 0 ? body.readUIntLE(at, -width) - width : width;
      image[column] = isNull ? null : text.slice(from, at);
    }
    if (at > text.length) throw new RangeError("a row runs past the end of its event");
    return image;
  };
  /** The JSON columns that the next image holds as differences. */
  const readPatched = (): number[] => {
    const json = readPacked(body, at) & 1 ? [...table.types.keys()].filter((it) => table.types[it] === JSON_TYPE) : [];
    const bits = at + packedSize(body, at);
    at = bits + Math.ceil(json.length / 8);
    return json.filter((_, place) => isSet(body, bits, place));
  };
  const rows: LoggedRow[] = [];
  for (let last = -1; at < text.length && at > last; ) {
    last = at;
    const image = readImage(first);
    const patched = type.partial ? readPatched() : [];
    const next = second && readImage(second);
    for (const column of patched) (next as Image)[column] = undefined;
    rows.push(type.operation === "INSERT" ? { before: undefined, after: image } : { before: image, after: next });
  }
  return rows;
}

/** Whether foreign keys were checked, and so cascaded, when the event was written. */
export function checksForeignKeys(event: Buffer): boolean {
  return (event.readUInt8(HEADER_SIZE + 6) & NO_FOREIGN_KEY_CHECKS) === 0;
}
