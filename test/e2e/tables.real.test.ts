import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Connection } from "mysql2/promise";
import { afterAll, beforeAll, expect, vi } from "vitest";
import { parseTarget } from "../../shared/recovery/target.ts";
import { UNSAFE_PITR } from "../../shared/resources/annotations.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { storageFromSpec } from "../../shared/storage/storage-from-spec.ts";
import { checkTables } from "../../workers/agent/engines/mysql/drill/check-tables.ts";
import { mysqlEngine } from "../../workers/agent/engines/mysql/mysql-engine.ts";
import { findInstallation } from "../../workers/agent/engines/mysql/server/installation.ts";
import { withPrivateServer } from "../../workers/agent/engines/mysql/server/private-server.ts";
import { restoreInto } from "../../workers/agent/restore/restore-into.ts";
import { killAgents } from "../support/agents.ts";
import {
  AWKWARD,
  AWKWARD_RESTORED,
  createAwkwardTables,
  createManyRows,
  readAwkward,
} from "../support/awkward-tables.ts";
import { type Ledger, openLedger, rows, watchClient } from "../support/ledger.ts";
import { archivingTo, operationsOn } from "../support/operations.ts";
import { programs } from "../support/programs.ts";
import { withStockMysql } from "../support/stock-mysql.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

// One database and one history.
let world: World;
let ledger: Ledger;
let db: Connection;
let operations: ReturnType<typeof operationsOn>;
let backup: Awaited<ReturnType<typeof operations.backUp>>;
let drop: Awaited<ReturnType<Ledger["markStatement"]>>;
let awkward: string[][];
let count = 0;

beforeAll(async () => {
  world = await startWorld();
  await world.createMysql("db", archivingTo("s3"));
  operations = operationsOn(world, "db");
  ledger = await openLedger(() => world.mysql("db"));
  db = await world.mysql("db");
  await createAwkwardTables(db);
  await createManyRows(db);
  await db.query("CREATE TABLE keyless (n INT); INSERT INTO keyless VALUES (1), (1)");
  backup = await operations.backUp("s3");
  await ledger.add();
  await db.query(`UPDATE ${AWKWARD} SET u = 'after the backup' WHERE id = 6`);
  awkward = await readAwkward(db, AWKWARD);
  drop = await ledger.markStatement("DROP TABLE shop.orders");
  await db.query(`UPDATE ${AWKWARD} SET u = 'too late' WHERE id = 6`);
});

afterAll(async () => {
  await ledger?.stop();
  await world?.stop();
});

const databases = async () => (await rows(db, "SHOW DATABASES")).flat();
const allTables = () => rows(db, "SELECT table_schema, table_name FROM information_schema.tables ORDER BY 1, 2");
const isHolding = async () => (await databases()).some((name) => name.startsWith("refloat_"));

async function start(spec: object) {
  const name = `tables-${++count}`;
  await world.create(restoreKind, name, { pxcCluster: "db", backupName: backup.name, ...spec });
  return name;
}

async function ended(name: string, state: string) {
  const isFinal = ({ status }: { status?: { state?: string } }) => /Succeeded|Failed/.test(status?.state ?? "");
  const { status } = await world.waitFor(restoreKind, name, isFinal, { timeoutMs: 280_000 });
  expect(status?.state, await world.explain(restoreKind, name)).toBe(state);
  return status?.comments;
}

/** Returns once the copy has begun. Until the lock's connection ends, no restored table can get the name shop.orders. */
async function startHeldBack(spec: object) {
  const lock = await world.mysql("db");
  await lock.query("LOCK TABLES shop.blocker WRITE");
  const name = await start(spec);
  await world.waitFor(restoreKind, name, async ({ status }) => status?.state === "Failed" || isHolding(), {
    timeoutMs: 280_000,
  });
  return { name, lock };
}

const step = story("tables come back into a database that serves");

