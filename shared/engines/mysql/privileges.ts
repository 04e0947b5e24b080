const COMMON = [
  "SELECT",
  "INSERT",
  "CREATE",
  "DROP",
  "ALTER",
  "INDEX",
  "EVENT",
  "RELOAD",
  "PROCESS",
  "LOCK TABLES",
  "REPLICATION SLAVE",
];

/** All that Refloat's account needs on a server in a StatefulSet, each on `*.*`. docs/statefulset.md says what for. */
export const PRIVILEGES = {
  mysql: [
    ...COMMON,
    "REPLICATION CLIENT",
    "BACKUP_ADMIN",
    "BINLOG_ADMIN",
    "SESSION_VARIABLES_ADMIN",
    "REPLICATION_SLAVE_ADMIN",
  ],
  mariadb: [...COMMON, "BINLOG MONITOR", "SLAVE MONITOR", "BINLOG ADMIN", "BINLOG REPLAY", "REPLICATION SLAVE ADMIN"],
};

/** An account for one of these hosts is of no use to a task, which runs in another pod. */
export const LOCAL_HOSTS = ["localhost", "127.0.0.1", "::1"];
