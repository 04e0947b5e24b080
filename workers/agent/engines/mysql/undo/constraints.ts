import type { Value } from "../../../../../shared/engines/mysql/rows/values.ts";
import { quoteName, quoteTable, showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import type { Conflict } from "../../../../../shared/repository/undo-report.ts";
import { type LiveColumn, placesOf } from "./live-table.ts";
import type { UndoTable } from "./steps.ts";
import { valueAfter, type Write } from "./verdict.ts";

/** Columns of some table, by whose values rows are counted. */
export interface Lookup {
  id: string;
  table: TableName;
  /** SQL for each column, or for the start of it that a key holds. */
  sides: string[];
  /** Columns of the same types. */
  like: LiveColumn[];
  prefixes: (number | undefined)[];
  lock?: "share" | "update";
}

/** The rows that have these values. */
export interface Probe {
  lookup: Lookup;
  values: Value[];
}

/** What must hold once a write is done: at most one such row, at least one, or none. */
export interface Rule extends Probe {
  kind: Extract<Conflict["kind"], "KeyReused" | "ParentMissing" | "Referenced">;
  other: string;
}

export interface Effects {
  rules: Rule[];
  /** The counts that the write changes. */
  moves: (Probe & { by: 1 | -1 })[];
}

interface Tie {
  kind: Rule["kind"];
  other: string;
  columns: number[];
  lookup: Lookup;
  /** The server carries a change of these columns over to the rows that refer to them. */
  cascades?: boolean;
}

/** The unique and foreign keys that an undo's writes could break. */
export class Constraints {
  readonly #ties = new Map<UndoTable, Tie[]>();
  /** For each table, the lookups that count its rows. */
  readonly #counted = new Map<UndoTable, { lookup: Lookup; columns: number[] }[]>();
  readonly #lookups = new Map<string, Lookup & { names: string[] }>();

  constructor(tables: readonly UndoTable[], overwrites: boolean) {
    for (const table of tables) this.#ties.set(table, this.#tiesOf(table, overwrites));
    for (const table of tables) {
      const own = [...this.#lookups.values()].filter((lookup) => quoteTable(lookup.table) === quoteTable(table));
      this.#counted.set(
        table,
        own.map((lookup) => ({ lookup, columns: placesOf(table, lookup.names) })),
      );
    }
  }

  get isEmpty(): boolean {
    return this.#lookups.size === 0;
  }

  columnsOf(table: UndoTable): number[] {
    return [...(this.#ties.get(table) ?? []), ...(this.#counted.get(table) ?? [])].flatMap(({ columns }) => columns);
  }

  effectsOf(write: Write): Effects {
    const { table, checksKeys } = write.step;
    const effects: Effects = { rules: [], moves: [] };
    for (const { lookup, columns } of this.#counted.get(table) ?? []) {
      const { old, next } = changeOf(write, columns);
      if (old) effects.moves.push({ lookup, values: old, by: -1 });
      if (next) effects.moves.push({ lookup, values: next, by: 1 });
    }
    for (const { kind, other, columns, lookup, cascades } of this.#ties.get(table) ?? []) {
      // What was written without the checks may lack a parent, and was carried to no child.
      if (kind === "ParentMissing" ? !checksKeys : cascades && checksKeys && write.set) continue;
      const values = changeOf(write, columns)[kind === "Referenced" ? "old" : "next"];
      if (values) effects.rules.push({ kind, other, lookup, values });
    }
    return effects;
  }

  #tiesOf(table: UndoTable, overwrites: boolean): Tie[] {
    const { inserted, updated, deleted } = table.rows;
    const touches = (columns: number[], always: boolean): boolean =>
      always ||
      columns.some((column) => table.changed.has(column) || (updated > 0 && table.columns[column]?.generated));
    const [gains, loses] = [deleted > 0 || (overwrites && updated > 0), inserted > 0 || (overwrites && deleted > 0)];
    const at = (columns: number[]): LiveColumn[] => columns.map((column) => table.columns[column] as LiveColumn);
    const ties: Tie[] = [];
    for (const { name, unique, parts } of table.indexes) {
      const columns = parts.map(({ column }) => column);
      if (!unique || columns.includes(-1) || !touches(columns, gains)) continue;
      // A row is found by the bytes of its key, and only a collation or a prefix makes others equal to them.
      if (name === table.keyName && parts.every(({ column, prefix }) => !prefix && !table.columns[column]?.collation))
        continue;
      const names = at(columns).map((column) => column.name);
      const lookup = this.#lookup(
        table,
        names,
        at(columns),
        parts.map(({ prefix }) => prefix),
      );
      ties.push({ kind: "KeyReused", other: name, columns, lookup });
    }
    for (const { parent, parentColumns, childColumns } of table.parents) {
      const columns = placesOf(table, childColumns);
      if (!touches(columns, gains)) continue;
      const lookup = this.#lookup(parent, parentColumns, at(columns));
      lookup.lock ??= "share";
      ties.push({ kind: "ParentMissing", other: showTable(parent), columns, lookup });
    }
    for (const { child, childColumns, parentColumns, onUpdate } of table.children) {
      const columns = placesOf(table, parentColumns);
      if (!touches(columns, loses)) continue;
      // A new child locks its parent in the index that it refers to, so that index must be locked before they are counted.
      if (columns.join() !== table.key.join()) this.#lookup(table, parentColumns, at(columns)).lock = "update";
      const lookup = this.#lookup(child, childColumns, at(columns));
      ties.push({ kind: "Referenced", other: showTable(child), columns, lookup, cascades: onUpdate === "CASCADE" });
    }
    return ties;
  }

  #lookup(table: TableName, names: string[], like: LiveColumn[], prefixes: (number | undefined)[] = []): Lookup {
    const sides = names.map((name, at) =>
      prefixes[at] ? `LEFT(${quoteName(name)}, ${prefixes[at]})` : quoteName(name),
    );
    const id = `${quoteTable(table)} ${sides.join().toLowerCase()}`;
    const lookup = this.#lookups.get(id) ?? { id: `${this.#lookups.size}`, table, names, sides, like, prefixes };
    this.#lookups.set(id, lookup);
    return lookup;
  }
}

/** These columns' values before and after a write, if it changes them. No key holds a NULL. */
function changeOf(write: Write, columns: number[]): { old?: Value[]; next?: Value[] } {
  const old = write.old && columns.map((column) => write.old?.[column] as Value);
  const next = write.set && columns.map((column) => valueAfter(write, column));
  if (old && next && old.every((value, at) => value === next[at])) return {};
  return { old: old?.includes(null) ? undefined : old, next: next?.includes(null) ? undefined : next };
}
