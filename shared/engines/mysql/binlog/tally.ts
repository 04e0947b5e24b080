import { JOURNAL_PREFIX } from "../../holding.ts";
import { readUndoes } from "../rows/journal-rows.ts";
import { EVENT } from "./event-fields.ts";
import { isQueryEvent, readLoggedSql } from "./logged-sql.ts";
import {
  countRows,
  type MappedTable,
  ROW_EVENTS,
  type RowEventType,
  type RowOperation,
  readTableMap,
  tableIdOf,
} from "./row-events.ts";
import { classifyStatement, type Statement } from "./statements.ts";
import { overlaps, showTablePattern, type TablePattern } from "./table-pattern.ts";

/** So many rows of one table were changed in one way. */
export interface Written {
  table: string;
  operation: RowOperation;
  rows: number;
  /** The table is one of those searched for. */
  wanted: boolean;
}

/** What one transaction did, to the tables that are searched for and to all others. */
export class Tally {
  /** The first statement that concerns a table which is searched for. */
  statement?: Statement;
  /** The tables of all its statements. */
  readonly named = new Set<string>();
  readonly written = new Map<string, Written>();
  /** For an undo's transaction: those that it undoes. */
  undoes?: string;
  /** Is given the row events of the tables that are searched for. */
  onRows?: (event: Buffer, type: RowEventType, table: MappedTable) => void;
  private readonly wanted: TablePattern | undefined;
  private readonly mapped = new Map<number, MappedTable>();

  constructor(wanted: TablePattern | undefined) {
    this.wanted = wanted;
  }

  read(event: Buffer): void {
    const type = event.readUInt8(4);
    if (isQueryEvent(event)) {
      const { sql, database } = readLoggedSql(event);
      this.note(classifyStatement(sql, database));
    }
    if (type === EVENT.tableMap) this.mapped.set(tableIdOf(event), readTableMap(event));
    const rowEvent = ROW_EVENTS.get(type);
    const mapped = rowEvent && this.mapped.get(tableIdOf(event));
    if (!rowEvent || !mapped) return;
    if (mapped.database.startsWith(JOURNAL_PREFIX)) {
      this.undoes ??= readUndoes(event, rowEvent, mapped);
      return;
    }
    const { operation } = rowEvent;
    const table = showTablePattern(mapped);
    const written = this.written.get(operation + table) ?? {
      table,
      operation,
      rows: 0,
      wanted: overlaps(this.wanted ?? {}, mapped),
    };
    written.rows += countRows(event, rowEvent, mapped);
    this.written.set(operation + table, written);
    if (written.wanted) this.onRows?.(event, rowEvent, mapped);
  }

  private note(statement: Statement | undefined): void {
    const { wanted } = this;
    if (!statement) return;
    for (const name of statement.tables) this.named.add(showTablePattern(name));
    // Making or altering a database does nothing to one table in it.
    const concerns = (name: TablePattern): boolean =>
      overlaps(wanted ?? {}, name) && (statement.destructive || name.table !== undefined || !wanted?.table);
    const { object, operation } = statement;
    // DROP TRIGGER does not name its table, so it may concern any in its database.
    const objects = object ? [operation === "DROP TRIGGER" ? { database: object.database } : object] : [];
    if (!wanted || [...statement.tables, ...objects].some(concerns)) this.statement ??= statement;
  }
}
