import { realpath } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { Refusal } from "../../../../../shared/errors.ts";
import { QUERY_TIMEOUT_MS, type Session } from "./session.ts";

/* What a server in a StatefulSet must be like. Refloat sets its own members up so. */

const LOGGING = ["log_bin", "gtid_mode", "binlog_format"];
const FOLDERS = [
  "log_bin_basename",
  "log_bin_index",
  "innodb_data_home_dir",
  "innodb_log_group_home_dir",
  "innodb_undo_directory",
  "aria_log_dir_path",
];

/** The exact change without which its binlogs cannot be replayed, if it needs one. */
export async function loggingProblem(session: Session, mariadb: boolean): Promise<string | undefined> {
  const { log_bin, gtid_mode, binlog_format } = await session.globals("VARIABLES", LOGGING, QUERY_TIMEOUT_MS);
  const wanted = [
    ...(log_bin === "ON" ? [] : ["log_bin=binlog"]),
    ...(mariadb || gtid_mode === "ON" ? [] : ["gtid_mode=ON", "enforce_gtid_consistency=ON"]),
    ...(binlog_format === "ROW" ? [] : ["binlog_format=ROW"]),
  ];
  if (wanted.length > 0) {
    const options = wanted.map((option) => `--${option}`).join(" ");
    return `The server does not log what a restore to a point in time needs. Add \`${options}\` to each member's arguments, or the same under [mysqld] in its my.cnf, and restart it. Then take a backup.`;
  }
  // MySQL 8.4 knows only the newer statement, and 8.0 and MariaDB only the older.
  const [status] = await session.query("SHOW MASTER STATUS").catch(() => session.query("SHOW BINARY LOG STATUS"));
  if (!status?.Binlog_Do_DB && !status?.Binlog_Ignore_DB) return undefined;
  return "The server leaves databases out of its binlogs. Remove binlog_do_db and binlog_ignore_db, and restart it. Then take a backup.";
}

/** A task works on the folder that the policy or the container names, which must be the server's. */
export async function refuseOtherFolder(session: Session, dataDir: string): Promise<void> {
  const actual = resolve(await session.value("SELECT @@global.datadir"));
  if (actual === resolve(dataDir) || actual === (await realpath(dataDir).catch(() => ""))) return;
  throw new Refusal(
    "WrongDataFolder",
    `The server's data is in ${actual}, not in ${dataDir}. Set spec.connection.dataFolder in its BackupPolicy.`,
  );
}

/** Why replacing the data folder would leave files of the old data in use, if it would. */
export async function scatteringProblem(session: Session): Promise<string | undefined> {
  const { datadir = "", ...folders } = await session.globals("VARIABLES", ["datadir", ...FOLDERS], QUERY_TIMEOUT_MS);
  const isElsewhere = ([name, path]: [string, string]): boolean => {
    const full = resolve(datadir, path || ".");
    return Boolean(path) && (name.startsWith("log_bin") ? dirname(full) : full) !== resolve(datadir);
  };
  const outside = Object.entries(folders)
    .filter(isElsewhere)
    .map(([name, path]) => `${name} is ${path}`);
  if (outside.length === 0) return undefined;
  return `The server keeps files outside its data folder (${outside.join(", ")}), so a restore in place cannot replace them. Move them there, or bring tables back with --table.`;
}
