import { type Endpoint, inEachDatabase, type Query, withSession } from "../../engines/postgres/session.ts";
import { GUARD } from "../online/guard.ts";

/** By each object's kind and name, the columns that the catalogs have for it. */
export type Catalog = Map<string, Record<string, unknown>>;

interface Source {
  catalog: string;
  /** SQL for the name of the object that the row `x` describes. By default the row is that object. */
  name?: string;
  where?: string;
  /** SQL for the grants that the object has while its column is null. */
  defaultGrants?: string;
}

const FIRST_USER_OID = 16384;
const identity = (catalog: string, id: string, part = "0"): string =>
  `(SELECT type || ' ' || identity FROM pg_identify_object(${catalog}, ${id}, ${part}))`;
const ofClass = (catalog: string, id: string, part?: string): string => identity(`'${catalog}'::regclass`, id, part);
const RELATIONS = `(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE c.oid >= ${FIRST_USER_OID} AND nspname !~ '^pg_(toast|temp)')`;
const TABLES = `(SELECT oid FROM pg_class WHERE oid IN ${RELATIONS} AND relkind NOT IN ('i', 'I', 'S'))`;
const ofRelation = (catalog: string, column: string): Source => ({
  catalog,
  name: ofClass("pg_class", column),
  where: `${column} IN ${RELATIONS}`,
});
const owned = (catalog: string, kind: string, owner: string, where?: string): Source => ({
  catalog,
  where,
  defaultGrants: `acldefault(${kind}::"char", ${owner})`,
});
const LASTING = (namespace: string): string =>
  `x.oid >= ${FIRST_USER_OID} AND ${namespace} NOT IN (SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_(toast|temp)')`;

const IN_DATABASE: Source[] = [
  owned("pg_namespace", "'n'", "nspowner", "nspname !~ '^pg_' AND nspname <> 'information_schema'"),
  owned("pg_class", "CASE relkind WHEN 'S' THEN 's' ELSE 'r' END", "relowner", `x.oid IN ${RELATIONS}`),
  owned("pg_proc", "'f'", "proowner", `${LASTING("pronamespace")} AND proname <> '${GUARD}'`),
  owned("pg_type", "'T'", "typowner", `${LASTING("typnamespace")} AND typrelid = 0 AND typcategory <> 'A'`),
  owned("pg_language", "'l'", "lanowner"),
  owned("pg_foreign_data_wrapper", "'F'", "fdwowner"),
  owned("pg_foreign_server", "'S'", "srvowner"),
  {
    catalog: "pg_attribute",
    name: ofClass("pg_class", "attrelid", "attnum"),
    where: `attrelid IN ${TABLES} AND attnum > 0 AND NOT attisdropped`,
  },
  { catalog: "pg_attrdef", where: `adrelid IN ${RELATIONS}` },
  // What a partition inherits is named by the server, and each version has its own way.
  {
    catalog: "pg_constraint",
    where: `${LASTING("connamespace")} AND coalesce(to_jsonb(x) ->> 'conparentid', '0') = '0'`,
  },
  { catalog: "pg_trigger", where: `tgrelid IN ${RELATIONS} AND NOT tgisinternal` },
  { catalog: "pg_rewrite", where: `ev_class IN ${RELATIONS}` },
  { catalog: "pg_policy", where: `polrelid IN ${RELATIONS}` },
  { catalog: "pg_statistic_ext", where: `stxrelid IN ${RELATIONS}` },
  ofRelation("pg_index", "indexrelid"),
  ofRelation("pg_sequence", "seqrelid"),
  ofRelation("pg_partitioned_table", "partrelid"),
  ofRelation("pg_foreign_table", "ftrelid"),
  {
    catalog: "pg_inherits",
    name: "format('inheritance of %s from %s', inhrelid::regclass, inhparent::regclass)",
    where: `inhrelid IN ${TABLES}`,
  },
  { catalog: "pg_enum", name: "format('label %L of type %s', enumlabel, enumtypid::regtype)" },
  { catalog: "pg_aggregate", name: ofClass("pg_proc", "aggfnoid"), where: `aggfnoid::oid >= ${FIRST_USER_OID}` },
  ...["pg_description", "pg_seclabel"].map((catalog) => ({
    catalog,
    name: identity("classoid", "objoid", "objsubid"),
    where: `objoid >= ${FIRST_USER_OID} AND classoid <> 'pg_largeobject'::regclass AND objoid NOT IN (SELECT oid FROM pg_class WHERE relpersistence = 't')`,
  })),
  { catalog: "pg_event_trigger", where: `evtfoid::regproc::text <> '${GUARD}'` },
  ...`extension default_acl publication publication_rel publication_namespace user_mapping cast operator opclass
    opfamily am collation conversion transform ts_config ts_dict ts_parser ts_template`
    .split(/\s+/)
    .map((name) => ({ catalog: `pg_${name}` })),
];

