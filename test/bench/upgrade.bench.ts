import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { connectPostgres } from "../../infra/connect/database-connection.ts";
import type { Login } from "../../infra/connect/database-login.ts";
import { findCondition } from "../../shared/kube/conditions.ts";
import { runProgram } from "../../shared/process/run-program.ts";
import { DRIVE } from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { readProgress } from "../../shared/resources/operations/progress.ts";
import { pgUpgradeKind, upgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { unprivileged } from "../../workers/platform/local/unprivileged.ts";
import { postgresBin } from "../support/programs.ts";
import { startWorld, type World } from "../support/world.ts";
import { startScene } from "../workers/operations/upgrade/scene.ts";
import { downtimeOf } from "./downtime.ts";
import { compare, figure, publish } from "./figures.ts";

const TABLES = 2000;
const COMMITS_A_SECOND = 200;
const [FROM, TO] = [14, 18];
const JOBS = 2;

/** Each has a primary key, a second index and a TOAST table. */
const createTable = (n: number, rows: number) => `
  CREATE TABLE orders_${n} (id bigint PRIMARY KEY, customer int, placed timestamptz, total numeric(8, 2), details text);
  INSERT INTO orders_${n} SELECT i, i * ${n} % 997, now(), i, md5((i * ${n})::text) FROM generate_series(1, ${rows}) i;
  CREATE INDEX ON orders_${n} (customer);`;

const DIGEST = `SELECT count(*) AS tables, md5(string_agg(query_to_xml(format('TABLE %I', tablename), false, false, '')::text, ''
  ORDER BY tablename)) AS digest FROM pg_tables WHERE tablename ~ '^orders_'`;
const ONLINE_SETTINGS = ["wal_level = logical", "max_locks_per_transaction = 1024"];

let world: World;
let sockets: string;
/** The stopped data folder of which each round gets a copy. */
let original: string;
let digest: unknown;

const withoutRoot = unprivileged();
async function tool(version: number, name: string, ...args: string[]) {
  const [program, ...rest] = await withoutRoot([join(postgresBin(version), name), ...args]);
  return runProgram(program, rest, { cwd: sockets });
}

async function readDigest(login: Login) {
  const client = await connectPostgres(login);
  return (await client.query(DIGEST).finally(() => client.end())).rows[0];
}

async function copyOriginal(to: string) {
  rmSync(to, { recursive: true, force: true });
  await runProgram("cp", ["--archive", original, to]);
  // Otherwise the first flush of the upgrade would pay for this copy.
  await runProgram("sync", ["--file-system", to]);
}

async function measure(login: Login, upgrade: () => Promise<unknown>) {
  const connect = async () => {
    const client = await connectPostgres(login);
    return { ask: () => client.query("SELECT count(*) FROM orders_1"), close: () => client.end() };
  };
  let [isWriting, acknowledged] = [true, 0];
  const write = async () => {
    const client = await connectPostgres(login);
    try {
      for (; isWriting; acknowledged++)
        await Promise.all([client.query("INSERT INTO ledger DEFAULT VALUES"), sleep(2000 / COMMITS_A_SECOND)]);
    } finally {
      await client.end();
    }
  };
  const writers = [1, 2].map(async () => {
    while (isWriting) await write().catch(() => sleep(50));
  });
  const seconds = await downtimeOf(connect, upgrade).finally(() => (isWriting = false));
  await Promise.all(writers);
  const client = await connectPostgres(login);
  const { rows } = await client.query("SELECT count(*)::int FROM ledger").finally(() => client.end());
  expect(rows[0].count).toBeGreaterThanOrEqual(acknowledged);
  expect(await readDigest(login)).toEqual(digest);
  return seconds;
}

let firstLogin: Login;
let made = 0;

async function makeOriginal(tables: number, rows: number) {
  const scene = await startScene(world, `original-${++made}`);
  firstLogin = await world.login(scene.name);
  for (const setting of ONLINE_SETTINGS) await scene.sql(`ALTER SYSTEM SET ${setting}`);
  await scene.setRunning(false);
  await scene.setRunning(true);
  for (let from = 1; from <= tables; from += 100)
    await scene.sql(Array.from({ length: 100 }, (_, n) => createTable(from + n, rows)).join(""));
  await scene.sql("CREATE TABLE ledger (id bigserial PRIMARY KEY)");
  await scene.sql("VACUUM ANALYZE");
  digest = await readDigest(firstLogin);
  expect(digest).toMatchObject({ tables: String(tables) });
  await scene.setRunning(false);
  original = join(scene.volume, `pg${FROM}`);
}

beforeAll(async () => {
  world = await startWorld();
  sockets = mkdtempSync("/tmp/refloat-bench-");
  await makeOriginal(TABLES, 50);
});

afterAll(async () => {
  await world?.stop();
  if (sockets) rmSync(sockets, { recursive: true, force: true });
});

/** `initdb` and the configuration are done beforehand, and there is no backup and no check but pg_upgrade's own. */
async function byHand() {
  const root = join(world.home, "by-hand");
  const [old, fresh] = [join(root, "old"), join(root, "new")];
  mkdirSync(root, { recursive: true });
  await tool(TO, "initdb", "-D", fresh, "-U", "postgres", "-E", "UTF8", "--locale=C", "-k", "--auth-local=trust");
  await copyOriginal(old);
  const address = `-p ${firstLogin.port} -h ${firstLogin.host} -k ${sockets}`;
  const start = (version: number, data: string) =>
    tool(version, "pg_ctl", "start", "-D", data, "-l", join(root, "log"), "-o", address);
  await start(FROM, old);
  try {
    return await measure(firstLogin, async () => {
      await tool(FROM, "pg_ctl", "stop", "-D", old, "-m", "fast");
      const folders = ["-b", postgresBin(FROM), "-B", postgresBin(TO), "-d", old, "-D", fresh];
      await tool(TO, "pg_upgrade", "--link", `--jobs=${JOBS}`, "-U", "postgres", ...folders);
      await start(TO, fresh);
    });
  } finally {
    await Promise.allSettled([tool(FROM, "pg_ctl", "stop", "-D", old), tool(TO, "pg_ctl", "stop", "-D", fresh)]);
    rmSync(root, { recursive: true });
  }
}

async function withRefloat(online?: object) {
  const scene = await startScene(world, `round-${++made}`, "s3");
  const kind = online ? upgradeKind : pgUpgradeKind;
  await scene.setRunning(false);
  await copyOriginal(join(scene.volume, `pg${FROM}`));
  await scene.setRunning(true);
  const seconds = await measure(await world.login(scene.name), async () => {
    const spec = {
      postgresClusterName: scene.name,
      fromPostgresVersion: FROM,
      toPostgresVersion: TO,
      jobs: JOBS,
      online,
    };
    await world.create(kind, scene.name, spec, { annotations: { [DRIVE]: "true" } });
    const hasEnded = ({ status }) => findCondition(status?.conditions, "Succeeded");
    await world.waitFor(kind, scene.name, hasEnded, { timeoutMs: 3_000_000, intervalMs: 1000 });
    await scene.ends("PGUpgradeSucceeded", kind);
  });
  const steps = readProgress(await world.get(kind, scene.name))?.past ?? [];
  process.stdout.write(`${steps.map(({ step, seconds }) => `${step} ${seconds.toFixed(2)} s`).join(", ")}\n`);
  await world.kube.delete(postgresClusterKind, world.id(scene.name));
  return seconds;
}

// The last two replace the original, and compare with the one before them.
describe("upgrades", { shuffle: false }, () => {
  test("downtime of an upgrade", async () => {
    const name = `upgrade downtime, ${TABLES} tables`;
    publish(await compare({ name, unit: "s", atMost: 1.5, baseline: byHand, refloat: () => withRefloat() }));
  });

  let usual: number;

  test("downtime of an online upgrade", async () => {
    const name = `online upgrade downtime, ${TABLES} tables`;
    const figures = await compare({ name, unit: "s", atMost: 0.2, baseline: byHand, refloat: () => withRefloat({}) });
    usual = figures[1].value;
    publish(figures);
  });

  test.each([
    ["ten times the rows", TABLES, 500],
    ["ten times the tables", 10 * TABLES, 50],
  ])("downtime of an online upgrade with %s", async (what, tables, rows) => {
    usual ??= await withRefloat({});
    await makeOriginal(tables, rows);
    const seconds = await withRefloat({});
    const name = `online upgrade downtime, ${what}`;
    publish([figure(name, seconds, "s"), figure(`${name}, growth`, seconds / usual, "×", 1.5)]);
  });
});
