import { join } from "node:path";
import type { Connection } from "mysql2/promise";
import { afterAll, beforeAll, expect } from "vitest";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { killAgents } from "../support/agents.ts";
import { rows } from "../support/ledger.ts";
import { archivingTo, operationsOn } from "../support/operations.ts";
import { programs } from "../support/programs.ts";
import { shellIn } from "../support/shell.ts";
import { story } from "../support/story.ts";
import { createTiedShop, dumpShop, keepOrdering } from "../support/tied-shop.ts";
import { until } from "../support/until.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;
let db: Connection;
let shell: ReturnType<typeof shellIn>;
let operations: ReturnType<typeof operationsOn>;
let backup: string;
let original: string;

beforeAll(async () => {
  world = await startWorld();
  await world.createMysql("db", archivingTo("s3"));
  operations = operationsOn(world, "db");
  shell = shellIn(world.home, world.env);
  db = await world.mysql("db");
  await createTiedShop(db);
  await db.query("CREATE DATABASE other; CREATE TABLE other.beats (id INT AUTO_INCREMENT PRIMARY KEY)");
  backup = (await operations.backUp("s3")).name;
  original = await dump();
});

afterAll(() => world?.stop());

async function dump() {
  const { host, port, password } = await world.login("db");
  const login = [`--host=${host}`, `--port=${port}`, "--user=root", `--password=${password}`];
  return dumpShop(join(programs.mysqlBin, "mysqldump"), login);
}

const restore = (flags: string) => `refloat -n ${world.namespace} restore db --backup ${backup} ${flags}`;
const column = async (sql: string) => (await rows(db, sql)).flat();

/** Runs a command while a client writes to another schema, and sees that all of its writes are there. */
async function whileWriting(line: string) {
  const client = await world.mysql("db");
  await client.query("TRUNCATE other.beats");
  let [count, going] = [0, true];
  const writing = (async () => {
    for (; going; count++) await client.query("INSERT INTO other.beats VALUES (); DO SLEEP(0.02)");
  })();
  const output = await shell.ok(line).finally(() => {
    going = false;
  });
  await writing;
  expect(await column("SELECT COUNT(*) FROM other.beats")).toEqual([count]);
  return output;
}

const step = story("tables and schemas come back whole, from the command line");

step("a doubtful request changes nothing, and its answer names flags", async () => {
  for (const [flags, answer] of [
    ["--replace --yes", "--replace needs --table or --schema"],
    ["--table shop.orders=b --replace --yes", "Leave out the name after = in --table"],
    ["--table shop.orders --replace", "Add --yes"],
    ["--schema shop=shop", "Set the name after = in --schema to a free name, or add --replace"],
  ]) {
    const { code, stdout, stderr } = await shell.run(restore(flags));
    expect([code === 0, stdout + stderr]).toEqual([false, expect.stringContaining(answer)]);
  }
  expect(await operations.refused({ backupName: backup, replace: true })).toMatch(/spec.replace.*not touched/);
  expect(await dump()).toBe(original);
});

step("a dropped parent table comes back as it was", async () => {
  await db.query("SET foreign_key_checks = 0; DROP TABLE shop.orders; SET foreign_key_checks = 1");
  expect(await whileWriting(restore("--table shop.orders=orders"))).toContain("No row is left without a parent");
  expect(await dump()).toBe(original);
});

step("a dropped schema comes back as it was", async () => {
  await db.query("DROP DATABASE shop");
  expect(await whileWriting(restore("--schema shop"))).toMatch(/shop\.\* as shop\.\* \(11 rows\).*event shop.nightly/);
  expect(await dump()).toBe(original);
});

step("a table is replaced under a client that writes to it, although the task and the worker are killed", async () => {
  await db.query("UPDATE shop.orders SET note = 'spoilt'");
  const client = keepOrdering(await world.mysql("db"));
  const reader = await world.mysql("db");
  await reader.query("BEGIN; SELECT * FROM shop.customers");
  await shell.ok(restore("--table shop.orders --replace --yes --no-wait --name swap"));
  const isWaiting = ({ status }: { status?: { comments?: string } }) =>
    /Waiting for a trans/.test(status?.comments ?? "");
  await world.waitFor(restoreKind, "swap", isWaiting, { timeoutMs: 200_000 });
  expect(killAgents(world.home)).toBe(1);
  await world.killWorker();
  reader.destroy();
  const { status, metadata } = await world.waitFor(
    restoreKind,
    "swap",
    ({ status }) => /Succeeded|Failed/.test(status?.state ?? ""),
    {
      timeoutMs: 200_000,
    },
  );
  const aside = `shop_replaced_${metadata.uid.slice(0, 8)}`;
  expect(status).toMatchObject({ state: "Succeeded", comments: expect.stringContaining(`${aside}.orders`) });
  const count = client.ids.length;
  await until(() => expect(client.ids.length).toBeGreaterThan(count));
  expect(await client.stop()).toEqual([]);
  expect(
    await column(
      `SELECT id FROM ${aside}.orders WHERE id > 3 UNION ALL SELECT id FROM shop.orders WHERE id > 3 ORDER BY 1`,
    ),
  ).toEqual(client.ids);
  expect(await column("SELECT note FROM shop.orders WHERE id <= 3")).toEqual([null, null, null]);
  const [orphans] = await column("SELECT COUNT(*) FROM shop.items WHERE `order` NOT IN (SELECT id FROM shop.orders)");
  expect(status?.comments).toContain(`${orphans} by foreign key items_ibfk_1 of shop.items`);
});

step("a schema is replaced, and a restore of the whole database replays all of this", async () => {
  await whileWriting(restore("--table 'shop.*' --replace --yes"));
  const replaced = await dump();
  const withoutCounters = (text: string) => text.replace(/ AUTO_INCREMENT=\d+/g, "");
  expect(withoutCounters(replaced)).toBe(withoutCounters(original));
  await shell.ok(restore("--to latest --yes"));
  expect(await dump()).toBe(replaced);
});
