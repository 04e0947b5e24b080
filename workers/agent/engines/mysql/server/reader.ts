import { quoteName, SYSTEM_SCHEMAS } from "../../../../../shared/engines/mysql/table-name.ts";
import { throwawayPassword } from "./private-server.ts";
import type { Session } from "./session.ts";

/**
 * Makes an account with these privileges on the users' own databases, and returns its password.
 * The schema `mysql` is left out: it holds the live database's password hashes.
 */
export async function createReader(session: Session, user: string, privileges: string): Promise<string> {
  const password = throwawayPassword();
  await session.query(`DROP USER IF EXISTS ${user}@localhost`);
  await session.query(`CREATE USER ${user}@localhost IDENTIFIED BY ?`, [password]);
  for (const { Database: schema } of await session.query<{ Database: string }>("SHOW DATABASES")) {
    if (SYSTEM_SCHEMAS.includes(schema)) continue;
    // A grant takes a pattern, in which a backslash would escape.
    await session.query(`GRANT ${privileges} ON ${quoteName(schema.replaceAll("\\", "_"))}.* TO ${user}@localhost`);
  }
  return password;
}
