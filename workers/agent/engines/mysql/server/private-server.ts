import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { replayOptions } from "../../../../../shared/engines/mysql/replay-settings.ts";
import { MARK_PATTERN } from "../../../../../shared/engines/mysql/timeline-mark.ts";
import { codeOf, Refusal } from "../../../../../shared/errors.ts";
import { formatBytes } from "../../../../../shared/format.ts";
import { lastLines, type Program, ProgramFailed, startProgram } from "../../../../../shared/process/run-program.ts";
import { freeBytes } from "../../../files/free-space.ts";
import type { Installation } from "./installation.ts";
import { loginArgument, withPrivateFolder } from "./private-folder.ts";
import { ADMINISTRATOR, Session } from "./session.ts";

export interface PrivateServerOptions {
  installation: Installation;
  dataDir: string;
  /** The manifest's settings. */
  settings: Record<string, string>;
  /** The administrator's password. Without it, an account is made for this run and dropped after it. */
  password?: string;
  /** Run before anyone can sign in. */
  startupSql?: string[];
  /** The start of the path of its relay logs. With it, the server also runs under the settings for a replay. */
  relayLog?: string;
  /** More options, which overrule the usual ones. */
  args?: string[];
  signal: AbortSignal;
}

export interface PrivateServer {
  installation: Installation;
  /** Signed in before any replay, so a replayed change of password cannot lock it out. */
  session: Session;
  socket: string;
  /** Opens another session. */
  connect(): Promise<Session>;
  /** Makes a client program sign in with `password`. */
  login: string;
  program: Program;
}

/** The settings that a data folder cannot be opened without. */
export const FILE_SETTINGS = ["lower_case_table_names", "innodb_page_size", "innodb_data_file_path"] as const;

/** A replayed event that carries the server's own id would be passed over, so this is one that nobody uses. */
const SERVER_ID = 4_294_967_290;
const OWN_USER = "refloat_private";
const OWN_ACCOUNT = `${OWN_USER}@localhost`;
const UNLOGGED = "SET SESSION sql_log_bin = 0";
const DICTIONARY_CASE = /lower_case_table_names settings .*? data dictionary \('(\d)'\)/;
const GIGABYTE = 1024 ** 3;
/** More than the temporary files that a server makes at its start, and may remove as it gives up. */
const ROOM_TO_START = 32 * 1024 ** 2;

/** A copy must never act on the outside: no network, no replication, no scheduled events, no Galera. */
const COMMON = [
  "--skip-networking",
  "--skip-log-bin",
  "--event-scheduler=OFF",
  "--innodb-buffer-pool-load-at-startup=OFF",
  "--innodb-buffer-pool-dump-at-shutdown=OFF",
  `--server-id=${SERVER_ID}`,
  `--max-allowed-packet=${GIGABYTE}`,
  // The clean shutdown flushes everything, and a copy whose server died is never used.
  "--innodb-flush-log-at-trx-commit=0",
  "--skip-innodb-doublewrite",
];

const MYSQL = [
  "--loose-skip-replica-start",
  "--loose-skip-slave-start",
  "--persisted-globals-load=OFF",
  "--gtid-mode=ON",
  "--enforce-gtid-consistency=ON",
  "--loose-mysqlx=OFF",
  "--auto-generate-certs=OFF",
  "--tls-version=",
  "--admin-tls-version=",
  "--loose-sha256-password-auto-generate-rsa-keys=OFF",
  "--caching-sha2-password-auto-generate-rsa-keys=OFF",
  "--loose-mysql-native-password=ON",
  "--performance-schema-digests-size=0",
  "--performance-schema-error-size=0",
  // Otherwise each small transaction wakes several threads, and each evicted page waits for the disk.
  "--loose-innodb-log-writer-threads=OFF",
  "--innodb-flush-method=fsync",
];

const ENGINE_ARGS: Record<Installation["engine"], string[]> = {
  mysql: MYSQL,
  xtrabackup: [
    ...MYSQL,
    "--loose-wsrep-provider=none",
    "--loose-pxc-encrypt-cluster-traffic=OFF",
    // Strict mode would deny CHECK TABLE on MyISAM, and writes to a table without a primary key.
    "--loose-pxc-strict-mode=DISABLED",
  ],
  mariadb: ["--skip-slave-start", "--wsrep-on=OFF"],
};

/** Runs a server on a copy, reachable only through a socket of its own, and shuts it down cleanly. */
export async function withPrivateServer<T>(
  options: PrivateServerOptions,
  use: (server: PrivateServer) => Promise<T>,
): Promise<T> {
  try {
    return await runServer(options, use);
  } catch (error) {
    // Percona's backups do not record this setting, and only the server can read it from their files.
    const wontStart = error instanceof Refusal && error.reason === "CopyWillNotStart";
    const lower_case_table_names = wontStart && DICTIONARY_CASE.exec(error.message)?.[1];
    if (!lower_case_table_names || options.settings.lower_case_table_names) throw error;
    return runServer({ ...options, settings: { ...options.settings, lower_case_table_names } }, use);
  }
}

