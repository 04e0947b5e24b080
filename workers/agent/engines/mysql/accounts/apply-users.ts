import { LITERAL_MODE, PRIVILEGE_NAME, sqlText } from "../../../../../shared/engines/mysql/system-users.ts";
import { quoteName } from "../../../../../shared/engines/mysql/table-name.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import type { SecretRef } from "../../../../../shared/kube/secret-ref.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import type { Access } from "../../access.ts";
import { connect, isServerError, type Session } from "../server/session.ts";
import { type Grant, Granted } from "./granted.ts";

export interface CustomUser {
  name: string;
  password: SecretRef;
  hosts: string[];
  /** The databases to grant on, created if missing. With none, the grants are global. */
  dbs: string[];
  /** Privileges' names, which hold only letters, spaces and underscores. */
  grants: string[];
  withGrantOption: boolean;
}

export interface UsersInput {
  /** The statements go to the first member. */
  access: Access;
  clusterUid: string;
  users: CustomUser[];
}

/** Deadlock, and a member that is not ready: Galera's words for "try again". */
const PASSING = [1213, 1047];
/** The account lacks the privilege, or the server has none of that name at that level. */
const NOTHING_TO_REVOKE = [1064, 1141, 1144, 1149, 1221, 3619];
const NO_SUCH_SESSION = 1094;
const GRANT_OPTION = "GRANT OPTION";

/** Applies `spec.users` by ordinary, replicated statements. Only what an earlier list gave is dropped or revoked. */
export async function applyUsers({ access, clusterUid, users }: UsersInput, context: AgentContext): Promise<void> {
  const [address] = access.members;
  if (!address) throw new Error("No member of the database is running");
  const session = await connect(address, access, context.readSecret);
  try {
    for (const sql of LITERAL_MODE) await session.query(sql);
    const granted = new Granted(session, clusterUid);
    const given = await granted.read();
    const wanted = users.flatMap(grantsOf);

    // A user whom the server refuses must not keep another's removal from taking effect.
    const refusals: string[] = [];
    const refused = (name: string) => (error: unknown) => {
      if (!isServerError(error) || PASSING.includes(error.errno)) throw error;
      refusals.push(`The server refused user ${name}: ${error.message}.`);
    };
    const isListed = (grant: Grant): boolean => wanted.some((other) => accountOf(other) === accountOf(grant));
    for (const account of given.filter((grant) => !grant.privilege && !isListed(grant)))
      await dropAccount(session, granted, account, access, context).catch(refused(account.name));
    for (const user of users) {
      const unlisted = given.filter((it) => it.name === user.name && isListed(it) && !includes(wanted, it));
      const password = (await context.readSecret(user.password)) ?? "";
      try {
        // Nothing is revoked until the server has taken the new list, so that a typo locks nobody out.
        await applyUser(session, granted, user, password);
        if (unlisted.length === 0) continue;
        await revoke(session, unlisted, wanted);
        // Revoking ALL also takes the privileges that are still listed.
        await applyUser(session, granted, user, password);
        for (const grant of unlisted) await granted.remove(grant);
      } catch (error) {
        refused(user.name)(error);
      }
    }
    if (refusals.length > 0) throw new Refusal("UserRefused", refusals.join(" "));
  } finally {
    session.close();
  }
}

