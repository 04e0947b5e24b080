import { Refusal } from "../../errors.ts";
import { abridged } from "../../format.ts";

export interface TableName {
  schema: string;
  table: string;
}

/** One table of a backup, and the name that it gets in the live database. */
export interface TableCopy {
  from: TableName;
  to: TableName;
}

export const SYSTEM_SCHEMAS = ["mysql", "sys", "information_schema", "performance_schema"];

const LONGEST_NAME = 64;
const MOST_TABLES = 100;
const PART = "(`(?:[^`]|``)+`|[^.`][^.]*)";
const NAME = new RegExp(`^(?:${PART}\\.)?${PART}$`);

/** Reads a Restore's `spec.tables`. */
export function parseTables(tables: readonly { name: string; as?: string }[] | null): TableCopy[] {
  if (!tables?.length)
    throw invalid("spec.tables is empty. List the tables to bring back, or remove it to replace the whole database.");
  if (tables.length > MOST_TABLES)
    throw invalid(`spec.tables lists ${tables.length} tables. Bring back at most ${MOST_TABLES} in one restore.`);
  const taken = new Set<string>();
  return tables.map((entry, index) => {
    const field = `spec.tables[${index}]`;
    const from = parseTableName(entry.name, `${field}.name`);
    const to = entry.as ? parseTableName(entry.as, `${field}.as`, from.schema) : defaultName(from, field);
    if (taken.has(quoteTable(to)))
      throw invalid(`spec.tables gives the name ${showTable(to)} twice. Set ${field}.as to another.`);
    taken.add(quoteTable(to));
    return { from, to };
  });
}

/** Reads `shop.orders`. A part that holds a dot, or begins with a back-tick, is quoted as in SQL. */
export function parseTableName(text: string, field: string, defaultSchema?: string): TableName {
  const [first, second] = splitTableName(text);
  const schema = first === undefined ? defaultSchema : unquoteName(first);
  if (!schema || !second) {
    throw invalid(
      `${field} is "${abridged(text)}". Write it as DATABASE.TABLE, with back-ticks around a part that holds a dot, such as shop.\`orders.2026\`.`,
    );
  }
  const table = unquoteName(second);
  if ([schema, table].some((name) => name.length > LONGEST_NAME || /[\0\u{10000}-\u{10ffff}]| $/u.test(name))) {
    throw invalid(
      `${field} is "${abridged(text)}". A name has at most ${LONGEST_NAME} characters, none of them NUL or an emoji, and does not end in a space.`,
    );
  }
  if (SYSTEM_SCHEMAS.includes(schema.toLowerCase()))
    throw invalid(
      `${field} is "${abridged(text)}", but ${schema} is the server's own. Name a table in one of your databases.`,
    );
  return { schema, table };
}

/** The database, if there is one, and the table, each still quoted as written. Empty if the text is no such name. */
export function splitTableName(text: string): (string | undefined)[] {
  return NAME.exec(text)?.slice(1) ?? [];
}

export function quoteName(name: string): string {
  return `\`${name.replaceAll("`", "``")}\``;
}

/** A table's name, quoted for SQL. */
export function quoteTable({ schema, table }: TableName): string {
  return `${quoteName(schema)}.${quoteName(table)}`;
}

/** A table's name for people. `parseTableName` reads it back. */
export function showTable({ schema, table }: TableName): string {
  return `${showName(schema)}.${showName(table)}`;
}

export function showName(name: string): string {
  return /^[\p{L}\p{N}_$]+$/u.test(name) ? name : quoteName(name);
}

function defaultName({ schema, table }: TableName, field: string): TableName {
  const name = `${table}_restored`;
  if (name.length > LONGEST_NAME) throw invalid(`${name} is too long for a table's name. Set ${field}.as.`);
  return { schema, table: name };
}

export function unquoteName(part: string): string {
  return part.startsWith("`") ? part.slice(1, -1).replaceAll("``", "`") : part;
}

function invalid(message: string): Refusal {
  return new Refusal("InvalidTables", message);
}
