import { HAS_KEY } from "./contents.ts";

/*
 * The server refuses an update of a published table that has no key, and SET UNLOGGED on any published table. So event
 * triggers take tables out of the upgrade's publications, inside the transaction of the migration that needs it.
 * The copy then begins again, as after any DDL.
 */

/** The names of the upgrade's publications, and of the guard's schema and triggers, begin with it. */
export const OWN_NAME = "refloat_upgrade";
export const IS_OWN_PUBLICATION = `pubname ~ '^${OWN_NAME}_[0-9]+$'`;

/** The catalogs are written directly, since ALTER PUBLICATION would fire the user's event triggers. */
function release(condition: string): string {
  return `WITH released AS (DELETE FROM pg_publication_rel r USING pg_publication p, pg_class c
      WHERE p.oid = prpubid AND c.oid = prrelid AND ${IS_OWN_PUBLICATION} AND ${condition} RETURNING r.oid)
    DELETE FROM pg_depend WHERE classid = 'pg_publication_rel'::regclass AND objid IN (TABLE released)`;
}

const LOST_ITS_KEY = `pubupdate AND NOT ${HAS_KEY}`;

/** For a publication that waited for a migration's lock, and was made just after it. */
export function releaseKeyless(publication: string): string {
  return release(`pubname = '${publication}' AND ${LOST_ITS_KEY}`);
}

const FUNCTION = `${OWN_NAME}.guard()`;
const BODY = `BEGIN
  IF tg_event = 'ddl_command_start' THEN
    IF current_query() ~* 'set\\s+unlogged' THEN ${release("true")}; END IF;
    RETURN;
  ELSIF tg_event = 'sql_drop' THEN
    PERFORM FROM pg_event_trigger_dropped_objects() WHERE object_type = 'index' AND NOT is_temporary;
  ELSE
    PERFORM FROM pg_event_trigger_ddl_commands() WHERE schema_name <> 'pg_temp';
  END IF;
  IF FOUND THEN ${release(LOST_ITS_KEY)}; END IF;
END`;
const TRIGGERS = Object.entries({
  [`${OWN_NAME}_before`]: "ddl_command_start WHEN TAG IN ('ALTER TABLE')",
  [`${OWN_NAME}_after`]: "ddl_command_end WHEN TAG IN ('ALTER TABLE')",
  [`${OWN_NAME}_dropped`]: "sql_drop",
});

export const MAKE_GUARD = [
  `CREATE SCHEMA ${OWN_NAME}`,
  `CREATE FUNCTION ${FUNCTION} RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $body$${BODY}$body$`,
  ...TRIGGERS.flatMap(([name, event]) => [
    `CREATE EVENT TRIGGER ${name} ON ${event} EXECUTE FUNCTION ${FUNCTION}`,
    `ALTER EVENT TRIGGER ${name} ENABLE ALWAYS`,
  ]),
].join("; ");

export const FIND_GUARD = `SELECT WHERE to_regprocedure('${FUNCTION}') IS NOT NULL`;

/** One transaction each, so that no session which still knows a trigger finds its function gone. */
export const DROP_GUARD = [
  TRIGGERS.map(([name]) => `DROP EVENT TRIGGER IF EXISTS ${name}`).join("; "),
  `DROP FUNCTION ${FUNCTION}; DROP SCHEMA ${OWN_NAME}`,
];

/** What keeps a database from taking the guard. */
export const GUARD_OBSTACLES = `SELECT current_database() AS database,
  NOT EXISTS (SELECT FROM pg_language WHERE lanname = 'plpgsql') AS "lacksLanguage",
  to_regnamespace('${OWN_NAME}') IS NOT NULL AND NOT EXISTS (${FIND_GUARD}) AS "hasSchema"`;