function runServer<T>(options: PrivateServerOptions, use: (server: PrivateServer) => Promise<T>): Promise<T> {
  return withPrivateFolder(async (folder) => {
    const { installation, signal } = options;
    const ownAccount = options.password === undefined;
    const user = ownAccount ? OWN_USER : ADMINISTRATOR;
    const password = options.password ?? throwawayPassword();
    // A server that is given a binlog must not log these, which would move its position.
    const startupSql = [UNLOGGED, ...(ownAccount ? ownAccountSql(password) : []), ...(options.startupSql ?? [])];
    const socket = join(folder, "socket");
    const startupFile = join(folder, "startup.sql");
    await writeFile(startupFile, startupSql.map((sql) => `${sql};\n`).join(""), { mode: 0o600 });
    const args = [
      ...serverArgs(options, folder),
      `--socket=${socket}`,
      `--pid-file=${join(folder, "pid")}`,
      `--init-file=${startupFile}`,
    ];
    const program = startProgram(installation.server, args, { stdio: ["ignore", "ignore", "pipe"] });
    const kill = (): void => void program.child.kill("SIGKILL");
    signal.addEventListener("abort", kill);
    let session: Session | undefined;
    try {
      session = await signIn(program, { socketPath: socket, user, password }, options);
      const login = await loginArgument(folder, password, user);
      const connect = (): Promise<Session> => Session.open({ socketPath: socket, user, password });
      const result = await use({ installation, session, socket, login, program, connect });
      for (const sql of ownAccount ? [UNLOGGED, `DROP USER ${OWN_ACCOUNT}`] : []) await session.query(sql);
      session.close();
      program.child.kill("SIGTERM");
      await program.ended;
      return result;
    } finally {
      signal.removeEventListener("abort", kill);
      session?.close();
      kill();
      await program.ended.catch(() => {});
    }
  });
}

export function fileSettings(settings: Record<string, string>): Record<string, string> {
  return Object.fromEntries(FILE_SETTINGS.flatMap((name) => (settings[name] ? [[name, settings[name]]] : [])));
}

/** A random password with each sort of character that a password policy may ask for, and none that needs escaping. */
export function throwawayPassword(): string {
  return `Rf-Rf-Rf-${randomBytes(24).toString("hex")}`;
}

function ownAccountSql(password: string): string[] {
  return [
    `DROP USER IF EXISTS ${OWN_ACCOUNT}`,
    `CREATE USER ${OWN_ACCOUNT} IDENTIFIED BY '${password}'`,
    `GRANT ALL ON *.* TO ${OWN_ACCOUNT} WITH GRANT OPTION`,
  ];
}

function serverArgs(
  { installation, dataDir, settings, relayLog, args = [] }: PrivateServerOptions,
  folder: string,
): string[] {
  return [
    "--no-defaults",
    `--datadir=${dataDir}`,
    // A server that starts deletes the temporary tables in its tmpdir, even those of another.
    `--tmpdir=${folder}`,
    ...(process.getuid?.() === 0 ? ["--user=root"] : []),
    ...(relayLog ? [`--relay-log=${relayLog}`, "--relay-log-purge=OFF"] : []),
    ...Object.entries(fileSettings(settings)).map(([name, value]) => `--${name}=${value}`),
    ...(relayLog ? replayOptions(settings) : []),
    // A copy has the mark of its backup, or that of the timeline which it is to begin.
    ...(relayLog ? [`--replicate-wild-ignore-table=mysql.${MARK_PATTERN}`] : []),
    ...COMMON,
    ...ENGINE_ARGS[installation.engine],
    ...args,
  ];
}

async function signIn(
  program: Program,
  login: { socketPath: string; user: string; password: string },
  { dataDir, signal }: PrivateServerOptions,
): Promise<Session> {
  const ended = program.ended.then(
    () => new Error("The private server ended before it answered"),
    (error) => explainEnd(error, dataDir),
  );
  for (;;) {
    signal.throwIfAborted();
    try {
      const session = await Session.open({ ...login, connectTimeout: 600_000 });
      await session.query("SET SESSION wait_timeout = 31536000");
      return session;
    } catch (error) {
      if (codeOf(error)?.startsWith("ER_")) throw error;
    }
    const failure = await Promise.race([ended, sleep(20)]);
    if (failure) throw failure;
  }
}

/** A server that was killed may start next time. One that gave up will not. */
async function explainEnd(error: Error, dataDir: string): Promise<Error> {
  if (!(error instanceof ProgramFailed) || error.status === null) return error;
  const errors = error.output.split("\n").filter((line) => line.includes("[ERROR]"));
  const log = lastLines(errors.length > 0 ? errors.slice(0, 5).join("\n") : error.output, 5);
  // The server does not always say that a write found no room.
  const free = await freeBytes(dataDir).catch(() => Number.POSITIVE_INFINITY);
  if (free < ROOM_TO_START) {
    const mend = "Enlarge it or free some space, then try again.";
    return new Refusal(
      "NoSpace",
      `The volume is full (${formatBytes(free)} are free). ${mend} The server on the copy said: ${log}`,
    );
  }
  return new Refusal(
    "CopyWillNotStart",
    `A server would not start on the copy of the data: ${log}. Mend that, or use another backup.`,
  );
}
