import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { LOCAL_HOSTS, PRIVILEGES } from "../../../../../shared/engines/mysql/privileges.ts";
import { LITERAL_MODE, NO_PASSWORD_AGEING } from "../../../../../shared/engines/mysql/system-users.ts";
import { codeOf } from "../../../../../shared/errors.ts";
import type { ReadSecret } from "../../../../../shared/kube/secret-ref.ts";
import type { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { readIfPresent } from "../../../../../shared/storage/files.ts";
import type { Passwords } from "../../../restore/request.ts";
import type { PrivateServer } from "../server/private-server.ts";
import { listChannels } from "../server/roles.ts";
import type { Session } from "../server/session.ts";

/* What makes a copy the data of a server that Refloat does not start itself. */

/** MariaDB's official image keeps the password of its probes' account here, beside the data. */
export const HEALTHCHECK_FILE = ".my-healthcheck.cnf";

const MARIADB_CHANNEL_FILE = /^(multi-master|master(-.*)?|relay-log(-.*)?)\.info$/;
/** Stands for whoever wrote the transactions that a restored MariaDB begins with. */
const EARLIER_WRITER = 4_294_967_290;

/** Gives each account that the data has the password of its Secret, and makes Refloat's own if it is missing. */
export async function agreeWithSecrets(
  { session, installation }: PrivateServer,
  { passwords, user: own, serverFiles }: { passwords: Passwords; user: string; serverFiles: string },
  readSecret: ReadSecret,
): Promise<void> {
  const mariadb = installation.engine === "mariadb";
  const wanted = new Map<string, string | undefined>();
  const healthcheck = await readIfPresent(join(serverFiles, HEALTHCHECK_FILE));
  if (healthcheck) wanted.set("healthcheck", /^password=(.*)$/m.exec(healthcheck)?.[1]);
  for (const [user, ref] of Object.entries(passwords)) wanted.set(user, ref && (await readSecret(ref)));

  for (const statement of LITERAL_MODE) await session.query(statement);
  // The real server's own settings for this component are in an option file, which a copy does not read.
  const policy = await session.globals("VARIABLES", ["validate_password.policy"]);
  if (Object.keys(policy).length > 0)
    await session.query(
      `SET GLOBAL ${["policy", "number_count", "special_char_count", "mixed_case_count", "length", "check_user_name"].map((name) => `validate_password.${name} = 0`).join(", ")}`,
    );
  for (const [user, password] of wanted) {
    if (password === undefined) continue;
    const rows = await session.query<{ host: string; plugin: string }>(
      "SELECT host AS host, plugin AS plugin FROM mysql.user WHERE user = ?",
      [user],
    );
    const hosts = rows.filter(({ plugin }) => !/socket|no_login/.test(plugin)).map(({ host }) => host);
    for (const host of hosts) {
      // MariaDB's ALTER USER would take away the account's other ways to sign in.
      if (mariadb) await session.query("SET PASSWORD FOR ?@? = PASSWORD(?)", [user, host, password]);
      else
        await session.query("ALTER USER ?@? IDENTIFIED BY ?", [user, host, password]).catch((error) => {
          if (codeOf(error) !== "ER_CREDENTIALS_CONTRADICT_TO_HISTORY") throw error;
          return session.query(`ALTER USER ?@? IDENTIFIED BY ? ${NO_PASSWORD_AGEING}`, [user, host, password]);
        });
    }
    if (user !== own) continue;
    const remote = hosts.filter((host) => !LOCAL_HOSTS.includes(host));
    if (remote.length === 0) await session.query("CREATE USER ?@'%' IDENTIFIED BY ?", [user, password]);
    for (const host of remote.length > 0 ? remote : ["%"])
      await session.query(`GRANT ${PRIVILEGES[mariadb ? "mariadb" : "mysql"].join(", ")} ON *.* TO ?@?`, [user, host]);
  }
}

/** Restored data that replicated again would get its accident back. Returns the servers that it followed. */
export async function detachChannels({ session, installation }: PrivateServer): Promise<string[]> {
  const mariadb = installation.engine === "mariadb";
  const sources = mariadb
    ? (await listChannels(session, true)).map((channel) => channel.Source_Host ?? "")
    : (await session.query<{ host: string }>("SELECT Host AS host FROM mysql.slave_master_info WHERE Host <> ''")).map(
        ({ host }) => host,
      );
  if (sources.length > 0 && !mariadb) await session.query("RESET REPLICA ALL");
  return sources;
}

/** MariaDB has its channels in files, which only a safety backup holds. */
export async function removeChannelFiles(dataDir: string): Promise<void> {
  for (const name of await readdir(dataDir)) if (MARIADB_CHANNEL_FILE.test(name)) await rm(join(dataDir, name));
}

/** A MariaDB without binlogs numbers its next transaction after this position, and its replicas begin there. */
export async function setMariadbPosition(session: Session, position: GtidSet): Promise<void> {
  const gtids = [...position.entries()].map(([domain, [, last]]) => `${domain}-${EARLIER_WRITER}-${last}`);
  await session.query("SET GLOBAL gtid_slave_pos = ?", [gtids.join(",")]);
}
