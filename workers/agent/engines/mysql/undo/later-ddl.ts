import type { LoggedSql } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import { type ColumnStorage, storagesOf } from "../../../../../shared/engines/mysql/binlog/row-events.ts";
import { type Token, tokenize } from "../../../../../shared/engines/mysql/binlog/sql-tokens.ts";
import { SqlWords } from "../../../../../shared/engines/mysql/binlog/sql-words.ts";
import type { Statement } from "../../../../../shared/engines/mysql/binlog/statements.ts";
import { overlaps } from "../../../../../shared/engines/mysql/binlog/table-pattern.ts";
import { type Column, isLoggedAs, labelsOf } from "../../../../../shared/engines/mysql/rows/columns.ts";
import { showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import type { LiveTable } from "./live-table.ts";
import type { Source } from "./spool.ts";

export interface LaterDdl extends Pick<LoggedSql, "sql" | "database"> {
  gtid: string;
  statement: Statement;
}

/** Where a table's logged columns are now. */
export interface Layout {
  /** For each logged column, its place in the live table. */
  places: number[];
  /** The places of columns that were added since. */
  added: number[];
  /** The places of columns whose type may have changed, so that their logged values cannot be used. */
  retyped: number[];
}

type Alteration = { added: string } | { from: string; to: string; retyped: boolean } | "harmless" | undefined;

const HARMLESS = ["CREATE INDEX", "DROP INDEX", "CREATE DATABASE", "ALTER DATABASE"];
const NOT_COLUMNS = ["INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "FOREIGN", "CONSTRAINT", "CHECK"];
const OPTIONS = ["ALGORITHM", "LOCK", "FORCE", "ENGINE", "AUTO_INCREMENT", "COMMENT", "ROW_FORMAT", "KEY_BLOCK_SIZE"];
const MORE_OPTIONS = ["DISABLE", "ENABLE", "ALTER", "STATS_PERSISTENT", "STATS_AUTO_RECALC", "STATS_SAMPLE_PAGES"];

/** The statements that may have changed this table's columns or rows. */
export function concerning(ddl: readonly LaterDdl[], { schema, table }: TableName): LaterDdl[] {
  return ddl.filter(
    ({ statement: { operation, destructive, tables, object }, sql }) =>
      !object &&
      (destructive || !HARMLESS.includes(operation)) &&
      !(operation === "CREATE TABLE" && !destructive && /\bIF\s+NOT\s+EXISTS\b/i.test(sql)) &&
      tables.some((name) => overlaps(name, { database: schema, table })),
  );
}

export function dropsForeignKey({ sql }: LaterDdl): boolean {
  return /\bDROP\s+(FOREIGN|CONSTRAINT)\b/i.test(sql);
}

export function tableChanged(table: TableName, why: string): Refusal {
  const mend = "Bring the table back with `refloat restore --table`, and take the rows from there.";
  return new Refusal("TableChanged", `Rows of ${showTable(table)} cannot be undone: ${why}. ${mend}`);
}

/** Walks back from the live columns through the DDL that came after a row event, and checks them against its table map. */
export function layoutOf(table: LiveTable, { table: mapped, noted }: Source, ddl: readonly LaterDdl[]): Layout {
  let then = table.columns.map(({ name }, place) => ({ name: name.toLowerCase(), place, retyped: false }));
  // The archiver may have asked for the columns only after some of the DDL.
  const isAsNoted = (): boolean =>
    then.length === noted?.columns.length &&
    then.every(({ name, place, retyped }, at) => {
      const own = noted.columns[at] as Column;
      return (
        own.name.toLowerCase() === name && (retyped || meaningOf(own) === meaningOf(table.columns[place] as Column))
      );
    });
  let isAccounted = !noted || isAsNoted();
  for (const later of concerning(ddl, table).reverse()) {
    const refusal = tableChanged(table, `${later.gtid} has changed the table since (${later.statement.text})`);
    const alterations =
      later.statement.operation === "ALTER TABLE" ? clausesOf(later.sql).map(readClause) : [undefined];
    // One statement's clauses all speak of the columns before it, so they are taken together.
    const after = then.map((column) => ({ ...column }));
    for (const alteration of alterations) {
      if (alteration === "harmless") continue;
      const name = alteration && ("added" in alteration ? alteration.added : alteration.to).toLowerCase();
      const column = then.find(({ place }) => place === after.find((one) => one.name === name)?.place);
      if (!alteration || !column || table.key.length === 0) throw refusal;
      if ("added" in alteration) then = then.filter((one) => one !== column);
      else
        Object.assign(column, { name: alteration.from.toLowerCase(), retyped: column.retyped || alteration.retyped });
    }
    isAccounted ||= isAsNoted();
  }
  const storages = storagesOf(mapped);
  const isAsLogged = ({ place, retyped }: (typeof then)[number], at: number): boolean =>
    retyped || isLoggedAs(table.columns[place] as LiveTable["columns"][number], storages[at] as ColumnStorage);
  if (storages.length !== then.length + (table.hashes ?? 0) || !then.every(isAsLogged))
    throw tableChanged(table, "its columns are no longer those that were logged");
  if (!isAccounted) throw tableChanged(table, "its columns have been altered since, by DDL that was not logged");
  const places = then.map(({ place }) => place);
  return {
    places,
    added: [...table.columns.keys()].filter((place) => !places.includes(place)),
    retyped: then.filter(({ retyped }) => retyped).map(({ place }) => place),
  };
}

/** What decides a value, beyond what a table map shows. */
function meaningOf(column: Column): string {
  return JSON.stringify([
    column.type.includes("unsigned"),
    labelsOf(column),
    column.charset?.replace(/^utf8$/, "utf8mb3"),
  ]);
}

/** What follows the name in an ALTER TABLE, cut at its commas. */
function clausesOf(sql: string): Token[][] {
  const tokens = tokenize(sql);
  const isWord = (at: number, word: string): boolean => tokens[at]?.text.toUpperCase() === word;
  let at = tokens.findIndex((_, place) => isWord(place, "TABLE")) + 1;
  if (isWord(at, "IF")) at += 2;
  at += isWord(at + 1, ".") ? 3 : 1;
  // ALTER IGNORE deletes rows, which no table map shows.
  const clauses: Token[][] = tokens.slice(0, at).some((_, place) => isWord(place, "IGNORE")) ? [[], []] : [[]];
  let depth = 0;
  for (const token of tokens.slice(at)) {
    if (token.kind === "sign") depth += Number(token.text === "(") - Number(token.text === ")");
    if (token.text === "," && depth === 0) clauses.push([]);
    else clauses.at(-1)?.push(token);
  }
  return clauses;
}

/** Undefined for a clause that cannot be followed: one that drops or moves a column, or touches rows. */
function readClause(tokens: Token[]): Alteration {
  const words = new SqlWords(tokens, "");
  const has = (...wanted: string[]): boolean => Boolean(new SqlWords(tokens, "").skipPast(...wanted));
  const name = (): string => words.table().table ?? "";
  const verb = words.take("ADD", "DROP", "RENAME", "MODIFY", "CHANGE");
  if (!verb) return words.take(...OPTIONS, ...MORE_OPTIONS) && !has("PARTITION", "CONVERT") ? "harmless" : undefined;
  if (words.take(...NOT_COLUMNS)) return has("PRIMARY") ? undefined : "harmless";
  const isColumn = words.take("COLUMN");
  if (verb === "DROP" || (verb === "RENAME" && !isColumn)) return undefined;
  if (words.take("IF", "(") || (!isColumn && words.take("PRIMARY", "PARTITION", "SYSTEM", "PERIOD"))) return undefined;
  const from = name();
  if (verb === "ADD") return { added: from };
  if (verb === "RENAME") return words.take("TO") ? { from, to: name(), retyped: false } : undefined;
  return has("FIRST", "AFTER") ? undefined : { from, to: verb === "CHANGE" ? name() : from, retyped: true };
}