step("a request that could be taken for a whole restore, or that would replace a table, changes nothing", async () => {
  const before = await allTables();
  const tables = [{ name: "shop.orders" }];
  expect(await operations.refused({ backupName: backup.name, tables })).toMatch(/Only kind Restore.*not touched/);
  expect(await ended(await start({ tables: [] }), "Failed")).toContain("spec.tables is empty");
  expect(await ended(await start({ tables: null }), "Failed")).toContain("spec.tables is empty");
  expect(await ended(await start({ tables: [{ name: "shop.orders", as: "ledger" }] }), "Failed")).toMatch(
    /already has shop\.ledger.*No table was added or changed/,
  );
  expect(await ended(await start({ tables, pitr: { type: "latest" } }), "Failed")).toContain(
    "shop.orders did not exist at that point",
  );
  expect(await allTables()).toEqual(before);
});

step("a backup that would not fit in the scratch space is refused before its download", async () => {
  const key = `${backup.folder}/manifest.json`;
  const original = await world.stores.s3.get(key);
  const { checksum, ...huge } = JSON.parse(original.toString());
  huge.rawBytes = 2 ** 50;
  await world.stores.s3.put(key, Buffer.from(JSON.stringify(huge)));
  const comments = ended(await start({ tables: [{ name: "shop.orders" }] }), "Failed");
  expect(await comments.finally(() => world.stores.s3.put(key, original))).toMatch(/1\.0 PiB.*spec\.drills\.scratch/);
});

step(
  "tables come back exactly and all at once, while clients write, although the task and the worker are killed",
  async () => {
    // A key that dangles makes the RENAME wait for a lock on its table.
    await db.query(`SET foreign_key_checks = 0;
    CREATE TABLE shop.blocker (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES shop.orders (id))`);
    const before = { tables: await allTables(), audit: await rows(db, "SELECT * FROM `läger.1`.audit") };
    const { generation } = (await world.get(pxcClusterKind, "db")).metadata;
    const client = await watchClient(await world.mysql("db"));
    const tables = [
      { name: "shop.orders", as: "orders" },
      { name: AWKWARD },
      { name: "`läger.1`.many", as: "new one.many" },
      { name: "shop.ledger" },
      { name: "`läger.1`.keyless" },
    ];
    await db.query("SET GLOBAL sql_require_primary_key = ON");
    const { name, lock } = await startHeldBack({ tables, pitr: { type: "transaction", gtid: drop.gtid } });
    ledger.start();
    expect(killAgents(world.home)).toBe(1);
    await world.killWorker();
    await ledger.grow();
    expect(await rows(db, "SHOW TABLES FROM shop")).toEqual([["blocker"], ["counter"], ["ledger"]]);
    await ledger.stop();
    lock.destroy();

    expect(await ended(name, "Succeeded")).toMatch(/shop\.orders as shop\.orders \(2 rows\).*many \(100010 rows\)/);
    await db.query("SET GLOBAL sql_require_primary_key = OFF");
    expect(await rows(db, "SELECT n FROM `läger.1`.keyless_restored")).toEqual([[1], [1]]);
    expect(await client.stop()).toEqual([]);
    await ledger.expectEveryCommit();
    expect((await world.get(pxcClusterKind, "db")).metadata.generation).toBe(generation);

    expect(await rows(db, "SELECT item FROM shop.orders ORDER BY id")).toEqual([["tea"], ["jam"]]);
    expect(await rows(db, "SELECT n, token FROM shop.ledger_restored ORDER BY n")).toEqual(drop.entries);
    expect(await readAwkward(db, AWKWARD_RESTORED)).toEqual(awkward);
    expect(awkward[0].slice(-2)).toEqual(["DECIMAL", "DATETIME"]);
    const [[, original], [, copied]] = await rows(db, "CHECKSUM TABLE `läger.1`.many, `new one`.many");
    expect(copied).toBe(original);

    const [[, definition]] = await rows(db, `SHOW CREATE TABLE ${AWKWARD_RESTORED}`);
    expect(definition).toMatch(/INVISIBLE.*STORED.*VIRTUAL.*CHECK.*AUTO_INCREMENT=901/s);
    expect(definition).not.toContain("FOREIGN KEY");
    expect(await rows(db, "SELECT * FROM `läger.1`.audit")).toEqual(before.audit);
    expect(await rows(db, "SELECT COUNT(*) FROM information_schema.triggers WHERE trigger_schema <> 'sys'")).toEqual([
      [1],
    ]);
    expect(await allTables()).toHaveLength(before.tables.length + tables.length);
    expect(await isHolding()).toBe(false);
    expect(readdirSync(join(world.home, "scratch"))).toEqual([]);
  },
);

