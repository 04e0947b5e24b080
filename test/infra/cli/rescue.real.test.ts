import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { storageEnv } from "../../../infra/stack/env-file.ts";
import { poll } from "../../../infra/stack/poll.ts";
import { readHead, TIMELINES_FOLDER } from "../../../shared/repository/timeline.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { backupKind } from "../../../shared/resources/operations/backup.ts";
import { restoreKind } from "../../../shared/resources/operations/restore.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { stopLocalProcesses } from "../../../workers/platform/local/stop-all.ts";
import { everyTypeChanges, everyTypeSql } from "../../support/every-type.ts";
import { type Entry, type Ledger, openLedger, rows } from "../../support/ledger.ts";
import { archivingTo, keysOf } from "../../support/operations.ts";
import { shellIn } from "../../support/shell.ts";
import { withStockMysql } from "../../support/stock-mysql.ts";
import { story } from "../../support/story.ts";
import { startWorld, type World } from "../../support/world.ts";

const KEY = randomBytes(32).toString("base64");
const ORDERS = [
  [1, "tea"],
  [2, "jam"],
  [3, "after the backup"],
];

let world: World;
let ledger: Ledger;
let shell: ReturnType<typeof shellIn>;
let n: string;

const createKeys = (place: World) =>
  place.kube.create(secretKind, { metadata: place.id("keys"), stringData: { a: KEY } });
const archived = (time = Date.now()) =>
  poll("the archive to catch up", async () => {
    const timelines = await world.stores.s3.folders(`${TIMELINES_FOLDER}/`);
    const heads = await Promise.all(timelines.map((id) => readHead(world.stores.s3, id)));
    return heads.some((head) => Date.parse(head?.completeUntil ?? "") >= time);
  });

beforeAll(async () => {
  world = await startWorld();
  shell = shellIn(world.home, world.env);
  n = `-n ${world.namespace}`;
  await createKeys(world);
  const targetRef = { kind: pxcClusterKind.kind, name: "db" };
  await world.create(backupPolicyKind, "db", { targetRef, encryption: { secretName: "keys" } });
  await world.createMysql("db", archivingTo("s3"));
  ledger = await openLedger(() => world.mysql("db"));
});
afterAll(() => world.stop());

const step = story("a rescue from the command line, first with the cluster and then without");

step("backup makes nothing on a dry run, and otherwise follows the backup to its end", async () => {
  expect(await shell.json(`refloat backup db ${n} --dry-run`)).toMatchObject({ spec: { storageName: "s3" } });
  expect(await world.kube.list(backupKind, { namespace: world.namespace })).toEqual([]);
  const early = await shell.run(`refloat restore db ${n} --to latest --yes`);
  expect(early).toMatchObject({ code: 3, stderr: expect.stringContaining("has no backup") });
  const unqualified = await shell.run(`refloat restore db ${n} --to latest --table orders`);
  expect(unqualified).toMatchObject({ code: 2, stderr: expect.stringContaining("--table is") });

  const { code, stdout, stderr } = await shell.run(`kubectl refloat backup db ${n} --name first`);
  expect([code, stdout], stderr).toEqual([0, expect.stringContaining(`Succeeded: Stored in s3://${world.bucket}/db-`)]);
  expect(stderr).toContain("Copy the data");
  expect(stderr).not.toMatch(/[^\P{Cc}\n]/u);
  expect(await shell.ok(`refloat ${n} logs db`)).toMatch(/Backup first.*Succeeded: Stored/s);
});