async function applyUser(session: Session, granted: Granted, user: CustomUser, password: string): Promise<void> {
  // MariaDB would write the password itself to the binlog, and so to the archive.
  const identified = (await session.value("SELECT VERSION()")).includes("MariaDB")
    ? `IDENTIFIED BY PASSWORD ${sqlText(await session.value(`SELECT PASSWORD(${sqlText(password)})`))}`
    : `IDENTIFIED BY ${sqlText(password)}`;
  for (const db of user.dbs) await session.query(`CREATE DATABASE IF NOT EXISTS ${quoteName(db)}`);
  const option = user.withGrantOption ? ` WITH ${GRANT_OPTION}` : "";
  for (const host of user.hosts) {
    const account = accountOf({ name: user.name, host });
    const listed = grantsOf({ ...user, hosts: [host] });
    const itself = listed.filter(({ privilege }) => !privilege);
    const where = `user = ${sqlText(user.name)} AND host = ${sqlText(host.toLowerCase() || "%")}`;
    // An account made by hand counts as Refloat's, and so may be dropped, only once its entry has been applied.
    if ((await session.query(`SELECT 1 FROM mysql.user WHERE ${where}`)).length === 0) await granted.add(itself);
    await session.query(`CREATE USER IF NOT EXISTS ${account} ${identified}`);
    for (const db of levelsOf(user)) {
      await session.query(`GRANT ${user.grants.join(", ")} ON ${targetOf(db)} TO ${account}${option}`);
      await granted.add(listed.filter((grant) => grant.privilege && grant.db === db));
    }
    await session.query(`ALTER USER ${account} ${identified}`);
    await granted.add(itself);
  }
}

async function revoke(session: Session, unlisted: Grant[], wanted: Grant[]): Promise<void> {
  for (const grant of unlisted) {
    const { privilege, db } = grant;
    const isInAll = privilege !== GRANT_OPTION && includes(wanted, { ...grant, privilege: "ALL" });
    if (!isInAll && PRIVILEGE_NAME.test(privilege)) {
      await session
        .query(`REVOKE ${privilege} ON ${targetOf(db)} FROM ${accountOf(grant)}`)
        .catch(ignoring(NOTHING_TO_REVOKE));
    }
  }
}

/** Drops an account. Its sessions show only a user name, so they are killed with that name's last account. */
async function dropAccount(
  session: Session,
  granted: Granted,
  { name, host }: Grant,
  access: Access,
  context: AgentContext,
): Promise<void> {
  await session.query(`DROP USER IF EXISTS ${accountOf({ name, host })}`);
  const namesakes = await session.query(`SELECT 1 FROM mysql.user WHERE user = ${sqlText(name)}`);
  for (const address of namesakes.length > 0 ? [] : access.members) {
    const member = await connect(address, access, context.readSecret);
    try {
      const open = await member.query<{ Id: string; User: string }>("SHOW PROCESSLIST");
      for (const { Id } of open.filter(({ User }) => User === name))
        await member.query(`KILL ${Number(Id)}`).catch(ignoring([NO_SUCH_SESSION]));
    } finally {
      member.close();
    }
  }
  await granted.remove({ name, host });
}

/** A user's grants in one spelling, so that a change of case is not taken for a removal. */
function grantsOf(user: CustomUser): Grant[] {
  const spelt = user.grants.map((it) => it.toUpperCase().trim().replace(/ +/g, " ").replace("ALL PRIVILEGES", "ALL"));
  const privileges = user.withGrantOption ? [...spelt, GRANT_OPTION] : spelt;
  return user.hosts.flatMap((host) => {
    const account = { name: user.name, host: host.toLowerCase() || "%" };
    const held = levelsOf(user).flatMap((db) => privileges.map((privilege) => ({ ...account, db, privilege })));
    return [{ ...account, db: "", privilege: "" }, ...held];
  });
}

function levelsOf({ dbs, grants }: CustomUser): string[] {
  if (grants.length === 0) return [];
  return dbs.length > 0 ? dbs : [""];
}

function includes(grants: Grant[], grant: Grant): boolean {
  return grants.some(
    (it) => accountOf(it) === accountOf(grant) && it.db === grant.db && it.privilege === grant.privilege,
  );
}

function accountOf({ name, host }: Pick<Grant, "name" | "host">): string {
  return `${sqlText(name)}@${sqlText(host)}`;
}

function targetOf(db: string): string {
  return db ? `${quoteName(db)}.*` : "*.*";
}

function ignoring(errnos: number[]): (error: unknown) => void {
  return (error) => {
    if (!isServerError(error) || !errnos.includes(error.errno)) throw error;
  };
}
