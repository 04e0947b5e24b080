import { hash } from "node:crypto";
import { checksForeignKeys, type Image, readRows } from "../../../../../shared/engines/mysql/rows/row-images.ts";
import type { Value } from "../../../../../shared/engines/mysql/rows/values.ts";
import { quoteTable } from "../../../../../shared/engines/mysql/table-name.ts";
import { type LaterDdl, type Layout, layoutOf, tableChanged } from "./later-ddl.ts";
import type { LiveColumn, LiveTable } from "./live-table.ts";
import type { SpillMap } from "./spill-map.ts";
import type { Source, Spool, Spooled } from "./spool.ts";

/** A table of the undo, and what the undone transactions did to it. */
export interface UndoTable extends LiveTable {
  /** Begins the key of each of its rows. */
  id: string;
  /** The columns that tell its rows apart: its key, or else all that are not generated. */
  identity: number[];
  rows: { inserted: number; updated: number; deleted: number };
  /** The columns that an update changed. */
  changed: Set<number>;
  /** Whether a delete, and which changed columns, ran with foreign keys checked. */
  checked: { deletes: boolean; changed: Set<number> };
  added: Set<number>;
  retyped: Set<number>;
  /** A later transaction has taken one of these rows away from its key. */
  hasDepartures: boolean;
}

/** One logged change of one row, with its images in the order of the live columns. */
export interface Step {
  /** Counts from the last change back, which is the order of the undo. */
  number: number;
  table: UndoTable;
  before?: Image;
  after?: Image;
  /** The row's key after the change, and before it. */
  from?: string;
  to?: string;
  /** For an update. */
  changed: number[];
  checksKeys: boolean;
  /** The row has since left its key, so one that is there now may be another. */
  departed: boolean;
}

/** What came after the undone transactions. `departed` is filled with the keys that their rows have left. */
export interface Since {
  ddl: readonly LaterDdl[];
  departures: Spool;
  departed: SpillMap<true>;
}

/** The steps of one transaction. They are read from its events a part at a time, and again if it is tried again. */
export interface Batch {
  first: number;
  count: number;
  parts(): Generator<Step[]>;
}

const BATCH_ROWS = 10_000;
/** So few steps are collected while they are young, which halves both the time and the heap. */
const PART_ROWS = 500;
const BATCH_BYTES = 4 * 1024 * 1024;
const LONGEST_KEY = 200;
const FILTER_BITS = 2 ** 26;
const NONE: number[] = [];

export function valueAt({ columns }: LiveTable, image: Image, column: number): Value {
  const cell = image[column];
  return cell === null || cell === undefined ? null : (columns[column] as LiveColumn).decode(cell);
}

export function keyOf({ id }: UndoTable, values: Value[]): string {
  const text = values.length === 1 && values[0] !== null ? `=${values[0]}` : JSON.stringify(values);
  return id + (text.length > LONGEST_KEY ? hash("sha256", text, "base64") : text);
}

/** Whether a second undo could take other rows for those that the first has put back. */
export function losesTrack({ key, changed }: UndoTable): boolean {
  return key.length === 0 || key.some((column) => changed.has(column));
}

export function identityOf(table: UndoTable, image: Image): Value[] {
  return table.identity.map((column) => valueAt(table, image, column));
}

/** The spooled rows as the steps that undo them. */
export class Steps {
  readonly tables: UndoTable[];
  count = 0;
  /** Tells whether another attempt has the same steps. */
  digest = 0;
  /** Some image lacks a column, so the steps are of no use. */
  isPartial = false;
  longestRow = 0;
  /** Small enough for one transaction, and for Galera. They are the same in every attempt. */
  readonly batches: Batch[] = [];
  readonly #spool: Spool;
  readonly #departed: SpillMap<true>;
  readonly #sources = new Map<Source, { table: UndoTable; layout: Layout; isMoved: boolean }>();
  readonly #repeated = new Uint8Array(FILTER_BITS / 8);

