import { type Endpoint, inEachDatabase, type Query, withSession } from "../../engines/postgres/session.ts";
import { batchesOf } from "../batches.ts";

/** One thing that an upgrade must keep, and the facts about it that must not change. */
export interface Item {
  kind: "database" | "role" | "table" | "sequence" | "extension";
  name: string;
  facts: string;
}

const SEQUENCES_PER_QUERY = 200;
/** Otherwise a name that has become a keyword, such as `system_user`, is spelt differently by the two versions. */
const QUOTE_ALL = "SET quote_all_identifiers = on";
const USER_RELATIONS = `pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'`;

// The password's verifier is cut down to a short digest, because facts may be shown in status.
const GLOBALS = `
  SELECT 'database' AS kind, quote_ident(datname) AS name,
    format('owner %s, %s, %s, %s', pg_get_userbyid(datdba), pg_encoding_to_char(encoding), datcollate, datctype) AS facts
  FROM pg_database WHERE datname <> 'template0' AND datconnlimit <> -2
  UNION ALL
  SELECT 'role', quote_ident(rolname), format('rights %s, password %s, member of %s',
    ROW(rolsuper, rolinherit, rolcreaterole, rolcreatedb, rolcanlogin, rolreplication, rolbypassrls, rolconnlimit),
    hashtext(rolpassword) & 65535,
    ARRAY(SELECT DISTINCT pg_get_userbyid(roleid) FROM pg_auth_members WHERE member = a.oid ORDER BY 1))
  FROM pg_authid a WHERE rolname !~ '^pg_'`;

// pg_upgrade hands over a table's files as they are, so their exact size stands in for counting rows.
const TABLES_AND_EXTENSIONS = `
  SELECT 'table' AS kind, format('%I.%I.%I', current_database(), n.nspname, c.relname) AS name,
    format('%s columns, %s bytes, %s bytes of TOAST',
      (SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
      coalesce(pg_relation_size(c.oid), 0), coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)), 0)) AS facts
  FROM ${USER_RELATIONS} AND c.relkind IN ('r', 'p', 'm')
  UNION ALL
  SELECT 'extension', format('%I.%I', current_database(), extname), 'version ' || extversion FROM pg_extension`;

const SEQUENCE_QUERIES = `
  SELECT format($$SELECT 'sequence' AS kind, %L AS name, format('at %%s, called %%s', last_value, is_called) AS facts FROM %I.%I$$,
    format('%I.%I.%I', current_database(), n.nspname, c.relname), n.nspname, c.relname) AS sql
  FROM ${USER_RELATIONS} AND c.relkind = 'S'`;

/** Reads no table's rows, so its time does not grow with them. It is exact only on a server without clients. */
export async function takeInventory(server: Endpoint): Promise<Item[]> {
  const globals = await withSession(server, "postgres", async (query) => {
    await query(QUOTE_ALL);
    return query<Item>(GLOBALS);
  });
  const contents = await inEachDatabase(server, async (query) => {
    await query(QUOTE_ALL);
    return [...(await query<Item>(TABLES_AND_EXTENSIONS)), ...(await sequences(query))];
  });
  return [...globals, ...contents];
}

async function sequences(query: Query): Promise<Item[]> {
  const selects = (await query<{ sql: string }>(SEQUENCE_QUERIES)).map((row) => row.sql);
  const items: Item[] = [];
  for (const batch of batchesOf(selects, SEQUENCES_PER_QUERY))
    items.push(...(await query<Item>(batch.join(" UNION ALL "))));
  return items;
}

export function differences(before: readonly Item[], after: readonly Item[]): string[] {
  const index = (items: readonly Item[]): Map<string, string> =>
    new Map(items.map(({ kind, name, facts }) => [`${kind} ${name}`, facts]));
  const [was, is] = [index(before), index(after)];
  return [...new Set([...was.keys(), ...is.keys()])].flatMap((item) => {
    if (!is.has(item)) return [`${item} is missing`];
    if (!was.has(item)) return [`${item} is new`];
    return was.get(item) === is.get(item) ? [] : [`${item} had (${was.get(item)}) and has (${is.get(item)})`];
  });
}

/** Such as "3 databases, 1 role, 12 tables, 0 sequences, 4 extensions". */
export function tally(items: readonly Item[]): string {
  const counted = (kind: string): string => {
    const count = items.filter((item) => item.kind === kind).length;
    return `${count} ${kind}${count === 1 ? "" : "s"}`;
  };
  return ["database", "role", "table", "sequence", "extension"].map(counted).join(", ");
}
