import type { RowEvent } from "../../../../../shared/engines/mysql/binlog/transaction-events.ts";
import { checksForeignKeys, type Image, readRows } from "../../../../../shared/engines/mysql/rows/row-images.ts";
import type { Value } from "../../../../../shared/engines/mysql/rows/values.ts";
import { isSameTable, quoteName, quoteTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import type { Session } from "../server/session.ts";
import {
  type ForeignKey,
  type LiveColumn,
  type LiveTable,
  placesOf,
  readLiveTable,
  unsupported,
} from "./live-table.ts";
import { valueAt } from "./steps.ts";
import { amongSql, fromServer, selectOf } from "./value-sql.ts";

const ROWS_AT_ONCE = 2000;

export function acts(rule: string): boolean {
  return rule === "CASCADE" || rule === "SET NULL";
}

/** Refuses a key whose change of a child's columns would make the server set others to NULL, or carry NULL on. */
export function refuseChained(key: ForeignKey, rule: string, keys: readonly ForeignKey[], depth = 0): void {
  const own = key.childColumns.map((name) => name.toLowerCase());
  for (const next of depth < 15 ? keys : []) {
    const isHit =
      isSameTable(next.parent, key.child) && next.parentColumns.some((name) => own.includes(name.toLowerCase()));
    if (!isHit || !acts(next.onUpdate)) continue;
    if (rule === "SET NULL" || next.onUpdate === "SET NULL")
      throw unsupported(key.parent, "its foreign keys chain SET NULL with ON UPDATE");
    refuseChained(next, rule, keys, depth + 1);
  }
}

/** On a scratch copy: does by statements, which are logged, what a row event would do by cascades, which are not. */
export class Cascades {
  /** The keys along which the server has carried a changed value. */
  readonly carried = new Set<ForeignKey>();
  readonly #copy: Session;
  readonly #keys: ForeignKey[];
  readonly #tables = new Map<string, LiveTable | undefined>();

  constructor(copy: Session, keys: ForeignKey[]) {
    this.#copy = copy;
    this.#keys = keys;
  }

  /** Call it before the event is applied. Returns true if it has done the event's own work too. */
  async precede({ event, type, table: mapped }: RowEvent): Promise<boolean> {
    const name = { schema: mapped.database, table: mapped.table };
    const rule = type.operation === "DELETE" ? "onDelete" : "onUpdate";
    const keys = this.#keys.filter((key) => isSameTable(key.parent, name) && acts(key[rule]));
    if (type.operation === "INSERT" || keys.length === 0 || !checksForeignKeys(event)) return false;
    const table = await this.#keyed(name);
    const rows = readRows(event, type, mapped);
    const whereOf = (some: typeof rows): string =>
      byKey(
        table,
        some.map(({ before }) => table.key.map((column) => valueAt(table, before as Image, column))),
      );
    if (type.operation === "DELETE") {
      const isCyclic = this.#isCyclic(name);
      if (!isCyclic) await this.#release(table, whereOf(rows), []);
      else for (const row of rows) await this.#remove(table, whereOf([row]), []);
      return isCyclic;
    }
    for (const key of keys) {
      const columns = placesOf(table, key.parentColumns);
      const moved = rows.filter(({ before, after }) =>
        columns.some((it) => after?.[it] !== undefined && after[it] !== before?.[it]),
      );
      if (moved.length === 0) continue;
      if (key.onUpdate === "CASCADE") this.carried.add(key);
      else if (moved.some(({ before }) => columns.some((column) => before?.[column] === undefined)))
        throw unsupported(
          name,
          "the binlog's row images are partial, and do not show whether ON UPDATE SET NULL acted",
        );
      else await this.#follow(table, whereOf(moved), key, "SET NULL", []);
    }
    return false;
  }

  /** `above` has the rows that are being deleted further up, which a cycle must not reach again. */
  async #remove(table: LiveTable, where: string, above: [LiveTable, string][]): Promise<void> {
    const others = above.flatMap(([other, rows]) => (other === table ? [` AND NOT (${rows})`] : [])).join("");
    const key = columnsAt(table, table.key);
    const order = key.length > 0 ? `ORDER BY ${key.map(({ quoted }) => quoted).join(", ")}` : "";
    if (!table.children.some(({ onDelete }) => acts(onDelete)))
      return void (await this.#copy.query(`DELETE FROM ${quoteTable(table)} WHERE ${where} ${order}`));
    await this.#keyed(table);
    // Rows of a cycle go one by one, since any of them may be another's parent.
    const limit = this.#isCyclic(table) ? 1 : ROWS_AT_ONCE;
    for (;;) {
      const found = await this.#select(table, key, `${where}${others} ${order} LIMIT ${limit}`);
      if (found.length === 0) return;
      const these = byKey(table, found);
      await this.#release(table, these, [...above, [table, these]]);
      await this.#copy.query(`DELETE FROM ${quoteTable(table)} WHERE ${these} ${order}`);
      if (Number(await this.#copy.value("SELECT ROW_COUNT()")) !== found.length)
        throw unsupported(table, "its rows delete each other in a circle");
    }
  }

  async #release(table: LiveTable, where: string, above: [LiveTable, string][]): Promise<void> {
    for (const key of table.children)
      if (acts(key.onDelete)) await this.#follow(table, where, key, key.onDelete, above);
  }

  async #follow(
    table: LiveTable,
    where: string,
    key: ForeignKey,
    rule: string,
    above: [LiveTable, string][],
  ): Promise<void> {
    const like = columnsAt(table, placesOf(table, key.parentColumns));
    const values = (await this.#select(table, like, where)).filter((tuple) => !tuple.includes(null));
    if (values.length === 0) return;
    const child = (await this.#table(key.child)) as LiveTable;
    const sides = key.childColumns.map(quoteName);
    const referring = amongSql(sides, like, values);
    if (rule === "CASCADE") return this.#remove(child, referring, above);
    refuseChained(key, rule, this.#keys);
    // A cascade moves no ON UPDATE time on.
    const kept = child.columns.filter(({ stamped }) => stamped).map(({ quoted }) => `${quoted} = ${quoted}`);
    const set = [...sides.map((side) => `${side} = NULL`), ...kept].join(", ");
    await this.#copy.query(`UPDATE ${quoteTable(child)} SET ${set} WHERE ${referring}`);
  }

  async #select(table: LiveTable, columns: LiveColumn[], where: string): Promise<Value[][]> {
    const selected = columns.map((column) => selectOf(column, column.quoted)).join(", ");
    const rows = await this.#copy.cells(`SELECT ${selected} FROM ${quoteTable(table)} WHERE ${where}`);
    return rows.map((row) => row.map((value, at) => fromServer(columns[at] as LiveColumn, value)));
  }

  #isCyclic(table: TableName): boolean {
    const reached = new Set([quoteTable(table)]);
    for (const name of reached) {
      for (const { parent, child, onDelete } of this.#keys) {
        if (quoteTable(parent) !== name || !acts(onDelete)) continue;
        if (isSameTable(child, table)) return true;
        reached.add(quoteTable(child));
      }
    }
    return false;
  }

  async #table(name: TableName): Promise<LiveTable | undefined> {
    const id = quoteTable(name);
    if (!this.#tables.has(id)) this.#tables.set(id, await readLiveTable(this.#copy, name, this.#keys));
    return this.#tables.get(id);
  }

  async #keyed(name: TableName): Promise<LiveTable> {
    const table = await this.#table(name);
    if (table?.key.length) return table;
    throw unsupported(name, "other tables cascade from it, and it has no primary key");
  }
}

function columnsAt({ columns }: LiveTable, places: number[]): LiveColumn[] {
  return places.map((place) => columns[place] as LiveColumn);
}

function byKey(table: LiveTable, keys: Value[][]): string {
  const like = columnsAt(table, table.key);
  return amongSql(
    like.map(({ quoted }) => quoted),
    like,
    keys,
  );
}
