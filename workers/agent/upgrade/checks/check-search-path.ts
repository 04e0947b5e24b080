import { firstFew } from "../../../../shared/format.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { type Endpoint, inEachDatabase } from "../../engines/postgres/session.ts";
import { about, risk } from "../../protocol/findings.ts";
import { crosses, type Versions } from "../site.ts";
import { buildsNames, type OwnName, tokensOf, unqualifiedIn } from "./unqualified-names.ts";

/** A function whose body is looked up by name each time that it runs. */
export interface Routine {
  oid: string;
  name: string;
  /** As ALTER FUNCTION takes it. */
  signature: string;
  body: string;
  /** The operators outside pg_catalog that take one of its arguments. */
  operators: OwnName[];
}

/** From this version on, maintenance runs functions with only pg_catalog on the search path. */
const RESTRICTS_SEARCH_PATH = 17;

// The functions behind each thing that maintenance evaluates. A plain view counts only where such a function reads it.
const USED = `
  WITH RECURSIVE edge AS (
    SELECT classid, objid, refclassid, refobjid FROM pg_depend
    WHERE refobjid >= 16384 AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_class'::regclass)
    UNION ALL SELECT 'pg_class'::regclass, ev_class, 'pg_rewrite'::regclass, oid FROM pg_rewrite WHERE ev_type = '1'
  ), reach (root, view, classid, objid) AS (
    SELECT oid::regclass::text COLLATE "C", CASE relkind WHEN 'v' THEN relname::text END COLLATE "C", 'pg_class'::regclass::oid, oid FROM pg_class
    WHERE oid >= 16384 AND (relkind IN ('m', 'v') OR oid IN (SELECT indexrelid FROM pg_index WHERE indexprs IS NOT NULL OR indpred IS NOT NULL))
    UNION SELECT stxname::text COLLATE "C", NULL, 'pg_statistic_ext'::regclass::oid, oid FROM pg_statistic_ext
    UNION SELECT root, view, refclassid, refobjid FROM reach JOIN edge USING (classid, objid))
  SELECT objid::text AS oid, view, min(root) AS root FROM reach WHERE classid = 'pg_proc'::regclass GROUP BY 1, 2 ORDER BY 3, 1`;
const ROUTINES = `
  SELECT p.oid::text, proname AS name, p.oid::regprocedure::text AS signature, prosrc AS body,
    (SELECT coalesce(jsonb_agg(DISTINCT jsonb_build_object('kind', 'operator', 'name', oprname, 'schema', oprnamespace::regnamespace::text)), '[]')
      FROM pg_operator o, pg_type t WHERE o.oid >= 16384 AND t.oid = ANY (proargtypes::oid[]) AND t.oid IN (oprleft, oprright)
        AND (t.oid >= 16384 OR oprleft = oprright)) AS operators
  FROM pg_proc p JOIN pg_language l ON l.oid = prolang
  WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal') AND coalesce(proconfig::text, '') !~ 'search_path='`;
const OWN_NAMES = `
  WITH named (kind, name, namespace) AS (
    SELECT 'relation', relname, relnamespace FROM pg_class WHERE relkind NOT IN ('i', 'I', 't')
    UNION SELECT 'function', proname, pronamespace FROM pg_proc
    UNION SELECT 'type', typname, typnamespace FROM pg_type WHERE typrelid = 0 AND typcategory <> 'A'
    UNION SELECT 'text search', dictname, dictnamespace FROM pg_ts_dict
    UNION SELECT 'text search', cfgname, cfgnamespace FROM pg_ts_config)
  SELECT kind, name, quote_ident(nspname) AS schema FROM named JOIN pg_namespace n ON n.oid = namespace
  WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
    AND (kind, name) NOT IN (SELECT kind, name FROM named WHERE namespace = 'pg_catalog'::regnamespace)`;

/** The empty tables of a rehearsal never call these functions, so their text is read. */
export async function checkSearchPath(old: Endpoint, versions: Versions): Promise<Finding[]> {
  if (!crosses(versions, RESTRICTS_SEARCH_PATH)) return [];
  const found = await inEachDatabase(old, async (query, database) => {
    const uses = await query<{ oid: string; view: string | null; root: string }>(USED);
    const used = new Map(uses.filter(({ view }) => view === null).map(({ oid, root }) => [oid, root]));
    if (used.size === 0) return [];
    const [routines, own] = [await query<Routine>(ROUTINES), await query<OwnName>(OWN_NAMES)];
    const unsafe: { what: string; mend: string }[] = [];
    // The map grows as it is walked, by the functions that these call.
    for (const [oid, root] of used) {
      const routine = routines.find((one) => one.oid === oid);
      if (!routine) continue;
      const tokens = tokensOf(routine.body);
      const called = new Set(tokens.flatMap(({ text }, at) => (tokens[at + 1]?.text === "(" ? text : [])));
      const named = new Set(tokens.map(({ text }) => text));
      const reached = [
        ...routines.filter(({ name }) => called.has(name)),
        ...uses.filter(({ view }) => view && named.has(view)),
      ];
      for (const { oid: callee } of reached) if (!used.has(callee)) used.set(callee, root);
      const needed = unqualifiedIn(tokens, [...own, ...routine.operators]);
      const isOpen = buildsNames(tokens);
      if (needed.length === 0 && !isOpen) continue;
      const listed = (all: string[]): string => [...new Set(all)].join(", ");
      const schemas = listed([...needed.map(({ schema }) => schema), ...(isOpen ? ["public"] : [])]);
      const does = [
        ...(needed.length > 0 ? [`names ${listed(needed.map(({ name }) => name))}`] : []),
        ...(isOpen ? ["builds names as it runs, which may lack one"] : []),
      ];
      const place = `in database ${JSON.stringify(database)}`;
      unsafe.push({
        what: `${routine.signature}, which ${root} ${place} uses, ${does.join(" and ")}`,
        mend: `ALTER FUNCTION ${routine.signature} SET search_path = ${schemas}; ${place}`,
      });
    }
    return unsafe;
  });
  return about(
    found.map(({ what }) => what),
    (names) =>
      risk(
        "SearchPath",
        `REFRESH, REINDEX, VACUUM and ANALYZE will fail on PostgreSQL ${versions.to}, where a function must name the schema of what it uses: ${names}.`,
        `Run ${firstFew(found.map(({ mend }) => mend))}.`,
      ),
  );
}
