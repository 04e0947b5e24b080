import { CHECKSUM_SIZE, EVENT, HEADER_SIZE } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import type { Image } from "../../../../../shared/engines/mysql/rows/row-images.ts";
import { bytesOf } from "../../../../../shared/engines/mysql/rows/values.ts";
import type { Session } from "../server/session.ts";
import { prepareSession } from "../tables/copy-table.ts";
import { packedTypes } from "./live-table.ts";
import type { UndoTable } from "./steps.ts";
import type { Write } from "./verdict.ts";

/* An undo writes row events, not SQL: they fire no trigger, and carry each value as the bytes that it had. */

export interface Writer {
  mariadb: boolean;
  serverId: number;
}

interface Run {
  table: UndoTable;
  checksKeys: boolean;
  /** The columns by which the row is found, and those that are set. */
  found?: number[];
  set?: number[];
  rows: string;
}

const STATEMENT_BYTES = 512 * 1024;
const FLAGS = { endsStatement: 1, noForeignKeyChecks: 2, exactBits: 1, triggersHaveRun: 1 << 14 };
const CREATED_OFFSET = HEADER_SIZE + 52;

/** Tells a session how to read the events that follow, which have no checksums. */
export function formatStatement(format: Buffer): string {
  const event = Buffer.from(format);
  event.writeUInt8(0, event.length - CHECKSUM_SIZE - 1);
  // Any other time would mean that the server has just started.
  event.writeUInt32LE(0, CREATED_OFFSET);
  return binlogStatement([event]);
}

export async function useFormat(session: Session, format: Buffer): Promise<void> {
  await session.query(formatStatement(format));
  // After that, MySQL expects to be told each transaction's GTID.
  await prepareSession(session, ["gtid_next = 'AUTOMATIC'"]);
}

export function binlogStatement(events: Buffer[]): string {
  return `BINLOG '${Buffer.concat(events).toString("base64")}'`;
}

export function* rowStatements(writes: readonly Write[], writer: Writer): Generator<string> {
  let [runs, size]: [Run[], number] = [[], 0];
  for (const { step, old, set } of writes) {
    const { table, checksKeys, before, after = before } = step;
    const found = old && foundBy(table, after as Image);
    const row = (found ? imageOf(after as Image, found) : "") + (set ? imageOf(before as Image, set) : "");
    if (size > 0 && size + row.length > STATEMENT_BYTES) {
      yield statementOf(runs, writer);
      [runs, size] = [[], 0];
    }
    const last = runs.at(-1);
    if (last?.table === table && last.checksKeys === checksKeys && isSame(last.found, found) && isSame(last.set, set))
      last.rows += row;
    else {
      runs.push({ table, checksKeys, found, set, rows: row });
      size += HEADER_SIZE + table.logged.length;
    }
    size += row.length;
  }
  if (size > 0) yield statementOf(runs, writer);
}

/** Without a key, MariaDB compares generated columns too. */
function foundBy({ key, logged, derived }: UndoTable, image: Image): number[] {
  if (key.length === 0) return [...logged.keys()].filter((column) => image[column] !== undefined);
  return derived.length === 0 ? key : [...key, ...derived.flatMap(({ column, virtual }) => (virtual ? column : []))];
}

function isSame(a: number[] | undefined, b: number[] | undefined): boolean {
  return a?.length === b?.length && (a ?? []).every((column, at) => column === b?.[at]);
}

/** An event lists its columns in the table's order. */
function imageOf(image: Image, columns: number[]): string {
  const ordered = columns.every((column, at) => at === 0 || column > (columns[at - 1] as number))
    ? columns
    : columns.toSorted((a, b) => a - b);
  let [nulls, cells, byte] = ["", "", 0];
  for (let at = 0; at < ordered.length; at++) {
    const cell = image[ordered[at] as number];
    if (cell === null) byte |= 1 << (at & 7);
    else cells += cell;
    if ((at & 7) < 7 && at < ordered.length - 1) continue;
    nulls += String.fromCharCode(byte);
    byte = 0;
  }
  return nulls + cells;
}

function statementOf(runs: Run[], writer: Writer): string {
  const maps = [...new Set(runs.map(({ table }) => table))].map((table) => tableMapOf(table, writer));
  return binlogStatement([...maps, ...runs.map((run, at) => rowEventOf(run, at === runs.length - 1, writer))]);
}

function tableMapOf(table: UndoTable, writer: Writer): Buffer {
  const { types, metadata } = packedTypes(table.logged);
  const nameOf = (text: string): Buffer[] => [Buffer.of(Buffer.byteLength(text)), Buffer.from(`${text}\0`)];
  const nullable = [...table.logged.keys()].filter((column) => table.columns[column]?.nullable ?? true);
  const flags = FLAGS.exactBits | (writer.mariadb ? FLAGS.triggersHaveRun : 0);
  return eventOf(EVENT.tableMap, table, flags, writer, [
    ...nameOf(table.schema),
    ...nameOf(table.table),
    packed(types.length),
    types,
    packed(metadata.length),
    metadata,
    bitmapOf(table, nullable),
  ]);
}

function rowEventOf({ table, checksKeys, found, set, rows }: Run, isLast: boolean, writer: Writer): Buffer {
  const type = (writer.mariadb ? 23 : 30) + (found ? (set ? 1 : 2) : 0);
  const flags = (isLast ? FLAGS.endsStatement : 0) | (checksKeys ? 0 : FLAGS.noForeignKeyChecks);
  return eventOf(type, table, flags, writer, [
    // MySQL's events have a field of extra data, whose length counts itself.
    ...(writer.mariadb ? [] : [Buffer.of(2, 0)]),
    packed(table.logged.length),
    ...[found, set].flatMap((columns) => (columns ? [bitmapOf(table, columns)] : [])),
    bytesOf(rows),
  ]);
}

function eventOf(type: number, table: UndoTable, flags: number, { serverId }: Writer, body: Buffer[]): Buffer {
  const event = Buffer.concat([Buffer.alloc(HEADER_SIZE + 8), ...body]);
  event.writeUInt32LE(Math.floor(Date.now() / 1000));
  event.writeUInt8(type, 4);
  event.writeUInt32LE(serverId, 5);
  event.writeUInt32LE(event.length, 9);
  event.writeUIntLE(Number(table.id) + 1, HEADER_SIZE, 6);
  event.writeUInt16LE(flags, HEADER_SIZE + 6);
  return event;
}

function bitmapOf({ logged }: UndoTable, columns: number[]): Buffer {
  const bitmap = Buffer.alloc(Math.ceil(logged.length / 8));
  for (const column of columns) bitmap[column >> 3] = (bitmap[column >> 3] as number) | (1 << (column & 7));
  return bitmap;
}

function packed(number: number): Buffer {
  return number < 251 ? Buffer.of(number) : Buffer.of(252, number & 0xff, number >> 8);
}