const IN_SERVER: Source[] = [
  owned("pg_database", "'d'", "datdba", "datname <> 'template0' AND datconnlimit <> -2"),
  { catalog: "pg_authid", where: "rolname !~ '^pg_'" },
  {
    catalog: "pg_auth_members",
    name: "format('membership of %s in %s', member::regrole, roleid::regrole)",
    where: "pg_get_userbyid(member) !~ '^pg_'",
  },
  {
    catalog: "pg_db_role_setting",
    name: `format('settings of role %s in database %s', coalesce(nullif(setrole, 0)::regrole::text, 'ALL'),
      coalesce((SELECT datname::text FROM pg_database WHERE oid = setdatabase), 'ALL'))`,
    where: "true",
  },
  {
    catalog: "pg_subscription",
    name: "format('subscription %s of database %s', subname, (SELECT datname FROM pg_database WHERE oid = subdbid))",
  },
  { catalog: "pg_parameter_acl" },
  {
    catalog: "pg_shdescription",
    name: identity("classoid", "objoid"),
    where: `objoid >= ${FIRST_USER_OID} AND classoid <> 'pg_tablespace'::regclass`,
  },
];

/** Columns that say how a server stores or counts something, and not what it is. */
const PHYSICAL =
  /^(rel(pages|tuples|all\w+|has\w+|rewrite|checks)|att(cacheoff|ndims|missingval|hasmissing|align|byval|len)|indcheckxmin|enumsortorder|typdefault|consrc|adsrc|con(islocal|inhcount|noinherit)|dat(lastsysoid|collversion|hasloginevt)|collversion|rolpassword|subskiplsn|extco\w+|pronargdefaults)$/;
/** The OIDs that an upgrade keeps. Any other may change. */
const KEPT_OIDS = /^(confrelid|indrelid)$/;
const TYPES = /^(atttypid|prorettype|typbasetype|seqtypid)$/;
const OID_TYPE = /^(oid|oidvector|oid\[\]|regproc|xid|name)$/;
const COLUMNS = `SELECT relname AS catalog, attname AS name, format_type(atttypid, NULL) AS type
  FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
  WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND attnum > 0 ORDER BY attnum`;

/** All that a schema dump has. An expression counts only as there or not, since each version prints it in its own way. */
export async function readCatalog(server: Endpoint): Promise<Catalog> {
  const found: Catalog = new Map();
  const read = async (query: Query, sources: Source[], place: string): Promise<never[]> => {
    const columns = await query<{ catalog: string; name: string; type: string }>(COLUMNS);
    for (const source of sources) {
      const { catalog, name = ofClass(catalog, "x.oid"), where = `x.oid >= ${FIRST_USER_OID}` } = source;
      const own = columns.filter((column) => column.catalog === catalog);
      if (own.length === 0) continue;
      const facts = own.flatMap((column) => factOf(column, source)).join(", ");
      const sql = `SELECT ${name} AS name, (SELECT to_jsonb(facts) FROM (SELECT ${facts}) facts) AS facts FROM ${catalog} x WHERE ${where}`;
      for (const row of await query<{ name: string | null; facts: object }>(sql)) {
        // Versions differ in which words they quote, and in which of their own types they qualify.
        const key = `${row.name?.replace(/"|pg_catalog\./g, "")}${place}`;
        if (row.name) found.set(key, { ...found.get(key), ...row.facts });
      }
    }
    return [];
  };
  await withSession(server, "postgres", (query) => read(query, IN_SERVER, ""));
  await inEachDatabase(server, (query, database) =>
    read(query, IN_DATABASE, ` in database ${JSON.stringify(database)}`),
  );
  return found;
}

function factOf({ name, type }: { name: string; type: string }, { defaultGrants = "NULL" }: Source): string[] {
  const as = (sql: string): string[] => [`${sql} AS ${name}`];
  if (PHYSICAL.test(name)) return [];
  if (type === "oid" && /owner$|^datdba$/.test(name)) return as(`pg_get_userbyid(x.${name})`);
  if (TYPES.test(name)) return as(`regexp_replace(x.${name}::regtype::text, '"|pg_catalog\\.', '', 'g')`);
  if (name === "polroles") return as("ARRAY(SELECT unnest(x.polroles) ORDER BY 1)");
  if (type === "pg_node_tree") return as(`x.${name} IS NOT NULL`);
  // From 17 on an owner also has MAINTAIN, and a target of statistics that is not set is null.
  if (type === "aclitem[]")
    return as(
      `ARRAY(SELECT regexp_replace(entry::text, '(=[a-zA-Z*]*)m\\*?/', '\\1/') FROM unnest(coalesce(x.${name}, ${defaultGrants})) entry ORDER BY 1)`,
    );
  if (name.endsWith("stattarget")) return as(`nullif(x.${name}, -1)`);
  if (/(options|config)$/.test(name) && type === "text[]")
    return as(`ARRAY(SELECT translate(unnest(x.${name}), '" ', '') ORDER BY 1)`);
  return OID_TYPE.test(type) && !KEPT_OIDS.test(name) ? [] : as(`x.${name}::text`);
}
