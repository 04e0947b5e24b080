import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { Refusal } from "../../../../../shared/errors.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { readMark, readStoredMark } from "./mark.ts";
import { loggingProblem } from "./requirements.ts";
import { QUERY_TIMEOUT_MS, type Session } from "./session.ts";

export interface ServerState {
  version: string;
  mariadb: boolean;
  galera: boolean;
  /** The UUID that names this history: its mark, Galera's state UUID, or else the server's own. A restore changes it. */
  timeline: string;
  /** For a member of a replicated database: what to change before its binlogs can be replayed. */
  unlogged?: string;
}

/** Donor/Desynced and Synced: the states in which a Galera member follows its cluster. */
const FOLLOWING = ["2", "4"];

/** Throws for a Galera member that is cut off from its cluster, since what it holds is stale. */
export async function readServerState(session: Session): Promise<ServerState> {
  const variables = await session.globals(
    "VARIABLES",
    ["version", "server_uuid", "gtid_mode", "log_bin"],
    QUERY_TIMEOUT_MS,
  );
  const wsrep = await session.globals(
    "STATUS",
    ["wsrep_cluster_state_uuid", "wsrep_cluster_status", "wsrep_local_state"],
    QUERY_TIMEOUT_MS,
  );
  const version = variables.version ?? "";
  const mariadb = version.includes("MariaDB");
  if (session.replicated) {
    const timeline = await readMark(session, session.replicated.database);
    return { version, mariadb, galera: false, timeline, unlogged: await loggingProblem(session, mariadb) };
  }
  const galera = Boolean(wsrep.wsrep_cluster_state_uuid);
  if (galera && (wsrep.wsrep_cluster_status !== "Primary" || !FOLLOWING.includes(wsrep.wsrep_local_state ?? ""))) {
    throw new Error("the member is not synced with a primary Galera component");
  }
  if (variables.log_bin !== "ON" || (!mariadb && variables.gtid_mode !== "ON")) {
    throw new Refusal(
      "GtidsOff",
      "The database runs without binlogs or GTIDs. Remove what turns log_bin or gtid_mode off from spec.pxc.configuration.",
    );
  }
  const timeline = wsrep.wsrep_cluster_state_uuid || variables.server_uuid;
  if (!timeline)
    throw new Refusal(
      "UnsupportedServer",
      "This MariaDB server is not a Galera member. Refloat backs up MariaDB only with Galera on.",
    );
  return { version, mariadb, galera, timeline };
}

/** The server's clock, in milliseconds since 1970. Commit times come from it, not from the agent's. */
export async function readClock(session: Session): Promise<number> {
  await session.query("SET time_zone = '+00:00'", [], QUERY_TIMEOUT_MS);
  return Number(await session.value("SELECT UNIX_TIMESTAMP(NOW(6))", [], QUERY_TIMEOUT_MS)) * 1000;
}

/** Every transaction that has its commit time already, on this member or another. */
export async function readPosition(session: Session, state: ServerState): Promise<GtidSet> {
  const value = (sql: string): Promise<string> => session.value(sql, [], QUERY_TIMEOUT_MS);
  if (state.galera) {
    for (const sql of ["SET wsrep_sync_wait = 1", "BEGIN", "COMMIT"]) await value(sql);
  }
  if (state.mariadb) {
    // What a restored or promoted server was given need not be in its own binlog.
    const applied = session.replicated ? await value("SELECT @@global.gtid_slave_pos") : "";
    return GtidSet.parsePosition(`${applied},${await value("SELECT @@global.gtid_binlog_pos")}`);
  }
  // Those being committed are read first, so that none slips between the two reads.
  const committing = (await value("SELECT @@global.gtid_owned")).replace(/#\d+/g, "");
  return GtidSet.parse(`${committing},${await value("SELECT @@global.gtid_executed")}`);
}

/** MySQL's own record of what it has committed. */
export async function readExecuted(session: Session): Promise<GtidSet> {
  return GtidSet.parse(await session.value("SELECT @@global.gtid_executed"));
}

export async function newestBinlog(session: Session): Promise<string> {
  return (await session.query("SHOW BINARY LOGS")).at(-1)?.Log_name ?? "";
}

/** The timeline of a data folder whose server is stopped, if the folder tells. */
export async function readStoredTimeline(dataDir: string): Promise<string | undefined> {
  const mark = await readStoredMark(dataDir);
  if (mark) return mark;
  for (const [file, key] of [
    ["grastate.dat", "uuid:"],
    ["auto.cnf", "server-uuid="],
  ] as const) {
    const text = await readFile(join(dataDir, file), "utf8").catch(() => "");
    const uuid = new RegExp(`^${key}\\s*([0-9a-f-]{36})`, "m").exec(text)?.[1];
    if (uuid) return /[1-9a-f]/.test(uuid) ? uuid : undefined;
  }
  return undefined;
}

const SYSTEM_FOLDER = /^(mysql|sys|performance_schema|lost\+found|[#.].*)$/;

/** Whether a data folder has any database but the server's own. */
export async function hasDatabases(dataDir: string): Promise<boolean> {
  return (await databaseFolders(dataDir)).length > 0;
}

export async function databaseFolders(dataDir: string): Promise<string[]> {
  const entries = await readdir(dataDir, { withFileTypes: true });
  return entries
    .filter((entry) => (entry.isDirectory() || entry.isSymbolicLink()) && !SYSTEM_FOLDER.test(entry.name))
    .map(({ name }) => name);
}
