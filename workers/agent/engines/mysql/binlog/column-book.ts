import { isWorkingSchema } from "../../../../../shared/engines/holding.ts";
import { EVENT, hasChecksums } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import { EventReader } from "../../../../../shared/engines/mysql/binlog/event-reader.ts";
import { readLoggedSql, TRANSACTION_CONTROL } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import { readTableName } from "../../../../../shared/engines/mysql/binlog/row-events.ts";
import type { Piece } from "../../../../../shared/engines/mysql/binlog/scanner.ts";
import { classifyStatement } from "../../../../../shared/engines/mysql/binlog/statements.ts";
import { overlaps } from "../../../../../shared/engines/mysql/binlog/table-pattern.ts";
import type { ColumnNotes } from "../../../../../shared/engines/mysql/rows/column-notes.ts";
import { type TableColumns, tableColumnsSchema } from "../../../../../shared/engines/mysql/rows/columns.ts";
import type { TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { QUERY_TIMEOUT_MS, type Session } from "../server/session.ts";
import { readTableColumns } from "../server/table-columns.ts";

/** Enough of an event for a table's name. */
const NAME_BYTES = 512;
const MOST_KNOWN = 20_000;
/** After a question has failed, the server is left alone for this long. */
const PAUSE_MS = 1000;

/**
 * Notes the columns of each table that is written, since by default a binlog names none. It asks the server once for
 * each table, and again after DDL. No fault of its own holds the archive up: the columns then go by number.
 */
export class ColumnBook {
  readonly #session: Session;
  readonly #known = new Map<string, TableName & { columns?: TableColumns }>();
  readonly #noted = new Map<TableColumns, number>();
  readonly #written = new Map<string, TableName>();
  #events?: EventReader;
  #askAfter = 0;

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
      if (piece.kind === "statement" && !TRANSACTION_CONTROL.test(piece.sql)) this.#forget(piece.event);
      if (piece.kind === "commit") return this.#note(piece.transaction.committedAt);
      if (piece.kind !== "bytes") return undefined;
      this.#events ??= new EventReader({ checksummed: hasChecksums(format), longest: NAME_BYTES }, (event) => {
        if (event[4] !== EVENT.tableMap) return;
        const { database: schema, table } = readTableName(event);
        if (!isWorkingSchema(schema)) this.#written.set(`${schema}\0${table}`, { schema, table });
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

  #forget(event: Buffer): void {
    const { sql, database } = readLoggedSql(event);
    for (const name of classifyStatement(sql, database)?.tables ?? [])
      for (const [id, { schema, table }] of this.#known)
        if (overlaps(name, { database: schema, table })) this.#known.delete(id);
  }

  #note(committedAt: number): Promise<void> | undefined {
    for (const [id, name] of this.#written) {
      const known = this.#known.get(id);
      if (!known && performance.now() >= this.#askAfter) return this.#ask(id, name).then(() => this.#note(committedAt));
      if (known?.columns) this.#noted.set(known.columns, committedAt);
      this.#written.delete(id);
    }
    return undefined;
  }

  async #ask(id: string, name: TableName): Promise<void> {
    const startedAt = performance.now();
    try {
      await this.#session.query("SET SESSION lock_wait_timeout = 1", [], QUERY_TIMEOUT_MS);
      const found = await readTableColumns(this.#session, name);
      if (this.#known.size >= MOST_KNOWN) this.#known.clear();
      this.#known.set(id, { ...name, columns: found && tableColumnsSchema.parse(found) });
    } catch {
      const now = performance.now();
      this.#askAfter = now + PAUSE_MS + 10 * (now - startedAt);
    }
  }
}
