/*
 * The server refuses an update of a published table that has no key. So event triggers take such a table out of its
 * publication, inside the transaction of the migration that drops the key. The copy then begins again, as after any DDL.
 */

/** Each publication has a number after it. */
export const PUBLICATION = "refloat_upgrade_";

const NAME = "refloat_upgrade_guard";
const FUNCTION = `FUNCTION pg_catalog.${NAME}()`;
const TRIGGERS = {
  [`EVENT TRIGGER ${NAME}_alter`]: "ddl_command_end WHEN TAG IN ('ALTER TABLE')",
  [`EVENT TRIGGER ${NAME}_drop`]: "sql_drop",
};
/** pg_dump leaves out an extension's members. It would write a broken dump of a trigger that is dropped while it runs. */
const HIDER = "ALTER EXTENSION plpgsql";

/** It reads no catalog by SQL, since the migration's snapshot may be older than the publications. */
function body(keyed: readonly number[], tablesEach: number): string {
  return `DECLARE
  keyed CONSTANT oid[] := '{${keyed.join()}}';
  role CONSTANT text := current_setting('session_replication_role');
  touched oid[];
  one oid;
BEGIN
  IF tg_event = 'ddl_command_end' THEN
    touched := ARRAY(SELECT objid FROM pg_event_trigger_ddl_commands());
  ELSIF EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE object_type = 'index' AND NOT is_temporary) THEN
    touched := ARRAY(SELECT relation FROM pg_locks
      WHERE pid = pg_backend_pid() AND mode = 'AccessExclusiveLock' AND pg_relation_is_publishable(relation));
  END IF;
  FOREACH one IN ARRAY coalesce(touched, '{}') LOOP
    CONTINUE WHEN one <> ALL (keyed);
    BEGIN
      CONTINUE WHEN pg_get_replica_identity_index(one) IS NOT NULL;
      PERFORM set_config('session_replication_role', 'replica', true);
      EXECUTE format('ALTER PUBLICATION ${PUBLICATION}%s DROP TABLE ONLY %s', (array_position(keyed, one) - 1) / ${tablesEach} + 1, one::regclass);
      PERFORM set_config('session_replication_role', role, true);
    EXCEPTION WHEN OTHERS THEN
      -- It is not published yet, or no longer.
    END;
  END LOOP;
END`;
}

/** `keyed` are the tables' OIDs, in the order in which they fill the publications from the first on. */
export function makeGuard(keyed: readonly number[], tablesEach: number): string {
  return [
    `CREATE ${FUNCTION} RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
      SET search_path = pg_catalog, pg_temp AS $body$${body(keyed, tablesEach)}$body$`,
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
    SELECT 1, 'EVENT TRIGGER ' || quote_ident(evtname) FROM pg_event_trigger WHERE evtfoid = to_regproc('pg_catalog.${NAME}')
    UNION ALL SELECT 2, '${FUNCTION}' WHERE to_regproc('pg_catalog.${NAME}') IS NOT NULL) o (turn, object) ORDER BY turn`;
