import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { connectPostgres } from "../../infra/connect/database-connection.ts";
import type { Login } from "../../infra/connect/database-login.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { readProgress } from "../../shared/resources/operations/progress.ts";
import { pgUpgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { runProgram } from "../../workers/agent/run-program.ts";
import { unprivileged } from "../../workers/platform/local/unprivileged.ts";
import { postgresBin } from "../support/programs.ts";
import { startWorld, type World } from "../support/world.ts";
import { type Scene, startScene } from "../workers/operations/upgrade/scene.ts";
import { downtimeOf } from "./downtime.ts";
import { compare, publish } from "./figures.ts";

const TABLES = 2000;
const [FROM, TO] = [14, 18];
const JOBS = 2;

/** Each has a primary key, a second index, a TOAST table and 50 rows. */
const createTable = (n: number) => `
  CREATE TABLE orders_${n} (id bigint PRIMARY KEY, customer int, placed timestamptz, total numeric(8, 2), details text);
  INSERT INTO orders_${n} SELECT i, i * ${n} % 997, now(), i, md5((i * ${n})::text) FROM generate_series(1, 50) i;
  CREATE INDEX ON orders_${n} (customer);`;

const DIGEST = `SELECT count(*) AS tables, md5(string_agg(query_to_xml(format('TABLE %I', tablename), false, false, '')::text, ''
  ORDER BY tablename)) AS digest FROM pg_tables WHERE schemaname = 'public'`;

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
  const seconds = await downtimeOf(connect, upgrade);
  expect(await readDigest(login)).toEqual(digest);
  return seconds;
}

let first: Scene;
let firstLogin: Login;

beforeAll(async () => {
  world = await startWorld();
  sockets = mkdtempSync("/tmp/refloat-bench-");
  first = await startScene(world, "original");
  firstLogin = await world.login(first.name);
  for (let from = 1; from <= TABLES; from += 100)
    await first.sql(Array.from({ length: 100 }, (_, n) => createTable(from + n)).join(""));
  await first.sql("VACUUM ANALYZE");
  digest = await readDigest(firstLogin);
  expect(digest).toMatchObject({ tables: String(TABLES) });
  await first.setRunning(false);
  original = join(first.volume, `pg${FROM}`);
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

async function withRefloat(round: number) {
  const scene = await startScene(world, `round-${round}`, "s3");
  await scene.setRunning(false);
  await copyOriginal(join(scene.volume, `pg${FROM}`));
  await scene.setRunning(true);
  const seconds = await measure(await world.login(scene.name), async () => {
    await scene.request(TO, { spec: { jobs: JOBS } });
    await scene.ends("PGUpgradeSucceeded");
  });
  const steps = readProgress(await world.get(pgUpgradeKind, scene.name))?.past ?? [];
  process.stdout.write(`${steps.map(({ step, seconds }) => `${step} ${seconds.toFixed(2)} s`).join(", ")}\n`);
  await world.kube.delete(postgresClusterKind, world.id(scene.name));
  return seconds;
}

test("downtime of an upgrade", async () => {
  const name = `upgrade downtime, ${TABLES} tables`;
  publish(await compare({ name, unit: "s", atMost: 1.5, baseline: byHand, refloat: withRefloat }));
});
