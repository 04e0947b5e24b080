import { quoteName } from "../../../../../shared/engines/mysql/table-name.ts";
import { PREVIEW_USER } from "../../../../../shared/resources/operations/preview.ts";
import { preparedXids } from "../restore/before-serving.ts";
import type { PrivateServer } from "../server/private-server.ts";
import { createReader } from "../server/reader.ts";
import type { Session } from "../server/session.ts";

/*
 * The client reaches the server's socket, so it could sign in as any account whose password it knows, and a view or a
 * routine runs with its definer's privileges. So every other account is locked, and keeps no global privilege but
 * those to read. The grant tables are written directly, since ALTER USER refuses an account whose plugin is not loaded.
 */

/** TRIGGER and EVENT show their definitions, and `read_only` keeps them from being changed. */
const PRIVILEGES = "SELECT, SHOW VIEW, EXECUTE, TRIGGER, EVENT";
const READING_COLUMNS = ["Select_priv", "Execute_priv", "Show_view_priv"];
/** The same three, as bits of MariaDB's `access`. */
const READING_BITS = (1 << 0) | (1 << 18) | (1 << 22);
const READER = `(User = '${PREVIEW_USER}' AND Host = 'localhost')`;
const OTHERS = `NOT ${READER} AND CONCAT(User, '@', Host) <> CAST(CURRENT_USER() AS BINARY)`;

/** Leaves a copy with one account for clients, under which nothing can be written and nothing outside be reached. */
export async function lockDown({ session, installation }: PrivateServer): Promise<void> {
  // Any account may commit a prepared transaction, which at this point was not committed.
  for (const xid of await preparedXids(session, installation)) await session.query(`XA ROLLBACK ${xid}`);
  // A loadable function is native code that any account may call.
  for (const { name } of await session.query<{ name: string }>("SELECT name FROM mysql.func"))
    await session.query(`DROP FUNCTION IF EXISTS ${quoteName(name)}`);
  await createReader(session, PREVIEW_USER, PRIVILEGES);
  await (installation.engine === "mariadb" ? lockMariadb(session) : lockMysql(session));
}

async function lockMysql(session: Session): Promise<void> {
  const columns = await session.query<{ Field: string }>("SHOW COLUMNS FROM mysql.user LIKE '%priv'");
  const revoked = columns.filter(({ Field }) => !READING_COLUMNS.includes(Field)).map(({ Field }) => `${Field} = 'N'`);
  await session.query(`UPDATE mysql.user SET account_locked = 'Y', ${revoked.join(", ")} WHERE ${OTHERS}`);
  await session.query(`DELETE FROM mysql.global_grants WHERE ${OTHERS}`);
  await session.query(`INSERT INTO mysql.global_grants VALUES ('${PREVIEW_USER}', 'localhost', 'SHOW_ROUTINE', 'N')`);
  // A password policy would refuse an empty password in CREATE USER.
  await session.query(`UPDATE mysql.user SET authentication_string = '' WHERE ${READER}`);
  await session.query("FLUSH PRIVILEGES");
  await session.query("SET GLOBAL super_read_only = ON");
}

async function lockMariadb(session: Session): Promise<void> {
  await session.query(`GRANT SELECT ON mysql.proc TO ${PREVIEW_USER}@localhost`);
  const access = `CAST(IFNULL(JSON_VALUE(Priv, '$.access'), 0) AS UNSIGNED) & ${READING_BITS}`;
  const change = (fields: string, accounts: string): Promise<unknown> =>
    session.query(`UPDATE mysql.global_priv SET Priv = JSON_SET(Priv, ${fields}) WHERE ${accounts}`);
  await change(`'$.account_locked', true, '$.access', ${access}`, OTHERS);
  await change("'$.authentication_string', ''", READER);
  await session.query("FLUSH PRIVILEGES");
  await session.query("SET GLOBAL read_only = ON");
  // MySQL's client asks for a collation that MariaDB lacks, and then gets these, which are latin1 before 11.6.
  for (const part of ["client", "connection", "results"])
    await session.query(`SET GLOBAL character_set_${part} = utf8mb4`);
}
