/*
 * The server refuses an update of a published table that has no key. So event triggers take such a table out of its
 * publication, inside the transaction of the migration that drops the key. The copy then begins again, as after any DDL.
 */

import { KEY, type Relation } from "./contents.ts";

/** Each publication has a number after it. */
export const PUBLICATION = "refloat_upgrade_";

export const GUARD = "refloat_upgrade_guard";
const FUNCTION = `FUNCTION pg_catalog.${GUARD}()`;
/** Triggers fire by name. One of the user's that came first could wait until the function has been dropped. */
const TRIGGERS = {
  [`EVENT TRIGGER _${GUARD}_alter`]: "ddl_command_end WHEN TAG IN ('ALTER TABLE')",
  [`EVENT TRIGGER _${GUARD}_drop`]: "sql_drop",
};
/** pg_dump leaves out an extension's members. It would write a broken dump of a trigger that is dropped while it runs. */
const HIDER = "ALTER EXTENSION plpgsql";

const ALTERED = `WITH RECURSIVE altered (id) AS (SELECT objid FROM pg_event_trigger_ddl_commands()
  UNION SELECT inhrelid FROM pg_inherits JOIN altered ON inhparent = id) SELECT array_position(tables, id) FROM altered`;
const KEYS_DROPPED =
  "SELECT array_position(keys, objid) FROM pg_event_trigger_dropped_objects() WHERE object_type = 'index'";

/**
 * From 15 on, ALTER PUBLICATION would make migrations of other tables wait for this one. So the table's entry is deleted,
 * under the lock that pg_get_object_address takes, unless the migration's snapshot is too old to see it.
 */
function body(keyed: readonly Relation[], tablesEach: number): string {
  return `DECLARE
  tables CONSTANT oid[] := '{${keyed.map(({ oid }) => oid)}}';
  keys CONSTANT oid[] := '{${keyed.map(({ key }) => key)}}';
  role CONSTANT text := current_setting('session_replication_role');
  places int[];
  place int;
  publication text;
  entry oid;
BEGIN
  IF tg_event = 'sql_drop' THEN places := ARRAY(${KEYS_DROPPED}); ELSE places := ARRAY(${ALTERED}); END IF;
  FOREACH place IN ARRAY array_remove(places, NULL) LOOP
    CONTINUE WHEN pg_relation_is_publishable(tables[place]) IS NOT TRUE;
    CONTINUE WHEN tg_event <> 'sql_drop'
      AND (SELECT bool_and(${KEY} IS NOT DISTINCT FROM keys[place]) FROM pg_class c WHERE c.oid = tables[place]);
    BEGIN
      publication := '${PUBLICATION}' || (place - 1) / ${tablesEach} + 1;
      SELECT objid INTO entry FROM pg_get_object_address('publication relation', parse_ident(tables[place]::regclass::text), ARRAY[publication]);
      DELETE FROM pg_depend WHERE classid = 'pg_publication_rel'::regclass AND objid = entry;
      DELETE FROM pg_publication_rel WHERE oid = entry;
      CONTINUE WHEN FOUND;
      PERFORM set_config('session_replication_role', 'replica', true);
      EXECUTE format('ALTER PUBLICATION %s DROP TABLE ONLY %s', publication, tables[place]::regclass);
      PERFORM set_config('session_replication_role', role, true);
    EXCEPTION WHEN OTHERS THEN
      -- It is not published yet, or no longer.
    END;
  END LOOP;
END`;
}

/** `keyed` are the tables in the order in which they fill the publications from the first on. */
export function makeGuard(keyed: readonly Relation[], tablesEach: number): string {
  return [
    `CREATE ${FUNCTION} RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
      SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $body$${body(keyed, tablesEach)}$body$`,
    `${HIDER} ADD ${FUNCTION}`,
    ...Object.entries(TRIGGERS).flatMap(([trigger, event]) => [
      `CREATE ${trigger} ON ${event} EXECUTE ${FUNCTION}`,
      `ALTER ${trigger} ENABLE ALWAYS`,
      `${HIDER} ADD ${trigger}`,
    ]),
  ].join("; ");
}

/** Gives statements for a transaction each. The function goes last, so that no session which still knows a trigger misses it. */
export const DROP_GUARD = `SELECT format('${HIDER} DROP %1$s; DROP %1$s', object) AS sql FROM (
    SELECT 1, 'EVENT TRIGGER ' || quote_ident(evtname) FROM pg_event_trigger WHERE evtfoid = to_regproc('pg_catalog.${GUARD}')
    UNION ALL SELECT 2, '${FUNCTION}' WHERE to_regproc('pg_catalog.${GUARD}') IS NOT NULL) o (turn, object) ORDER BY turn`;
