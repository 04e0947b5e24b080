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

/** What a restore of tables or schemas makes besides tables. */
export type Brought = Record<"keys" | "triggers" | "views" | "routines" | "definers" | "replace", boolean>;

/** What the account needs for that beyond `PRIVILEGES`. Refloat never gives itself these, and asks only when they are due. */
export function moreToBringBack(mariadb: boolean, brought: Brought): string[] {
  const { keys, triggers, views, routines, definers, replace } = brought;
  const needs: [boolean, ...string[]][] = [
    [(keys || replace) && !mariadb, "REFERENCES"],
    // Without it, the live table's triggers cannot even be seen.
    [triggers || replace, "TRIGGER"],
    // A swap takes its locks through views.
    [views || replace, "CREATE VIEW", "SHOW VIEW"],
    [routines, "CREATE ROUTINE", "ALTER ROUTINE", "EXECUTE"],
    // Under a binlog, nothing less than SUPER creates a trigger or a function.
    [definers, "SUPER", mariadb ? "SET USER" : "SYSTEM_USER"],
  ];
  return needs.flatMap(([isDue, ...privileges]) => (isDue ? privileges : []));
}

/** An account for one of these hosts is of no use to a task, which runs in another pod. */
export const LOCAL_HOSTS = ["localhost", "127.0.0.1", "::1"];
