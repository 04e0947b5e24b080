import { CHECKSUM_SIZE, EVENT, HEADER_SIZE, readQuery } from "./event-fields.ts";
import {
  countRows,
  inflate,
  type MappedTable,
  ROW_EVENTS,
  type RowOperation,
  readTableMap,
  tableIdOf,
} from "./row-events.ts";
import { BinlogDamaged } from "./scanner.ts";
import { classifyStatement, type Statement } from "./statements.ts";
import { overlaps, showTablePattern, type TablePattern } from "./table-pattern.ts";

/** Only a single row or statement makes an event longer, and its start tells all that is needed. */
const LONGEST_READ = 1024 * 1024;

/** What one transaction did to the tables that are searched for. */
export class Tally {
  statement?: Statement;
  readonly rows = new Map<RowOperation, number>();
  readonly tables = new Set<string>();
  private readonly wanted: TablePattern | undefined;
  private readonly trailer: number;
  private readonly mapped = new Map<number, MappedTable>();
  private held: Buffer = Buffer.alloc(0);
  private toSkip = 0;

  constructor(wanted: TablePattern | undefined, checksummed: boolean) {
    this.wanted = wanted;
    this.trailer = checksummed ? CHECKSUM_SIZE : 0;
  }

  /** Takes the transaction's events, cut anywhere. */
  push(bytes: Buffer): void {
    this.held = this.held.length > 0 ? Buffer.concat([this.held, bytes]) : bytes;
    for (;;) {
      const skipped = Math.min(this.toSkip, this.held.length);
      this.held = this.held.subarray(skipped);
      this.toSkip -= skipped;
      if (this.held.length < HEADER_SIZE) return;
      const size = this.held.readUInt32LE(9);
      if (size < HEADER_SIZE) throw new BinlogDamaged("an event is shorter than its header");
      const length = Math.min(size - this.trailer, LONGEST_READ);
      if (this.held.length < length) return;
      this.read(this.held.subarray(0, length));
      this.toSkip = size;
    }
  }

  private read(event: Buffer): void {
    const type = event.readUInt8(4);
    if (type === EVENT.query || type === EVENT.mariadbCompressedQuery) {
      const { database, sql } = readQuery(event);
      this.note(classifyStatement((type === EVENT.query ? sql : inflate(sql)).toString(), database));
    }
    if (type === EVENT.tableMap) {
      const table = readTableMap(event);
      if (!this.wanted || overlaps(this.wanted, table)) this.mapped.set(tableIdOf(event), table);
    }
    const rowEvent = ROW_EVENTS.get(type);
    const table = rowEvent && this.mapped.get(tableIdOf(event));
    if (!rowEvent || !table) return;
    this.rows.set(rowEvent.operation, (this.rows.get(rowEvent.operation) ?? 0) + countRows(event, rowEvent, table));
    this.tables.add(showTablePattern(table));
  }

  private note(statement: Statement | undefined): void {
    const { wanted } = this;
    if (!statement) return;
    // Making or altering a database does nothing to one table in it.
    const concerns = (name: TablePattern): boolean =>
      overlaps(wanted ?? {}, name) && (statement.destructive || name.table !== undefined || !wanted?.table);
    if (!wanted || statement.tables.some(concerns)) this.statement ??= statement;
  }
}
