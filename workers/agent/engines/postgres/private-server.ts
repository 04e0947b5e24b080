import { once } from "node:events";
import { mkdtemp, symlink, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../../../shared/errors.ts";
import { lastLines, type Program, startProgram } from "../../../../shared/process/run-program.ts";
import { readIfPresent } from "../../../../shared/storage/files.ts";
import { exists, remove } from "../../files/durable-files.ts";
import { type DataFolder, ownFailure, type Server, UNTRANSLATED } from "../../upgrade/site.ts";
import type { Endpoint, Login } from "./session.ts";

/** Not under the volume or TMPDIR: a socket's whole path must fit in about 100 bytes. */
const SOCKET_PREFIX = "/tmp/refloat-private-";
export const PRIVATE_PORT = 50432;
const POLL_MS = 25;
const RECOVERY_SIGNALS = ["standby.signal", "recovery.signal", "recovery.conf"];

/** A short-lived folder that only this user can enter, which is why its `pg_hba.conf` can trust whoever connects. */
export async function withSocketDir<T>(use: (dir: string) => Promise<T>): Promise<T> {
  const dir = await mkdtemp(SOCKET_PREFIX);
  try {
    await writeFile(join(dir, "pg_hba.conf"), "local all all trust\nlocal replication all trust\n");
    return await use(dir);
  } finally {
    await remove(dir);
  }
}

/** Settings under which a server takes no client, does no work of its own, and acts on nothing outside its folder. */
export function seclusion(folder: DataFolder, socketDir: string): Record<string, string> {
  return {
    listen_addresses: "",
    unix_socket_directories: socketDir,
    hba_file: join(socketDir, "pg_hba.conf"),
    external_pid_file: join(socketDir, "pid"),
    // With archive_mode left alone, WAL that is due for the archive waits for the real server.
    archive_command: "",
    ...(folder.version >= 15 && { archive_library: "" }),
    ...(folder.version >= 17 && { event_triggers: "off" }),
    max_logical_replication_workers: "0",
    max_worker_processes: "0",
    autovacuum: "off",
    synchronous_standby_names: "",
    default_transaction_read_only: "off",
    statement_timeout: "0",
    // The private server may run beside the real server, in a task with less memory.
    shared_buffers: "128MB",
    huge_pages: "off",
    logging_collector: "off",
    log_destination: "stderr",
    log_statement: "none",
    lc_messages: "C",
  };
}

export interface PrivateServerOptions {
  login: Login;
  signal: AbortSignal;
  /** In the mode that pg_upgrade restores schemas in. */
  binaryUpgrade?: boolean;
  /** Settings that override those of `seclusion`. */
  settings?: Record<string, string>;
  /** The folder is a copy that is meant to replay WAL first. */
  recovers?: boolean;
  /** A folder, with a path of any length, in which another task finds its socket. */
  alsoListenIn?: string;
}

/** Runs a server that only this task can reach, and shuts it down cleanly afterwards. */
export async function withPrivateServer<T>(
  folder: DataFolder,
  options: PrivateServerOptions,
  use: (endpoint: Endpoint, ended: Promise<void>, log: () => string) => Promise<T>,
): Promise<T> {
  await requireStopped(folder);
  if (!options.recovers) await refuseReplica(folder);
  return withSocketDir(async (dir) => {
    const settings = { ...options.settings };
    if (options.alsoListenIn) {
      await symlink(options.alsoListenIn, join(dir, "also"));
      settings.unix_socket_directories = `${dir},${dir}/also`;
    }
    const server = startPrivateServer(folder, dir, { ...options, settings });
    try {
      await untilReady(folder, dir, server.ended, options.signal);
      const result = await use({ ...options.login, host: dir, port: PRIVATE_PORT }, server.ended, server.errors);
      server.child.kill("SIGINT");
      await server.ended;
      return result;
    } finally {
      server.child.kill("SIGINT");
      await server.ended.catch(() => {});
    }
  });
}

export function startPrivateServer(
  folder: DataFolder,
  socketDir: string,
  { binaryUpgrade, settings }: Pick<PrivateServerOptions, "binaryUpgrade" | "settings">,
): Program {
  const all = { ...seclusion(folder, socketDir), data_directory: folder.path, port: PRIVATE_PORT, ...settings };
  const args = Object.entries(all).flatMap(([name, value]) => ["-c", `${name}=${value}`]);
  return startProgram(join(folder.bin, "postgres"), ["-D", folder.path, ...(binaryUpgrade ? ["-b"] : []), ...args], {
    env: UNTRANSLATED,
    stdio: ["ignore", "ignore", "pipe"],
  });
}

async function untilReady(folder: DataFolder, dir: string, ended: Promise<void>, signal: AbortSignal): Promise<void> {
  let ending: unknown;
  const stopped = ended.then(() => Promise.reject(new Error("The private server was stopped while it started.")));
  stopped.catch((error) => {
    ending = error;
  });
  while (!ending) {
    const lock = await readLockFile(folder);
    if (lock?.socketDir === dir && lock.status === "ready") return;
    await sleep(POLL_MS, undefined, { signal });
  }
  throw new Refusal(
    "ServerWillNotStart",
    `PostgreSQL ${folder.version} does not start with this database's files and configuration: ` +
      `${lastLines(ownFailure(ending).output, 6)}. Mend what it names.`,
  );
}

async function refuseReplica(folder: DataFolder): Promise<void> {
  for (const name of RECOVERY_SIGNALS) {
    if (!(await exists(join(folder.path, name)))) continue;
    throw new Refusal("NotPrimary", `${folder.path} holds ${name}, so it is no primary's. Promote the server first.`);
  }
}

/** Shuts down a private server that outlived a killed task, as those that pg_upgrade detaches do. */
export async function stopStrayServer(folder: DataFolder): Promise<void> {
  const lock = await readLockFile(folder);
  if (!lock?.socketDir.startsWith(SOCKET_PREFIX)) return;
  // The socket proves that the process id is still that server's.
  if (await answers(lock)) process.kill(lock.pid, "SIGINT");
  while (await answers(lock)) await sleep(POLL_MS);
  // A server gives up its lock file a moment after its socket; one that was killed never does.
  for (let tries = 0; tries < 40 && (await readLockFile(folder)); tries++) await sleep(POLL_MS);
  await remove(lock.socketDir);
}

export async function requireStopped(folder: DataFolder): Promise<void> {
  if (await runningServer(folder)) throw new Error(`A server is running on ${folder.path}.`);
}

/** The socket of the member that runs on a folder, if one does. */
export async function runningServer(folder: DataFolder): Promise<Server | undefined> {
  await stopStrayServer(folder);
  const lock = await readLockFile(folder);
  return lock && (await answers(lock)) ? { host: lock.socketDir, port: Number(lock.port) } : undefined;
}

/** Whether the folder's server has ended, or takes no more connections. It may run in another container. */
export async function isShuttingDown(folder: DataFolder): Promise<boolean> {
  return ((await readLockFile(folder))?.status ?? "stopping") === "stopping";
}

interface LockFile {
  pid: number;
  port: string;
  socketDir: string;
  status: string;
}

async function readLockFile(folder: DataFolder): Promise<LockFile | undefined> {
  const text = await readIfPresent(join(folder.path, "postmaster.pid"));
  if (text === undefined) return undefined;
  const [pid, , , port = "", socketDir = "", , , status = ""] = text.split("\n");
  return { pid: Number(pid), port, socketDir, status: status.trim() };
}

async function answers({ socketDir, port }: LockFile): Promise<boolean> {
  const socket = connect(join(socketDir, `.s.PGSQL.${port}`));
  const connected = await once(socket, "connect").catch(() => undefined);
  socket.destroy();
  return connected !== undefined;
}
