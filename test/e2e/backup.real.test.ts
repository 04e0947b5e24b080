import { execFileSync } from "node:child_process";
import { appendFileSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { findCondition } from "../../shared/kube/conditions.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { killAgents } from "../support/agents.ts";
import { type Ledger, openLedger, rows } from "../support/ledger.ts";
import { archivingTo, keysOf, operationsOn } from "../support/operations.ts";
import { programs } from "../support/programs.ts";
import { withStockMysql } from "../support/stock-mysql.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;
let ledger: Ledger;
let operations: ReturnType<typeof operationsOn>;
let spare: typeof operations;

beforeAll(async () => {
  world = await startWorld();
  const { s3 } = world.storages.s3;
  const storages = {
    locked: { type: "s3", s3: { ...s3, credentialsSecret: "absent" } },
    nested: { type: "s3", s3: { ...s3, bucket: `${s3.bucket}/team/` } },
  };
  await Promise.all(["db", "spare"].map((name) => world.createMysql(name, { backup: { storages, backoffLimit: 0 } })));
  spare = operationsOn(world, "spare");
  operations = operationsOn(world, "db");
  ledger = await openLedger(() => world.mysql("db"));
  await ledger.add();
});

afterAll(() => world?.stop());

const workFolder = () => readdirSync(join(world.home, "volumes", world.namespace, "mysql/db/work"));

test.each([
  [{ pxcCluster: "nope" }, /"nope" was not found.*spec\.pxcCluster/],
  [{ storageName: "tape" }, /"tape" was not found.*one of: .*azure/],
  [{ storageName: "locked" }, /Secret "absent"/],
])("a backup with %j fails and names the cause", async (spec, cause) => {
  const { status } = await spare.backupEnded(await spare.startBackup("s3", spec), "Failed");

  expect(status?.error).toMatch(cause);
  expect(findCondition(status?.conditions, "Complete")?.message).toMatch(cause);
});

const step = story("backups of one database fail cleanly, open with stock tools, and tell of gaps");

step("a table that a clone would empty is refused by name, and nothing is left behind", async () => {
  await ledger.sql("INSTALL PLUGIN example SONAME 'ha_example.so'; CREATE TABLE shop.legacy (id INT) ENGINE = EXAMPLE");
  const { status } = await operations.backupEnded(await operations.startBackup("s3"), "Failed");
  await ledger.sql("DROP TABLE shop.legacy; UNINSTALL PLUGIN example");

  expect(status?.error).toContain("shop.legacy (EXAMPLE)");
  expect(await keysOf(world.stores.s3)).toEqual([]);
});

step("a backup that is deleted or killed midway leaves no part and no scratch copy", async () => {
  await ledger.sql(`CREATE TABLE shop.filler (id INT PRIMARY KEY, body LONGBLOB); SET sql_log_bin = 0;
    INSERT INTO shop.filler WITH RECURSIVE seq (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM seq WHERE id < 150) SELECT id, REPEAT(RANDOM_BYTES(1000), 1000) FROM seq`);
  const uploading = (storage: "s3" | "azure") =>
    poll("a part", async () => (await keysOf(world.stores[storage])).some((key) => key.includes("/part-")), {
      intervalMs: 20,
    });

  const deleted = await operations.startBackup("s3");
  await uploading("s3");
  await world.kube.delete(pxcBackupKind, world.id(deleted));
  await poll("the backup to go", async () => !(await world.kube.get(pxcBackupKind, world.id(deleted))));
  expect(await keysOf(world.stores.s3)).toEqual([]);

  const killed = await operations.startBackup("azure");
  await uploading("azure");
  expect(killAgents(world.home)).toBe(1);
  expect((await operations.backupEnded(killed, "Failed")).status?.error).toContain("SIGKILL");
  expect(await keysOf(world.stores.azure)).toEqual([]);
  expect(workFolder()).toEqual([]);
  await ledger.sql("SET sql_log_bin = 0; DROP TABLE shop.filler");
});

step("backups made together keep apart, and one opens with stock zstd and tar alone", async () => {
  ledger.start();
  const names = await Promise.all([operations.startBackup("nested"), operations.startBackup("nested")]);
  const [first, second] = await Promise.all(names.map((name) => operations.backupEnded(name)));
  await ledger.stop();

  expect(first.status?.destination).not.toBe(second.status?.destination);
  expect(first.status).toMatchObject({
    destination: expect.stringMatching(
      new RegExp(`^s3://${world.bucket}/team/db-\\d{4}-\\d\\d-\\d\\d-\\d\\d:\\d\\d:\\d\\d(-\\w{8})?-full$`),
    ),
    storageName: "nested",
    storage_type: "s3",
    s3: { credentialsSecret: "s3-credentials" },
    verifyTLS: true,
    completed: expect.any(String),
  });

  const folder = first.status?.destination?.replace(`s3://${world.bucket}/`, "");
  const [joined, tar, data] = ["joined.zst", "joined.tar", "opened"].map((name) => join(world.home, name));
  for (const key of await keysOf(world.stores.s3, `${folder}/part-`))
    if (key.endsWith(".zst")) appendFileSync(joined, await world.stores.s3.get(key));
  mkdirSync(data);
  execFileSync(join(programs.toolsBin, "zstd"), ["-q", "-d", joined, "-o", tar]);
  execFileSync("tar", ["-xf", tar, "-C", data]);
  const { position } = JSON.parse((await world.stores.s3.get(`${folder}/manifest.json`)).toString());
  const live = await ledger.read();

  await withStockMysql(data, async (connection) => {
    const entries = await rows(connection, "SELECT n, token FROM shop.ledger ORDER BY n");
    expect(entries.length).toBeGreaterThan(5);
    expect(entries).toEqual(live.slice(0, entries.length));
    expect(await rows(connection, "SELECT n, @@global.gtid_executed FROM shop.counter")).toEqual([
      [entries.length, position],
    ]);
  });
});

step("binlogs purged before they were archived are a gap on older backups only", async () => {
  const setArchiving = (enabled: boolean) =>
    world.patch(pxcClusterKind, "db", { spec: { backup: { pitr: { ...archivingTo("s3").backup.pitr, enabled } } } });
  await setArchiving(true);
  const older = await operations.backUp("s3");
  await ledger.add();
  await operations.restorableTo(older.name, (await ledger.markSecond()).at);

  await setArchiving(false);
  await poll(
    "the archiver to stop",
    async () =>
      (await ledger.sql("SELECT 1 FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'")).length === 0,
  );
  const lost = await ledger.markStatement("DROP TABLE shop.orders");
  await ledger.sql("FLUSH BINARY LOGS");
  await ledger.sql("PURGE BINARY LOGS TO ?", [(await ledger.sql("SHOW BINARY LOG STATUS"))[0][0]]);
  await setArchiving(true);
  const newer = await operations.backUp("s3");
  await ledger.add();
  const point = await ledger.markSecond();

  const { status } = await operations.restorableTo(newer.name, point.at);
  expect(findCondition(status?.conditions, "PITRReady")?.status).toBe("True");
  const broken = (await world.get(pxcBackupKind, older.name)).status;
  expect(findCondition(broken?.conditions, "PITRReady")).toMatchObject({
    status: "False",
    message: expect.stringContaining(lost.gtid),
  });
  expect(Date.parse(broken?.latestRestorableTime ?? "1970")).toBeLessThan(point.at);

  const comments = await operations.restore(
    { backupName: older.name, pitr: { type: "latest" } },
    { "percona.com/unsafe-pitr": "true" },
  );
  expect(comments).toContain(`Left out: ${lost.gtid}`);
  await ledger.expectEveryCommit();
  expect(await ledger.sql("SELECT COUNT(*) FROM shop.orders")).toEqual([[2]]);
});

step(
  "a deleted cluster that an unknown finalizer of Percona's holds keeps serving, and says how to release it",
  async () => {
    await world.patch(pxcClusterKind, "db", { metadata: { finalizers: ["percona.com/delete-something-new"] } });
    await world.kube.delete(pxcClusterKind, world.id("db"));

    const warning = await poll("a warning", async () =>
      (await world.events(pxcClusterKind, "db")).find(({ reason }) => reason === "DeletionHeld"),
    );
    expect(warning.message).toMatch(/delete-something-new.*metadata\.finalizers/);
    await ledger.expectEveryCommit();
  },
);
