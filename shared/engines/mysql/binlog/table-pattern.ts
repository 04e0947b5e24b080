import { Refusal } from "../../../errors.ts";
import { showName, splitTableName, unquoteName } from "../table-name.ts";

/** Without a table, the whole database. Without a database, that table in any. */
export interface TablePattern {
  database?: string;
  table?: string;
}

/** Reads `shop.orders`, `orders` or `shop.*`. A part that holds a dot is written in back-ticks. */
export function parseTablePattern(text: string): TablePattern {
  const [database, table] = splitTableName(text.trim());
  if (!table) {
    throw new Refusal(
      "InvalidTable",
      `The table ${JSON.stringify(text)} cannot be read. Write DATABASE.TABLE, TABLE or DATABASE.*, with back-ticks around a part that holds a dot.`,
    );
  }
  const read = (part?: string): string | undefined =>
    part === undefined || part === "*" ? undefined : unquoteName(part);
  return { database: read(database), table: read(table) };
}

export function showTablePattern({ database, table }: TablePattern): string {
  return [database, table].map((name) => (name === undefined ? "*" : showName(name))).join(".");
}

/** Case is ignored, since the binlog does not say whether the server heeds it. */
export function overlaps(a: TablePattern, b: TablePattern): boolean {
  const same = (x?: string, y?: string): boolean =>
    x === undefined || y === undefined || x.toLowerCase() === y.toLowerCase();
  return same(a.database, b.database) && same(a.table, b.table);
}
