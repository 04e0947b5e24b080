import { setImmediate as nextTurn } from "node:timers/promises";
import { HOLDING_PREFIX, isWorkingSchema } from "../../engines/holding.ts";
import { hasChecksums, showGtid, type Transaction } from "../../engines/mysql/binlog/event-fields.ts";
import { EventReader } from "../../engines/mysql/binlog/event-reader.ts";
import { BinlogDamaged, BinlogScanner } from "../../engines/mysql/binlog/scanner.ts";
import { SmallTransactions } from "../../engines/mysql/binlog/small-transactions.ts";
import { showTablePattern, type TablePattern } from "../../engines/mysql/binlog/table-pattern.ts";
import { namesMadeBy } from "../../engines/mysql/binlog/table-set.ts";
import { Tally } from "../../engines/mysql/binlog/tally.ts";
import type { ColumnNotes } from "../../engines/mysql/rows/column-notes.ts";
import type { ShownRow } from "../../engines/mysql/rows/shown-rows.ts";
import type { RelationPattern } from "../../engines/postgres/relation-name.ts";
import type { Change } from "./changes.ts";
import { RowHistory } from "./row-history.ts";

export interface Criteria {
  table?: TablePattern;
  key?: string;
  /** In place of `table`, for WAL. */
  relation?: RelationPattern;
  since: number;
  until: number;
  minRows: number;
  limit: number;
}

export interface Hit {
  transaction: Pick<Transaction, "gtid">;
  change: Omit<Change, "timeline" | "undone">;
}

export interface SegmentFindings {
  /** The newest hits, oldest first: at most one more than the limit. */
  hits: Hit[];
  firstCommit?: number;
  /** The tables that could not be searched for a key. */
  unkeyed?: string[];
}

/** Begins the names of the tables by which Refloat starts or names a timeline. */
const TIMELINE_MARKER = "mysql.refloat_timeline_";
/** How many bytes are read between two turns of the event loop. */
const SLICE = 256 * 1024;
/** The most bytes read of one event. Only a single row or statement is longer, and its start is enough. */
const LONGEST_READ = 1024 * 1024;

/** Reads one binlog file for the transactions that meet the criteria. Throws BinlogDamaged. */
export async function searchBinlog(
  bytes: AsyncIterable<Buffer>,
  criteria: Criteria,
  signal?: AbortSignal,
  notes: ColumnNotes = [],
): Promise<SegmentFindings> {
  const history = criteria.key === undefined ? undefined : new RowHistory(criteria.key, notes);
  const scanner = new BinlogScanner("file");
  const findings: SegmentFindings = { hits: [] };
  let checksummed = false;
  let reader: TransactionReader | undefined;
  try {
    for await (const slice of inSlices(bytes, criteria, signal)) {
      for (const piece of scanner.push(slice)) {
        if (piece.kind === "format") checksummed = hasChecksums(piece.event);
        if (piece.kind === "begin") {
          const { committedAt } = piece.transaction;
          findings.firstCommit ??= committedAt;
          const at = Math.floor(committedAt);
          const wanted = at >= criteria.since && at <= criteria.until;
          reader?.abandon();
          reader = wanted ? new TransactionReader(criteria, checksummed, committedAt, history) : undefined;
        }
        const unpacking = piece.kind === "bytes" && reader?.push(piece.bytes);
        if (unpacking) await unpacking;
        if (piece.kind !== "commit") continue;
        const change = reader?.change(piece.transaction);
        if (change && findings.hits.push({ transaction: piece.transaction, change }) > criteria.limit + 1)
          findings.hits.shift();
      }
    }
  } catch (error) {
    throw error instanceof RangeError ? new BinlogDamaged("an event is shorter than its fields") : error;
  } finally {
    reader?.abandon();
  }
  if (!scanner.atBoundary) throw new BinlogDamaged("it ends inside a transaction");
  return history?.unknown.size ? { ...findings, unkeyed: [...history.unknown] } : findings;
}

/** Leaves out the transactions that are too small to be listed. */
async function* inSlices(
  bytes: AsyncIterable<Buffer>,
  criteria: Criteria,
  signal?: AbortSignal,
): AsyncGenerator<Buffer> {
  const small = new SmallTransactions(criteria.table ?? {}, criteria.minRows);
  for await (const chunk of bytes) {
    for (let at = 0; at < chunk.length; at += SLICE) {
      await nextTurn();
      signal?.throwIfAborted();
      yield Buffer.concat(small.push(chunk.subarray(at, at + SLICE)));
    }
  }
  yield small.rest;
}

class TransactionReader {
  private readonly criteria: Criteria;
  private readonly tally: Tally;
  private readonly events: EventReader;
  private readonly row: ShownRow[] = [];

  constructor(criteria: Criteria, checksummed: boolean, committedAt: number, history?: RowHistory) {
    this.criteria = criteria;
    this.tally = new Tally(criteria.table);
    if (history) this.tally.onRows = (event, type, table) => history.collect(event, type, table, committedAt, this.row);
    const longest = history ? Number.POSITIVE_INFINITY : LONGEST_READ;
    // MySQL compresses only row events, and a row takes a byte at least.
    const options = { checksummed, longest, leastRawSize: criteria.minRows };
    this.events = new EventReader(options, (event) => this.tally.read(event));
  }

  push(bytes: Buffer): Promise<void> | undefined {
    return this.events.push(bytes);
  }

  abandon(): void {
    this.events.abandon();
  }

  change(transaction: Transaction): Hit["change"] | undefined {
    const { statement, undoes } = this.tally;
    if (!statement && this.criteria.key !== undefined && this.row.length === 0) return undefined;
    const written = [...this.tally.written.values()];
    const searched = written.filter(({ wanted }) => wanted);
    const rows = new Map<string, number>();
    for (const { operation, rows: count } of searched) rows.set(operation, (rows.get(operation) ?? 0) + count);
    const counts = [...rows].sort(([, a], [, b]) => b - a);
    const total = counts.reduce((sum, [, count]) => sum + count, 0);
    if (!statement && total < this.criteria.minRows) return undefined;
    const named = statement?.tables.map(showTablePattern) ?? [];
    if (named.length > 0 && named.every((name) => name.startsWith(TIMELINE_MARKER))) return undefined;
    const tables = [...[...searched, ...written].map(({ table }) => table), ...this.tally.named];
    const created = statement ? namesMadeBy(statement).map(showTablePattern) : [];
    // Of a restore of tables, only the final rename is listed, and not as destructive.
    const all = [...new Set([...named, ...tables])];
    const users = all.filter((name) => !isWorkingSchema(name) && !name.includes(HOLDING_PREFIX));
    const isRestore = users.length < all.length;
    if (isRestore && users.length === 0) return undefined;
    const operations =
      this.row.length > 0
        ? [...new Set(this.row.map(({ operation }) => operation))]
        : counts.map(([operation]) => operation);
    return {
      at: new Date(transaction.committedAt).toISOString(),
      gtid: showGtid(transaction),
      kind: statement?.kind ?? "rows",
      operation: statement?.operation ?? operations.join(", "),
      destructive:
        !isRestore && !undoes && (statement?.destructive ?? operations.some((operation) => operation !== "INSERT")),
      tables: users,
      ...(statement?.object && { object: showTablePattern(statement.object) }),
      ...(this.row.length > 0 && { row: this.row }),
      ...(undoes && { undoes }),
      ...(created.length > 0 && { created }),
      ...(written.length > 1 && { written: written.map(({ wanted, ...one }) => one) }),
      ...(total > 0 && { rows: total }),
      ...(statement?.text && { statement: statement.text }),
    };
  }
}
