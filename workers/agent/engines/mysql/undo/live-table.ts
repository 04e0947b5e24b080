import { namesIn } from "../../../../../shared/engines/mysql/binlog/logged-sql.ts";
import { type ColumnStorage, storagesOf } from "../../../../../shared/engines/mysql/binlog/row-events.ts";
import { HASH_COLUMN, type LoggedType, loggedTypeOf } from "../../../../../shared/engines/mysql/rows/columns.ts";
import { decoderOf, kindOf, type ValueKind } from "../../../../../shared/engines/mysql/rows/values.ts";
import {
  isSameTable,
  quoteName,
  quoteTable,
  SYSTEM_SCHEMAS,
  showTable,
  type TableName,
} from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { isMariadb } from "../server/roles.ts";
import type { Session } from "../server/session.ts";
import { readTableColumns, type ServerColumn, type ServerTable } from "../server/table-columns.ts";

export interface LiveColumn extends ServerColumn {
  quoted: string;
  kind: ValueKind;
  decode(cell: string): string;
  /** ON UPDATE CURRENT_TIMESTAMP. */
  stamped: boolean;
}

export interface ForeignKey {
  child: TableName;
  childColumns: string[];
  parent: TableName;
  parentColumns: string[];
  onDelete: string;
  onUpdate: string;
}

/** A table as a running server has it. */
export interface LiveTable extends ServerTable {
  columns: LiveColumn[];
  /** What its table map lists. */
  logged: LoggedType[];
  parents: ForeignKey[];
  children: ForeignKey[];
  definition: string;
  mayHaveTriggers: boolean;
  /** The CHECK constraints that a row event is not held to: all of MariaDB's. */
  unchecked: string[];
  /**
   * The stored and the indexed generated columns, and the hashes of long keys, with what they depend on.
   * MariaDB does not compute them for a row event: one that lacks them corrupts the table.
   */
  derived: { column: number; bases: number[]; virtual: boolean }[];
}

export function unsupported(table: TableName, why: string): Refusal {
  const mend = "Bring the table back with `refloat restore --table`, and take the rows from there.";
  return new Refusal("TableUnsupported", `Rows of ${showTable(table)} cannot be undone: ${why}. ${mend}`);
}

export function placesOf({ columns }: ServerTable, names: string[]): number[] {
  return names.map((name) => columns.findIndex((column) => column.name.toLowerCase() === name.toLowerCase()));
}

/** Undefined for a MariaDB sequence, which never goes back. */
export async function readLiveTable(
  session: Session,
  name: TableName,
  keys: ForeignKey[],
): Promise<LiveTable | undefined> {
  const [about] = await session.query(
    "SELECT table_type AS type, engine AS engine FROM information_schema.tables WHERE table_schema = ? AND table_name = ?",
    [name.schema, name.table],
  );
  if (about?.type === "SEQUENCE") return undefined;
  if (SYSTEM_SCHEMAS.includes(name.schema)) throw unsupported(name, "it is one of the server's own");
  if (!about) throw unsupported(name, "it no longer exists");
  if (about.type !== "BASE TABLE") throw unsupported(name, `it is of type ${about.type}`);
  if (about.engine !== "InnoDB") throw unsupported(name, `its engine, ${about.engine}, has no transactions`);
  const definition = await readDefinition(session, name);
  const table = await readTableColumns(session, name);
  if (!table) throw unsupported(name, "it no longer exists");
  const types = table.columns.map((column) => {
    const type = loggedTypeOf(column);
    if (type) return type;
    throw unsupported(name, `its column ${column.name} is of type ${column.type}`);
  });
  const mariadb = await isMariadb(session);
  const storages = storagesOf({ ...packedTypes(types), database: name.schema, table: name.table });
  const columns = table.columns.map((column, at) => ({
    ...column,
    quoted: quoteName(column.name),
    kind: kindOf(storages[at] as ColumnStorage),
    decode: decoderOf(storages[at] as ColumnStorage, column),
    stamped: /on update/i.test(column.extra),
  }));
  return {
    ...table,
    columns,
    logged: [...types, ...Array.from({ length: table.hashes ?? 0 }, () => HASH_COLUMN)],
    parents: keys.filter(({ child }) => isSameTable(child, name)),
    children: keys.filter(({ parent }) => isSameTable(parent, name)),
    definition,
    mayHaveTriggers: await mayHaveTriggers(session, name),
    unchecked: mariadb ? await readChecks(session, name) : [],
    derived: mariadb ? derivedIn(table) : [],
  };
}

