import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Query } from "../../engines/postgres/session.ts";
import { configurationFiles } from "../carry-configuration.ts";

/** By catalog or file, a digest of what it holds. */
export type Fingerprint = Map<string, string>;

/** These hold data or bookkeeping, and change while the schema does not. */
const NOT_SCHEMA = "^pg_(statistic|statistic_ext_data|largeobject.*|shdepend|replication_origin)$";
const NAMES_A_RELATION = "^((att|ad|ind|seq|tg|inh|part|pol|stx)relid|ev_class|objoid)$";
const CATALOGS = `
  SELECT relname AS name, min(attname) FILTER (WHERE attname ~ 'namespace$') AS schema,
    min(attname) FILTER (WHERE attname ~ '${NAMES_A_RELATION}') AS relation
  FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
  WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND relisshared = $1 AND relname !~ '${NOT_SCHEMA}'
  GROUP BY 1`;

/** Temporary objects come and go, and so do TOAST tables when a table is rewritten. */
const PASSING = "(SELECT oid FROM pg_namespace WHERE nspname ~ '^pg_(temp|toast)')";
const lasts = (relation: string): string =>
  `NOT EXISTS (SELECT FROM pg_class r WHERE r.oid = x.${relation} AND r.relnamespace IN ${PASSING})`;
const FILTERS: Record<string, string> = {
  pg_namespace: `oid NOT IN ${PASSING}`,
  // The other dependencies come with a row in another catalog.
  pg_depend: `deptype IN ('e', 'x') OR deptype = 'a' AND objid IN (SELECT seqrelid FROM pg_sequence) AND ${lasts("objid")}`,
};
/** TRUNCATE and REFRESH rewrite a relation's row, so its values count. Elsewhere `xmin` also shows a change that was taken back. */
const RELATION_VALUES = `ROW(oid, relname, relnamespace, reloftype, relowner, relam, reltablespace, relpersistence, relkind,
  relrowsecurity, relforcerowsecurity, relreplident, relispartition, relacl, reloptions,
  (SELECT t.reloptions FROM pg_class t WHERE t.oid = x.reltoastrelid))`;

/** Of the server's shared catalogs, or of one database's own. */
export async function catalogFingerprint(query: Query, scope: "server" | "database"): Promise<Fingerprint> {
  const catalogs = await query<{ name: string; schema?: string; relation?: string }>(CATALOGS, [scope === "server"]);
  const selects = catalogs.map(({ name, schema, relation }) => {
    const filter = FILTERS[name] ?? (schema ? `${schema} NOT IN ${PASSING}` : relation ? lasts(relation) : "true");
    const digest = `sum(hashtextextended(${name === "pg_class" ? RELATION_VALUES : "xmin"}::text, 0))::text`;
    return `SELECT '${name}' AS name, ${digest} AS digest FROM ${name} x WHERE ${filter}`;
  });
  const rows = await query<{ name: string; digest: string }>(selects.join(" UNION ALL "));
  return new Map(rows.map(({ name, digest }) => [name, digest]));
}

export async function configurationFingerprint(folder: string): Promise<Fingerprint> {
  const found: Fingerprint = new Map();
  for (const name of await configurationFiles(folder)) {
    const bytes = await readFile(join(folder, name));
    found.set(name, createHash("sha256").update(bytes).digest("hex"));
  }
  return found;
}

/** The catalogs or files that differ. */
export function changedIn(before: Fingerprint, now: Fingerprint): string[] {
  return [...new Set([...before.keys(), ...now.keys()])].filter((name) => before.get(name) !== now.get(name)).sort();
}
