import { mysqlContainer, mysqlDataFolder } from "../../../shared/database/readers/mysql-container.ts";
import type { MysqlSet } from "../../../shared/database/readers/mysql-set.ts";
import { LOCAL_HOSTS, PRIVILEGES } from "../../../shared/engines/mysql/privileges.ts";
import { sqlText } from "../../../shared/engines/mysql/system-users.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { ReadSecret } from "../../../shared/kube/secret-ref.ts";
import type { Container, KeySelector } from "../../../shared/resources/workloads.ts";
import { refuseOtherFolder, scatteringProblem } from "../../../workers/agent/engines/mysql/server/requirements.ts";
import { connectFirst } from "../../../workers/agent/engines/mysql/server/roles.ts";
import { readServerState } from "../../../workers/agent/engines/mysql/server/server-state.ts";
import type { Address, Session as ServerSession } from "../../../workers/agent/engines/mysql/server/session.ts";
import { observeMembers } from "../../../workers/hosts/statefulset/mysql-members.ts";
import { accessTo } from "../../../workers/hosts/task-input.ts";
import { withPortForward } from "../port-forward.ts";
import type { Session } from "../session.ts";
import { remark } from "../terminal/output.ts";
import { counted } from "../terminal/text.ts";
import { findAuthority } from "./find-authority.ts";

/**
 * Asks the servers, through the API server, what a task would find. It refuses where no backup could be taken,
 * and returns a sentence for each thing that a restore would lack. It changes nothing.
 */
export async function checkServer(
  session: Session,
  database: MysqlSet,
  readSecret: ReadSecret,
): Promise<{ problems: string[]; authoritySecret?: KeySelector }> {
  const view = await observeMembers(session.kube, database);
  const access = accessTo(view);
  if (access.members.length === 0)
    throw new Refusal(
      "ClusterNotReady",
      `StatefulSet ${database.metadata.name} has no pod that runs. ${view.members[0]?.problem ?? "Scale it up."}`,
    );
  return throughTunnels(session, access.members, [], async (members) => {
    const primary = await connectFirst({ ...access, members }, readSecret);
    const { address, session: server } = primary;
    try {
      const { version, mariadb, unlogged } = await readServerState(server);
      const container = mysqlContainer(database.source, database.connection) as Container;
      await refuseOtherFolder(server, mysqlDataFolder(container, database.connection));
      const replicas = view.wanted - 1;
      remark(
        `${address.name} runs ${mariadb ? "MariaDB" : "MySQL"} ${version.split("-")[0]}${replicas > 0 ? `, and is the primary of ${counted(replicas, "replica")}` : ""}.`,
      );
      const { log_slave_updates: relogs } = await server.globals("VARIABLES", ["log_slave_updates"]);
      const { authoritySecret, problem: unchecked } = await findAuthority(database, primary, access, readSecret);
      const problems = [
        unchecked,
        unlogged && `${unlogged} Until then, backups restore only as they were taken.`,
        await privilegeProblem(server, database.replicated.user, mariadb),
        database.replicated.notInPlace ?? (await scatteringProblem(server)),
        replicas > 0 &&
          relogs !== "ON" &&
          "Add `--log_slave_updates=ON` to each member, or a fail-over may leave a gap in the archive.",
      ].filter((problem) => typeof problem === "string");
      return { problems, authoritySecret };
    } finally {
      server.close();
    }
  });
}

function throughTunnels<T>(
  session: Session,
  [next, ...rest]: Address[],
  open: Address[],
  use: (members: Address[]) => Promise<T>,
): Promise<T> {
  if (!next) return use(open);
  const pod = { namespace: session.namespace, name: next.name ?? "" };
  return withPortForward(session.config, pod, next.port, (address) =>
    throughTunnels(session, rest, [...open, { ...next, ...address }], use),
  );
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
