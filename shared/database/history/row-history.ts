import type { MappedTable, RowEventType } from "../../engines/mysql/binlog/row-events.ts";
import { showTablePattern } from "../../engines/mysql/binlog/table-pattern.ts";
import { type ColumnNotes, findColumns } from "../../engines/mysql/rows/column-notes.ts";
import { type Image, readRows } from "../../engines/mysql/rows/row-images.ts";
import { type ShownRow, ShownRows } from "../../engines/mysql/rows/shown-rows.ts";
import { Refusal } from "../../errors.ts";

const LONGEST_VALUE = 1000;
/** Of one transaction's changes of the row. */
const MOST_CHANGES = 20;

/** Picks the changes of one row out of a segment's row events. */
export class RowHistory {
  /** The tables whose key the segment does not know. */
  readonly unknown = new Set<string>();
  readonly #key: string;
  readonly #notes: ColumnNotes;
  readonly #shown = new Map<object, ShownRows>();

  /** `key` has a comma between the values of several columns, or is `id=5` as a row is shown. */
  constructor(key: string, notes: ColumnNotes) {
    this.#key = key.toLowerCase();
    this.#notes = notes;
  }

  collect(event: Buffer, type: RowEventType, table: MappedTable, committedAt: number, into: ShownRow[]): void {
    const columns = findColumns(this.#notes, table, committedAt);
    if (!columns) return void this.unknown.add(showTablePattern(table));
    const rows = this.#shown.get(columns) ?? new ShownRows(table, columns);
    this.#shown.set(columns, rows);
    const names = columns.key.map((at) => columns.columns[at]?.name ?? "");
    const isNamed = this.#key.startsWith(`${names[0]?.toLowerCase()}=`);
    if (names.length === 0 || (!isNamed && this.#key.split(",").length < names.length)) {
      const mend =
        names.length > 0
          ? `has the key (${names.join(", ")}). Give a value for each, with commas between`
          : "has no primary key. Search without one";
      throw new Refusal("InvalidQuery", `${showTablePattern(table)} ${mend}.`);
    }
    const wanted = spelling(this.#key);
    const isHit = (image: Image | undefined): boolean => {
      const values = image ? rows.keyIn(image) : [];
      if (image && spelling(values.join()) === wanted) return true;
      return (
        isNamed &&
        values.length > 0 &&
        spelling(values.map((value, at) => `${names[at]}=${value}`).join(" ")) === wanted
      );
    };
    for (const row of readRows(event, type, table))
      if (into.length < MOST_CHANGES && (isHit(row.before) || isHit(row.after)))
        into.push(rows.show(row, type, LONGEST_VALUE));
  }
}

/** One way to write a key. Case is ignored, as most collations ignore it, and a UUID equals its sixteen bytes. */
function spelling(key: string): string {
  if (/^\d*$/.test(key)) return key;
  return key
    .toLowerCase()
    .replace(/["']/g, "")
    .replace(/\s*,\s*/g, ",")
    .replace(/\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b/g, (uuid) => `0x${uuid.replaceAll("-", "")}`);
}
