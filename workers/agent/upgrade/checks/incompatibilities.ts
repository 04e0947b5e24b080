import pg from "pg";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { type Endpoint, inEachDatabase, namesOf } from "../../engines/postgres/session.ts";
import { about, warning } from "../../protocol/findings.ts";
import { crosses, type Versions } from "../site.ts";

/** A change that the release notes of `version` list, and that the old catalog can reveal. */
interface Incompatibility extends Finding {
  version: number;
  /** SQL that lists the affected objects, in a column `name`. It must run on every earlier version. */
  query: string;
  /** Asked once, and not in each database. */
  serverWide?: boolean;
}

const functionsWith = (condition: string): string => `SELECT p.oid::regprocedure::text AS name
  FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal') AND ${condition}
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')`;
/** Nothing checks a function's text until it runs. */
const inFunctions = (version: number, pattern: string, what: string, mend: string): Incompatibility => ({
  version,
  ...warning("Functions", `Functions will fail, since they use ${what}`, mend),
  query: functionsWith(`prosrc ~* ${pg.escapeLiteral(pattern)}`),
});
const word = (words: string): string => `\\m(${words})\\M`;
const together = (view: string, columns: string): string => `^(?=.*${word(view)}).*${word(columns)}`;
const indexesWith = (condition: string): string => `SELECT DISTINCT indexrelid::regclass::text AS name
  FROM pg_index, unnest(indclass::oid[]) id JOIN pg_opclass o ON o.oid = id WHERE indexrelid >= 16384 AND ${condition}`;
const CHANGED_ARRAY_FUNCTIONS = `(SELECT oid FROM pg_proc WHERE oid < 16384 AND 'anyarray'::regtype = ANY (proargtypes::oid[])
  AND proname ~ '^(array_(append|prepend|cat|positions?|remove|replace)|width_bucket)$')`;

