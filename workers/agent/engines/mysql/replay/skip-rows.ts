import type { MappedTable, RowEventType, Value } from "../../../../../shared/engines/mysql/binlog/row-events.ts";
import { forEachRow } from "../../../../../shared/engines/mysql/binlog/row-events.ts";
import { showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { abridged } from "../../../../../shared/format.ts";
import type { Cascade, CopySchema, Shape } from "./copy-schema.ts";
import { type Differences, idOf, keyOf } from "./differences.ts";

/** One row event, with the map of its table. */
export interface RowEvent {
  event: Buffer;
  /** The event was not cut short. */
  whole: boolean;
  type: RowEventType;
  table: MappedTable;
}

/** Why a later transaction cannot be replayed without the skipped ones. It reads after a list of GTIDs and a colon. */
export interface Dependency {
  why: string;
  rows?: string[];
}

/** What happens to a parent's rows, as far as its children care. */
type ParentChange = "DELETE" | "UPDATE";

const INTEGER = /^(tiny|small|medium|big)?int\b/;
const TEXT = /^(var)?char\b/;

/** Follows rows through the skipped transactions and those after them. */
export class RowDependencies {
  private readonly differences: Differences;
  private readonly schema: CopySchema;

  constructor(differences: Differences, schema: CopySchema) {
    this.differences = differences;
    this.schema = schema;
  }

  async noteSkipped(rows: RowEvent): Promise<void> {
    const name = nameOfMapped(rows.table);
    const { operation } = rows.type;
    const shape = await this.schema.shape(name);
    if (await this.schema.isMerge(name)) this.differences.everything = true;
    const table = this.differences.mark(name, operation === "INSERT" ? {} : { unseenRows: true });
    table.key ??= keySignature(shape);
    // Without a key the server refuses no duplicate, so a row that comes back is remembered too.
    const keyless = shape.key.length === 0;
    if (table.key !== keySignature(shape)) table.anyRow = true;
    else if (operation !== "DELETE" || keyless) {
      const isRead = readRows(rows, keyColumns(shape), ([first = [], second = []]) => {
        this.differences.markRow(
          table,
          first.map((value, at) => (second[at] === undefined ? value : second[at])),
        );
        if (keyless) this.differences.markRow(table, first);
      });
      if (!isRead) table.anyRow = true;
    }
    await this.followCascades(name, await this.parentChanges(rows), true);
  }

  /** Any of the table's rows may have been changed or deleted, and its children's with them. */
  async noteAnyRow(name: TableName): Promise<void> {
    this.differences.mark(name, { anyRow: true, unseenRows: true });
    await this.followCascades(name, ["DELETE", "UPDATE"], true);
  }

  /** `earlier` counts the rows of this table that the same statement has already changed or deleted. */
  async checkLater(rows: RowEvent, earlier: number): Promise<{ dependency?: Dependency; count: number }> {
    const name = nameOfMapped(rows.table);
    const table = this.differences.of(name);
    const found = (why: string, keys?: string[]): { dependency: Dependency; count: number } => ({
      dependency: { why: why.replace("TABLE", () => showTable(name)), rows: keys },
      count: 0,
    });
    if (table?.definition) return found("wrote to TABLE, whose definition the skip changes");
    // The server refuses a row whose key is taken, or whose parent is missing.
    if (rows.type.operation === "INSERT") return { count: 0 };
    if (await this.schema.isMerge(name)) return found("changed other tables' rows through TABLE");
    await this.followCascades(name, await this.parentChanges(rows), false);
    if (!table) return { count: 0 };

    const shape = await this.schema.shape(name);
    const columns = keyColumns(shape);
    const touched: string[] = [];
    let [count, isKnown] = [0, !table.anyRow && (table.rows.size === 0 || table.key === keySignature(shape))];
    const isRead = readRows(rows, columns, ([before = []]) => {
      count++;
      const key = table.rows.size > 0 ? keyOf(before) : "";
      if (key === undefined) isKnown = false;
      else if (table.rows.has(key) && touched.length < 20) touched.push(showRow(shape, before));
    });
    if (touched.length > 0) return found("changed rows of TABLE that were written by what is skipped", touched);
    if (!isKnown || !isRead)
      return found("changed rows of TABLE, and it cannot be told which of its rows the skip changes");
    if (table.unseenRows && earlier + count > 1)
      return found(
        "changed several rows of TABLE in one statement, which might also have changed the rows that come back",
      );
    return { count };
  }

  /**
   * Cascades run again in the replay, so they reach other rows wherever they start from, or pass through, rows that
   * differ. `differs` says that those of `parent` do.
   */
  async followCascades(
    parent: TableName,
    changes: ParentChange[],
    differs: boolean,
    seen = new Set<string>(),
  ): Promise<void> {
    for (const change of changes) {
      const visit = `${idOf(parent)} ${change} ${differs}`;
      if (seen.has(visit)) continue;
      seen.add(visit);
      for (const { child, childColumns, onDelete, onUpdate } of await this.childrenOf(parent)) {
        const effect = change === "DELETE" ? onDelete : onUpdate;
        if (!effect) continue;
        const childDiffers = differs || this.differences.of(child) !== undefined;
        if (differs) this.differences.mark(child, { unseenRows: true, ...(effect === "UPDATE" && { anyRow: true }) });
        else if (childDiffers && effect === "UPDATE") {
          // A row that is known by its key may get another.
          const shape = await this.schema.shape(child);
          if (placesOf(shape, childColumns).some((place) => keyColumns(shape).includes(place)))
            this.differences.mark(child, { anyRow: true });
        }
        await this.followCascades(child, [effect], childDiffers, seen);
      }
    }
  }

  private async childrenOf(name: TableName): Promise<Cascade[]> {
    const id = idOf(name);
    return (await this.schema.cascades()).filter(({ parent }) => idOf(parent) === id);
  }

  /** An update counts only if it changes a column that a foreign key refers to. */
  private async parentChanges(rows: RowEvent): Promise<ParentChange[]> {
    const { operation } = rows.type;
    if (operation !== "UPDATE") return operation === "DELETE" ? [operation] : [];
    const name = nameOfMapped(rows.table);
    const referred = (await this.childrenOf(name)).flatMap((it) => (it.onUpdate ? it.parentColumns : []));
    if (referred.length === 0) return [];
    const places = placesOf(await this.schema.shape(name), referred);
    let changes = false;
    const isRead = readRows(rows, places, ([before = [], after = []]) => {
      changes ||= after.some((value, at) => value !== undefined && keyOf([value]) !== keyOf([before[at]]));
    });
    return changes || !isRead ? [operation] : [];
  }
}

function nameOfMapped({ database = "", table = "" }: MappedTable): TableName {
  return { schema: database, table };
}

function placesOf({ columns }: Shape, names: string[]): number[] {
  const wanted = names.map((name) => name.toLowerCase());
  return columns.flatMap(({ name }, place) => (wanted.includes(name.toLowerCase()) ? [place] : []));
}

/** A table without a key is known by all of its columns. */
function keyColumns({ key, columns }: Shape): number[] {
  return key.length > 0 ? key : columns.map((_, place) => place);
}

function keySignature(shape: Shape): string {
  return keyColumns(shape)
    .map((place) => `${shape.columns[place]?.name} ${shape.columns[place]?.type}`)
    .join();
}

/** Gives each image with one value for each of `columns`. False unless every row could be read. */
function readRows(
  { event, whole, type, table }: RowEvent,
  columns: number[],
  visit: (images: Value[][]) => void,
): boolean {
  if (!whole) return false;
  try {
    forEachRow(event, type, table, columns, (images) =>
      visit(images.map((values) => columns.map((_, at) => values[at]))),
    );
    return true;
  } catch (error) {
    if (error instanceof RangeError) return false;
    throw error;
  }
}

/** Such as `id=5`. A row without a key is not shown, since that would be all of its values. */
function showRow({ key, columns }: Shape, values: Value[]): string {
  const shown = key.map((place, at) => {
    const { name = "", type = "" } = columns[place] ?? {};
    const bytes = values[at] ?? Buffer.alloc(0);
    if (TEXT.test(type)) return `${name}=${JSON.stringify(abridged(bytes.toString(), 40))}`;
    if (!INTEGER.test(type)) return `${name}=0x${abridged(bytes.toString("hex"), 40)}`;
    const number = bytes.reduceRight((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
    return `${name}=${type.includes("unsigned") ? number : BigInt.asIntN(8 * bytes.length, number)}`;
  });
  return shown.join(" and ") || "a row without a key";
}
