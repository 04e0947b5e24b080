import { type Endpoint, inEachDatabase, type Query, queryServer } from "../../engines/postgres/session.ts";
import { RELATIONS } from "./contents.ts";

/** What the copy must not do while it follows: the live server has done it, and its results arrive as rows. */
export interface Suspended {
  rows: (Switch & { database: string; oid: number; value: string })[];
  subscriptions: number[];
}

/** A column of a catalog, the condition under which it is on, and its value for off. */
interface Switch {
  catalog: string;
  id?: string;
  column: string;
  on: string;
  off: string;
}

const OF_KEYLESS = `AND was.indrelid IN (SELECT oid FROM (${RELATIONS}) r WHERE carriage = 'keyless')`;
const OWNER_MAY_ALL = ["SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE"]
  .map((right) => `has_table_privilege(was.relowner, was.oid, '${right}')`)
  .join(" AND ");
const UNPUBLISHED = "SELECT oid FROM pg_class WHERE relkind = 'p' OR relpersistence = 'u'";
const SWITCHES: Switch[] = [
  { catalog: "pg_trigger", column: "tgenabled", on: "IN ('A', 'R')", off: "'D'" },
  { catalog: "pg_rewrite", column: "ev_enabled", on: "IN ('A', 'R')", off: "'D'" },
  { catalog: "pg_event_trigger", column: "evtenabled", on: "<> 'D'", off: "'D'" },
  // A subscription's worker acts as each table's owner, who may be under row security or have given up a right.
  { catalog: "pg_class", column: "relforcerowsecurity", on: "", off: "false" },
  {
    catalog: "pg_class",
    column: "relacl",
    on: `IS NOT NULL AND was.relkind = 'r' AND NOT (${OWNER_MAY_ALL})`,
    off: "NULL",
  },
  // A TRUNCATE arrives without the tables that are not published, and would be refused for their foreign keys.
  { catalog: "pg_constraint", column: "contype", on: `= 'f' AND was.conrelid IN (${UNPUBLISHED})`, off: "'t'" },
  // A row that was deleted and inserted again is there twice, until its keyless table is copied anew.
  { catalog: "pg_index", id: "indexrelid", column: "indisunique", on: OF_KEYLESS, off: "false" },
  { catalog: "pg_index", id: "indexrelid", column: "indisexclusion", on: OF_KEYLESS, off: "false" },
];

/** The catalogs are written directly, so that no DDL fires an event trigger. It holds from the server's next start. */
export async function suspend(copy: Endpoint): Promise<Suspended> {
  const rows = await inEachDatabase(copy, async (query, database) => {
    const found: Suspended["rows"] = [];
    for (const one of SWITCHES) {
      const { catalog, id = "oid", column, on, off } = one;
      const switched = await query<{ oid: number; value: string }>(
        `UPDATE ${catalog} t SET ${column} = ${off} FROM ${catalog} was
          WHERE was.${id} = t.${id} AND was.${column} ${on} RETURNING t.${id} AS oid, was.${column}::text AS value`,
      );
      found.push(...switched.map((row) => ({ database, ...one, ...row })));
    }
    return found;
  });
  const disable = "UPDATE pg_subscription SET subenabled = false WHERE subenabled RETURNING oid";
  return { rows, subscriptions: (await queryServer<{ oid: number }>(copy, disable)).map(({ oid }) => oid) };
}

export async function resumeIn(query: Query, database: string, { rows }: Suspended): Promise<void> {
  for (const { catalog, id = "oid", column, oid, value } of rows.filter((row) => row.database === database))
    await query(`UPDATE ${catalog} SET ${column} = $2 WHERE ${id} = $1`, [oid, value]);
}

/** Where each of the user's subscriptions stands. */
export interface Origin {
  name: string;
  database: string;
  position: string;
}

const SUBSCRIPTIONS = "pg_subscription s JOIN pg_database d ON d.oid = subdbid";

/** Exact only behind the fence. */
export function readOrigins(query: Query): Promise<Origin[]> {
  return query(`SELECT subname AS name, datname AS database, remote_lsn::text AS position
    FROM ${SUBSCRIPTIONS} JOIN pg_replication_origin_status ON external_id = 'pg_' || s.oid`);
}

/** Call it on a server that runs no subscription's worker. Each then goes on with the first row that the old server did not get. */
export async function resumeSubscriptions(
  copy: Endpoint,
  { subscriptions }: Suspended,
  origins: Origin[],
): Promise<void> {
  const advance = `SELECT pg_replication_origin_advance('pg_' || s.oid, $3) FROM ${SUBSCRIPTIONS} WHERE subname = $1 AND datname = $2`;
  for (const { name, database, position } of origins) await queryServer(copy, advance, [name, database, position]);
  await queryServer(copy, "UPDATE pg_subscription SET subenabled = true WHERE oid = ANY ($1)", [subscriptions]);
}
