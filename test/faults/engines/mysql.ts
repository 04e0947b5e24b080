import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createConnection, type ResultSetHeader } from "mysql2/promise";
import { connectMysql } from "../../../infra/connect/database-connection.ts";
import { usersSecretName } from "../../../shared/engines/mysql/system-users.ts";
import { startProgram } from "../../../shared/process/run-program.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { pxcBackupKind } from "../../../shared/resources/operations/backup.ts";
import { pxcRestoreKind } from "../../../shared/resources/operations/restore.ts";
import { type PxcCluster, pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { mysqlEngine } from "../../../workers/agent/engines/mysql/mysql-engine.ts";
import { query, whileRunning } from "./stock-server.ts";
import { type Ask, type TestedEngine, WRITER } from "./tested-engine.ts";

const SCHEMA = `
  CREATE USER ${WRITER.user} IDENTIFIED BY '${WRITER.password}'; GRANT ALL ON *.* TO ${WRITER.user};
  CREATE DATABASE shop;
  CREATE TABLE shop.counter (id INT PRIMARY KEY, n INT NOT NULL); INSERT INTO shop.counter VALUES (1, 0);
  CREATE TABLE shop.ledger (n INT PRIMARY KEY, token CHAR(36) NOT NULL);
  CREATE TABLE shop.marks (round INT PRIMARY KEY);
  CREATE TABLE shop.sink (body BLOB) ENGINE = BLACKHOLE;
  CREATE TABLE shop.n (n INT PRIMARY KEY);
  INSERT INTO shop.n WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 95) SELECT n FROM up`;
const APPEND = `BEGIN; UPDATE shop.counter SET n = LAST_INSERT_ID(n + 1);
  INSERT INTO shop.ledger VALUES (LAST_INSERT_ID(), ?); COMMIT`;

async function position(ask: Ask) {
  const [[server = "", executed = ""] = []] = await ask("SELECT @@server_uuid, @@global.gtid_executed");
  return { server, executed: GtidSet.parse(executed) };
}

export const MYSQL: TestedEngine = {
  family: "mysql",
  clusterKind: pxcClusterKind,
  backupKind: pxcBackupKind,
  restoreKind: pxcRestoreKind,
  agent: mysqlEngine,
  specs(storages, { seconds, ...archive }) {
    const volumeSpec = { persistentVolumeClaim: { resources: { requests: { storage: "2G" } } } };
    const pxc = { size: 1, image: "percona/percona-xtradb-cluster:8.4", volumeSpec };
    const backup = { storages, pitr: { ...archive, timeBetweenUploads: seconds } };
    return { cluster: { allowUnsafeConfigurations: true, pxc, backup }, policy: {} };
  },
  paused: (pause) => ({ pause }),
  release: ({ hosts }, id) => hosts.pxc.release(id),
  dataFolder: (volume) => join(volume, "data"),
  signIn: connectMysql,
  password: (cluster) => ({ secretName: usersSecretName(cluster as PxcCluster), key: "root" }),
  schema: SCHEMA,
  connectWriter: (port) => connectMysql({ host: "127.0.0.1", port, ...WRITER }),
  append: async (connection, token) =>
    Number((await connection.query<ResultSetHeader[]>(APPEND, [token]))[0][1]?.insertId),
  timeline: async (ask) => (await position(ask)).server,
  position,
  async commit(ask, statement) {
    const before = await position(ask);
    await ask(statement.replace("INSERT", "INSERT IGNORE"));
    return (await position(ask)).executed.minus(before.executed).toString();
  },
  ledgerFile: async (_, { volume }) => join(volume, "data/shop/ledger.ibd"),
  flood: "INSERT INTO shop.sink SELECT RANDOM_BYTES(1000) FROM shop.n a, shop.n b",
  async purge(connection, isOver) {
    await connection.query("FLUSH BINARY LOGS");
    // The server keeps a file that someone reads.
    const readers = "SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'";
    for (const [id] of await query<number[]>(connection, readers)) await connection.query("KILL ?", [id]);
    const newest = (await query<string[]>(connection, "SHOW BINARY LOGS")).at(-1)?.[0];
    for (let left = 2; left > 1 && !isOver(); await sleep(20)) {
      await connection.query("PURGE BINARY LOGS TO ?", [newest]);
      left = (await query(connection, "SHOW BINARY LOGS")).length;
    }
  },
  readFolder,
};

function readFolder<T>(dir: string, sql: string) {
  const socketPath = join(dir, "socket");
  const options = [
    ...[`datadir=${dir}`, `socket=${socketPath}`, "user=root", "skip-grant-tables", "skip-log-bin", "mysqlx=OFF"],
    ...["tls-version=", "auto-generate-certs=OFF", "caching-sha2-password-auto-generate-rsa-keys=OFF"],
    ...["sha256-password-auto-generate-rsa-keys=OFF", "gtid-mode=ON", "enforce-gtid-consistency=ON"],
  ];
  const server = startProgram("mysqld", ["--no-defaults", ...options.map((it) => `--${it}`)]);
  return whileRunning(server, "SIGKILL", async () => {
    const connection = await createConnection({ socketPath, user: "root" });
    try {
      const [[position = ""] = []] = await query<string[]>(connection, "SELECT @@global.gtid_executed");
      return { rows: await query<T>(connection, sql), position: `${GtidSet.parse(position)}` };
    } finally {
      connection.destroy();
    }
  });
}