  /** Reads the whole spool once. Rows of a table that is not among `live` are left out. */
  constructor(spool: Spool, live: readonly LiveTable[], { ddl, departures, departed }: Since) {
    this.#spool = spool;
    this.#departed = departed;
    this.tables = live.map((table, at) => ({
      ...table,
      id: `${at}`,
      identity:
        table.key.length > 0 ? table.key : [...table.columns.keys()].filter((it) => !table.columns[it]?.generated),
      rows: { inserted: 0, updated: 0, deleted: 0 },
      changed: new Set(),
      checked: { deletes: false, changed: new Set() },
      added: new Set(),
      retyped: new Set(),
      hasDepartures: false,
    }));
    const byName = new Map(this.tables.map((table) => [quoteTable(table), table]));
    for (const source of [...spool.sources, ...departures.sources]) {
      const table = byName.get(quoteTable({ schema: source.table.database, table: source.table.table }));
      if (!table) continue;
      const layout = layoutOf(table, source, ddl.slice(source.epoch));
      for (const place of layout.added) table.added.add(place);
      for (const place of layout.retyped) table.retyped.add(place);
      this.#sources.set(source, { table, layout, isMoved: layout.added.length > 0 });
    }
    this.#findDeparted(departures, this.#survey());

    for (const { table, layout } of this.#sources.values()) refuseUnfollowed(table, layout);
  }

  /** False only for a key that no other step has. */
  mayRepeat(key: string): boolean {
    return isSet(this.#repeated, bitOf(key));
  }

  *#parts(skip: number, { first, count }: Batch): Generator<Step[]> {
    // Each part costs a table without a key one scan.
    const most = this.tables.some(({ key }) => key.length === 0) ? BATCH_ROWS : PART_ROWS;
    let [part, number]: [Step[], number] = [[], first];
    for (const spooled of this.#spool.backwards(skip)) {
      number += this.#read(spooled, number, part);
      if (number === first + count) break;
      if (part.length < most) continue;
      yield part;
      part = [];
    }
    yield part;
  }

  /** Adds one event's steps, and tells how many. */
  #read({ event, type, source }: Spooled, first: number, into: Step[]): number {
    const known = this.#sources.get(source);
    if (!known) return 0;
    const { table, layout, isMoved } = known;
    const checksKeys = checksForeignKeys(event);
    const rows = readRows(event, type, source.table).reverse();

    let number = first;
    for (const row of rows) {
      const before = isMoved ? moved(row.before, layout) : row.before;
      const after = isMoved ? moved(row.after, layout) : row.after;
      const changed = before && after ? changedIn(table, before, after) : NONE;
      const from = after && keyOf(table, identityOf(table, after));
      const keepsKey = from !== undefined && table.identity.every((column) => before?.[column] === after?.[column]);
      const to = keepsKey ? from : before && keyOf(table, identityOf(table, before));
      const departed = table.hasDepartures && from !== undefined && this.#departed.get(from) === true;
      into.push({ number: number++, table, before, after, from, to, changed, checksKeys, departed });
    }
    return rows.length;
  }

