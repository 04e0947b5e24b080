/** The keys of a cluster's users Secret. Each holds the password of the user of that name. */
export const SYSTEM_USERS = ["root", "xtrabackup", "monitor", "proxyadmin", "operator", "replication"] as const;
export type SystemUser = (typeof SYSTEM_USERS)[number];

interface Account {
  hosts: string[];
  privileges: string;
  mayGrant?: boolean;
}

const ACCOUNTS: Record<SystemUser, Account | undefined> = {
  root: { hosts: ["%", "localhost"], privileges: "ALL", mayGrant: true },
  operator: { hosts: ["%"], privileges: "ALL", mayGrant: true },
  xtrabackup: { hosts: ["%"], privileges: "ALL" },
  // ProxySQL checks members on the administrative port. MariaDB has no such privilege, and skips the comment.
  monitor: {
    hosts: ["%"],
    privileges: "SELECT, PROCESS, RELOAD, REPLICATION CLIENT /*!80014 , SERVICE_CONNECTION_ADMIN */",
  },
  replication: { hosts: ["%"], privileges: "REPLICATION SLAVE" },
  // ProxySQL's own administrator has no account in the database.
  proxyadmin: undefined,
};

/** A privilege's name goes into a statement unquoted, so it must match this. */
export const PRIVILEGE_NAME = /^[A-Za-z][A-Za-z_ ]*$/;

const ESCAPES: Record<string, string> = { "'": "''", "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\0": "\\0" };

/** A literal must read the same whatever character set and SQL mode the server is configured with. */
export const LITERAL_MODE = ["SET NAMES utf8mb4", "SET SESSION sql_mode = ''"];

/** These passwords are set again at each start, which a policy against reuse would deny. MariaDB skips the comment. */
export const NO_PASSWORD_AGEING = "PASSWORD EXPIRE NEVER /*!80003 PASSWORD HISTORY 0 PASSWORD REUSE INTERVAL 0 DAY */";

/** The name of the Secret that holds a cluster's passwords. */
export function usersSecretName(cluster: { metadata: { name: string }; spec?: { secretsName?: string } }): string {
  return cluster.spec?.secretsName || `${cluster.metadata.name}-secrets`;
}

/** The name of the Secret that holds a PostgresCluster's superuser, under the keys `user` and `password`. */
export function postgresSecretName(cluster: { metadata: { name: string } }): string {
  return `${cluster.metadata.name}-pguser-postgres`;
}

/**
 * SQL that creates or resets one account, on MySQL 8 and MariaDB. Each statement is one line, without a semicolon.
 * Run them in order on one session, with `sql_log_bin = 0` where they must make no GTIDs.
 */
export function accountStatements(user: SystemUser, password: string): string[] {
  const account = ACCOUNTS[user];
  if (!account) return [];
  const literal = sqlText(password);
  return [
    ...LITERAL_MODE,
    ...accountsOf(user).flatMap((name) => [
      `CREATE USER IF NOT EXISTS ${name} IDENTIFIED BY ${literal}`,
      `ALTER USER ${name} IDENTIFIED BY ${literal} ${NO_PASSWORD_AGEING} ACCOUNT UNLOCK`,
      `GRANT ${account.privileges} ON *.* TO ${name}${account.mayGrant ? " WITH GRANT OPTION" : ""}`,
    ]),
  ];
}

export function accountsOf(user: SystemUser): string[] {
  return (ACCOUNTS[user]?.hosts ?? []).map((host) => `'${user}'@'${host}'`);
}

/** A literal on one line, for a session that has run LITERAL_MODE. */
export function sqlText(text: string): string {
  return `'${text.replace(/['\\\n\r\0]/g, (character) => ESCAPES[character] ?? character)}'`;
}
