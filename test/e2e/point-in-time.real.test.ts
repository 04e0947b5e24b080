import { afterAll, beforeAll, expect } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { pxcRestoreKind } from "../../shared/resources/operations/restore.ts";
import { type Ledger, openLedger } from "../support/ledger.ts";
import { archivingTo, operationsOn } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

// The other scenarios archive to S3, so this one keeps everything in Azure.
let world: World;
let ledger: Ledger;
let operations: ReturnType<typeof operationsOn>;
let backupName: string;
let beforeDrop: Awaited<ReturnType<Ledger["markSecond"]>>;
let drop: Awaited<ReturnType<Ledger["markStatement"]>>;
let bulk: unknown;
const bulkDigest = () => ledger.sql("SELECT COUNT(*), SUM(LENGTH(body)), SUM(CRC32(body)) FROM shop.bulk");
const orders = () => ledger.sql("SELECT * FROM shop.orders ORDER BY id");
const ORDERS = [
  [1, "tea", 7],
  [2, "jam", 7],
];

beforeAll(async () => {
  world = await startWorld();
  await world.createMysql("db", archivingTo("azure"));
  operations = operationsOn(world, "db");
  ledger = await openLedger(() => world.mysql("db"));
  ledger.start();
  await ledger.grow();
  backupName = (await operations.backUp("azure")).name;

  await ledger.sql(
    "ALTER TABLE shop.orders ADD price INT DEFAULT 7; CREATE TABLE shop.bulk (id INT PRIMARY KEY, body LONGBLOB)",
  );
  // One transaction of 100 MB, with a row larger than a protocol packet.
  await ledger.sql(`BEGIN; INSERT INTO shop.bulk VALUES (0, REPEAT(RANDOM_BYTES(1000), 20000));
    INSERT INTO shop.bulk WITH RECURSIVE seq (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM seq WHERE id < 800)
      SELECT id, REPEAT(CONCAT(RANDOM_BYTES(1000), RANDOM_BYTES(1000), RANDOM_BYTES(1000), RANDOM_BYTES(1000)), 25) FROM seq; COMMIT`);
  bulk = await bulkDigest();
  await ledger.sql("FLUSH BINARY LOGS");
  await ledger.grow();

  const connection = await world.mysql("db");
  await connection.query("SHUTDOWN");
  await poll("the server to stop", () =>
    connection.query("SELECT 1").then(
      () => false,
      () => true,
    ),
  );
  await ledger.grow();

  beforeDrop = await ledger.markSecond();
  await ledger.grow();
  drop = await ledger.markStatement("DROP TABLE shop.orders");
  await ledger.grow();
}, 600_000);

afterAll(async () => {
  await ledger?.stop();
  await world?.stop();
});

const step = story("one eventful history is restored in each of the four ways");

step("skip leaves out the drop and keeps every other commit, up to the moment of the stop", async () => {
  const name = await operations.startRestore({ backupName, pitr: { type: "skip", gtid: drop.gtid } });
  const { status } = await operations.restoreEnded(name);
  await ledger.grow();
  await ledger.stop();

  await ledger.expectEveryCommit();
  expect(await orders()).toEqual(ORDERS);
  expect(await bulkDigest()).toEqual(bulk);
  expect(Number((bulk as string[][])[0][1])).toBe(100_000_000);
  expect(status?.comments).toContain(`Left out: ${drop.gtid}`);
  expect(status?.completed).toBeDefined();
  const reasons = (await world.events(pxcRestoreKind, name)).map(({ reason }) => reason);
  expect(reasons).toEqual(
    expect.arrayContaining(["Starting", "Stage", "StoppingCluster", "Swap", "StartingCluster", "Succeeded"]),
  );
});

step("latest follows the new timeline, and loses no commit made during the staging", async () => {
  ledger.start();
  await operations.restore({ backupName, pitr: { type: "latest" } });
  await ledger.stop();

  await ledger.expectEveryCommit();
  expect(await orders()).toEqual(ORDERS);
});

step("date stops before the first commit of that second, on the abandoned timeline", async () => {
  await operations.restore({ backupName, pitr: { type: "date", date: beforeDrop.date } });

  await ledger.expectRewoundTo(beforeDrop.entries);
  expect(await orders()).toEqual(ORDERS);
  expect(await bulkDigest()).toEqual(bulk);
});

step("transaction stops just before that one, between commits of one second", async () => {
  await operations.restore({ backupName, pitr: { type: "transaction", gtid: drop.gtid } });

  await ledger.expectRewoundTo(drop.entries);
  expect(await orders()).toEqual(ORDERS);
});
