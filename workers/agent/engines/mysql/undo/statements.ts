import { readJson } from "../../../../../shared/engines/mysql/rows/binary-json.ts";
import type { Image } from "../../../../../shared/engines/mysql/rows/row-images.ts";
import { bytesOf } from "../../../../../shared/engines/mysql/rows/values.ts";
import { quoteTable } from "../../../../../shared/engines/mysql/table-name.ts";
import type { Session } from "../server/session.ts";
import type { LiveColumn } from "./live-table.ts";
import { formatStatement, rowStatements, type Writer } from "./row-writer.ts";
import { type UndoTable, valueAt } from "./steps.ts";
import { literalOf } from "./value-sql.ts";
import type { Write } from "./verdict.ts";

/** An undo as a script for a client. Where SQL would fire a trigger or lose a type, a row event follows it as a comment. */
export class Script {
  readonly #writer: Writer;
  readonly #triggered: Set<UndoTable>;

  private constructor(writer: Writer, triggered: Set<UndoTable>) {
    this.#writer = writer;
    this.#triggered = triggered;
  }

  static async for(live: Session, tables: readonly UndoTable[], writer: Writer): Promise<Script> {
    // An account without this privilege is shown no trigger, so any table may have one.
    const grants = (await live.query("SHOW GRANTS")).map((row) => Object.values(row)[0] ?? "");
    const seesAll = grants.some((grant) => /\b(TRIGGER|ALL PRIVILEGES)\b.* ON \*\.\* TO /.test(grant));
    const sql = "SELECT 1 FROM information_schema.triggers WHERE event_object_schema = ? AND event_object_table = ?";
    const triggered = new Set<UndoTable>();
    for (const table of tables)
      if (!seesAll || (await live.value(sql, [table.schema, table.table]))) triggered.add(table);
    return new Script(writer, triggered);
  }

  opening(format: Buffer, tables: readonly UndoTable[]): string[] {
    const mayUseEvents =
      this.#triggered.size > 0 || tables.some(({ columns }) => columns.some(({ kind }) => kind === "json"));
    const events = [formatStatement(format), ...(this.#writer.mariadb ? [] : ["SET gtid_next = 'AUTOMATIC'"])];
    return [
      "-- These statements suit the rows as they were when this was planned. They do not look for conflicts again.",
      "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES';",
      ...(mayUseEvents ? events.map((sql) => `${sql};`) : []),
      "BEGIN;",
    ];
  }

  closing(): string[] {
    return ["SET timestamp = DEFAULT;", "COMMIT;"];
  }

  linesOf(write: Write): string[] {
    const { table, before, after, checksKeys } = write.step;
    const sql = `${statementOf(write)};`;
    const losesType = (image: Image | undefined, columns: number[] = []): boolean =>
      columns.some((column) => {
        const cell = table.columns[column]?.kind === "json" && image?.[column];
        return cell && !readJson(bytesOf(cell.slice(4))).isExact;
      });
    if (this.#triggered.has(table) || losesType(before, write.set) || losesType(after, write.old && table.identity))
      return [
        `-- ${sql.replace(/[\r\n]/g, " ")}`,
        ...[...rowStatements([write], this.#writer)].map((event) => `${event};`),
      ];
    return checksKeys ? [sql] : ["SET foreign_key_checks = 0;", sql, "SET foreign_key_checks = 1;"];
  }
}

function statementOf({ step, old, set }: Write): string {
  const { table, before, after = before } = step;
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
    const { quoted, charset } = at(column);
    // Without a key, a row that differs only in case must not be taken for this one.
    return `${isKeyless && charset ? `CAST(${quoted} AS BINARY)` : quoted} ${isKeyless ? "<=>" : "="} ${literal(after, column)}`;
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
