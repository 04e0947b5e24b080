import { sqlText } from "../../../../../shared/engines/mysql/system-users.ts";
import { quoteName, quoteTable, showTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import type { Session } from "../server/session.ts";
import type { Statement } from "./batch.ts";
import { relationsOf } from "./catalog.ts";

export type ObjectKind =
  "SEQUENCE" | "FUNCTION" | "PROCEDURE" | "PACKAGE" | "PACKAGE BODY" | "VIEW" | "EVENT" | "TRIGGER";

export interface StoredObject {
  kind: ObjectKind;
  schema: string;
  name: string;
}

/** Anything in a schema but a table, with the settings under which it was created. */
export interface Definition extends StoredObject {
  /** The CREATE statement in `charset`, with one character for each byte. */
  sql: string;
  charset: string;
  collation?: string;
  schemaCollation?: string;
  sqlMode?: string;
  timeZone?: string;
}

export interface Trigger extends Definition {
  table: string;
  /** Such as BEFORE INSERT. Triggers that share it fire in the order of their list. */
  firing: string;
}

export function isRoutine({ kind }: StoredObject): boolean {
  return /FUNCTION|PROCEDURE|PACKAGE/.test(kind);
}

/** Only the names of views and sequences may differ in case alone. */
export function isSameObject(a: StoredObject, b: StoredObject): boolean {
  const nameOf = ({ kind, name }: StoredObject): string => (/VIEW|SEQUENCE/.test(kind) ? name : name.toLowerCase());
  return a.kind === b.kind && a.schema === b.schema && nameOf(a) === nameOf(b);
}

export function isSameDefinition(a: Definition, b: Definition): boolean {
  const fields = ["sql", "charset", "collation", "schemaCollation", "sqlMode", "timeZone"] as const;
  return fields.every((field) => a[field] === b[field]);
}

export function quoteObject({ schema, name }: StoredObject): string {
  return quoteTable({ schema, table: name });
}

export function showObject({ kind, schema, name }: StoredObject): string {
  return `${kind.toLowerCase()} ${showTable({ schema, table: name })}`;
}

/** A schema's sequences, views, routines and events. A package comes before its body. */
export async function objectsOf(session: Session, schema: string): Promise<StoredObject[]> {
  const relations = (await relationsOf(session, schema)).flatMap(({ type, table }): StoredObject[] =>
    type === "VIEW" || type === "SEQUENCE" ? [{ kind: type, schema, name: table }] : [],
  );
  const read = (kind: string, what: string): Promise<StoredObject[]> =>
    session.query<StoredObject>(
      `SELECT ${kind} AS kind, ${what}_schema AS \`schema\`, ${what}_name AS name FROM information_schema.${what}s
       WHERE ${what}_schema = ? ORDER BY 1, 3`,
      [schema],
    );
  const programs = [...(await read("routine_type", "routine")), ...(await read("'EVENT'", "event"))];
  // MariaDB compares these schemas' names without their case.
  return [...relations, ...programs.filter((one) => one.schema === schema)];
}

export async function readDefinition(session: Session, { kind, schema, name }: StoredObject): Promise<Definition> {
  const object = { kind, schema, name };
  // From inside its schema, a view that reads only that schema is shown without the schema's name.
  if (kind === "VIEW") await session.query(`USE ${quoteName(schema)}`);
  const [row = {}] = await session.bytes(`SHOW CREATE ${kind} ${quoteObject(object)}`);
  return {
    ...object,
    sql: Object.entries(row).find(([column]) => /^(Create |SQL Original)/.test(column))?.[1] ?? "",
    charset: row.character_set_client ?? "utf8mb4",
    collation: row.collation_connection ?? undefined,
    schemaCollation: row["Database Collation"] ?? undefined,
    sqlMode: row.sql_mode ?? undefined,
    timeZone: row.time_zone ?? undefined,
  };
}

export async function definitionsOf(session: Session, schema: string): Promise<Definition[]> {
  const definitions: Definition[] = [];
  for (const object of await objectsOf(session, schema)) definitions.push(await readDefinition(session, object));
  return definitions;
}

export async function triggersOf(session: Session, tables: readonly TableName[]): Promise<Trigger[]> {
  const triggers: Trigger[] = [];
  for (const { schema, table } of tables) {
    const rows = await session.query<{ name: string; firing: string }>(
      `SELECT trigger_name AS name, CONCAT(action_timing, ' ', event_manipulation) AS firing
       FROM information_schema.triggers WHERE event_object_schema = ? AND event_object_table = ? ORDER BY 2, action_order`,
      [schema, table],
    );
    for (const { name, firing } of rows)
      triggers.push({ ...(await readDefinition(session, { kind: "TRIGGER", schema, name })), table, firing });
  }
  return triggers;
}

/** A definition's statement, after those that give the session its settings. */
export function creating({ schema, sql, charset, collation, sqlMode, timeZone }: Definition): Statement[] {
  const settings = Object.entries({
    character_set_client: charset,
    collation_connection: collation,
    sql_mode: sqlMode,
    time_zone: timeZone,
  }).flatMap(([name, value]) => (value === undefined ? [] : `${name} = ${sqlText(value)}`));
  return [`USE ${quoteName(schema)}`, `SET ${settings.join(", ")}`, Buffer.from(sql, "latin1")];
}

export function dropping(object: StoredObject): string {
  return `DROP ${object.kind} IF EXISTS ${quoteObject(object)}`;
}
