import { type LoggedSql, namesIn } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import { tokenize } from "../../../../../shared/engines/mysql/binlog/sql-tokens.ts";
import { SqlWords } from "../../../../../shared/engines/mysql/binlog/sql-words.ts";
import { classifyStatement, type Statement } from "../../../../../shared/engines/mysql/binlog/statements.ts";
import { showTablePattern } from "../../../../../shared/engines/mysql/binlog/table-pattern.ts";
import { showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import type { CopySchema } from "./copy-schema.ts";
import type { Differences } from "./differences.ts";
import type { Dependency, RowDependencies } from "./skip-rows.ts";

/** These statements change neither a row nor a definition. */
const UPKEEP = /^\s*(\/\*.*?\*\/\s*)*(ANALYZE|OPTIMIZE|REPAIR|FLUSH|SET\s+(PASSWORD|DEFAULT\s+ROLE))\b/is;
/** An alteration that leaves the columns and the rows as they are. An index on an expression adds a hidden column. */
const INDEX_ONLY =
  /^((ADD|CREATE) (FULLTEXT |SPATIAL )?(INDEX|KEY) (?!.*\( \()|DROP (INDEX|KEY) (?!.*PRIMARY)|ALGORITHM|LOCK)/;
/** Refused on a table whose rows the skip changes: a rebuild copies by row events, which keep the skipped change. */
const TAKES_ROWS_AWAY = /^(RENAME TABLE|TRUNCATE|DROP TABLE|DROP DATABASE)$/;
const EMPTIES_PARTITION = /\sTRUNCATE\s+PARTITION\s/i;
/** In a later ALTER TABLE, these move rows elsewhere, or change some because of others. */
const ROW_MOVERS = ["RENAME", "EXCHANGE", "CONVERT", "IGNORE", "AUTO_INCREMENT", "SERIAL", "IMPORT"];

/** Follows DDL, and statements that were logged as text, through the skipped transactions and those after them. */
export class StatementDependencies {
  private readonly differences: Differences;
  private readonly schema: CopySchema;
  private readonly rows: RowDependencies;

  constructor(differences: Differences, schema: CopySchema, rows: RowDependencies) {
    this.differences = differences;
    this.schema = schema;
    this.rows = rows;
  }

  /** Undefined stands for a statement whose text cannot be read. */
  async noteSkipped(logged: LoggedSql | undefined): Promise<void> {
    if (logged && UPKEEP.test(logged.sql)) return;
    const ddl = logged && definitionChange(logged);
    if (!ddl) {
      const tables = logged && !logged.sessionBound ? await this.tablesOfText(logged) : undefined;
      if (!tables) this.differences.everything = true;
      for (const name of tables ?? []) await this.rows.noteAnyRow(name);
      return;
    }
    if (changesOnlyIndexes(logged.sql)) return;
    const named = ddl.operation === "DROP TRIGGER" ? await this.schema.tablesOfTriggers(namesIn(logged.sql)) : [];
    for (const { database = "", table } of ddl.tables) {
      // The name is in another character set than UTF-8, so it matches no row event's.
      if (`${database}${table}`.includes("\uFFFD")) this.differences.everything = true;
      if (table === undefined) this.differences.markSchema(database);
      else named.push({ schema: database, table });
    }
    if (/ (FUNCTION|PROCEDURE|VIEW)$/.test(ddl.operation)) named.push(...(await this.usersOf(ddl, logged)));
    const empties =
      ddl.operation === "TRUNCATE" || (ddl.operation === "ALTER TABLE" && EMPTIES_PARTITION.test(logged.sql));
    for (const name of named) {
      const keyless = empties && (await this.schema.shape(name)).key.length === 0;
      this.differences.mark(name, empties ? { unseenRows: true } : { definition: true });
      // The copy lacks a foreign key that was added here, so nothing shows where its cascades went.
      if (keyless || namesIn(logged.sql).has("references")) await this.rows.noteAnyRow(name);
    }
  }

  /** A routine or a view itself, and the tables whose triggers lead to it. */
  private async usersOf({ operation }: Statement, { sql, database }: LoggedSql): Promise<TableName[]> {
    const words = new SqlWords(tokenize(sql), database);
    words.skipPast(operation.split(" ")[1] ?? "");
    if (words.take("IF")) words.skipPast("EXISTS");
    const { database: schema = database, table = "" } = words.table();
    const { tables } = await this.schema.names();
    const users = [...(await this.schema.reaching([table]))].filter((name) => name !== table.toLowerCase());
    return [{ schema, table }, ...users.flatMap((name) => tables.get(name) ?? [])];
  }

  /** A later statement runs again, so it does what it would have done. What matters is the row events after it. */
  async checkLater(logged: LoggedSql | undefined): Promise<Dependency | undefined> {
    if (logged && UPKEEP.test(logged.sql)) return undefined;
    const ddl = logged && definitionChange(logged);
    if (ddl) return this.checkDefinitionChange(ddl, logged);
    const tables = logged && (await this.tablesOfText(logged));
    const shared =
      tables?.find((name) => this.differences.of(name)) ??
      (logged && this.differences.named(namesIn(logged.sql))[0]?.name);
    if (shared)
      return { why: `ran a statement on ${showTable(shared)} that is logged as text, so its rows are not known` };
    if (!tables || this.differences.everything)
      return { why: "ran a statement that is logged as text, and may reach any table" };
    for (const name of tables) await this.rows.followCascades(name, ["DELETE", "UPDATE"], false);
    return undefined;
  }

  private checkDefinitionChange(
    { operation, tables, destructive }: Statement,
    { sql, database }: LoggedSql,
  ): Dependency | undefined {
    const words = (): SqlWords => new SqlWords(tokenize(sql), database);
    const like = words();
    const model = operation === "CREATE TABLE" && like.skipPast("LIKE") ? like.table() : undefined;
    const movesRows =
      (operation === "CREATE TABLE" && destructive) ||
      TAKES_ROWS_AWAY.test(operation) ||
      (operation === "ALTER TABLE" && (tables.length > 1 || movesRowsIn(words())));
    for (const pattern of model ? [...tables, model] : tables) {
      const { database: schema = "", table } = pattern;
      const dropped = operation === "DROP DATABASE" ? this.differences.inSchema(schema) : undefined;
      const differs = table === undefined ? dropped : this.differences.of({ schema, table });
      const shown = showTablePattern(pattern);
      if (differs?.definition || this.differences.hasSchema(schema))
        return { why: `ran ${operation} on ${shown}, whose definition the skip changes` };
      if (differs && movesRows) return { why: `ran ${operation} on ${shown}, whose rows the skip changes` };
    }
    return undefined;
  }

  /** Every table that the statement may read or write. Undefined if that may be any. */
  private async tablesOfText({ sql }: LoggedSql): Promise<TableName[] | undefined> {
    const { tables, indirect } = await this.schema.names();
    const names = [...namesIn(sql)];
    if (names.some((name) => indirect.has(name) || name.includes("\uFFFD"))) return undefined;
    return names.flatMap((name) => tables.get(name) ?? []);
  }
}

/** Undefined for a statement that writes rows, as CREATE TABLE … SELECT does. */
export function definitionChange({ sql, database }: LoggedSql): Statement | undefined {
  const statement = classifyStatement(sql, database);
  if (statement?.kind !== "ddl") return undefined;
  const selects = statement.operation === "CREATE TABLE" && new SqlWords(tokenize(sql), database).skipPast("SELECT");
  return selects ? undefined : statement;
}

function movesRowsIn(words: SqlWords): boolean {
  for (let word = words.skipPast(...ROW_MOVERS); word; word = words.skipPast(...ROW_MOVERS))
    if (word !== "RENAME" || !words.take("COLUMN", "INDEX", "KEY")) return true;
  return false;
}

function changesOnlyIndexes(sql: string): boolean {
  const parts = [""];
  let depth = 0;
  for (const { kind, text } of tokenize(sql)) {
    depth += Number(text === "(") - Number(text === ")");
    if (text === "," && depth === 0) parts.push("");
    else
      parts[parts.length - 1] +=
        `${kind === "word" || kind === "sign" || /^.PRIMARY.$/i.test(text) ? text.toUpperCase() : "NAME"} `;
  }
  return parts.every((part) => INDEX_ONLY.test(part.replace(/^ALTER (ONLINE )?TABLE \S+ (\. \S+ )?/, "")));
}
