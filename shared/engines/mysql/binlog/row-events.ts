import { constants, inflateSync } from "node:zlib";
import { HEADER_SIZE, packedSize, readPacked } from "./event-fields.ts";
import type { TablePattern } from "./table-pattern.ts";

export type RowOperation = "INSERT" | "UPDATE" | "DELETE";

export interface RowEventType {
  operation: RowOperation;
  /** Version 2 has a field of extra data. */
  extra?: boolean;
  /** MariaDB's log_bin_compress. */
  deflated?: boolean;
  /** MySQL's binlog_row_value_options. */
  partial?: boolean;
}

const trio = (first: number, traits: Omit<RowEventType, "operation">): [number, RowEventType][] =>
  (["INSERT", "UPDATE", "DELETE"] as const).map((operation, at) => [first + at, { operation, ...traits }]);

export const ROW_EVENTS: ReadonlyMap<number, RowEventType> = new Map([
  ...trio(23, {}),
  ...trio(30, { extra: true }),
  [39, { operation: "UPDATE", extra: true, partial: true }],
  ...trio(166, { deflated: true }),
  ...trio(169, { extra: true, deflated: true }),
]);

/** A value takes this many bytes. Below zero, it takes so many for its length, and then that length. */
type Width = number;

interface Field {
  width: Width;
  /** The column's place among the columns that are asked for, or -1. */
  slot: number;
}

export interface MappedTable extends Required<TablePattern> {
  types: Buffer;
  metadata: Buffer;
  /** Kept by `storagesOf`. */
  storages?: ColumnStorage[];
}

/** How a binlog holds one column's values. */
export interface ColumnStorage {
  type: number;
  metadata: number[];
  width: Width;
}

export const JSON_TYPE = 245;
const LONGEST_INFLATED = 4 * 1024 * 1024;
const FIXED: Record<number, Width | undefined> = {
  1: 1,
  2: 2,
  3: 4,
  6: 0,
  7: 4,
  8: 8,
  9: 3,
  10: 3,
  11: 3,
  12: 8,
  13: 1,
  14: 3,
};
/** TIMESTAMP, DATETIME and TIME, before their fractions. */
const CLOCKS: Record<number, Width | undefined> = { 17: 4, 18: 5, 19: 3 };
const BLOBS = [140, 242, JSON_TYPE, 249, 250, 251, 252, 255];
const VARCHARS = [15, 141, 253];

/** The number by which a table map and its row events name their table. */
export function tableIdOf(event: Buffer): number {
  return event.readUIntLE(HEADER_SIZE, 6);
}

/** The start of a table map is enough for this. */
export function readTableName(event: Buffer): Required<TablePattern> {
  const first = HEADER_SIZE + 9;
  const second = first + event.readUInt8(first - 1) + 2;
  return {
    database: event.toString("utf8", first, second - 2),
    table: event.toString("utf8", second, second + event.readUInt8(second - 1)),
  };
}

export function readTableMap(event: Buffer): MappedTable {
  let at = HEADER_SIZE + 8;
  const field = (lengthSize: number, length: number, terminator: number): Buffer => {
    at += lengthSize + length + terminator;
    return event.subarray(at - terminator - length, at - terminator);
  };
  const name = (): string => field(1, event.readUInt8(at), 1).toString();
  const list = (): Buffer => field(packedSize(event, at), readPacked(event, at), 0);
  return { database: name(), table: name(), types: list(), metadata: list() };
}

/** A column's bytes. Null for NULL, and undefined where the row's image leaves the column out. */
export type Value = Buffer | null | undefined;

/** Whether a row event is the last of its statement. */
export function endsStatement(event: Buffer): boolean {
  return (event.readUInt8(HEADER_SIZE + 6) & 1) === 1;
}

/**
 * An event does not say how many rows it holds, so each value is stepped over. `event` has no checksum.
 * One that was cut short, or has a column of an unknown type, counts the rows that start in what can be read.
 */
export function countRows(event: Buffer, type: RowEventType, table: MappedTable): number {
  let rows = 0;
  try {
    const { logged, body } = openRows(event, type);
    const storages = storagesOf(table);
    for (let at = 0, last = -1; at < body.length && at > last; rows++) {
      last = at;
      for (const image of logged) {
        if (type.partial && image !== logged[0]) at = skipValueOptions(body, at, table);
        at = skipImage(body, at, image, storages);
      }
    }
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    rows++;
  }
  return Math.max(rows, 1);
}

/**
 * Gives each row's values in `columns`, which count from 0: one image, or for an update those before and after.
 * Throws RangeError where the event cannot be read on.
 */
