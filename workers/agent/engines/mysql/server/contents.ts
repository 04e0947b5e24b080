import { SYSTEM_SCHEMAS, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import type { Inventory, ScheduledEvent } from "../../../../../shared/repository/inventory.ts";
import type { Session } from "./session.ts";

/** Engines that keep their rows in files of their own, outside InnoDB's transactions and Galera's replication. */
export const FILE_ENGINES = ["MyISAM", "Aria", "CSV", "ARCHIVE"];

export type ListedTable = TableName & { createdAt?: string | null };

/** A scheduled event as a server has it. */
export interface ListedEvent extends ScheduledEvent {
  definer: string;
  collation: string;
  /** The event runs once, and its time has come. */
  overdue: boolean;
  /** The event was made on another server, and only that one runs it. */
  elsewhere: boolean;
}

/** Views hold no data, and no backup holds the server's log tables. */
export const STORED_TABLES = `SELECT table_schema AS \`schema\`, table_name AS \`table\` FROM information_schema.tables
  WHERE table_type NOT LIKE '%VIEW' AND table_schema NOT IN ('information_schema', 'performance_schema')
    AND NOT (table_schema = 'mysql' AND table_name IN ('general_log', 'slow_log')) ORDER BY 1, 2`;

const NAMES = "table_schema AS `schema`, table_name AS `table`";
const USERS_TABLES = "FROM information_schema.tables WHERE table_schema NOT IN (?)";
const EVENTS = `SELECT event_schema AS \`schema\`, event_name AS name, definer AS definer, event_type AS type,
    status AS status, collation_connection AS \`collation\`,
    IFNULL(CONVERT_TZ(execute_at, time_zone, '+00:00') <= UTC_TIMESTAMP(), TRUE) AS due
  FROM information_schema.events ORDER BY 1, 2`;

/** The user's tables and views, or the tables of some engines. */
export function listTables(session: Session, engines?: readonly string[]): Promise<TableName[]> {
  const sql = `SELECT ${NAMES} ${USERS_TABLES} ${engines ? "AND engine IN (?)" : ""} ORDER BY 1, 2`;
  return session.query<TableName>(sql, [SYSTEM_SCHEMAS, ...(engines ? [engines] : [])]);
}

/** The tables of some engines, including those that users have put into the server's own databases. */
export function listAllTables(session: Session, engines: readonly string[]): Promise<TableName[]> {
  return session.query<TableName>(STORED_TABLES.replace("WHERE", "WHERE engine IN (?) AND"), [engines]);
}

export async function listEvents(session: Session): Promise<ListedEvent[]> {
  const rows =
    await session.query<Record<"schema" | "name" | "definer" | "collation" | "type" | "status" | "due", string>>(
      EVENTS,
    );
  return rows.map(({ type, status, due, ...event }) => ({
    ...event,
    once: type === "ONE TIME",
    enabled: status === "ENABLED",
    overdue: type === "ONE TIME" && due === "1",
    elsewhere: status.endsWith("SIDE_DISABLED"),
  }));
}

/** Call before a copy, and call the result after it. A table created, dropped or recreated in between is left out. */
export async function beginInventory(session: Session): Promise<() => Promise<Inventory>> {
  const list = (): Promise<ListedTable[]> =>
    session.query<ListedTable>(`SELECT ${NAMES}, create_time AS createdAt ${USERS_TABLES}`, [SYSTEM_SCHEMAS]);
  const before = new Set((await list()).map((table) => JSON.stringify(table)));
  return async () => ({
    tables: (await list()).flatMap((it) =>
      before.has(JSON.stringify(it)) ? { schema: it.schema, table: it.table } : [],
    ),
    events: (await listEvents(session)).map(({ schema, name, once, enabled }) => ({ schema, name, once, enabled })),
  });
}
