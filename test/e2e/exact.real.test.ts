import { afterAll, beforeAll, expect } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { readInventory } from "../../shared/repository/inventory.ts";
import { manifestKey, readManifest } from "../../shared/repository/manifest.ts";
import { packField } from "../../shared/repository/packed-field.ts";
import { drillKind } from "../../shared/resources/operations/drill.ts";
import { putManifest } from "../support/manifests.ts";
import { openNotes } from "../support/notes.ts";
import { operationsOn } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { until } from "../support/until.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;
let db: Awaited<ReturnType<typeof openNotes>>;
let operations: ReturnType<typeof operationsOn>;
let backup: Awaited<ReturnType<typeof operations.backUp>>;

const value = async (sql: string) => (await db.sql(sql))[0][0];
const lastGtid = async () =>
  `${await value("SELECT @@server_uuid")}:${/\d+$/.exec(await value("SELECT @@global.gtid_executed"))}`;

beforeAll(async () => {
  world = await startWorld();
  db = await openNotes(world, "db", { spec: { pxc: { configuration: "[mysqld]\ninnodb-ft-min-token-size = 2" } } });
  operations = operationsOn(world, "db");
  await db.create();
  await db.sql(`USE shop; CREATE TABLE legacy (n INT PRIMARY KEY) ENGINE = MyISAM;
    CREATE TABLE sheet (n INT NOT NULL) ENGINE = CSV; INSERT INTO sheet VALUES (7);
    DROP DATABASE sys; CREATE TABLE mysql.kept (n INT) ENGINE = MyISAM; INSERT INTO mysql.kept VALUES (3);
    CREATE TABLE goods (id INT PRIMARY KEY, name TEXT, FULLTEXT (name));
    CREATE TABLE cache (id INT PRIMARY KEY, n INT) ENGINE = MEMORY; INSERT INTO cache VALUES (1, 1);
    CREATE TABLE p (id INT PRIMARY KEY, price INT, stock INT); INSERT INTO p VALUES (4, 40, 1), (5, 50, 9);
    CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS NOW() + INTERVAL 1 DAY DO DELETE FROM cache`);
  await db.sql(
    "XA START 'order-7'; INSERT INTO shop.goods VALUES (7, 'radio'); XA END 'order-7'; XA PREPARE 'order-7'",
  );
});
afterAll(() => world?.stop());

const step = story("a restore gives exactly what was asked for, or refuses");

step("a backup is taken while MyISAM and InnoDB tables are written in turn", async () => {
  const connection = await world.mysql("db");
  let writing = true;
  const writer = (async () => {
    for (let n = 1; writing; n++)
      await connection.query(
        `INSERT INTO shop.legacy VALUES (${n}); INSERT INTO shop.notes VALUES (${n}); DO SLEEP(0.02)`,
      );
  })();
  backup = await operations.backUp("s3").finally(() => {
    writing = false;
  });
  await writer;
  await db.sql("XA COMMIT 'order-7'");
});

step("a huge GTID is refused at once, in few words", async () => {
  for (const gtid of [`${"3e11fa47-71ca-11e1-9e33-c80aa9429562:1,".repeat(7500)}oops`, "x".repeat(8000)]) {
    const comments = await operations.refused({ backupName: backup.name, pitr: { type: "skip", gtid } });
    expect(comments).toMatch(/^spec\.pitr\.gtid .*not touched\.$/);
    expect(comments?.length).toBeLessThan(600);
  }
  expect((await operations.refused({ backupName: "b".repeat(290_000) }))?.length).toBeLessThan(600);
  expect(await operations.refused({ backupName: backup.name }, { note: "n".repeat(255_000) })).toContain(
    "The longest is note",
  );
});

let beforeEvent: string;
let notes: unknown[];

step("a skip that a later write depends on is refused, naming the row", async () => {
  await db.sql(
    "INSERT INTO shop.goods VALUES (1, 'a tv set'); UPDATE shop.cache SET n = 2; UPDATE shop.p SET price = 0",
  );
  const gtid = await lastGtid();
  await db.sql("UPDATE shop.p SET stock = stock - 1 WHERE id = 5");

  const comments = await operations.refused({ backupName: backup.name, pitr: { type: "skip", gtid } });

  expect(comments).toContain(`${await lastGtid()} changed rows of shop.p that were written by what is skipped (id=5)`);
  expect(comments).toContain("The database was not touched.");
});

