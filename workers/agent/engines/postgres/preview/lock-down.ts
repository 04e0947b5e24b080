import pg from "pg";
import { PREVIEW_USER } from "../../../../../shared/resources/operations/preview.ts";
import { type Endpoint, inEachDatabase, namesOf, type Query, queryServer } from "../session.ts";

const FIRST_USER_OID = 16384;
const OWNER_ONLY = "ARRAY[makeaclitem(proowner, proowner, 'EXECUTE', false)]";
const TRUSTED = "prolang IN (SELECT oid FROM pg_language WHERE lanpltrusted)";
const NATIVE = "prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal'))";

const ON_THE_SERVER = [
  `DROP ROLE IF EXISTS ${PREVIEW_USER}`,
  // A view of a superuser's could show these.
  "UPDATE pg_authid SET rolpassword = NULL",
  "UPDATE pg_subscription SET subconninfo = ''",
  `CREATE ROLE ${PREVIEW_USER} LOGIN BYPASSRLS`,
  "UPDATE pg_database SET datconnlimit = -1 WHERE datconnlimit >= 0",
];

/** The catalogs are written directly, so that no DDL runs a user's code as the superuser. */
const IN_EACH_DATABASE = [
  "UPDATE pg_event_trigger SET evtenabled = 'D'",
  "UPDATE pg_foreign_data_wrapper SET fdwhandler = 0",
  "DELETE FROM pg_user_mapping",
  // Every function runs as the reader, who may call all that are in a trusted language.
  "UPDATE pg_proc SET prosecdef = false WHERE prosecdef",
  `UPDATE pg_proc SET proacl = NULL WHERE oid >= ${FIRST_USER_OID} AND proacl IS NOT NULL AND ${TRUSTED}`,
  // Built-in functions with a list of grantees are the administrative ones, such as pg_read_file and pg_promote.
  `UPDATE pg_proc SET proacl = ${OWNER_ONLY} WHERE oid < ${FIRST_USER_OID} AND proacl IS NOT NULL`,
  // Types, operators and indexes need their extensions' C functions, and those are not volatile.
  `UPDATE pg_proc SET proacl = ${OWNER_ONLY} WHERE oid >= ${FIRST_USER_OID} AND NOT ${TRUSTED}
    AND (NOT ${NATIVE} OR provolatile = 'v' OR probin ~ 'dblink')`,
  // A standby refuses to read an unlogged relation.
  "UPDATE pg_class SET relpersistence = 'p' WHERE relpersistence = 'u'",
  `DO $$ DECLARE name text; BEGIN
    EXECUTE format('GRANT CONNECT ON DATABASE %I TO ${PREVIEW_USER}', current_database());
    FOR name IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' LOOP
      EXECUTE format('GRANT USAGE ON SCHEMA %1$I TO %2$I; GRANT SELECT ON ALL TABLES IN SCHEMA %1$I TO %2$I;
        GRANT SELECT ON ALL SEQUENCES IN SCHEMA %1$I TO %2$I', name, '${PREVIEW_USER}');
      COMMIT;
    END LOOP;
  END $$`,
];

/** Gives a copy a role that reads all of the users' data, and leaves that role no way to act outside the server. */
export async function lockDown(superuser: Endpoint): Promise<void> {
  await inEachDatabase(superuser, rollBackPrepared);
  for (const sql of ON_THE_SERVER) await queryServer(superuser, sql);
  await inEachDatabase(superuser, async (query) => {
    for (const sql of IN_EACH_DATABASE) await query(sql);
    return [];
  });
}

/** They were not committed at this point, and their locks would keep the reader waiting for ever. */
export async function rollBackPrepared(query: Query): Promise<string[]> {
  const sql = "SELECT gid AS name FROM pg_prepared_xacts WHERE database = current_database()";
  const names = namesOf(await query<{ name: string }>(sql));
  for (const name of names) await query(`ROLLBACK PREPARED ${pg.escapeLiteral(name)}`);
  return names;
}
