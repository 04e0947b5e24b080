import { mkdirSync, readdirSync, readlinkSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../../../../infra/stack/poll.ts";
import { ACCEPT } from "../../../../../shared/resources/annotations.ts";
import { upgradeKind } from "../../../../../shared/resources/operations/upgrade.ts";
import { runningAgents } from "../../../../support/agents.ts";
import { withMoreVersions } from "../../../../support/more-postgres.ts";
import { startWorld, type World } from "../../../../support/world.ts";
import { LONG_WAIT } from "../scene.ts";
import { SCHEMA, startOnlineScene } from "./online-scene.ts";
import { upgradeThreeDatabases } from "./three-databases.ts";

let world: World;
beforeAll(async () => {
  world = await startWorld({ REFLOAT_POSTGRES_BIN: await withMoreVersions() });
});
afterAll(() => world.stop());

test("goes from 17 to 18 online, and an undo brings back the last commit of 17", async () => {
  const scene = await upgradeThreeDatabases(world, 17);
  const last = await scene.sql("SELECT * FROM entries WHERE version = 17 ORDER BY id");
  await scene.requestUndo("back", { upgradeName: scene.name, discardLaterWrites: true }, { from: 18, to: 17 });
  await scene.undoEnds("back", "True");
  expect(await scene.sql("SELECT * FROM entries ORDER BY id")).toEqual(last);
  await scene.expectNoTrace();
  await scene.setRunning(false);
});

test("the rehearsal names what stands in the way, and restarts nothing", async () => {
  const settings = ["max_replication_slots = 2", "synchronous_standby_names = '*'", "synchronous_commit = local"];
  const scene = await startOnlineScene(world, "unfit", { settings });
  const before = await scene.sql(SCHEMA);
  const { findings } = await scene.rehearse({ pgbouncer: undefined });
  expect(
    findings.filter(({ severity }) => severity === "blocker").map(({ problem, mend }) => `${problem} ${mend}`),
  ).toEqual([
    expect.stringMatching(/wal_level logical, and it is replica.*restart.*without spec.online/),
    expect.stringMatching(/needs 4 of max_replication_slots, and 2 are free. Raise it by 2/),
    expect.stringContaining("synchronous_standby_names has *"),
  ]);
  await scene.request();
  expect(await scene.ends("PGUpgradeFailed")).toContain("The database was not changed.");
  await scene.request({ holdBeforeSwap: true });
  await scene.says("spec.online.holdBeforeSwap is no field");
  await world.patch(upgradeKind, scene.name, { spec: { hold: true, online: { holdBeforeSwap: null } } });
  await scene.says("spec.hold is no field. Move it into spec.online.");
  await scene.request(null);
  await scene.says("spec.online has no value");
  expect(await scene.sql(SCHEMA)).toEqual(before);
  await scene.setRunning(false);
});

test("a logical slot that a plain upgrade would keep is a blocker", async () => {
  const scene = await startOnlineScene(world, "slotted", { from: 17 });
  await scene.sql("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')");
  expect((await scene.rehearse()).findings).toContainEqual(
    expect.objectContaining({ check: "Online", severity: "blocker", problem: expect.stringContaining("feed") }),
  );
  await scene.setRunning(false);
});

test("DDL that was taken back, or that commits just before the swap, is not lost", async () => {
  const scene = await startOnlineScene(world, "altered", {
    settings: ["wal_level = logical", "max_prepared_transactions = 5"],
  });
  const { sql } = scene;
  await sql("CREATE TABLE prices (id int PRIMARY KEY, cents int); INSERT INTO prices VALUES (1, 100)");
  const writer = await scene.startBookkeeper();
  await scene.request({ hold: true });
  await scene.held();
  // It leaves the schema as it was, and no row of it is replicated.
  await sql("ALTER TABLE prices ALTER cents TYPE int USING cents + 1");
  await scene.says('began again because DDL changed database "postgres"');
  await scene.says("on the copy");
  await sql("BEGIN; INSERT INTO prices VALUES (2, 200); PREPARE TRANSACTION 'slow'");
  await sql("COMMIT PREPARED 'slow'");
  await scene.held();
  const late = await world.postgres(scene.name);
  await late.query("BEGIN; CREATE TABLE late AS SELECT 7 AS n");
  await scene.approve();
  await scene.says("Waiting for the transaction of process");
  await late.query("COMMIT");
  await late.end();

  await scene.ends("PGUpgradeSucceeded");
  expect(await writer.finish()).toEqual([14, 18]);
  expect(await sql("SELECT n, cents FROM late, prices ORDER BY id")).toEqual([
    { n: 7, cents: 101 },
    { n: 7, cents: 200 },
  ]);
  await scene.setRunning(false);
});

test("a migration that takes a table's key away runs as it would without the upgrade, and is carried", async () => {
  const scene = await startOnlineScene(world, "migrated");
  await scene.sql(`CREATE ROLE app; CREATE TABLE prices (id int PRIMARY KEY, cents int); ALTER TABLE prices OWNER TO app;
    INSERT INTO prices VALUES (1, 100)`);
  const writer = await scene.startBookkeeper();
  await scene.request({ hold: true });
  await scene.held();
  await scene.sql(`BEGIN; SET LOCAL ROLE app; ALTER TABLE prices DROP CONSTRAINT prices_pkey;
    UPDATE prices SET cents = 101; ALTER TABLE prices ADD PRIMARY KEY (id); COMMIT`);
  await scene.approve();
  await scene.ends("PGUpgradeSucceeded");
  expect(await writer.finish()).toEqual([14, 18]);
  expect(await scene.sql("TABLE prices")).toEqual([{ id: 1, cents: 101 }]);
  await scene.setRunning(false);
});

test.each([14, 17])(
  "a subscription of %i goes on with the next row, beside a tablespace and WAL elsewhere",
  async (from) => {
    const publisher = await startOnlineScene(world, `publisher${from}`, { from });
    const scene = await startOnlineScene(world, `subscriber${from}`, { from });
    const [space, wal] = [join(scene.volume, "space"), join(scene.volume, `wal/pg${from}_wal`)];
    await scene.setRunning(false);
    for (const folder of [space, join(wal, "..")]) mkdirSync(folder, { mode: 0o700 });
    renameSync(join(scene.volume, `pg${from}/pg_wal`), wal);
    symlinkSync(wal, join(scene.volume, `pg${from}/pg_wal`));
    await scene.setRunning(true);
    await scene.sql(`CREATE TABLESPACE space LOCATION '${space}'`);
    await publisher.sql("CREATE PUBLICATION feed FOR TABLE appended");
    await scene.sql("CREATE DATABASE fed TABLESPACE space");
    await scene.sql("CREATE TABLE appended (id bigint)", "fed");
    const { host, port, password } = publisher.login;
    const connection = `host=${host} port=${port} user=postgres dbname=postgres password=${password}`;
    await scene.sql(`CREATE SUBSCRIPTION feed CONNECTION '${connection}' PUBLICATION feed`, "fed");
    await poll(
      "the first copy",
      async () => (await scene.sql("SELECT FROM pg_subscription_rel WHERE srsubstate = 'r'", "fed")).length,
    );
    const writer = await publisher.startBookkeeper();

    await scene.request({}, { [ACCEPT]: "Subscriptions" });
    await scene.ends("PGUpgradeSucceeded");

    await writer.finish();
    const all = "SELECT id FROM appended ORDER BY id";
    await expect.poll(() => scene.sql(all, "fed"), { timeout: 30_000 }).toEqual(await publisher.sql(all));
    expect(readdirSync(space)).toEqual([expect.stringMatching(/^PG_18_/)]);
    expect(readlinkSync(join(scene.volume, "pg18/pg_wal"))).toBe(join(scene.volume, "wal/pg18_wal"));
    expect(readdirSync(join(wal, ".."))).toEqual(["pg18_wal"]);
    await scene.setRunning(false);
    await publisher.setRunning(false);
  },
);

test("the live server can be restarted during a hold, and the copy is made again", async () => {
  const scene = await startOnlineScene(world, "restarted", { to: 15 });
  const writer = await scene.startBookkeeper();
  await scene.request({ hold: true });
  await scene.held();
  const follower = () => runningAgents(world.home, "postgres-upgrade-online")[0]?.pid;
  const first = follower();
  const [{ pid }] = await scene.sql("SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)::int AS pid");
  process.kill(pid, "SIGINT");
  await poll("another task", () => (follower() ?? first) !== first, LONG_WAIT);
  await scene.approve();
  await scene.ends("PGUpgradeSucceeded");
  expect(await writer.finish()).toEqual([14, 15]);
  await scene.setRunning(false);
});
