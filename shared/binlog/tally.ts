import { EVENT } from "./event-fields.ts";
import { isQueryEvent, readLoggedSql } from "./logged-sql.ts";
import { countRows, type MappedTable, ROW_EVENTS, type RowOperation, readTableMap, tableIdOf } from "./row-events.ts";
import { classifyStatement, type Statement } from "./statements.ts";
import { overlaps, showTablePattern, type TablePattern } from "./table-pattern.ts";

/** What one transaction did to the tables that are searched for. */
export class Tally {
  statement?: Statement;
  readonly rows = new Map<RowOperation, number>();
  readonly tables = new Set<string>();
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
