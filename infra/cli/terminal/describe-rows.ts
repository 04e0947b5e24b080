import { describeConflict, quoted, showKey } from "../../../shared/engines/mysql/rows/row-words.ts";
import type { ShownRow } from "../../../shared/engines/mysql/rows/shown-rows.ts";
import type { Conflict } from "../../../shared/repository/undo-report.ts";

/** A line for the row, and one for each value that was written. */
export function describeRow(row: ShownRow): string[] {
  const { operation, table, before, after, changed } = row;
  const names = changed ?? Object.keys(before ?? after ?? {}).filter((name) => !row.key.includes(name));
  const values = names.map(
    (name) => `  ${name}: ${[before, after].flatMap((image) => (image ? quoted(image[name]) : [])).join(" -> ")}`,
  );
  return [`${operation} ${table} ${showKey(row)}`.trimEnd(), ...values];
}

export function describeConflicts(conflict: Conflict): string[] {
  const { table, key, overwritten, columns = [] } = conflict;
  const head = `${table} ${showKey({ key: Object.keys(key), before: key })}: ${describeConflict(conflict)}`;
  const values = columns.map(({ name, before, after, now }) => {
    const logged = [before !== undefined && `was ${quoted(before)}`, after !== undefined && `became ${quoted(after)}`];
    return `  ${name}: ${[...logged, `then ${quoted(now)}`].filter(Boolean).join(", ")}`;
  });
  return [overwritten ? `${head} (overwrite)` : head, ...values];
}
