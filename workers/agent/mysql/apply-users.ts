import { quoteName } from "../../../shared/database/table-name.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { SecretRef } from "../../../shared/secret-ref.ts";
import { LITERAL_MODE, sqlText } from "../../cluster/users.ts";
import type { AgentContext } from "../protocol.ts";
import { type Access, connect, isServerError, type Session } from "./session.ts";

export interface CustomUser {
  name: string;
  password: SecretRef;
  hosts: string[];
  /** Made if they are missing. With none, the grants are global. */
  dbs: string[];
  /** Privileges' names, which hold only letters, spaces and underscores. */
  grants: string[];
  withGrantOption: boolean;
}

/** Deadlock, and a member that is not ready: Galera's words for "try again". */
const PASSING = [1213, 1047];

/** Ordinary statements, so every member and replica gets them. Nothing is ever dropped or revoked. */
export async function applyUsers(input: { access: Access; users: CustomUser[] }, context: AgentContext): Promise<void> {
  const [address] = input.access.members;
  if (!address) throw new Error("No member of the database is running");
  const session = await connect(address, input.access, context.readSecret);
  try {
    for (const sql of LITERAL_MODE) await session.query(sql);
    for (const user of input.users) {
      await applyUser(session, user, (await context.readSecret(user.password)) ?? "").catch((error: unknown) => {
        if (!isServerError(error) || PASSING.includes(error.errno)) throw error;
        throw new Refusal("UserRefused", `The server refused user ${user.name}: ${error.message}.`);
      });
    }
  } finally {
    session.close();
  }
}

async function applyUser(session: Session, user: CustomUser, password: string): Promise<void> {
  // MariaDB would write the password itself to the binlog, and so to the archive.
  const identified = (await session.value("SELECT VERSION()")).includes("MariaDB")
    ? `IDENTIFIED BY PASSWORD ${sqlText(await session.value(`SELECT PASSWORD(${sqlText(password)})`))}`
    : `IDENTIFIED BY ${sqlText(password)}`;
  for (const db of user.dbs) await session.query(`CREATE DATABASE IF NOT EXISTS ${quoteName(db)}`);
  const targets = user.dbs.length > 0 ? user.dbs.map((db) => `${quoteName(db)}.*`) : ["*.*"];
  const option = user.withGrantOption ? " WITH GRANT OPTION" : "";
  for (const host of user.hosts) {
    const account = `${sqlText(user.name)}@${sqlText(host)}`;
    await session.query(`CREATE USER IF NOT EXISTS ${account} ${identified}`);
    await session.query(`ALTER USER ${account} ${identified}`);
    for (const target of user.grants.length > 0 ? targets : [])
      await session.query(`GRANT ${user.grants.join(", ")} ON ${target} TO ${account}${option}`);
  }
}
