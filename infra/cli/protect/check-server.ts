import { posix } from "node:path";
import { MYSQL_LAYOUT } from "../../../shared/database/readers/mysql-container.ts";
import { type ProtectedSet, serverContainer } from "../../../shared/database/readers/protected-set.ts";
import { LOCAL_HOSTS, PRIVILEGES } from "../../../shared/engines/mysql/privileges.ts";
import { sqlText } from "../../../shared/engines/mysql/system-users.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { ReadSecret, SecretRef } from "../../../shared/kube/secret-ref.ts";
import { refuseOtherFolder, scatteringProblem } from "../../../workers/agent/engines/mysql/server/requirements.ts";
import { connectFirst } from "../../../workers/agent/engines/mysql/server/roles.ts";
import { readServerState } from "../../../workers/agent/engines/mysql/server/server-state.ts";
import { connect, type Session as ServerSession } from "../../../workers/agent/engines/mysql/server/session.ts";
import { observeMembers } from "../../../workers/hosts/statefulset/set-members.ts";
import { accessTo } from "../../../workers/hosts/task-input.ts";
import type { Session } from "../session.ts";
import { remark } from "../terminal/output.ts";
import { counted } from "../terminal/text.ts";
import { type Checkup, checkPostgres } from "./check-postgres.ts";
import { findAuthority } from "./find-authority.ts";
import { throughTunnels } from "./tunnels.ts";

/**
 * Asks the servers, through the API server, what a task would find. It refuses where no backup could be taken,
 * and returns a sentence for each thing that a restore would lack. It changes nothing.
 */
export async function checkServer(session: Session, database: ProtectedSet, readSecret: ReadSecret): Promise<Checkup> {
  const view = await observeMembers(session.kube, database, { tunnels: true });
  const access = accessTo(view);
  if (access.members.length === 0)
    throw new Refusal(
      "ClusterNotReady",
      `StatefulSet ${database.metadata.name} has no pod that runs. ${view.members[0]?.problem ?? "Scale it up."}`,
    );
  return throughTunnels(session, access.members, [], async (members) => {
    if (database.family === "postgres")
      return checkPostgres(database, { ...access, members }, view.wanted - 1, readSecret);
    const primary = await connectFirst({ ...access, members }, readSecret);
    const { address, session: server } = primary;
    try {
      const { version, mariadb, unlogged } = await readServerState(server);
      const container = serverContainer(database);
      await refuseOtherFolder(server, MYSQL_LAYOUT.dataFolder(container, database.connection));
      const replicas = view.wanted - 1;
      remark(
        `${address.name} runs ${mariadb ? "MariaDB" : "MySQL"} ${version.split("-")[0]}${replicas > 0 ? `, and is the primary of ${counted(replicas, "replica")}` : ""}.`,
      );
      const { log_slave_updates: relogs } = await server.globals("VARIABLES", ["log_slave_updates"]);
      const { ssl_ca: ca, ssl_cert: cert } = await server.globals("VARIABLES", ["ssl_ca", "ssl_cert"]);
      const vouches = async (authority: SecretRef): Promise<void> =>
        (await connect(address, { ...access, authority }, readSecret)).close();
      // A certificate that the server made for itself has a path inside its data folder, and changes with a restore.
      const isGiven = !access.authority && server.certificate && cert && posix.isAbsolute(cert);
      const authoritySecret = isGiven ? await findAuthority(database, { ca, cert }, vouches) : undefined;
      const problems = [
        unlogged && `${unlogged} Until then, backups restore only as they were taken.`,
        await privilegeProblem(server, database.replicated.user, mariadb),
        database.replicated.notInPlace ?? (await scatteringProblem(server)),
        replicas > 0 &&
          relogs !== "ON" &&
          "Add `--log_slave_updates=ON` to each member, or a fail-over may leave a gap in the archive.",
      ].filter((problem) => typeof problem === "string");
      return { problems, connection: { authoritySecret } };
    } finally {
      server.close();
    }
  });
}

/** A forwarded port signs in from localhost, and a task from another pod, which may be another account. */
async function privilegeProblem(server: ServerSession, user: string, mariadb: boolean): Promise<string | undefined> {
  const rows = await server.query<{ grantee: string; name: string }>(
    "SELECT grantee AS grantee, privilege_type AS name FROM information_schema.user_privileges",
  );
  const isLocal = (grantee: string): boolean => LOCAL_HOSTS.some((host) => grantee.endsWith(`@'${host}'`));
  const own = rows.filter(({ grantee }) => grantee.startsWith(`'${user}'@`) && !isLocal(grantee));
  const needed = PRIVILEGES[mariadb ? "mariadb" : "mysql"];
  if (own.length === 0) {
    const account = `${sqlText(user)}@'%'`;
    const mend = `Run \`CREATE USER ${account} IDENTIFIED BY '…'; GRANT ${needed.join(", ")} ON *.* TO ${account}\`, or name another account with --user.`;
    throw new Refusal("AccountMissing", `${user} may not sign in from another pod, as Refloat's tasks do. ${mend}`);
  }
  const missing = needed.filter((privilege) => !own.some(({ name }) => name === privilege));
  if (missing.length === 0) return undefined;
  return `Unless a role gives them, ${user} lacks privileges that a backup or a restore needs. Run \`GRANT ${missing.join(", ")} ON *.* TO ${own[0]?.grantee}\`.`;
}
