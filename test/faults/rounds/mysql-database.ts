import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { ResultSetHeader } from "mysql2/promise";
import { connectMysql } from "../../../infra/connect/database-connection.ts";
import { findLogin, requireDatabase } from "../../../infra/connect/database-login.ts";
import { poll } from "../../../infra/stack/poll.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { readHead } from "../../../shared/repository/timeline.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { recordedPort } from "../../../workers/hosts/local/member-port.ts";
import { LEDGER, query } from "../checks/copies.ts";
import type { Row } from "../checks/rows.ts";
import type { Rig } from "../rig/rig.ts";
import type { StorageName } from "../rig/site.ts";
import { DATABASE, openSite } from "../rig/site.ts";
import { writersOf } from "../rig/writers.ts";

export type MysqlDatabase = Awaited<ReturnType<typeof startMysql>>;

/** A backup that was restored once and found right. */
export interface ProvenBackup {
  name: string;
  folder: string;
  rows: Row[];
  keys: string[];
  /** No binlog has been purged since, so it rolls forward to the present. */
  leadsToPresent: boolean;
}

/** More than ever gather between two rounds of pruning. */
export const KEEP_ALL = 100;
const WRITER = { user: "writer", password: "writer-password" };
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

/** A MySQL with writers and a binlog archive, which serves one round after another. */
export async function startMysql(rig: Rig, namespace: string, storage: StorageName) {
  const { kube, hosts } = rig;
  const site = await openSite(rig, namespace, "mysql", storage);
  const volumeSpec = { persistentVolumeClaim: { resources: { requests: { storage: "2G" } } } };
  await site.create(pxcClusterKind, DATABASE, {
    allowUnsafeConfigurations: true,
    pxc: { size: 1, image: "percona/percona-xtradb-cluster:8.4", volumeSpec },
    backup: { storages: { main: site.block }, pitr: { enabled: true, storageName: "main", timeBetweenUploads: 4 } },
  });
  await site.create(backupPolicyKind, DATABASE, {
    targetRef: { kind: pxcClusterKind.kind, name: DATABASE },
    retention: { keep: KEEP_ALL, includeManual: true },
  });
  const signIn = async () => connectMysql(await findLogin(kube, hosts, await requireDatabase(kube, site.id(DATABASE))));
  const root = await poll(`${namespace} to answer`, signIn, { intervalMs: 500 });
  await root.query(SCHEMA).finally(() => root.destroy());

  const connect = () => connectMysql({ host: "127.0.0.1", port: recordedPort(site.volume), ...WRITER });
  const ask = <T>(sql: string) =>
    poll(`${namespace} to answer`, async () => {
      const connection = await connect();
      return query<T>(connection, sql).finally(() => connection.destroy());
    });
  const writers = writersOf(async () => {
    const connection = await connect();
    const [[server = ""] = []] = await query<string[]>(connection, "SELECT @@server_uuid");
    const append = async (token: string) =>
      Number((await connection.query<ResultSetHeader[]>(APPEND, [token]))[0][1]?.insertId);
    return { server, append, close: () => connection.destroy() };
  });

  async function position() {
    const [[server = "", executed = ""] = []] = await ask<string[]>("SELECT @@server_uuid, @@global.gtid_executed");
    return { server, executed: GtidSet.parse(executed) };
  }

  const database = {
    site,
    writers,
    connect,
    ask,
    position,
    /** What the last round left, as it was checked. */
    rows: [] as Row[],
    /** Oldest first. */
    backups: [] as ProvenBackup[],
    /** The archive may lack a commit of this round. */
    hasGap: false,
    read: () => ask<Row>(LEDGER),

    /** The id of the server that last started on the data folder, if one has. */
    serverOnDisk() {
      try {
        return /server-uuid=(\S+)/.exec(readFileSync(join(site.volume, "data/auto.cnf"), "utf8"))?.[1];
      } catch {
        return undefined;
      }
    },

    /** Waits until the archive holds all that has been committed so far. */
    async archived() {
      const [{ server, executed }, now] = [await position(), Date.now()];
      const holdsIt = async () => {
        const head = await readHead(site.store, server);
        return head?.position.contains(executed) && Date.parse(head.completeUntil ?? "") >= now;
      };
      await poll(`the archive to reach ${executed}`, holdsIt, { intervalMs: 500 });
    },

    noteGap() {
      database.hasGap = true;
      for (const backup of database.backups) backup.leadsToPresent = false;
    },

    async close() {
      await writers.stop();
      await kube.delete(pxcClusterKind, site.id(DATABASE));
      await site.close();
    },
  };
  return database;
}