step("find counts MySQL's rows of every type, also in compressed transactions, and shows no control code", async () => {
  await ledger.sql(everyTypeSql);
  await ledger.sql(`SET binlog_transaction_compression = ON, binlog_row_value_options = PARTIAL_JSON; ${everyTypeSql}`);
  await ledger.sql(`SET binlog_transaction_compression = ON; CREATE TABLE shop.\`a\x1b[2J\` (v LONGBLOB);
    INSERT INTO shop.\`a\x1b[2J\` WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 900)
    SELECT IF(n = 5, REPEAT('x', 3e6), CONCAT(RANDOM_BYTES(1000), RANDOM_BYTES(1000))) FROM c`);
  const written = Date.now();
  await archived(written);

  const { changes, archivedTo } = await shell.json(`refloat find db ${n} --table zoo.wide --min-rows 10`);
  expect(Date.parse(archivedTo)).toBeGreaterThanOrEqual(written);
  const found = changes.reverse().map(({ operation, rows }) => [operation, rows]);
  expect(found).toEqual([...everyTypeChanges, ...everyTypeChanges]);
  const all = await shell.ok(`refloat find db ${n}`);
  expect(all).toMatch(/a\\u001b\[2J` +900 +INSERT/);
  expect(all).toContain("CREATE USER");
  expect(all).not.toMatch(/hunter2|[^\P{Cc}\n]/u);
});

let commands: string[];
let before: Entry[];

step("find, and the first command that it prints, bring the table back beside the live data", async () => {
  await ledger.sql("INSERT INTO shop.orders VALUES (3, 'after the backup')");
  await ledger.add();
  const drop = await ledger.markStatement("USE shop; DROP TABLE `orders`");
  before = drop.entries;
  await ledger.add();
  await archived();

  const printed = await shell.ok(`kubectl refloat find db ${n} --table shop.orders --since 2h`);
  const [inPlace, ...others] = printed.match(/kubectl refloat restore .*/g) ?? [];
  expect(inPlace).toContain("--table 'shop.orders=shop.orders'");
  commands = others;
  expect(commands[1], printed).toBe(`kubectl refloat restore db --before ${drop.gtid} ${n}`);
  await shell.ok(commands[0]);
  expect(await ledger.sql("SELECT * FROM shop.orders_restored")).toEqual(ORDERS);
  await ledger.expectEveryCommit();
});

step("the second command restores the whole database, but only once its name is typed", async () => {
  expect(await shell.run(commands[1])).toMatchObject({ code: 3, stderr: expect.stringContaining("--yes") });
  expect(await shell.onTerminal(commands[1], "y")).toMatchObject({ code: 3 });
  expect(await world.kube.list(restoreKind, { namespace: world.namespace })).toHaveLength(1);

  const { code, screen } = await shell.onTerminal(commands[1], "db");
  expect(code, screen).toBe(0);
  expect(screen).toMatch(/\r\[#+-*\] /);
  expect(await ledger.sql("SELECT * FROM shop.orders")).toEqual(ORDERS);
  await ledger.expectRewoundTo(before);
  expect((await shell.json(`refloat find db ${n} --table shop.orders`)).changes[0].undone).toBe(true);
});

step("status, list, retention, verify and completion agree on the backup", async () => {
  expect(await shell.json(`refloat verify db ${n}`)).toMatchObject({ phase: "Succeeded", summary: "Verify first" });
  const status = await shell.json(`refloat status db ${n}`);
  expect(status.items).toMatchObject([{ name: "db", state: "ready", protection: { lastBackup: { name: "first" } } }]);
  expect(await shell.ok("refloat status -A")).toMatch(new RegExp(`${world.namespace} +db +mysql`));
  expect(await shell.ok(`refloat list db ${n}`)).toMatch(/first .* Succeeded .*restores to any time from/s);
  expect(await shell.ok(`refloat retention db ${n}`)).toMatch(/keep +Backup +first/);
  expect(await shell.ok(`kubectl __complete refloat restore db ${n} --backup ""`)).toMatch(
    /^db-safety-\w+\nfirst\n:4\n$/,
  );
  const missing = await shell.run(`refloat status other ${n}`);
  expect(missing).toMatchObject({ code: 3, stderr: expect.stringContaining("It has: db") });
  expect((await shell.run("refloat status --context nowhere")).code).toBe(4);
});

step("a plan can put one cluster's backup into another cluster, or into a folder", async () => {
  await world.create(pxcClusterKind, "copy", { pause: true, pxc: { size: 1 } });
  const object = await shell.json(`refloat restore copy ${n} --from db --to latest --dry-run`);
  expect(object.spec).toEqual({ pxcCluster: "copy", backupName: "first", pitr: { type: "latest" } });
  await shell.ok(`refloat restore db ${n} --backup first --into first`);
  await withStockMysql(join(world.home, "first"), async (connection) => {
    expect(await rows(connection, "SELECT * FROM shop.orders")).toEqual(ORDERS.slice(0, 2));
  });
});

step("a backup in Azure is followed by logs, and is listed by its URL with the binlogs in S3", async () => {
  await shell.ok(`refloat backup db ${n} --storage azure --name second --no-wait`);
  expect(await shell.ok(`refloat logs backup/second ${n} -f`)).toMatch(
    /Copy the data +done.*Succeeded: Stored in azure/s,
  );
  await archived();
  const { destination } = (await world.get(backupKind, "second")).status;
  const bare = shellIn(world.home, storageEnv(world.servers));
  const [listing] = (await bare.json(`refloat list ${destination} --binlogs s3://${world.bucket}`)).items;
  const timelines = [{ ranges: [] }, { current: true, ranges: [expect.anything()] }];
  expect(listing).toMatchObject({ backups: [{ destination }], timelines });
});

step("a failed operation exits with 1 and its cause", async () => {
  const { code, stdout } = await shell.run(`refloat drill db ${n} --backup never-taken`);
  expect([code, stdout]).toEqual([1, expect.stringContaining('"never-taken" was not found')]);
});

let bare: ReturnType<typeof shellIn>;
let url: string;
let point: { entries: Entry[]; date: string };
let fresh: World | undefined;
afterAll(() => fresh?.stop());

step("the cluster is lost", async () => {
  await ledger.add();
  point = await ledger.markSecond();
  await ledger.add();
  await archived();
  await world.stopWorker();
  await stopLocalProcesses(world.home);
  await world.emptyRedis();
  const { REFLOAT_MYSQL_BIN } = world.env;
  bare = shellIn(world.home, { ...storageEnv(world.servers), REFLOAT_MYSQL_BIN });
  url = `s3://${world.bucket}`;
  writeFileSync(join(world.home, "key"), `${KEY}\n`);
});

step("list, verify and a point-in-time restore into a folder need only the bucket and the key", async () => {
  const encrypted = { engine: "mysql", keyId: expect.any(String) };
  const [{ backups, timelines }] = (await bare.json(`refloat list ${url}`)).items;
  expect(backups).toMatchObject([{ ...encrypted, safety: expect.anything() }, encrypted]);
  expect(timelines).toHaveLength(2);
  expect(await bare.run(`refloat verify ${url}`)).toMatchObject({
    code: 3,
    stdout: expect.stringContaining("--key-file"),
  });
  const { items } = await bare.json(`refloat verify ${url} --key-file key`);
  expect(items.map(({ type, result }) => `${type} ${result}`)).toEqual([
    "backup Intact",
    "backup Intact",
    "binlogs Intact",
  ]);

  const restore = `refloat restore ${url} --to "${point.date}" --into data --key-file key`;
  await bare.ok(`${restore} --dry-run`);
  expect(existsSync(join(world.home, "data"))).toBe(false);
  await bare.ok(restore);
  await withStockMysql(join(world.home, "data"), async (connection) => {
    expect(await rows(connection, "SELECT n, token FROM shop.ledger ORDER BY n")).toEqual(point.entries);
    expect(await rows(connection, "SELECT * FROM shop.orders")).toEqual(ORDERS);
  });
  const files = readdirSync(join(world.home, "data"));
  expect((await bare.run(restore)).code).toBe(3);
  expect(readdirSync(join(world.home, "data"))).toEqual(files);
});

step("import, run twice, gives each backup one object, and restores a new cluster to a point in time", async () => {
  fresh = await startWorld();
  const there = shellIn(fresh.home, { ...fresh.env, ...storageEnv(fresh.servers) });
  const { namespace } = fresh;
  await createKeys(fresh);
  const stored = await keysOf(world.stores.s3, "db-");
  for (const [flag, result] of [
    ["--dry-run", "would be created"],
    ["", "created"],
    ["", "exists"],
  ])
    expect((await there.json(`refloat import ${url} -n ${namespace} --key-secret keys ${flag}`)).items).toMatchObject([
      { result },
      { result },
    ]);

  await fresh.createMysql("db", { backup: { ...archivingTo("s3").backup, storages: world.storages } });
  await there.ok(`refloat restore db -n ${namespace} --to "${point.date}" --yes`);
  expect(await ledger.read(() => fresh.mysql("db"))).toEqual(point.entries);

  const imported = await fresh.kube.list(backupKind, { namespace });
  expect(imported.map(({ metadata, status }) => [metadata.finalizers, status?.state])).toEqual([
    [undefined, "Succeeded"],
    [undefined, "Succeeded"],
  ]);
  expect(await keysOf(world.stores.s3, "db-")).toEqual(stored);
});

step("verify finds a changed byte in a part and in a segment", async () => {
  const keys = await keysOf(world.stores.s3);
  const segments = keys.filter((key) => key.includes("/segments/"));
  for (const key of [keys.find((key) => key.includes("/part-")), ...segments]) {
    const bytes = await world.stores.s3.get(key);
    bytes[bytes.length - 20] ^= 1;
    await world.stores.s3.put(key, bytes);
  }
  const { code, stdout } = await bare.run(`refloat verify ${url} --key-file key`);
  expect([code, stdout]).toEqual([1, expect.stringMatching(/backup .* Damaged .*\nbinlogs .* Damaged /)]);
});
