import { crc32 } from "node:zlib";
import { bytesOf, type Value } from "../../../../../shared/engines/mysql/rows/values.ts";
import { quoteName, quoteTable } from "../../../../../shared/engines/mysql/table-name.ts";
import type { Session } from "../server/session.ts";
import type { LiveColumn } from "./live-table.ts";
import { hasFixedDefault, identityOf, keyOf, type Step, type UndoTable } from "./steps.ts";
import { amongSql, fromServer, selectOf } from "./value-sql.ts";

/** A row's values by column, as far as the undo needs them. One more, at the end, is "1" if an added column was set. */
export type Row = Value[];

/** What is under a key. Only a table without a key has more than one. */
export interface Held {
  row: Row | null;
  count: number;
}

/** The clauses with which rows are read. Empty in a plan. */
export interface Locks {
  update: string;
  share: string;
}

export const NO_LOCKS: Locks = { update: "", share: "" };

/** Reads the rows that these steps of one table are about into `into`, by key. */
export async function readLiveRows(
  session: Session,
  steps: Step[],
  needed: number[],
  locks: Locks,
  into: Map<string, Held>,
): Promise<void> {
  const { table } = steps[0] as Step;
  const wanted: Value[][] = [];
  for (const { before, after, from, to } of steps) {
    if (after) wanted.push(identityOf(table, after));
    if (before && to !== from && table.key.length > 0) wanted.push(identityOf(table, before));
  }
  if (wanted.length === 0) return;
  const columns = needed.map((place) => table.columns[place] as LiveColumn);
  const selected = [...columns.map((column) => selectOf(column, column.quoted)), ...addedWereSet(table)];
  const keys = table.key.length > 0 ? undefined : new Set(wanted.map((values) => keyOf(table, values)));
  const where = keys ? byDigest(table, wanted) : byKey(table, wanted);
  const sql = `SELECT ${selected.join(", ")} FROM ${quoteTable(table)} ${where} ${locks.update}`;
  for (const found of await session.cells(sql)) {
    const row: Row = new Array(table.columns.length + 1).fill(null);
    for (let at = 0; at < needed.length; at++)
      row[needed[at] as number] = fromServer(columns[at] as LiveColumn, found[at] as Value);
    row[table.columns.length] = found[needed.length] ?? null;
    const key = keyOf(
      table,
      table.identity.map((column) => row[column] as Value),
    );
    if (!keys || keys.has(key)) into.set(key, { row, count: keys ? 1 + (into.get(key)?.count ?? 0) : 1 });
  }
}

/** Whether a row of the table that these steps have just written breaks a CHECK which the server has not tried. */
export async function breaksCheck(session: Session, table: UndoTable, steps: Step[]): Promise<boolean> {
  const own = table.unchecked.length > 0 ? steps.filter((step) => step.table === table) : [];
  const written = own.flatMap(({ before }) => (before ? [identityOf(table, before)] : []));
  if (written.length === 0) return false;
  const broken = table.unchecked.map((clause) => `NOT (${clause})`).join(" OR ");
  const where = table.key.length > 0 ? byKey(table, written) : byDigest(table, written);
  return (await session.cells(`SELECT 1 FROM ${quoteTable(table)} ${where} AND (${broken}) LIMIT 1`)).length > 0;
}

function addedWereSet(table: UndoTable): string[] {
  const tests = [...table.added]
    .filter((place) => hasFixedDefault(table, place))
    .map((place) => table.columns[place] as LiveColumn)
    .filter(({ generated }) => !generated)
    .map(({ quoted, default: preset }) =>
      preset === undefined ? `${quoted} IS NULL` : `${quoted} <=> DEFAULT(${quoted})`,
    );
  return tests.length > 0 ? [`NOT (${tests.join(" AND ")})`] : [];
}

function byKey({ key, keyName = "", columns }: UndoTable, wanted: Value[][]): string {
  const like = key.map((place) => columns[place] as LiveColumn);
  const sides = like.map(({ quoted }) => quoted);
  // A scan would lock, or wait for, rows that the undo is not about.
  const index = `FORCE INDEX (${quoteName(keyName)})`;
  const [first] = like;
  if (like.length > 1 || first?.kind !== "number" || first.type.startsWith("decimal"))
    return `${index} WHERE ${amongSql(sides, like, wanted)}`;
  return `${index} WHERE (${runsOf(first.quoted, wanted as string[][])})`;
}

/** The server reads a run of integers several times as fast as it looks each one up. */
function runsOf(column: string, wanted: string[][]): string {
  const singles: string[] = [];
  const runs: string[] = [];
  const numbers = new Float64Array(wanted.length);
  let count = 0;
  for (const [text = ""] of wanted) {
    if (text.length > 15) singles.push(text);
    else numbers[count++] = Number(text);
  }
  const sorted = numbers.subarray(0, count).sort();
  for (let start = 0, end = 1; start < count; start = end++) {
    while (end < count && (sorted[end] as number) - (sorted[end - 1] as number) <= 1) end++;
    if (end - start > 16) runs.push(`${column} BETWEEN ${sorted[start]} AND ${sorted[end - 1]}`);
    else for (let at = start; at < end; at++) singles.push(`${sorted[at]}`);
  }
  return [...runs, ...(singles.length > 0 ? [`${column} IN (${singles.join(",")})`] : [])].join(" OR ");
}

/** Narrows a scan down by the columns that the server writes out just as the binlog is read. */
function byDigest({ identity, columns }: UndoTable, wanted: Value[][]): string {
  const exact = identity.flatMap((place, at) => {
    const column = columns[place] as LiveColumn;
    return column.kind === "float" || column.kind === "json" ? [] : [{ column, at }];
  });
  const parts = exact.map(({ column }) => `, CRC32(${selectOf(column, column.quoted)})`).join("");
  const digestOf = (values: Value[]): number =>
    crc32(["", ...exact.flatMap(({ at }) => (values[at] === null ? [] : crc32(bytesOf(values[at] as string))))].join());
  return `WHERE CRC32(CONCAT_WS(',', ''${parts})) IN (${[...new Set(wanted.map(digestOf))].join(",")})`;
}