async function readChecks(session: Session, { schema, table }: TableName): Promise<string[]> {
  const sql =
    "SELECT check_clause AS clause FROM information_schema.check_constraints WHERE constraint_schema = ? AND table_name = ?";
  return (await session.query(sql, [schema, table])).map(({ clause }) => clause ?? "");
}

/** An account without the privilege is shown no trigger. */
async function mayHaveTriggers(session: Session, { schema, table }: TableName): Promise<boolean> {
  const grants = (await session.query("SHOW GRANTS")).map((row) => Object.values(row)[0] ?? "");
  if (!grants.some((grant) => /\b(TRIGGER|ALL PRIVILEGES)\b.* ON \*\.\* TO /.test(grant))) return true;
  const sql = "SELECT 1 FROM information_schema.triggers WHERE event_object_schema = ? AND event_object_table = ?";
  return Boolean(await session.value(sql, [schema, table]));
}

function derivedIn(table: ServerTable): LiveTable["derived"] {
  const { columns, indexes } = table;
  const basesOf = (places: number[]): number[] => {
    const reached = new Set(places);
    for (const place of reached)
      for (const base of placesOf(table, [...namesIn(columns[place]?.expression ?? "")]))
        if (base >= 0) reached.add(base);
    return [...reached].filter((place) => !columns[place]?.generated);
  };
  const indexed = indexes.flatMap(({ parts }) => parts.map(({ column }) => column));
  const generated = columns.flatMap(({ generated, extra }, column) => {
    const virtual = !extra.includes("STORED");
    return generated && (!virtual || indexed.includes(column)) ? [{ column, bases: basesOf([column]), virtual }] : [];
  });
  // Which hash is of which key is not shown, so each is taken to depend on all of them.
  const hashed = basesOf(indexes.flatMap(({ hash, parts }) => (hash ? parts.map(({ column }) => column) : [])));
  const hashes = Array.from({ length: table.hashes ?? 0 }, (_, at) => ({
    column: columns.length + at,
    bases: hashed,
    virtual: true,
  }));
  return [...generated, ...hashes];
}

export function packedTypes(types: LoggedType[]): { types: Buffer; metadata: Buffer } {
  return {
    types: Buffer.from(types.map(({ type }) => type)),
    metadata: Buffer.from(types.flatMap(({ metadata }) => metadata)),
  };
}

export async function readDefinition(session: Session, name: TableName): Promise<string> {
  const [shown] = await session.query(`SHOW CREATE TABLE ${quoteTable(name)}`);
  return (shown?.["Create Table"] ?? "").replace(/ AUTO_INCREMENT=\d+/, "");
}

/** All of the server's, in the order in which InnoDB follows them. */
export async function readForeignKeys(session: Session): Promise<ForeignKey[]> {
  // MariaDB would run one of these again for each row of the other, so they are joined here.
  const rules = await session.query(
    `SELECT constraint_schema AS inSchema, table_name AS inTable, constraint_name AS name, delete_rule AS onDelete, update_rule AS onUpdate
     FROM information_schema.referential_constraints ORDER BY 1, 3`,
  );
  const parts = await session.query(
    `SELECT table_schema AS inSchema, table_name AS inTable, constraint_name AS name, column_name AS own,
       referenced_table_schema AS parentSchema, referenced_table_name AS parentTable, referenced_column_name AS theirs
     FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL ORDER BY ordinal_position`,
  );
  const idOf = ({ inSchema, inTable, name }: (typeof parts)[number]): string => `${inSchema}\0${inTable}\0${name}`;
  const byKey = new Map<string, typeof parts>();
  for (const part of parts) byKey.set(idOf(part), [...(byKey.get(idOf(part)) ?? []), part]);
  return rules.map((rule) => {
    const own = byKey.get(idOf(rule)) ?? [];
    return {
      child: { schema: rule.inSchema ?? "", table: rule.inTable ?? "" },
      childColumns: own.map((part) => part.own ?? ""),
      parent: { schema: own[0]?.parentSchema ?? "", table: own[0]?.parentTable ?? "" },
      parentColumns: own.map((part) => part.theirs ?? ""),
      onDelete: rule.onDelete ?? "",
      onUpdate: rule.onUpdate ?? "",
    };
  });
}
