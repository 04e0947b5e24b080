import {
  isSameTable,
  quoteName,
  quoteTable,
  showName,
  showTable,
  type TableName,
  unquoteName,
} from "../../../../../shared/engines/mysql/table-name.ts";
import type { Session } from "../server/session.ts";
import { distinct, QUOTED, showCreateTable, tableExists } from "./catalog.ts";

export interface ForeignKey {
  name: string;
  child: TableName;
  columns: string[];
  parent: TableName;
  parentColumns: string[];
  /** Such as ` ON DELETE CASCADE`. */
  actions: string;
  /** The child's indexes on just these columns. The server may have made one for the key. */
  indexes: string[];
}

const NAMES = `\\((${QUOTED}(?:, ?${QUOTED})*)\\)`;
const KEY = new RegExp(
  `,\\n  CONSTRAINT (${QUOTED}) FOREIGN KEY ${NAMES} REFERENCES (?:(${QUOTED})\\.)?(${QUOTED}) ${NAMES}([A-Z ]*)`,
  "g",
);
const INDEX = new RegExp(`^  KEY (${QUOTED}) ${NAMES}`, "gm");

function namesIn(list: string): string[] {
  return (list.match(new RegExp(QUOTED, "g")) ?? []).map(unquoteName);
}

/** Reads SHOW CREATE TABLE, which alone tells an action that was written out from the default. */
export function parseForeignKeys(definition: string, child: TableName): ForeignKey[] {
  const indexes = [...definition.matchAll(INDEX)];
  return [...definition.matchAll(KEY)].map(
    ([, name = "", own = "", schema, table = "", theirs = "", actions = ""]) => ({
      name: unquoteName(name),
      child,
      columns: namesIn(own),
      parent: { schema: schema ? unquoteName(schema) : child.schema, table: unquoteName(table) },
      parentColumns: namesIn(theirs),
      actions,
      indexes: indexes
        .filter(([, , list = ""]) => listed(namesIn(list)) === listed(namesIn(own)))
        .map(([, index = ""]) => unquoteName(index)),
    }),
  );
}

export function withoutForeignKeys(definition: string): string {
  return definition.replace(KEY, "");
}

export async function keysOf(session: Session, tables: readonly TableName[]): Promise<ForeignKey[]> {
  const keys: ForeignKey[] = [];
  for (const table of tables) keys.push(...parseForeignKeys(await showCreateTable(session, table), table));
  return keys;
}

/** The keys of other tables that name one of these, whether or not that exists. */
export async function keysInto(session: Session, parents: readonly TableName[]): Promise<ForeignKey[]> {
  if (parents.length === 0) return [];
  const children = await session.query<TableName>(
    `SELECT table_schema AS \`schema\`, table_name AS \`table\` FROM information_schema.key_column_usage
     WHERE (referenced_table_schema, referenced_table_name) IN (?)`,
    [parents.map(({ schema, table }) => [schema, table])],
  );
  const others = distinct(children).filter((child) => !isAmong(child, parents));
  return (await keysOf(session, others)).filter(({ parent }) => isAmong(parent, parents));
}

export function isAmong(name: TableName, names: readonly TableName[]): boolean {
  return names.some((other) => isSameTable(name, other));
}

export function keyClause({ name, columns, parent, parentColumns, actions }: ForeignKey): string {
  return `CONSTRAINT ${quoteName(name)} FOREIGN KEY (${listed(columns)}) REFERENCES ${quoteTable(parent)} (${listed(parentColumns)})${actions}`;
}

/** With foreign_key_checks off, this reads no row. */
export function addingKeys(keys: readonly ForeignKey[]): string[] {
  return altering(keys, (key) => [`ADD ${keyClause(key)}`]);
}

/** An index that the server made for a key would be replaced when the key returns, unless it has been renamed. */
export function droppingKeys(keys: readonly ForeignKey[]): string[] {
  return altering(keys, ({ name, indexes }) => [
    `DROP FOREIGN KEY ${quoteName(name)}`,
    ...indexes.map(quoteName).map((index) => `RENAME INDEX ${index} TO ${index}`),
  ]);
}

function altering(keys: readonly ForeignKey[], clausesOf: (key: ForeignKey) => string[]): string[] {
  return distinct(keys.map(({ child }) => child)).map((table) => {
    const clauses = new Set(keys.filter(({ child }) => isSameTable(child, table)).flatMap(clausesOf));
    return `ALTER TABLE ${quoteTable(table)} ${[...clauses].join(", ")}, ALGORITHM = INPLACE`;
  });
}

/** Whether an index of `parent` begins with the key's columns. Without one, the key would refuse every new row. */
export async function fitsParent(session: Session, key: ForeignKey, parent: TableName): Promise<boolean> {
  const parts = await session.query<{ name: string; part: string | null }>(
    `SELECT index_name AS name, column_name AS part FROM information_schema.statistics
     WHERE table_schema = ? AND table_name = ? ORDER BY seq_in_index`,
    [parent.schema, parent.table],
  );
  const partsOf = (index: string): (string | undefined)[] =>
    parts.filter(({ name }) => name === index).map(({ part }) => part?.toLowerCase());
  // InnoDB ends each index with the columns of the primary key.
  return parts.some(({ name }) => {
    const columns = [...new Set([...partsOf(name), ...partsOf("PRIMARY")])];
    return key.parentColumns.every((column, at) => columns[at] === column.toLowerCase());
  });
}

/** The child's rows that have no parent. It takes no row lock. */
export async function countOrphans(session: Session, key: ForeignKey): Promise<number> {
  const own = key.columns.map((column) => `c.${quoteName(column)}`);
  const same = key.parentColumns.map((column, at) => `p.${quoteName(column)} = ${own[at]}`);
  const conditions = own.map((column) => `${column} IS NOT NULL`);
  if (await tableExists(session, key.parent))
    conditions.push(`NOT EXISTS (SELECT 1 FROM ${quoteTable(key.parent)} p WHERE ${same.join(" AND ")})`);
  return Number(
    await session.value(`SELECT COUNT(*) FROM ${quoteTable(key.child)} c WHERE ${conditions.join(" AND ")}`),
  );
}

export function showKey({ name, child }: ForeignKey): string {
  return `foreign key ${showName(name)} of ${showTable(child)}`;
}

function listed(names: readonly string[]): string {
  return names.map(quoteName).join(", ");
}