/** The names that are found go after the problem. */
const INCOMPATIBILITIES: Incompatibility[] = [
  inFunctions(12, word("consrc|adsrc"), "the columns consrc or adsrc", "Use pg_get_constraintdef() or pg_get_expr()."),
  inFunctions(
    12,
    word("abstime|reltime|tinterval"),
    "the types abstime, reltime or tinterval",
    "Use timestamptz, interval or tstzrange.",
  ),
  inFunctions(
    13,
    together("pg_stat_statements", "(total|min|max|mean|stddev)_time"),
    "total_time or its like in pg_stat_statements",
    "Use total_exec_time and its like.",
  ),
  {
    version: 13,
    check: "Settings",
    severity: "warning",
    problem: "effective_io_concurrency will be taken as it is, where it was scaled up",
    mend: "Set it to the value in brackets to keep its effect.",
    query: `SELECT format('%s (%s)', setting, (SELECT least(1000, round(sum(setting::numeric / n))) FROM generate_series(1, setting::int) n)) AS name
      FROM pg_settings WHERE name = 'effective_io_concurrency' AND setting::int > 1`,
    serverWide: true,
  },
  {
    version: 14,
    check: "Incompatible",
    severity: "blocker",
    problem: "Postfix operators no longer exist",
    mend: "Drop each, and call its function instead.",
    query: "SELECT oid::regoperator::text AS name FROM pg_operator WHERE oid >= 16384 AND oprright = 0",
  },
  {
    version: 14,
    check: "Incompatible",
    severity: "blocker",
    problem: "These are built on array functions whose arguments became anycompatiblearray",
    mend: "Drop each, and create it again afterwards with that type.",
    query: `SELECT aggfnoid::regprocedure::text AS name FROM pg_aggregate WHERE aggfnoid::oid >= 16384 AND aggtranstype IN ('anyarray'::regtype, 'anyelement'::regtype)
        AND (aggtransfn::oid IN ${CHANGED_ARRAY_FUNCTIONS} OR aggfinalfn::oid IN ${CHANGED_ARRAY_FUNCTIONS})
      UNION SELECT oid::regoperator::text FROM pg_operator WHERE oid >= 16384 AND oprcode::oid IN ${CHANGED_ARRAY_FUNCTIONS}
        AND oprleft IN ('anyarray'::regtype, 'anyelement'::regtype)`,
  },
  {
    version: 14,
    check: "Incompatible",
    severity: "blocker",
    problem: "The functions of encoding conversions take another argument",
    mend: "Run DROP CONVERSION on each, and create it again afterwards.",
    query: "SELECT conname::text AS name FROM pg_conversion WHERE oid >= 16384",
  },
  {
    version: 14,
    check: "Incompatible",
    severity: "warning",
    problem: "The operator <@ of intarray will no longer use these indexes",
    mend: "Drop those that serve no other operator.",
    query: indexesWith("opcname IN ('gist__int_ops', 'gist__intbig_ops')"),
  },
  inFunctions(14, word("numeric_fac"), "numeric_fac()", "Use factorial()."),
  inFunctions(
    15,
    word("pg_start_backup|pg_stop_backup|pg_is_in_backup|pg_backup_start_time"),
    "the functions of exclusive backups",
    "Use pg_backup_start() and pg_backup_stop(), in one session.",
  ),
  {
    version: 15,
    check: "Roles",
    severity: "warning",
    problem: "A role that can log in may no longer change its own members",
    mend: "Have a role with ADMIN OPTION on it do that.",
    query: `SELECT DISTINCT quote_ident(rolname) AS name FROM pg_roles r JOIN pg_auth_members ON roleid = r.oid AND grantor = r.oid
      WHERE rolcanlogin AND NOT rolsuper AND NOT rolcreaterole`,
    serverWide: true,
  },
  {
    version: 15,
    check: "Subscriptions",
    severity: "risk",
    problem: "Subscriptions will need the rights of their owner, who is no superuser",
    mend: "Run ALTER SUBSCRIPTION … OWNER TO a superuser, or grant the owner their tables.",
    query: "SELECT subname::text AS name FROM pg_subscription JOIN pg_roles r ON r.oid = subowner WHERE NOT rolsuper",
    serverWide: true,
  },
  {
    version: 16,
    check: "Incompatible",
    severity: "blocker",
    problem: "A primary key may no longer be NULLS NOT DISTINCT",
    mend: "Drop each key, and add it again without that clause.",
    query:
      "SELECT indexrelid::regclass::text AS name FROM pg_index i WHERE indisprimary AND to_jsonb(i) ->> 'indnullsnotdistinct' = 'true'",
  },
  {
    version: 16,
    check: "Incompatible",
    severity: "blocker",
    problem: "A column must be generated in both a table and its child, or in neither",
    mend: "Run ALTER TABLE … ALTER … DROP EXPRESSION on the one that is.",
    query: `SELECT format('%s.%I', inhrelid::regclass, c.attname) AS name FROM pg_inherits JOIN pg_attribute c ON c.attrelid = inhrelid AND c.attnum > 0
      JOIN pg_attribute p ON p.attrelid = inhparent AND p.attname = c.attname
      WHERE to_jsonb(c) ->> 'attgenerated' <> to_jsonb(p) ->> 'attgenerated'`,
  },
  {
    version: 16,
    check: "Functions",
    severity: "warning",
    problem: "A bound cursor will no longer have its variable's name, which the callers of these functions may rely on",
    mend: "Assign the name to the variable before OPEN.",
    query: functionsWith(
      "lanname = 'plpgsql' AND prosrc ~* '\\mcursor\\M.*\\mopen\\M' AND (prorettype = 'refcursor'::regtype OR prosrc !~* '\\mclose\\M')",
    ),
  },
  inFunctions(
    16,
    `(current_setting\\W+|show\\s+)${word("lc_collate|lc_ctype")}`,
    "the settings lc_collate or lc_ctype",
    "Read datcollate or datctype in pg_database.",
  ),
  inFunctions(
    16,
    word("pg_get_wal_\\w+_till_end_of_wal"),
    "pg_walinspect's functions …_till_end_of_wal",
    "Give the others an end of FFFFFFFF/FFFFFFFF.",
  ),
  inFunctions(
    17,
    together(
      "pg_stat_bgwriter",
      "checkpoints_(timed|req)|checkpoint_(write|sync)_time|buffers_(checkpoint|backend|backend_fsync)",
    ),
    "columns that have left pg_stat_bgwriter",
    "Read pg_stat_checkpointer and pg_stat_io.",
  ),
  inFunctions(
    17,
    together("pg_stat_statements", "blk_(read|write)_time"),
    "blk_read_time or blk_write_time in pg_stat_statements",
    "Put shared_ before each name.",
  ),
  inFunctions(
    17,
    word("colliculocale|daticulocale"),
    "the columns colliculocale or daticulocale",
    "Use colllocale or datlocale.",
  ),
  inFunctions(
    17,
    together("pg_stat_progress_vacuum", "(max|num)_dead_tuples"),
    "max_dead_tuples or num_dead_tuples",
    "Use max_dead_tuple_bytes or num_dead_item_ids.",
  ),
  inFunctions(
    17,
    together("element_types", "domain_default"),
    "element_types.domain_default",
    "Leave it out: it was always null.",
  ),
  inFunctions(
    18,
    together("pg_backend_memory_contexts", "parent"),
    "pg_backend_memory_contexts.parent",
    "Use its column path.",
  ),
  {
    version: 18,
    check: "Incompatible",
    severity: "warning",
    problem: "A partitioned table can no longer be unlogged, and these will be logged",
    mend: "Their partitions stay as they are. Create new ones as UNLOGGED yourself.",
    query: "SELECT oid::regclass::text AS name FROM pg_class WHERE relkind = 'p' AND relpersistence = 'u'",
  },
  {
    version: 18,
    check: "Incompatible",
    severity: "warning",
    problem: "VACUUM and ANALYZE of these tables will also process their children",
    mend: "Write ONLY before the name where that is not wanted.",
    query:
      "SELECT DISTINCT inhparent::regclass::text AS name FROM pg_inherits JOIN pg_class c ON c.oid = inhparent WHERE relkind = 'r'",
  },
  {
    version: 18,
    check: "Incompatible",
    severity: "warning",
    problem: "Deferred triggers will run as the role that caused them, and not as the one that commits",
    mend: "Where a transaction changes its role, grant the first what the trigger needs.",
    query:
      "SELECT format('%I on %s', tgname, tgrelid::regclass) AS name FROM pg_trigger WHERE tgdeferrable AND NOT tgisinternal",
  },
  {
    version: 18,
    check: "Collations",
    severity: "risk",
    problem:
      "Full-text search and pg_trgm will tell letters apart by the database's locale provider, and no longer by libc, so these indexes may miss rows",
    mend: "REINDEX them right after the upgrade.",
    query: indexesWith(`(opcintype = 'tsvector'::regtype OR opcname ~ '_trgm_ops$')
      AND (SELECT to_jsonb(d) ->> 'datlocprovider' FROM pg_database d WHERE datname = current_database()) <> 'c'`),
  },
];

export async function checkIncompatibilities(old: Endpoint, versions: Versions): Promise<Finding[]> {
  const crossed = INCOMPATIBILITIES.filter(({ version }) => crosses(versions, version));
  const found = await inEachDatabase(old, async (query, database) => {
    const hits: [Incompatibility, string][] = [];
    for (const one of crossed.filter(({ serverWide }) => !serverWide || database === "postgres")) {
      const place = one.serverWide ? "" : ` in database ${JSON.stringify(database)}`;
      for (const name of namesOf(await query(one.query)).sort()) hits.push([one, name + place]);
    }
    return hits;
  });
  return crossed.flatMap((one) => {
    const { check, severity, problem, mend, version } = one;
    const names = found.flatMap(([which, name]) => (which === one ? name : []));
    return about(names, (list) => ({
      check,
      severity,
      problem: `${problem} (from PostgreSQL ${version} on): ${list}.`,
      mend,
    }));
  });
}
