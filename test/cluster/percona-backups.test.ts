import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { openBackup } from "../../shared/repository/stored-backup.ts";
import type { ObjectStore } from "../../shared/storage/object-store.ts";
import { joined } from "../support/bytes.ts";
import { type Ledger, openLedger } from "../support/ledger.ts";
import { archivingTo } from "../support/operations.ts";
import { compressedChunks, filesOf, putAsXbcloud, splitStream } from "../support/percona-layout.ts";
import { story } from "../support/story.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { S3 } from "./support/node/layout.ts";

const NAME = "db-2026-03-01-12:00:00-full";
const claimKind = { apiVersion: "v1", kind: "PersistentVolumeClaim", plural: "persistentvolumeclaims" };

let world: ClusterWorld;
let stores: Record<"s3" | "azure", ObjectStore>;
let operations: ReturnType<typeof clusterOperations>;
let ledger: Ledger;
/** What mariadb-backup wrote, and the entries that it holds. */
let stream: Buffer;
let inBackup: Awaited<ReturnType<Ledger["markSecond"]>>;
const sourceIn = (type: "s3" | "azure") => ({
  destination: `${type}://${world.namespace}/${NAME}`,
  ...world.storages[type],
});

beforeAll(async () => {
  world = await startClusterWorld();
  stores = { s3: await world.openStore("s3"), azure: await world.openStore("azure") };
  const env = [
    { name: "AWS_ACCESS_KEY_ID", value: S3.accessKeyId },
    { name: "AWS_SECRET_ACCESS_KEY", value: S3.secretAccessKey },
    { name: "AWS_EC2_METADATA_DISABLED", value: "true" },
  ];
  const own = { type: "s3", s3: { ...world.storages.s3.s3, credentialsSecret: undefined }, containerOptions: { env } };
  const backup = { ...archivingTo("s3").backup, storages: { own } };
  await world.createGalera("db", { backup, unsafeFlags: { pxcSize: true }, pxc: { size: 1 } });
  // With "-restore-2", the longest name that an object may have. They differ only at the end.
  operations = clusterOperations(world, "db", "n".repeat(243));
  ledger = await openLedger(() => world.connect("db", 0));
  await ledger.add();
  inBackup = await ledger.markSecond();
});

afterAll(async () => {
  for (const store of Object.values(stores ?? {})) store.close();
  await world?.stop();
});

const step = story("backups in each of Percona's layouts restore");

step("a storage without a Secret takes a backup, with the task's own identity", async () => {
  const { folder } = await operations.backUp("own");

  stream = await joined((await openBackup(stores.s3, folder)).read());
  expect(Object.keys(filesOf(stream)).join()).toContain("shop/orders.frm");
});

step("xbcloud's chunks on S3 are refused while one is missing, and then restore and roll forward", async () => {
  const keys = await putAsXbcloud(stores.s3, NAME, splitStream(stream));
  const galera = await ledger.sql("SHOW STATUS LIKE 'wsrep_cluster_state_uuid'");
  const sstInfo = Buffer.from(`[sst]\ngalera-gtid=${(galera as string[][])[0][1]}:9\n`);
  await putAsXbcloud(stores.s3, `${NAME}.sst_info`, compressedChunks({ sst_info: sstInfo }, "zst"));
  await ledger.add();
  const drop = await ledger.markStatement("DROP TABLE shop.orders");
  const request = { backupSource: sourceIn("s3"), pitr: { type: "transaction", gtid: drop.gtid } };
  const key = keys.find((name) => name.includes("shop/orders.frm")) ?? "";
  const chunk = await stores.s3.get(key);
  await stores.s3.delete([key]);
  expect(await operations.refused(request)).toMatch(/orders\.frm\.0{20} is missing.*not touched/s);

  await stores.s3.put(key, chunk);
  await operations.restore(request);

  await ledger.expectRewoundTo(drop.entries);
  expect(await ledger.sql("SELECT COUNT(*) FROM shop.orders")).toEqual([[2]]);
});

step("a backup without a list of its chunks is refused when a whole file is gone", async () => {
  const chunks = await putAsXbcloud(stores.azure, NAME, splitStream(stream), { list: false });
  // A table that was made since the last checkpoint is stored as NAME.new, so this takes an old one's file.
  const lost = chunks.filter((key) => /mysql\/transaction_registry\.ibd|shop\/counter\.frm/.test(key));
  await stores.azure.delete(lost);

  expect(await operations.refused({ backupSource: sourceIn("azure") })).toMatch(
    /counter\.frm is missing, mysql\.transaction_registry .*not touched/s,
  );
  await stores.azure.delete(chunks);
});

step("chunks on Azure that are compressed with lz4 restore", async () => {
  await putAsXbcloud(stores.azure, NAME, compressedChunks(filesOf(stream), "lz4"), { list: false });

  await operations.restore({ backupSource: sourceIn("azure") });

  await ledger.expectRewoundTo(inBackup.entries);
});

step("xtrabackup.stream on a claim restores", async () => {
  await ledger.add();
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  await world.kube.create(claimKind, { metadata: world.id("xb-old"), spec });
  await world.waitFor("the claim to be bound", async () =>
    (await world.kubectl("get", "pvc", "xb-old")).includes("Bound"),
  );
  const folder = await world.volumeFolder("xb-old");
  writeFileSync(join(folder, "xtrabackup.stream"), stream);
  writeFileSync(join(folder, "md5sum.txt"), `${createHash("md5").update(stream).digest("hex")}  xtrabackup.stream\n`);

  await operations.restore({ backupSource: { destination: "pvc/xb-old" } });

  await ledger.expectRewoundTo(inBackup.entries);
});
