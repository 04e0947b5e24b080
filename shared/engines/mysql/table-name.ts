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

/** A schema of a backup. Without `as`, it keeps its name if that is free, and else gets `_restored` after it. */
export interface SchemaCopy {
  schema: string;
  as?: string;
}

export type MysqlCopy = TableCopy | SchemaCopy;

export const SYSTEM_SCHEMAS = ["mysql", "sys", "information_schema", "performance_schema"];

export const LONGEST_NAME = 64;
const MOST_TABLES = 100;
const PART = "(`(?:[^`]|``)+`|[^.`][^.]*)";
const NAME = new RegExp(`^(?:${PART}\\.)?${PART}$`);

/** Reads a Restore's `spec.tables`, in which `shop.*` is a schema. With `replace`, everything keeps its name. */
export function parseTables(tables: readonly { name: string; as?: string }[] | null, replace = false): MysqlCopy[] {
  if (!tables?.length)
    throw invalid("spec.tables is empty. List the tables to bring back, or remove it to replace the whole database.");
  if (tables.length > MOST_TABLES)
    throw invalid(`spec.tables lists ${tables.length} tables. Bring back at most ${MOST_TABLES} in one restore.`);
  const copies: MysqlCopy[] = [];
  for (const [index, entry] of tables.entries()) {
    const field = `spec.tables[${index}]`;
    const copy = (splitTableName(entry.name)[1] === "*" ? parseSchemaCopy : parseTableCopy)(entry, field, replace);
    const [from, to] = showCopy(copy);
    if (replace && from !== to)
      throw invalid(`spec.replace puts ${from} in place of the live one, under its own name. Leave out ${field}.as.`);
    const mend = replace ? "Leave one out." : `Set ${field}.as to another.`;
    const rival = copies.find((other) => collide(copy, other));
    if (rival && showCopy(rival)[1] === to) throw invalid(`spec.tables gives the name ${to} twice. ${mend}`);
    if (rival) throw invalid(`spec.tables names both ${showCopy(rival)[1]} and ${to}, one inside the other. ${mend}`);
    copies.push(copy);
  }
  return copies;
}

/** What an entry is in the backup and what it asks to become, for people. */
export function showCopy(copy: MysqlCopy): [from: string, to: string] {
  if ("from" in copy) return [showTable(copy.from), showTable(copy.to)];
  return [`${showName(copy.schema)}.*`, `${showName(copy.as ?? copy.schema)}.*`];
}

function collide(a: MysqlCopy, b: MysqlCopy): boolean {
  if ("from" in a && "from" in b) return isSameTable(a.to, b.to);
  const schemaOf = (copy: MysqlCopy): string => ("from" in copy ? copy.to.schema : (copy.as ?? copy.schema));
  return schemaOf(a) === schemaOf(b);
}

export function isSameTable(a: TableName, b: TableName): boolean {
  return a.schema === b.schema && a.table === b.table;
}

function parseTableCopy({ name, as }: { name: string; as?: string }, field: string, replace: boolean): TableCopy {
  const from = parseTableName(name, `${field}.name`);
  if (!as) return { from, to: replace ? from : defaultName(from, field) };
  if (splitTableName(as)[1] === "*")
    throw invalid(`${field}.as is "${abridged(as)}". Give a table TABLE or DATABASE.TABLE.`);
  return { from, to: parseTableName(as, `${field}.as`, from.schema) };
}

function parseSchemaCopy({ name, as }: { name: string; as?: string }, field: string, replace: boolean): SchemaCopy {
  const schema = parseSchemaName(name, `${field}.name`);
  if (as) return { schema, as: parseSchemaName(as, `${field}.as`) };
  return replace ? { schema, as: schema } : { schema };
}

/** Reads `shop` or `shop.*`. */
function parseSchemaName(text: string, field: string): string {
  const [first, second] = splitTableName(text);
  const part = second === "*" ? first : first === undefined ? second : undefined;
  if (part === undefined || part === "*")
    throw invalid(
      `${field} is "${abridged(text)}". Name one database, with back-ticks around a name that holds a dot.`,
    );
  const schema = unquoteName(part);
  checkNames([schema], text, field);
  return schema;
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
  checkNames([schema, table], text, field);
  return { schema, table };
}

/** The first of the names is a schema's. */
function checkNames(names: [string, ...string[]], text: string, field: string): void {
  const [schema] = names;
  if (names.some((name) => name.length > LONGEST_NAME || /[\0\u{10000}-\u{10ffff}]| $/u.test(name))) {
    throw invalid(
      `${field} is "${abridged(text)}". A name has at most ${LONGEST_NAME} characters, none of them NUL or an emoji, and does not end in a space.`,
    );
  }
  if (SYSTEM_SCHEMAS.includes(schema.toLowerCase()))
    throw invalid(
      `${field} is "${abridged(text)}", but ${schema} is the server's own. Name a table in one of your databases.`,
    );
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