export function forEachRow(
  event: Buffer,
  type: RowEventType,
  table: MappedTable,
  columns: readonly number[],
  visit: (images: Value[][]) => void,
): void {
  const { logged, body } = openRows(event, type);
  const fields = storagesOf(table).map(({ width }, column) => ({ width, slot: columns.indexOf(column) }));
  const layouts = logged.map((image) => image.flatMap((column) => fields[column] ?? []));
  for (let next = 0, last = -1; next < body.length && next > last; ) {
    last = next;
    const images: Value[][] = [];
    for (const layout of layouts) {
      if (type.partial && images.length === 1) next = skipValueOptions(body, next, table);
      const values: Value[] = [];
      next = readImage(body, next, layout, values);
      images.push(values);
    }
    visit(images);
  }
}

/** The columns that each of a row's images holds, and the rows. */
export function openRows(
  event: Buffer,
  type: RowEventType,
  longest = LONGEST_INFLATED,
): { logged: number[][]; body: Buffer } {
  let at = HEADER_SIZE + 8;
  if (type.extra) at += event.readUInt16LE(at);
  const count = readPacked(event, at);
  const bitmapSize = Math.ceil(count / 8);
  at += packedSize(event, at);
  const logged = (type.operation === "UPDATE" ? [0, 1] : [0]).map((image) => {
    const columns: number[] = [];
    for (let column = 0; column < count; column++)
      if (isSet(event, at + image * bitmapSize, column)) columns.push(column);
    return columns;
  });
  const stored = event.subarray(at + logged.length * bitmapSize);
  return { logged, body: type.deflated ? inflate(stored, longest) : stored };
}

/** MariaDB's form: a byte that counts the length's bytes, the length, and a zlib stream. A bad or overlong one throws RangeError. */
export function inflate(stored: Buffer, maxOutputLength = LONGEST_INFLATED): Buffer {
  const stream = stored.subarray(1 + (stored.readUInt8(0) & 7));
  try {
    return inflateSync(stream, { finishFlush: constants.Z_SYNC_FLUSH, maxOutputLength });
  } catch (cause) {
    throw new RangeError("a compressed event cannot be unpacked", { cause });
  }
}

/** Puts each value that has a slot into `values`, and returns where the image ends. */
function readImage(body: Buffer, start: number, layout: Field[], values: Value[]): number {
  let at = start + Math.ceil(layout.length / 8);
  for (let column = 0; column < layout.length; column++) {
    const { width, slot } = layout[column] as Field;
    const isNull = isSet(body, start, column);
    const from = width < 0 ? at - width : at;
    if (!isNull) at = from + (width < 0 ? body.readUIntLE(at, -width) : width);
    if (slot >= 0) values[slot] = isNull ? null : body.subarray(from, at);
  }
  return at;
}

function skipImage(body: Buffer, start: number, columns: number[], storages: ColumnStorage[]): number {
  let at = start + Math.ceil(columns.length / 8);
  for (let place = 0; place < columns.length; place++) {
    const width = storages[columns[place] as number]?.width ?? 0;
    if (!isSet(body, start, place)) at += width < 0 ? body.readUIntLE(at, -width) - width : width;
  }
  return at;
}

function skipValueOptions(body: Buffer, at: number, { types }: MappedTable): number {
  const jsonColumns = readPacked(body, at) & 1 ? types.filter((type) => type === JSON_TYPE).length : 0;
  return at + packedSize(body, at) + Math.ceil(jsonColumns / 8);
}

export function isSet(bytes: Buffer, start: number, bit: number): boolean {
  return (bytes.readUInt8(start + (bit >> 3)) & (1 << (bit & 7))) !== 0;
}

export function storagesOf(table: MappedTable): ColumnStorage[] {
  let at = 0;
  table.storages ??= Array.from(table.types, (type) => {
    const from = at;
    const width = FIXED[type] ?? widthOf(type, () => table.metadata.readUInt8(at++));
    return { type, metadata: [...table.metadata.subarray(from, at)], width };
  });
  return table.storages;
}

/** `next` gives the column's metadata, a byte at a time. */
function widthOf(type: number, next: () => number): Width {
  const first = next();
  const clock = CLOCKS[type];
  if (clock) return clock + Math.ceil(first / 2);
  if (type === 4 || type === 5) return first;
  if (BLOBS.includes(type)) return -first;
  const second = next();
  if (VARCHARS.includes(type)) return second > 0 ? -2 : -1;
  if (type === 16) return second + Math.ceil(first / 8);
  if (type === 246) return decimalWidth(first - second) + decimalWidth(second);
  if (type !== 254) throw new RangeError(`column type ${type} is unknown`);
  // ENUM and SET pass as CHAR, and a long CHAR keeps its length's high bits, inverted, in the type.
  if (first === 247 || first === 248) return second;
  return (first & 0x30) === 0x30 ? -1 : -2;
}

export function decimalWidth(digits: number): number {
  return Math.floor(digits / 9) * 4 + Math.ceil((digits % 9) / 2);
}
