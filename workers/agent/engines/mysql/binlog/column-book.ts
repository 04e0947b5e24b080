import { isDeepStrictEqual } from "node:util";
import { isWorkingSchema } from "../../../../../shared/engines/holding.ts";
import { EVENT, hasChecksums } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import { EventReader } from "../../../../../shared/engines/mysql/binlog/event-reader.ts";
import { readTableName, tableIdOf } from "../../../../../shared/engines/mysql/binlog/row-events.ts";
import type { Piece } from "../../../../../shared/engines/mysql/binlog/scanner.ts";
import type { ColumnNotes } from "../../../../../shared/engines/mysql/rows/column-notes.ts";
import { type TableColumns, tableColumnsSchema } from "../../../../../shared/engines/mysql/rows/columns.ts";
import type { TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { QUERY_TIMEOUT_MS, type Session } from "../server/session.ts";
import { readTableColumns } from "../server/table-columns.ts";

/** Enough of an event for a table's name. */
const NAME_BYTES = 512;
const MOST_KNOWN = 20_000;
/** Questions may take a fifth of the time, after a burst of this long. */
const BURST_MS = 5000;
const SHARE = 5;

/** The server gives a table a new id whenever it opens it again, as it does after any DDL, logged or not. */
type Opened = TableName & { tableId: number };

/**
 * Notes the columns of each table that is written, since by default a binlog names none. No fault of its own holds the
 * archive up: the columns then go by number.
 */
export class ColumnBook {
  readonly #session: Session;
  readonly #known = new Map<string, { tableId: number; columns?: TableColumns }>();
  readonly #noted = new Map<TableColumns, number>();
  readonly #written = new Map<string, Opened>();
  #events?: EventReader;
  #askAfter = Number.NEGATIVE_INFINITY;

  constructor(session: Session) {
    this.#session = session;
  }

  begin(): void {
    this.#events?.abandon();
    this.#events = undefined;
    this.#written.clear();
  }

  /** Takes each piece of a transaction after its `begin`. */
  read(piece: Piece, format: Buffer): Promise<void> | undefined {
    try {
      if (piece.kind === "commit") return this.#note(piece.transaction.committedAt);
      if (piece.kind !== "bytes") return undefined;
      this.#events ??= new EventReader({ checksummed: hasChecksums(format), longest: NAME_BYTES }, (event) => {
        if (event[4] !== EVENT.tableMap) return;
        const { database: schema, table } = readTableName(event);
        if (!isWorkingSchema(schema))
          this.#written.set(`${schema}\0${table}`, { schema, table, tableId: tableIdOf(event) });
      });
      return this.#events.push(piece.bytes)?.catch(() => {});
    } catch {
      return undefined;
    }
  }

  notes(): ColumnNotes | undefined {
    return this.#noted.size > 0 ? [...this.#noted].map(([columns, until]) => ({ ...columns, until })) : undefined;
  }

  forgetNotes(): void {
    this.#noted.clear();
  }

  #note(committedAt: number): Promise<void> | undefined {
    for (const [id, opened] of this.#written) {
      const known = this.#known.get(id);
      const isCurrent = known?.tableId === opened.tableId;
      if (!isCurrent && performance.now() >= this.#askAfter)
        return this.#ask(id, opened).then(() => this.#note(committedAt));
      if (isCurrent && known.columns) this.#noted.set(known.columns, committedAt);
      this.#written.delete(id);
    }
    return undefined;
  }

  async #ask(id: string, opened: Opened): Promise<void> {
    const startedAt = performance.now();
    try {
      await this.#session.query("SET SESSION lock_wait_timeout = 1", [], QUERY_TIMEOUT_MS);
      const found = await readTableColumns(this.#session, opened);
      const [columns, earlier] = [found && tableColumnsSchema.parse(found), this.#known.get(id)?.columns];
      if (this.#known.size >= MOST_KNOWN) this.#known.clear();
      this.#known.set(id, {
        tableId: opened.tableId,
        columns: isDeepStrictEqual(columns, earlier) ? earlier : columns,
      });
    } catch {
      // The table has gone again, or the server is stopping.
      this.#known.set(id, { tableId: opened.tableId });
    }
    this.#askAfter = Math.max(this.#askAfter, startedAt - SHARE * BURST_MS) + SHARE * (performance.now() - startedAt);
  }
}
