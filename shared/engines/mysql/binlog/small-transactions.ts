import { BINLOG_MAGIC, CHECKSUM_SIZE, EVENT, HEADER_SIZE, hasChecksums } from "./event-fields.ts";
import { countRows, type MappedTable, ROW_EVENTS, readTableMap, tableIdOf } from "./row-events.ts";
import { overlaps, type TablePattern } from "./table-pattern.ts";

const BEGINS: readonly number[] = [EVENT.gtid, EVENT.taggedGtid, EVENT.mariadbGtid];
/** The SQL that MySQL and MariaDB may log beside its rows. */
const ANNOTATIONS = [29, 160];
const LONGEST_HELD = 256 * 1024;
const MOST_MAPS = 10_000;

/**
 * Takes the transactions that only write a few rows out of a binlog file, by their events' headers. They are nearly all
 * of a binlog, and a scanner takes ten times as long over them. Whatever is in doubt stays in, and so does the first.
 */
export class SmallTransactions {
  readonly #wanted: TablePattern;
  readonly #minRows: number;
  readonly #maps = new Map<number, { event: Buffer; table?: MappedTable }>();
  #held: Buffer = Buffer.alloc(0);
  /** So many of the coming bytes pass unread. */
  #passing = BINLOG_MAGIC.length;
  #trailer = 0;
  #hasBegun = false;

  /** Only rows of the wanted tables count. */
  constructor(wanted: TablePattern, minRows: number) {
    this.#wanted = wanted;
    this.#minRows = minRows;
  }

  /** What stays of the file so far. Throws RangeError for a malformed event. */
  push(chunk: Buffer): Buffer[] {
    const bytes = this.#held.length > 0 ? Buffer.concat([this.#held, chunk]) : chunk;
    const kept: Buffer[] = [];
    // `start` is where the transaction begins that may yet be left out.
    let [from, at, start, rows] = [0, this.#passing, -1, 0];
    while (at + HEADER_SIZE <= bytes.length) {
      const [type, size] = [bytes[at + 4] as number, bytes.readUInt32LE(at + 9)];
      if (size < HEADER_SIZE) throw new RangeError("an event is shorter than its header");
      if (size > LONGEST_HELD || at - start > LONGEST_HELD) start = -1;
      if (size <= LONGEST_HELD && at + size > bytes.length) break;
      if (type === EVENT.formatDescription)
        this.#trailer = hasChecksums(bytes.subarray(at, at + size)) ? CHECKSUM_SIZE : 0;
      if (BEGINS.includes(type)) {
        start = this.#hasBegun ? at : -1;
        rows = 0;
        this.#hasBegun = true;
      } else if (start >= 0 && type === EVENT.xid) {
        if (start > from) kept.push(bytes.subarray(from, start));
        from = at + size;
        start = -1;
      } else if (start >= 0) {
        rows += this.#rowsIn(bytes, at, at + size - this.#trailer, type);
        if (rows >= this.#minRows) start = -1;
      }
      at += size;
    }
    const end = Math.min(start >= 0 ? start : at, bytes.length);
    this.#passing = Math.max(0, at - bytes.length);
    this.#held = bytes.subarray(end);
    return end > from ? [...kept, bytes.subarray(from, end)] : kept;
  }

  /** What is left at the end of a file that was cut short. */
  get rest(): Buffer {
    return this.#held;
  }

  /** Infinite for an event that a search must see. */
  #rowsIn(bytes: Buffer, at: number, end: number, code: number): number {
    if (code === EVENT.query)
      return bytes.toString("latin1", end - 6, end) === "\0BEGIN" ? 0 : Number.POSITIVE_INFINITY;
    if (ANNOTATIONS.includes(code)) return 0;
    const type = ROW_EVENTS.get(code);
    if (!type && code !== EVENT.tableMap) return Number.POSITIVE_INFINITY;
    const known = this.#maps.get(bytes.readUIntLE(at + HEADER_SIZE, 6));
    if (type && !known) return Number.POSITIVE_INFINITY;
    if (type) return known?.table ? countRows(bytes.subarray(at, end), type, known.table) : 0;
    if (known && isSameBody(known.event, bytes, at, end)) return 0;
    const event = Buffer.from(bytes.subarray(at, end));
    const table = readTableMap(event);
    if (this.#maps.size >= MOST_MAPS) this.#maps.clear();
    this.#maps.set(tableIdOf(event), { event, table: overlaps(this.#wanted, table) ? table : undefined });
    return 0;
  }
}

function isSameBody(event: Buffer, bytes: Buffer, at: number, end: number): boolean {
  if (event.length !== end - at) return false;
  for (let place = HEADER_SIZE; place < event.length; place++) if (event[place] !== bytes[at + place]) return false;
  return true;
}
