import { rm, writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { escape as escapeSql } from "mysql2";
import { quoteTable, type TableName } from "../../../../../shared/engines/mysql/table-name.ts";
import { codeOf, messageOf, Refusal } from "../../../../../shared/errors.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { backoffMs } from "../../../../../shared/time/backoff.ts";
import type { PrivateServer } from "../server/private-server.ts";
import { isServerError } from "../server/session.ts";
import { runAsClient } from "./as-client.ts";

/** Applies the transactions in `relayFile`, and returns once the server holds them all. */
export interface Applier {
  relayFile: string;
  applyAsReplica(gtids: GtidSet): Promise<void>;
  applyAsClient(gtids: GtidSet): Promise<void>;
  /** From the next relay log on, passes over all that is done to these tables. */
  ignore(tables: TableName[]): void;
}

export interface ApplierOptions {
  /** The server's `--relay-log`. */
  relayLog: string;
  /** Puts back the password that `server.connectRaw` signs in with. */
  allowLogin(): Promise<void>;
  signal: AbortSignal;
}

/** A channel of its own leaves alone whatever replication the backup was set up with. */
const CHANNEL = "refloat";
/** Never contacted: only the thread that applies is started. */
const NO_SOURCE = "refloat.invalid";

const MYSQL = {
  attach: `CHANGE REPLICATION SOURCE TO SOURCE_HOST = '${NO_SOURCE}', RELAY_LOG_FILE = ?, RELAY_LOG_POS = 4 FOR CHANNEL '${CHANNEL}'`,
  start: `START REPLICA SQL_THREAD FOR CHANNEL '${CHANNEL}'`,
  status: `SHOW REPLICA STATUS FOR CHANNEL '${CHANNEL}'`,
  stop: `STOP REPLICA FOR CHANNEL '${CHANNEL}'`,
  detach: `RESET REPLICA ALL FOR CHANNEL '${CHANNEL}'`,
  ignore: (tables: TableName[]) => [
    `CHANGE REPLICATION FILTER REPLICATE_IGNORE_TABLE = (${tables.map(quoteTable).join(", ")}) FOR CHANNEL '${CHANNEL}'`,
  ],
  applied: "SELECT @@global.gtid_executed",
};

const MARIADB = {
  attach: `CHANGE MASTER '${CHANNEL}' TO MASTER_HOST = '${NO_SOURCE}', MASTER_USE_GTID = no, RELAY_LOG_FILE = ?, RELAY_LOG_POS = 4`,
  start: `START SLAVE '${CHANNEL}' SQL_THREAD`,
  status: `SHOW SLAVE '${CHANNEL}' STATUS`,
  stop: `STOP SLAVE '${CHANNEL}'`,
  detach: `RESET SLAVE '${CHANNEL}' ALL`,
  ignore: (tables: TableName[]) => [
    `SET default_master_connection = '${CHANNEL}'`,
    `SET GLOBAL replicate_ignore_table = ${escapeSql(tables.map(({ schema, table }) => `${schema}.${table}`).join())}`,
    "SET default_master_connection = ''",
  ],
  applied: "SELECT @@global.gtid_slave_pos",
};

/** One channel serves all the relay logs, since the source's temporary tables live as long as it does. */
export async function withApplier<T>(
  server: PrivateServer,
  { relayLog, allowLogin, signal }: ApplierOptions,
  use: (applier: Applier) => Promise<T>,
): Promise<T> {
  const { session, installation } = server;
  const mariadb = installation.engine === "mariadb";
  const sql = mariadb ? MARIADB : MYSQL;
  const relayFile = `${relayLog}-${CHANNEL}.000001`;
  const isApplied = async (gtids: GtidSet): Promise<boolean> =>
    GtidSet.parsePosition(await session.value(sql.applied)).contains(gtids);

  // MariaDB's record of what it applied comes with the backup, and may be of another history.
  const replicaPosition = mariadb ? await session.value(sql.applied) : undefined;
  let isAttached = false;
  let ignored: TableName[] | undefined;

  async function applyAsReplica(gtids: GtidSet): Promise<void> {
    if (mariadb) await session.query("SET GLOBAL gtid_slave_pos = ''");
    if (!isAttached) await writeFile(`${relayLog}-${CHANNEL}.index`, `${relayFile}\n`);
    try {
      // MariaDB puts the relay logs' folder in front of whatever name it is given.
      await session.query(sql.attach, [mariadb ? basename(relayFile) : relayFile]);
      isAttached = true;
      for (const statement of ignored ? sql.ignore(ignored) : []) await session.query(statement);
      ignored = undefined;
      await session.query(sql.start);
    } catch (error) {
      // The server would say the same to another attempt, after another download.
      throw codeOf(error)?.startsWith("ER_") ? replayFailed(messageOf(error)) : error;
    }
    for (let looks = 1; !(await isApplied(gtids)); looks++) {
      const [status = {}] = await session.query(sql.status);
      if ((status.Replica_SQL_Running ?? status.Slave_SQL_Running) === "No")
        throw replayFailed((await workerError()) || status.Last_SQL_Error || "the applier stopped");
      await sleep(backoffMs(looks, 5, 100), undefined, { signal });
    }
    await session.query(sql.stop);
  }

  async function detach(): Promise<void> {
    if (!isAttached) return;
    for (const statement of [sql.stop, sql.detach]) await session.query(statement);
    if (mariadb) await session.query("SET GLOBAL gtid_slave_pos = ?", [replicaPosition]);
  }

  /** MySQL's status only points to this table when a parallel worker failed. */
  async function workerError(): Promise<string> {
    if (mariadb) return "";
    return session.value(
      "SELECT last_error_message FROM performance_schema.replication_applier_status_by_worker WHERE last_error_number <> 0",
    );
  }

  async function applyAsClient(gtids: GtidSet): Promise<void> {
    await allowLogin();
    await runAsClient(server, relayFile).catch((error) => {
      throw isServerError(error) ? replayFailed(error.message) : error;
    });
    if (!mariadb && !(await isApplied(gtids))) throw replayFailed(`the server did not record ${gtids}`);
    await rm(relayFile);
  }

  const ignore = (tables: TableName[]): void => {
    ignored = tables;
  };
  const result = await use({ relayFile, applyAsReplica, applyAsClient, ignore }).catch(async (error) => {
    await detach().catch(() => {});
    throw error;
  });
  await detach();
  return result;
}

function replayFailed(cause: string): Error {
  if (/no space left|disk is full|table .* is full/i.test(cause))
    return new Refusal("NoSpace", `The volume filled up during the replay: ${cause}. Enlarge it.`);
  const mend = "Restore to a point before that transaction, or skip it too if it depends on a skipped one.";
  return new Refusal("ReplayFailed", `A transaction could not be replayed: ${cause}. ${mend}`);
}