  #findDeparted(departures: Spool, seen: Uint8Array): void {
    for (const spooled of departures.backwards()) {
      const steps: Step[] = [];
      this.#read(spooled, 0, steps);
      for (const { table, from, to } of steps) {
        if (table.key.length === 0 || to === undefined || to === from || !isSet(seen, bitOf(to))) continue;
        table.hasDepartures = true;
        this.#departed.setAll([[to, true]]);
      }
    }
  }

  /** Gives the filter of all the steps' keys. */
  #survey(): Uint8Array {
    const seen = new Uint8Array(FILTER_BITS / 8);
    const see = (key: string): void => {
      const bit = bitOf(key);
      const filter = isSet(seen, bit) ? this.#repeated : seen;
      filter[bit >> 3] = (filter[bit >> 3] as number) | (1 << (bit & 7));
      this.digest = (Math.imul(this.digest, 31) + bit) >>> 0;
    };
    let [events, bytes] = [0, 0];
    for (const spooled of this.#spool.backwards()) {
      const steps: Step[] = [];
      const [skip, rows] = [events++, this.#read(spooled, this.count, steps)];
      const last = this.batches.at(-1);
      if (rows === 0) continue;
      if (last && last.count + rows <= BATCH_ROWS && bytes < BATCH_BYTES) last.count += rows;
      else {
        const batch: Batch = { first: this.count, count: rows, parts: () => this.#parts(skip, batch) };
        this.batches.push(batch);
        bytes = 0;
      }
      bytes += spooled.event.length;
      for (const { table, before, after, from, to, changed, checksKeys } of steps) {
        this.count++;
        this.longestRow = Math.max(this.longestRow, sizeOf(before) + sizeOf(after));
        table.rows[before ? (after ? "updated" : "deleted") : "inserted"]++;
        table.checked.deletes ||= checksKeys && !after;
        for (const column of changed) {
          table.changed.add(column);
          if (checksKeys) table.checked.changed.add(column);
        }
        this.isPartial ||= lacksColumn(table, before) || lacksColumn(table, after);
        if (from !== undefined) see(from);
        if (to !== undefined && to !== from) see(to);
      }
    }
    return seen;
  }
}

/** FNV-1a, which for a short key takes a fraction of a call into zlib. */
function bitOf(key: string): number {
  let hashed = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hashed = Math.imul(hashed ^ key.charCodeAt(at), 0x01000193);
  return (hashed ^ (hashed >>> 26)) & (FILTER_BITS - 1);
}

function isSet(filter: Uint8Array, bit: number): boolean {
  return (((filter[bit >> 3] as number) >> (bit & 7)) & 1) === 1;
}

function moved(image: Image | undefined, { places }: Layout): Image | undefined {
  const live: Image = [];
  for (const [at, place] of places.entries()) live[place] = image?.[at];
  return image && live;
}

function changedIn({ columns }: LiveTable, before: Image, after: Image): number[] {
  const changed: number[] = [];
  for (let column = 0; column < columns.length; column++)
    if (before[column] !== after[column] && !columns[column]?.generated) changed.push(column);
  return changed;
}

function sizeOf(image: Image | undefined): number {
  let size = 0;
  for (let column = 0; image && column < image.length; column++) size += 4 + (image[column]?.length ?? 0);
  return size;
}

function lacksColumn({ columns, added }: UndoTable, image: Image | undefined): boolean {
  for (let column = 0; image && column < columns.length; column++)
    if (image[column] === undefined && !columns[column]?.generated && !added.has(column)) return true;
  return false;
}

/** Refuses where the undo would have to use a value of a retyped column, or make one up for an added one. */
function refuseUnfollowed(table: UndoTable, { added, retyped }: Layout): void {
  const hasWholeRows = table.rows.inserted + table.rows.deleted > 0;
  const nameAt = (place: number): string => table.columns[place]?.name ?? "";
  const used = retyped.find((place) => hasWholeRows || table.changed.has(place) || table.key.includes(place));
  if (used !== undefined) throw tableChanged(table, `its column ${nameAt(used)} has been altered since`);
  const unknown = added.find((place) => table.key.includes(place) || (hasWholeRows && !hasFixedDefault(table, place)));
  if (unknown !== undefined)
    throw tableChanged(table, `its column ${nameAt(unknown)} was added since, and has no constant default`);
}

export function hasFixedDefault({ columns }: LiveTable, place: number): boolean {
  const { generated, nullable, default: preset, extra } = columns[place] as LiveColumn;
  if (/DEFAULT_GENERATED|auto_increment/.test(extra) || /^[^'].*\(/s.test(preset ?? "")) return generated;
  return generated || nullable || preset !== undefined;
}