step("a restore that is deleted midway leaves nothing behind", async () => {
  await db.query(`DROP TABLE shop.orders`);
  const before = await allTables();
  const { name, lock } = await startHeldBack({ tables: [{ name: "shop.orders", as: "orders" }] });
  await world.kube.delete(restoreKind, world.id(name));
  await expect.poll(() => world.kube.get(restoreKind, world.id(name)), { timeout: 200_000 }).toBeUndefined();
  lock.destroy();
  expect(await allTables()).toEqual(before);
  expect(await isHolding()).toBe(false);
});

step("a folder is restored without Kubernetes, through the copy of the tables, and damage in it is found", async () => {
  vi.stubEnv("PATH", `${programs.mysqlBin}:${process.env.PATH}`);
  await operations.restorableTo(backup.name, (await ledger.markSecond()).at);
  const dir = join(world.home, "restored");
  const storage = storageFromSpec(world.storages.s3, "s3");
  const pitr = {
    target: parseTarget({ type: "latest" }),
    crossGaps: false,
    archives: { current: [storage], former: [] },
  };
  const input = { dir, backup: { storage, folder: backup.folder }, pitr };
  const { signal } = new AbortController();
  const context = { engine: mysqlEngine, readSecret: world.readSecret, report() {}, signal, setting: () => dir };
  const accounts = "SELECT user, host, HEX(authentication_string) FROM mysql.user ORDER BY 1, 2";

  const { settings } = await restoreInto(input, context);
  await withStockMysql(dir, async (stock) => {
    expect(await rows(stock, "SELECT n, token FROM shop.ledger ORDER BY n")).toEqual(await ledger.read());
    expect(await readAwkward(stock, AWKWARD_RESTORED)).toEqual(awkward);
    expect(await rows(stock, "SELECT COUNT(*) FROM `new one`.many")).toEqual([[100_010]]);
    expect(await rows(stock, accounts)).toEqual(await rows(db, accounts));
  });
  await expect(restoreInto(input, context)).rejects.toMatchObject({ reason: "FolderNotEmpty" });

  const file = join(dir, "new@0020one", "many.ibd");
  writeFileSync(file, readFileSync(file).fill(0x55, 100 * 16_384 + 200, 100 * 16_384 + 300));
  const server = { installation: await findInstallation(), dataDir: dir, settings, signal };
  await expect(withPrivateServer(server, (copy) => checkTables(copy, context))).rejects.toMatchObject({
    reason: "TableDamaged",
    message: expect.stringContaining("`new one`.many"),
  });
});

step(
  "a table as of the latest commit is refused while the archive lacks that, unless the user goes without",
  async () => {
    const archived = await ledger.read();
    await world.kube.patch(
      pxcClusterKind,
      { namespace: world.namespace, name: "db" },
      { spec: { backup: { pitr: { enabled: false } } } },
    );
    await expect
      .poll(() => rows(db, "SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'"), {
        timeout: 120_000,
      })
      .toEqual([]);
    await ledger.add();
    const request = { tables: [{ name: "shop.ledger", as: "behind" }], pitr: { type: "latest" } };
    expect(await ended(await start(request), "Failed")).toMatch(/has also committed .* which the archive lacks/);

    const metadata = { namespace: world.namespace, name: "accepted", annotations: { [UNSAFE_PITR]: "true" } };
    await world.kube.create(restoreKind, { metadata, spec: { pxcCluster: "db", backupName: backup.name, ...request } });
    expect(await ended("accepted", "Succeeded")).toContain("this data is without");
    expect(await rows(db, "SELECT n, token FROM shop.behind ORDER BY n")).toEqual(archived);
  },
);
