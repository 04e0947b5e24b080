import { readJson } from "../../../../../shared/engines/mysql/rows/binary-json.ts";
import type { Image } from "../../../../../shared/engines/mysql/rows/row-images.ts";
import { bytesOf } from "../../../../../shared/engines/mysql/rows/values.ts";
import { quoteTable } from "../../../../../shared/engines/mysql/table-name.ts";
import type { ScriptMark } from "./journal.ts";

import type { LiveColumn } from "./live-table.ts";
import { formatStatement, rowStatements, type Writer } from "./row-writer.ts";
import { type UndoTable, valueAt } from "./steps.ts";
import { literalOf, selectOf } from "./value-sql.ts";
import type { Write } from "./verdict.ts";

/** An undo as a script for a client. Where SQL would fire a trigger or lose a type, a row event follows it as a comment. */
export class Script {
  readonly #writer: Writer;

  readonly #mark?: ScriptMark;

  /** With `mark`, a later undo can tell that the script has run. */
  constructor(writer: Writer, mark?: ScriptMark) {
    this.#mark = mark;
    this.#writer = writer;
  }

  opening(format: Buffer, tables: readonly UndoTable[]): string[] {
    const mayUseEvents = tables.some(
      ({ columns, mayHaveTriggers }) => mayHaveTriggers || columns.some(({ kind }) => kind === "json"),
    );
    const events = [formatStatement(format), ...(this.#writer.mariadb ? [] : ["SET gtid_next = 'AUTOMATIC'"])];
    return [
      "-- These statements suit the rows as they were when this was planned. They look for no conflict: run them once.",
      "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES';",
      ...(mayUseEvents ? events.map((sql) => `${sql};`) : []),
      ...(this.#mark?.before ?? []).map((sql) => `${sql};`),
      "BEGIN;",
    ];
  }

  closing(): string[] {
    return ["SET timestamp = DEFAULT", this.#mark?.mark, "COMMIT", this.#mark?.after].flatMap((sql) =>
      sql ? `${sql};` : [],
    );
  }

  linesOf(write: Write): string[] {
    const { table, before, after } = write.step;
    const losesType = (image: Image | undefined, columns: number[] = []): boolean =>
      columns.some((column) => {
        const cell = table.columns[column]?.kind === "json" && image?.[column];
        return cell && !readJson(bytesOf(cell.slice(4))).isExact;
      });
    if (table.mayHaveTriggers || losesType(before, write.set) || losesType(after, write.old && table.identity))
      return [
        `-- ${statementOf(write).replace(/[\r\n]/g, " ")}`,
        ...[...rowStatements([write], this.#writer)].map((event) => `${event};`),
      ];
    return plainStatements(write).map((sql) => `${sql};`);
  }
}

/** What the undo itself sends: row events, but for the rows that the server must compute a column of. */
export function* liveStatements(writes: readonly Write[], writer: Writer): Generator<string> {
  let start = 0;
  for (const [at, write] of writes.entries()) {
    if (!write.computes) continue;
    yield* rowStatements(writes.slice(start, at), writer);
    yield* ["SET foreign_key_checks = 1", ...plainStatements(write)];
    start = at + 1;
  }
  yield* rowStatements(start === 0 ? writes : writes.slice(start), writer);
}

function plainStatements(write: Write): string[] {
  const sql = statementOf(write);
  return write.step.checksKeys ? [sql] : ["SET foreign_key_checks = 0", sql, "SET foreign_key_checks = 1"];
}

function statementOf({ step, old, ...write }: Write): string {
  const { table, before, after = before } = step;
  const set = write.set?.filter((column) => table.columns[column]?.generated === false);
  const at = (column: number): LiveColumn => table.columns[column] as LiveColumn;
  const literal = (image: Image | undefined, column: number): string => {
    const cell = image?.[column];
    // The form in which documents are compared does not tell 1.0 from 1.
    const json = at(column).kind === "json" && cell && readJson(bytesOf(cell.slice(4))).text;
    return literalOf(at(column), json || valueAt(table, image as Image, column));
  };
  const name = quoteTable(table);
  if (!old) {
    const columns = set ?? [];
    return `INSERT INTO ${name} (${columns.map((column) => at(column).quoted).join(", ")}) VALUES (${columns.map((column) => literal(before, column)).join(", ")})`;
  }
  const isKeyless = table.key.length === 0;
  const tests = table.identity.map((column) => {
    const own = at(column);
    if (!isKeyless || own.kind === "json") return `${own.quoted} ${isKeyless ? "<=>" : "="} ${literal(after, column)}`;
    // Without a key, a row that differs only in case or in padding must not be taken for this one.
    return `${selectOf(own, own.quoted)} <=> ${literalOf({ ...own, charset: undefined }, valueAt(table, after as Image, column))}`;
  });
  const where = `WHERE ${tests.join(" AND ")} LIMIT 1`;
  if (!set) return `DELETE FROM ${name} ${where}`;
  const kept = table.columns.filter(({ stamped }, column) => stamped && !set.includes(column));
  const assignments = [
    ...set.map((column) => `${at(column).quoted} = ${literal(before, column)}`),
    ...kept.map(({ quoted }) => `${quoted} = ${quoted}`),
  ];
  return `UPDATE ${name} SET ${assignments.join(", ")} ${where}`;
}
