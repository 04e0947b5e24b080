import { quoteTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import type { Session } from "../server/session.ts";

/** Matches one name in back-ticks, as SHOW CREATE prints it. */
export const QUOTED = "`(?:[^`]|``)+`";

export interface Relation extends TableName {
  /** As information_schema has it, such as BASE TABLE, VIEW or SEQUENCE. */
  type: string;
}

export async function relationsOf(session: Session, schema: string): Promise<Relation[]> {
  const rows = await session.query<{ table: string; type: string }>(
    "SELECT table_name AS `table`, table_type AS type FROM information_schema.tables WHERE table_schema = ? ORDER BY 1",
    [schema],
  );
  return rows.map((row) => ({ schema, ...row }));
}

export function holdsRows({ type }: Pick<Relation, "type">): boolean {
  return type !== "VIEW" && type !== "SEQUENCE";
}

/** Empty if nothing has that name. */
export function typeOf(session: Session, { schema, table }: TableName): Promise<string> {
  const sql = "SELECT table_type FROM information_schema.tables WHERE table_schema = ? AND table_name = ?";
  return session.value(sql, [schema, table]);
}

export async function tableExists(session: Session, name: TableName): Promise<boolean> {
  return (await typeOf(session, name)) !== "";
}

/** Those of the names that a table has. */
export async function existing(session: Session, names: readonly TableName[]): Promise<TableName[]> {
  const found: TableName[] = [];
  for (const name of names) if (await tableExists(session, name)) found.push(name);
  return found;
}

export function distinct(names: readonly TableName[]): TableName[] {
  return [...new Map(names.map((name) => [quoteTable(name), name])).values()];
}

export async function showCreateTable(session: Session, name: TableName): Promise<string> {
  const [shown] = await session.query(`SHOW CREATE TABLE ${quoteTable(name)}`);
  return shown?.["Create Table"] ?? "";
}

/** For a table that has not been opened yet, information_schema is one short. */
export async function nextAutoIncrement(session: Session, name: TableName): Promise<string | undefined> {
  return /^\) .*?\bAUTO_INCREMENT=(\d+)/m.exec(await showCreateTable(session, name))?.[1];
}

/** Empty if there is no such schema. */
export function collationOf(session: Session, schema: string): Promise<string> {
  const sql = "SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = ?";
  return session.value(sql, [schema]);
}
