import { quoteTable, SYSTEM_SCHEMAS, type TableName } from "../table-name.ts";
import type { Statement } from "./statements.ts";
import { overlaps, type TablePattern } from "./table-pattern.ts";

/** A server's tables and views, as DDL changes them. */
export class TableSet {
  readonly #names: Map<string, TableName>;

  constructor(names: readonly TableName[]) {
    this.#names = new Map(names.map((name) => [quoteTable(name), name]));
  }

  list(): TableName[] {
    return [...this.#names.values()].filter(({ schema }) => !SYSTEM_SCHEMAS.includes(schema));
  }

  follow(statement: Statement | undefined): void {
    const { operation = "", tables = [], renames = [] } = statement ?? {};
    if (/^CREATE (TABLE|VIEW|SEQUENCE)$/.test(operation)) for (const name of tables) this.#add(name);
    if (/^DROP (TABLE|VIEW|SEQUENCE|DATABASE)$/.test(operation)) for (const name of tables) this.#remove(name);
    for (const [from, to] of renames) if (this.#remove(from)) this.#add(to);
  }

  #add({ database: schema = "", table = "" }: TablePattern): void {
    this.#names.set(quoteTable({ schema, table }), { schema, table });
  }

  /** Prefers a name in the exact case to one in another, since the binlog does not say if the server heeds case. */
  #remove(pattern: TablePattern): boolean {
    const { database = "", table } = pattern;
    if (table !== undefined && this.#names.delete(quoteTable({ schema: database, table }))) return true;
    const alike = [...this.#names].filter(([, name]) =>
      overlaps(pattern, { database: name.schema, table: name.table }),
    );
    const exact = alike.filter(([, { schema }]) => schema === database);
    for (const [id] of exact.length > 0 ? exact : alike) this.#names.delete(id);
    return alike.length > 0;
  }
}

/** The names that a statement brings into being, and which so cannot be restored from before it. */
export function namesMadeBy({ operation, destructive, tables, renames = [] }: Statement): TablePattern[] {
  if (operation.startsWith("CREATE") && operation !== "CREATE INDEX" && operation !== "CREATE TRIGGER")
    return destructive ? [] : tables;
  return renames.flatMap(([, to], at) => (renames.slice(0, at + 1).some(([from]) => overlaps(from, to)) ? [] : [to]));
}