step("the plan names the events that go on running", async () => {
  await db.sql(`SET binlog_format = STATEMENT; USE shop; CREATE TEMPORARY TABLE batch (n INT); INSERT INTO batch VALUES (-1);
    FLUSH BINARY LOGS; INSERT INTO notes SELECT n FROM batch; DROP TEMPORARY TABLE batch`);
  notes = await db.read();
  await db.sql("CREATE EVENT shop.purge ON SCHEDULE AT NOW() + INTERVAL 3 SECOND DO DELETE FROM shop.notes");
  beforeEvent = (await lastGtid()).replace(/\d+$/, (number) => `${Number(number) + 1}`);
  await poll("the event to run", async () => (await db.read()).length === 0);

  const { stdout, stderr } = await until(async () => {
    const run = await db.refloat(`restore db --before ${beforeEvent} --dry-run`);
    expect(run.code).toBe(0);
    // A plan searches for two seconds, and says so if a busy machine got no further.
    expect(run.stderr).not.toContain("were not looked for");
    return run;
  });
  expect(stdout + stderr).toContain("go on running: shop.nightly, shop.purge (once, unless its time has passed).");
});

step("the event does not run again, and the replay gave what the server had", async () => {
  const message = await db.restore(`--before ${beforeEvent}`);

  expect(message).toMatch(/Held back.*the events shop\.purge\..*go on running: shop\.nightly\./);
  expect(message).not.toContain("XA");
  // The scheduler takes events in the order of their times, so it has passed the overdue one by then.
  await db.sql("CREATE EVENT shop.probe ON SCHEDULE AT NOW() + INTERVAL 1 SECOND DO INSERT INTO shop.sheet VALUES (8)");
  await poll("the scheduler", async () => (await value("SELECT SUM(n) FROM shop.sheet")) === "15");
  expect(await db.read()).toEqual(notes);
  expect(notes[0]).toBe(-1);
  expect((await db.sql("SELECT n FROM shop.legacy ORDER BY n")).flat()).toEqual(notes.slice(1));
  expect(await db.sql("SELECT id FROM shop.goods WHERE MATCH (name) AGAINST ('tv radio') ORDER BY id")).toEqual([
    [1],
    [7],
  ]);
  expect(await db.sql("SELECT * FROM shop.cache")).toEqual([]);
});

step("the backup alone has both engines as of one moment, and its prepared transaction is named", async () => {
  const comments = await operations.restore({ backupName: backup.name });

  const [legacy, innodb] = [await value("SELECT COUNT(*) FROM shop.legacy"), (await db.read()).length];
  expect(innodb).toBeGreaterThan(0);
  expect(await db.sql("SELECT n FROM mysql.kept")).toEqual([[3]]);
  expect([innodb, innodb + 1]).toContain(legacy);
  expect(await db.sql("CHECK TABLE shop.legacy")).toEqual([["shop.legacy", "check", "status", "OK"]]);
  const [, xid] = /hold their locks: (.*)\. End each with XA COMMIT/.exec(comments ?? "") ?? [];
  await db.sql(`XA COMMIT ${xid}`);
  expect(await db.sql("SELECT id FROM shop.goods")).toEqual([[7]]);
});

step("a drill fails on a copy that lacks a table of the backup", async () => {
  const store = world.stores.s3;
  const manifest = await readManifest(store, backup.folder);
  const inventory = (await readInventory(store, backup.folder, manifest)) ?? expect.unreachable();
  expect(inventory.tables.map(({ table }) => table).sort()).toEqual([
    "cache",
    "goods",
    "legacy",
    "notes",
    "p",
    "sheet",
  ]);
  inventory.tables.push({ schema: "shop", table: "lost" });
  await store.delete([manifestKey(backup.folder)]);
  await putManifest(store, backup.folder, {
    ...manifest,
    inventory: await packField("inventory", inventory, undefined),
  });

  await world.create(drillKind, "lacking", { backupName: backup.name });

  const { status } = await world.waitFor(drillKind, "lacking", (drill) => drill.status?.completed, {
    timeoutMs: 280_000,
  });
  expect(status).toMatchObject({
    reason: "TableMissing",
    inconclusive: false,
    message: expect.stringContaining("shop.lost"),
  });
});
