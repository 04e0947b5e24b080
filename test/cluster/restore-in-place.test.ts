import { afterAll, beforeAll, expect } from "vitest";
import { openLedger } from "../support/ledger.ts";
import { archivingTo } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";

let world: ClusterWorld;

beforeAll(async () => {
  world = await startClusterWorld();
  const persistentVolumeClaim = { storageClassName: "sized", resources: { requests: { storage: "400Mi" } } };
  await world.createGalera("db", {
    ...archivingTo("s3"),
    unsafeFlags: { pxcSize: true },
    pxc: { size: 1, volumeSpec: { persistentVolumeClaim } },
  });
});

afterAll(() => world?.stop());

const step = story("a small volume is restored in place");

step(
  "a volume with no room to stage is restored in place, from a verified backup, and a failure leaves its data",
  async () => {
    const operations = clusterOperations(world, "db");
    const ledger = await openLedger(() => world.connect("db", 0));
    await ledger.sql(
      "CREATE TABLE shop.filler (id INT PRIMARY KEY, body LONGBLOB); INSERT INTO shop.filler SELECT seq, REPEAT('x', 1000000) FROM shop.seq_1_to_70",
    );
    const { name: backupName, folder } = await operations.backUp("s3");
    await ledger.add();
    const drop = await ledger.markStatement("DROP TABLE shop.orders");
    await ledger.add();
    const request = { backupName, pitr: { type: "transaction", gtid: drop.gtid } };

    const store = await world.openStore("s3");
    const key = `${folder}/part-000002.zst`;
    const part = await store.get(key);
    await store.put(key, Buffer.from(part).fill(7, 40, 44));
    expect(await operations.refused(request)).toMatch(/part-000002\.zst.*checksum.*not touched/s);
    await ledger.expectEveryCommit();

    await store.put(key, part);
    store.close();

    // Without its table, the row that follows cannot be replayed, and by then the old files have made room.
    const create = await ledger.markStatement("CREATE TABLE shop.later (id INT PRIMARY KEY)");
    await ledger.sql("INSERT INTO shop.later VALUES (1)");
    await (await world.connect("db", 0)).query(
      "SET sql_log_bin = 0, wsrep_on = OFF; INSERT INTO shop.later VALUES (2)",
    );
    expect(await operations.refused({ backupName, pitr: { type: "skip", gtid: create.gtid } })).toMatch(
      /later.*rolled back, and the database has its old data/s,
    );
    await ledger.expectEveryCommit();
    expect(await ledger.sql("SELECT id FROM shop.later")).toEqual([[1], [2]]);

    expect(await operations.restore(request)).toMatch(/no room to stage.*in place.*in safety backup/);
    await ledger.expectRewoundTo(drop.entries);
    expect(await ledger.sql("SELECT COUNT(*) FROM shop.orders UNION ALL SELECT COUNT(*) FROM shop.filler")).toEqual([
      [2],
      [70],
    ]);
  },
);

step("a table outside the data folder, which no restore would bring back, fails the backup", async () => {
  const operations = clusterOperations(world, "db", "outside");
  await (await world.connect("db", 0)).query(
    "CREATE TABLE shop.outside (id INT PRIMARY KEY) DATA DIRECTORY = '/tmp/elsewhere'",
  );

  const { status } = await operations.backupEnded(await operations.startBackup("s3"), "Failed");
  expect(status?.error).toContain("/tmp/elsewhere/shop/outside.ibd");
});
