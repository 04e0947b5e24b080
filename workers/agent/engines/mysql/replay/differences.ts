import { hash } from "node:crypto";
import type { Value } from "../../../../../shared/engines/mysql/binlog/row-events.ts";
import { quoteTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
/** How a table of the copy differs from the one that the later transactions saw. */
export interface TableDifference {
  name: TableName;
  /** Its columns, keys or triggers differ, or whether it exists. */
  definition?: boolean;
  /** Rows differ, and it is not known which. */
  anyRow?: boolean;
  /** The table has rows that later statements did not see, or saw with other values. */
  unseenRows?: boolean;
  /** The key's columns and their types, in which `rows` are written. */
  key?: string;
  /** The keys of the rows that the skipped transactions left behind. One that they deleted needs none: if it is taken again, the server refuses the duplicate. */
  rows: Set<string>;
}

export interface StoredDifferences {
  tables: (Omit<TableDifference, "rows"> & { rows: string[] })[];
  schemas: string[];
  everything: boolean;
}

/** Bounds the memory. Past it, any row of the table may differ. */
const MOST_KEYS = 500_000;
const LONGEST_KEY = 40;

/** All that the skipped transactions would have changed. Case is ignored, since DDL may spell a name either way. */
export class Differences {
  /** A skipped statement may have changed anything. */
  everything: boolean;
  private readonly tables: Map<string, TableDifference>;
  private readonly schemas: Set<string>;
  private keys = 0;

  constructor(stored: StoredDifferences = { tables: [], schemas: [], everything: false }) {
    this.everything = stored.everything;
    this.schemas = new Set(stored.schemas);
    this.tables = new Map(stored.tables.map((table) => [idOf(table.name), { ...table, rows: new Set(table.rows) }]));
    for (const { rows } of stored.tables) this.keys += rows.length;
  }

  get isEmpty(): boolean {
    return !this.everything && this.tables.size === 0 && this.schemas.size === 0;
  }

  of(name: TableName): TableDifference | undefined {
    return this.hasSchema(name.schema) ? { name, definition: true, rows: new Set() } : this.tables.get(idOf(name));
  }

  hasSchema(schema: string): boolean {
    return this.schemas.has(schema.toLowerCase());
  }

  /** The tables whose bare name is among these, which are in lower case. */
  named(names: Set<string>): TableDifference[] {
    return [...this.tables.values()].filter(({ name }) => names.has(name.table.toLowerCase()));
  }

  mark(
    name: TableName,
    how: Partial<Pick<TableDifference, "definition" | "anyRow" | "unseenRows">> = {},
  ): TableDifference {
    const table = this.tables.get(idOf(name)) ?? { name, rows: new Set() };
    this.tables.set(idOf(name), Object.assign(table, how));
    return table;
  }

  markSchema(schema: string): void {
    this.schemas.add(schema.toLowerCase());
  }

  markRow(table: TableDifference, values: Value[]): void {
    const key = keyOf(values);
    if (key === undefined || ++this.keys > MOST_KEYS) table.anyRow = true;
    if (table.anyRow) table.rows.clear();
    else table.rows.add(key as string);
  }

  inSchema(schema: string): TableDifference | undefined {
    return [...this.tables.values()].find(({ name }) => name.schema.toLowerCase() === schema.toLowerCase());
  }

  toJSON(): StoredDifferences {
    const tables = [...this.tables.values()].map((table) => ({ ...table, rows: [...table.rows] }));
    return { tables, schemas: [...this.schemas], everything: this.everything };
  }
}

export function idOf(name: TableName): string {
  return quoteTable(name).toLowerCase();
}

/** Undefined where the row's image lacks a column of the key. */
export function keyOf(values: Value[]): string | undefined {
  if (values.includes(undefined)) return undefined;
  const key = values.map((value) => (value ? `${value.length}:${value.toString("latin1")}` : "-")).join("");
  return key.length > LONGEST_KEY ? hash("sha1", key, "base64") : key;
}
