import type { Query } from "../../engines/postgres/session.ts";

/**
 * How a relation's rows reach the copy. Logical replication sends all changes of a `keyed` table, and the inserts of a
 * `keyless` one. All else is copied whole whenever it has changed.
 */
export type Carriage = "keyed" | "keyless" | "view" | "sequence" | "unlogged";

export interface Relation {
  /** pg_upgrade keeps it. */
  oid: number;
  /** Qualified and quoted. */
  name: string;
  carriage: Carriage;
  /** The OID of the index by which a `keyed` table's rows are found. */
  key: number | null;
  /** As the WAL names it. */
  file: string;
  isLogged: boolean;
  isPopulated: boolean;
}

/** What one database holds, and which files hold it. */
export interface Contents {
  relations: Relation[];
  catalogFiles: string[];
  largeObjectFiles: string[];
}

const FILE = "(SELECT oid FROM pg_database WHERE datname = current_database()) || '/' || pg_relation_filenode(c.oid)";

// A publisher does not send generated columns, so a key that has one finds no row. From 18 on it refuses the update, also under FULL.
export const KEY = `(SELECT min(indexrelid) FROM pg_index i WHERE indrelid = c.oid AND indisvalid AND indimmediate
  AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END
  AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> ''
    AND (attnum = ANY (indkey) OR relreplident = 'f' AND current_setting('server_version_num')::int >= 180000)))`;

export const RELATIONS = `
  SELECT c.oid, format('%I.%I', nspname, relname) AS name, ${FILE} AS file, key,
    relpersistence = 'p' AS "isLogged", relispopulated AS "isPopulated",
    CASE WHEN relkind = 'S' THEN 'sequence' WHEN relkind = 'm' THEN 'view' WHEN relpersistence = 'u' THEN 'unlogged'
      WHEN key IS NOT NULL THEN 'keyed' ELSE 'keyless' END AS carriage
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, LATERAL ${KEY} k (key)
  WHERE relkind IN ('r', 'm', 'S') AND nspname !~ '^pg_' AND nspname <> 'information_schema' ORDER BY c.oid`;

const CATALOGS = `SELECT ${FILE} AS file, relname ~ '^pg_largeobject' AS "isLargeObjects" FROM pg_class c
  WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND NOT relisshared
    AND relname NOT IN ('pg_statistic', 'pg_statistic_ext_data') ORDER BY relname`;

export async function readContents(query: Query): Promise<Contents> {
  const catalogs = await query<{ file: string; isLargeObjects: boolean }>(CATALOGS);
  const filesOf = (wanted: boolean): string[] =>
    catalogs.filter(({ isLargeObjects }) => isLargeObjects === wanted).map(({ file }) => file);
  return { relations: await query(RELATIONS), catalogFiles: filesOf(false), largeObjectFiles: filesOf(true) };
}

export function isPublished({ carriage }: Relation): boolean {
  return carriage === "keyed" || carriage === "keyless";
}
