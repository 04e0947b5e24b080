import { Refusal } from "../../../../shared/errors.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { type Endpoint, inEachDatabase, namesOf, queryServer } from "../../engines/postgres/session.ts";
import { about, blocker } from "../../protocol/findings.ts";
import { crosses, type Versions } from "../site.ts";

const REG_TYPES = ["collation", "config", "dictionary", "namespace", "oper", "operator", "proc", "procedure"].map(
  (kind) => `reg${kind}`,
);
/** Each with the version that removed it or changed how it is stored. */
const CHANGED_TYPES = { abstime: 12, reltime: 12, tinterval: 12, sql_identifier: 12, aclitem: 16 };
const USER_TABLES = `pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  AND c.relkind IN ('r', 'm') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'`;

// Follows a type into every domain, array, row type and range that holds it.
const COLUMNS = `
  WITH RECURSIVE unfit (oid, root) AS (
    SELECT oid, CASE typtype WHEN 'c' THEN 'row' ELSE typname::text END FROM pg_type
    WHERE typnamespace IN (SELECT oid FROM pg_namespace WHERE nspname IN ('pg_catalog', 'information_schema'))
      AND (typname = ANY ($1) OR typtype = 'c')
    UNION
    SELECT holder, root FROM unfit JOIN (
      SELECT oid AS holder, typbasetype AS held FROM pg_type WHERE typtype = 'd'
      UNION ALL SELECT oid, typelem FROM pg_type WHERE typtype = 'b' AND typelem <> 0
      UNION ALL SELECT rngtypid, rngsubtype FROM pg_range
      UNION ALL SELECT reltype, atttypid FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
        WHERE attnum > 0 AND NOT attisdropped AND reltype <> 0
    ) uses ON held = unfit.oid)
  SELECT root, format('column %I of table %I.%I in database %I (%s)',
    a.attname, n.nspname, c.relname, current_database(), format_type(a.atttypid, NULL)) AS name
  FROM ${USER_TABLES} JOIN pg_attribute a ON a.attrelid = c.oid AND NOT a.attisdropped JOIN unfit ON unfit.oid = a.atttypid
  ORDER BY 2`;
const WITH_OIDS = `SELECT format('%I.%I in database %I', n.nspname, c.relname, current_database()) AS name
  FROM ${USER_TABLES} WHERE c.relhasoids ORDER BY 1`;
const PREPARED = "SELECT format('%L in database %I', gid, database) AS name FROM pg_prepared_xacts ORDER BY 1";
// pg_upgrade --check passes these, and the upgrade itself then cannot put them on a command line.
const BROKEN_NAMES = "SELECT to_json(datname)::text AS name FROM pg_database WHERE datname ~ '[\\n\\r]' ORDER BY 1";

export async function requirePrimary(old: Endpoint): Promise<void> {
  const [role] = await queryServer<{ standby: boolean }>(old, "SELECT pg_is_in_recovery() AS standby");
  if (role?.standby) throw new Refusal("NotPrimary", "The server is a standby. Promote it first.");
}

/** What the server holds that cannot be upgraded. pg_upgrade would name only the first kind that it meets. */
export async function checkContents(old: Endpoint, versions: Versions): Promise<Finding[]> {
  return [
    ...(await checkColumns(old, versions)),
    ...about(namesOf(await queryServer(old, PREPARED)), (names) =>
      blocker(
        "PreparedTransactions",
        `Prepared transactions are open: ${names}.`,
        "End them with COMMIT PREPARED or ROLLBACK PREPARED.",
      ),
    ),
    ...about(namesOf(await queryServer(old, BROKEN_NAMES)), (names) =>
      blocker(
        "Databases",
        `A database's name must hold no line break: ${names}.`,
        "Change it with ALTER DATABASE ... RENAME.",
      ),
    ),
  ];
}

async function checkColumns(old: Endpoint, versions: Versions): Promise<Finding[]> {
  const { to } = versions;
  const changed = Object.entries(CHANGED_TYPES).flatMap(([type, version]) =>
    crosses(versions, version) ? [type] : [],
  );
  const columns = await inEachDatabase(old, (query) =>
    query<{ root: string; name: string }>(COLUMNS, [[...REG_TYPES, ...changed]]),
  );
  const holding = (roots: string[]): string[] => [
    ...new Set(namesOf(columns.filter(({ root }) => roots.includes(root)))),
  ];
  const withOids = crosses(versions, 12)
    ? await inEachDatabase<{ name: string }>(old, (query) => query(WITH_OIDS))
    : [];
  return [
    ...about(holding(REG_TYPES), (names) =>
      blocker(
        "ColumnTypes",
        `The OIDs stored in ${names} would not survive an upgrade.`,
        "Change the type to text, or drop the column.",
      ),
    ),
    ...about(holding([...changed, "row"]), (names) =>
      blocker(
        "ColumnTypes",
        `PostgreSQL ${to} no longer has, or stores differently, the type of ${names}.`,
        "Change the type with ALTER TABLE, or drop the column.",
      ),
    ),
    ...about(namesOf(withOids), (names) =>
      blocker(
        "ColumnTypes",
        `PostgreSQL ${to} has no tables WITH OIDS: ${names}.`,
        "Run ALTER TABLE ... SET WITHOUT OIDS on them.",
      ),
    ),
  ];
}
