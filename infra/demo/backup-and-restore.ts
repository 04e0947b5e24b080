import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Connection, RowDataPacket } from "mysql2/promise";
import { formatTime } from "../../shared/format.ts";
import { type Backup, pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { pxcRestoreKind, type Restore } from "../../shared/resources/operations/restore.ts";
import { connectMysql } from "../connect/database-connection.ts";
import { compare, type Progress, type Stage } from "./stage.ts";

const CLUSTER = "cluster1";
const STORAGES = ["s3", "azure"];
const ORDERS = 100_000;

/** Backs up under writes, drops a table, and restores to just before the drop from each backup. */
export async function playBackupAndRestore(stage: Stage): Promise<void> {
  stage.say(`Loading ${ORDERS} orders into MySQL cluster ${CLUSTER}`);
  await withShop(stage, loadOrders);

  for (const storageName of STORAGES) {
    stage.say(`Backing up to ${storageName} while a client writes`);
    const writes = await withShop(stage, (shop) => writeDuring(shop, () => backUp(stage, storageName)));
    stage.say(`  ${writes} transactions were committed meanwhile`);
  }

  const { expected, target } = await withShop(stage, (shop) => haveAccident(stage, shop));
  for (const storageName of STORAGES) await awaitArchive(stage, `to-${storageName}`, target);

  for (const [index, storageName] of STORAGES.entries()) {
    if (index > 0) {
      stage.say("Dropping the table once more");
      await withShop(stage, (shop) => shop.query("DROP TABLE shop.orders"));
    }
    stage.say(`Restoring to ${formatTime(target)}, just before the accident, from the ${storageName} backup`);
    await restore(stage, storageName, target);
    compare(stage, await withShop(stage, describeOrders), expected);
  }
}

async function withShop<T>(stage: Stage, use: (shop: Connection) => Promise<T>): Promise<T> {
  const shop = await connectMysql(await stage.login(CLUSTER));
  try {
    return await use(shop);
  } finally {
    shop.destroy();
  }
}

async function loadOrders(shop: Connection): Promise<void> {
  await shop.query(`
    CREATE DATABASE shop;
    CREATE TABLE shop.orders (id INT AUTO_INCREMENT PRIMARY KEY, cents INT NOT NULL, note CHAR(64) NOT NULL);
    SET SESSION cte_max_recursion_depth = ${ORDERS};
    INSERT INTO shop.orders (cents, note)
      WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${ORDERS})
      SELECT i % 9973, SHA2(i, 256) FROM n`);
}

/** Commits one transaction after another until `work` ends, and returns how many. */
async function writeDuring(shop: Connection, work: () => Promise<unknown>): Promise<number> {
  const ended = new AbortController();
  let count = 0;
  const write = async (): Promise<void> => {
    for (; !ended.signal.aborted; await sleep(10)) await placeOrder(shop, ++count);
  };
  await Promise.all([write(), work().finally(() => ended.abort())]);
  return count;
}

function placeOrder(shop: Connection, cents: number): Promise<unknown> {
  return shop.query(
    `BEGIN;
     INSERT INTO shop.orders (cents, note) VALUES (?, UUID());
     UPDATE shop.orders SET cents = cents + 1 WHERE id = ?;
     COMMIT`,
    [cents, cents],
  );
}

async function backUp(stage: Stage, storageName: string): Promise<void> {
  await stage.create(pxcBackupKind, `to-${storageName}`, { pxcCluster: CLUSTER, storageName });
  await stage.follow(pxcBackupKind, `to-${storageName}`, backupProgress);
}

/** Returns the data as it was before the accident, and a time that lies between the two. */
async function haveAccident(stage: Stage, shop: Connection): Promise<{ expected: string; target: Date }> {
  stage.say("Placing 100 more orders, which no backup holds");
  for (let cents = 1; cents <= 100; cents++) await placeOrder(shop, cents);
  const expected = await describeOrders(shop);
  // A restore's date has whole seconds and is exclusive, so the accident waits for a second of its own.
  const target = new Date((Math.floor(Date.now() / 1000) + 1) * 1000);
  await sleep(target.getTime() - Date.now() + 50);
  stage.say(`The accident: DROP TABLE shop.orders, which had ${expected}`);
  await shop.query("DROP TABLE shop.orders");
  return { expected, target };
}

function awaitArchive(stage: Stage, backupName: string, target: Date): Promise<unknown> {
  return stage.follow(pxcBackupKind, backupName, ({ status }) => {
    const until = new Date(status?.latestRestorableTime ?? 0);
    return until >= target ? { text: `restorable up to ${formatTime(until)}`, end: "succeeded" } : { text: "" };
  });
}

async function restore(stage: Stage, storageName: string, target: Date): Promise<void> {
  const pitr = { type: "date", date: formatTime(target).replace(" UTC", "") };
  const name = `from-${storageName}`;
  await stage.create(pxcRestoreKind, name, { pxcCluster: CLUSTER, backupName: `to-${storageName}`, pitr });
  await stage.follow(pxcRestoreKind, name, restoreProgress);
}

async function describeOrders(shop: Connection): Promise<string> {
  const [rows] = await shop.query<RowDataPacket[]>("SELECT id, cents, note FROM shop.orders ORDER BY id");
  return `${rows.length} rows, SHA-256 ${createHash("sha256").update(JSON.stringify(rows)).digest("hex").slice(0, 16)}`;
}

export function backupProgress({ status }: Backup): Progress {
  if (status?.state === "Succeeded") return { text: `Succeeded, in ${status.destination}`, end: "succeeded" };
  if (status?.state === "Failed") return { text: status.error ?? "", end: "failed" };
  return { text: [status?.state, status?.error].filter(Boolean).join(": ") };
}

export function restoreProgress({ status }: Restore): Progress {
  if (status?.state === "Failed") return { text: status.comments ?? "", end: "failed" };
  return { text: status?.state ?? "", end: status?.state === "Succeeded" ? "succeeded" : undefined };
}
