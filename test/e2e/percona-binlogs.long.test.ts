import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { type Ledger, openLedger } from "../support/ledger.ts";
import { operationsOn } from "../support/operations.ts";
import { putAsCollector } from "../support/percona-layout.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;
let ledger: Ledger;
let operations: ReturnType<typeof operationsOn>;
let backupName: string;
let beforeDrop: Awaited<ReturnType<Ledger["markSecond"]>>;
let drop: Awaited<ReturnType<Ledger["markStatement"]>>;
const collected: { key: string; gtids: string }[] = [];
const value = async (sql: string, values: unknown[] = []) =>
  String(((await ledger.sql(sql, values)) as unknown[][])[0][0]);
const request = (storageName: string, pitr: object) => ({
  backupName,
  pitr: { ...pitr, backupSource: { storageName } },
});

let uploaded = "";

/** One round of Percona's collector. S3 gets the older form of name, and Azure the newer. */
async function collect() {
  const [[name]] = (await ledger.sql("SHOW BINARY LOG STATUS")) as string[][];
  await ledger.sql("FLUSH BINARY LOGS");
  const gtids = await value("SELECT GTID_SUBTRACT(@@global.gtid_executed, ?)", [uploaded]);
  uploaded = await value("SELECT @@global.gtid_executed");
  const binlog = readFileSync(join(dirname(await value("SELECT @@log_bin_basename")), name));
  collected.push({ key: await putAsCollector(world.stores.s3, binlog, gtids), gtids });
  await putAsCollector(world.stores.azure, binlog, gtids, name.split(".")[1]);
}

beforeAll(async () => {
  world = await startWorld();
  await world.createMysql("db");
  operations = operationsOn(world, "db");
  ledger = await openLedger(() => world.mysql("db"));
  await collect();
  await ledger.add();
  backupName = (await operations.backUp("s3")).name;
  // Several files start within one second, where their names do not tell their order.
  for (let round = 0; round < 6; round++) {
    await ledger.add(2);
    await collect();
  }
  await ledger.add();
  beforeDrop = await ledger.markSecond();
  await ledger.add();
  drop = await ledger.markStatement("DROP TABLE shop.orders");
  await ledger.add();
  await collect();
}, 600_000);

afterAll(async () => {
  await ledger?.stop();
  await world?.stop();
});

const step = story("the binlogs of Percona's collector restore to a point in time");

step("a missing binlog is refused with the transactions that it held, and the database is not touched", async () => {
  const { key, gtids } = collected[3];
  const binlog = await world.stores.s3.get(key);
  await world.stores.s3.delete([key]);

  const comments = await operations.refused(request("s3", { type: "date", date: beforeDrop.date }));

  expect(comments).toContain(`transactions ${gtids} are missing`);
  expect(comments).toContain("The database was not touched.");
  await world.stores.s3.put(key, binlog);
  await ledger.expectEveryCommit();
});

step(
  "latest is refused when the newest binlog is gone, or when the database is further than the collector",
  async () => {
    const { key, gtids } = collected.at(-1) ?? expect.unreachable();
    const binlog = await world.stores.s3.get(key);
    await world.stores.s3.delete([key, `${key}-gtid-set`]);
    expect(await operations.refused(request("s3", { type: "latest" }))).toContain(`transactions ${gtids} are missing`);

    await world.stores.s3.put(`last-binlog-set-${gtids.split(":")[0]}`, Buffer.from(collected.at(-2)?.gtids ?? ""));
    const missing = `has also committed ${gtids}, which the archive lacks`;

    expect(await operations.refused(request("s3", { type: "latest" }))).toMatch(new RegExp(`${missing}.*not touched`));
    await world.patch(pxcClusterKind, "db", { spec: { pause: true } });
    await world.waitFor(pxcClusterKind, "db", ({ status }) => status?.state === "paused");
    expect(await operations.refused(request("s3", { type: "latest" }))).toMatch(
      new RegExp(`${missing}.*has its old data`),
    );

    await world.patch(pxcClusterKind, "db", { spec: { pause: false } });
    await ledger.expectEveryCommit();
    const accepted = await operations.restore(request("s3", { type: "latest" }), { "percona.com/unsafe-pitr": "true" });
    expect(accepted).toContain(`had also committed ${gtids}, which the archive lacks`);
    await putAsCollector(world.stores.s3, binlog, gtids);
  },
);

step("binlogs under the newer names replay to a GTID", async () => {
  await operations.restore(request("azure", { type: "transaction", gtid: drop.gtid }));

  await ledger.expectRewoundTo(drop.entries);
  expect(await value("SELECT COUNT(*) FROM shop.orders")).toBe("2");
});

step("latest is refused once the collector has gone on with the history that a restore began", async () => {
  uploaded = await value("SELECT @@global.gtid_executed");
  await ledger.add();
  await collect();

  expect(await operations.refused(request("s3", { type: "latest" }))).toMatch(
    /binlogs of another history.*Give a date/,
  );
});

step("binlogs under the older names replay to a date, on the history that was live then", async () => {
  await operations.restore(request("s3", { type: "date", date: beforeDrop.date }));

  await ledger.expectRewoundTo(beforeDrop.entries);
});
