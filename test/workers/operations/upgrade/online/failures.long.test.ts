import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ACCEPT } from "../../../../../shared/resources/annotations.ts";
import { startWorld, type World } from "../../../../support/world.ts";
import { type OnlineScene, SCHEMA, startOnlineScene } from "./online-scene.ts";

let world: World;
beforeAll(async () => {
  world = await startWorld();
});
afterAll(() => world.stop());

describe("a database that stays on its version", () => {
  let scene: OnlineScene;
  let writer: Awaited<ReturnType<OnlineScene["startBookkeeper"]>>;
  beforeAll(async () => {
    scene = await startOnlineScene(world, "stays", {
      settings: ["wal_level = logical", "max_prepared_transactions = 5"],
    });
    await scene.sql("CREATE TABLE bulk (body text)");
    writer = await scene.startBookkeeper();
  });
  afterAll(async () => {
    expect(await writer.finish()).toEqual([14]);
    expect(writer.errors).toEqual([]);
    await scene.setRunning(false);
  });

  test("is exactly as it was after a cancel", async () => {
    const before = await scene.sql(SCHEMA);
    await scene.request({ hold: true });
    await scene.held();
    await scene.cancel();
    expect(await scene.sql(SCHEMA)).toEqual(before);
  });

  test("names the migration that holds up its start, and the one that holds up its cancel", async () => {
    await scene.sql("CREATE TABLE migrated (id int PRIMARY KEY)");
    const migration = await world.postgres(scene.name);
    const [{ pid }] = (await migration.query("SELECT pg_backend_pid() AS pid")).rows;
    await migration.query("BEGIN; LOCK migrated IN SHARE MODE");
    await scene.request({ hold: true });
    await scene.says(`process ${pid} to release its lock, so that the tables can be published`);
    await migration.query("COMMIT");
    await scene.held();
    await migration.query("BEGIN; DROP TABLE migrated");
    const cancelled = scene.cancel();
    await scene.says(`process ${pid} to release its lock, so that the upgrade's publications can be dropped`);
    await migration.query("COMMIT");
    await Promise.all([cancelled, migration.end()]);
  });

  test("begins again for a password, a setting and a database, and then gives up", async () => {
    await scene.request({ hold: true });
    await scene.held();
    await scene.sql("CREATE ROLE late PASSWORD 'late-password'");
    await scene.says("began again because a role or a password");
    await scene.held();
    await scene.sql("ALTER SYSTEM SET work_mem = '9MB'");
    await scene.says("began again because the configuration file postgresql.auto.conf");
    await scene.held();
    await scene.sql("CREATE DATABASE late");
    expect(await scene.ends("PGUpgradeFailed")).toMatch(/made 3 times.*a database was made.*was not changed/);
  });

  test("holds back no more WAL than it may", async () => {
    await scene.request({ hold: true, maxWal: "128Mi" });
    await scene.held();
    // A slot keeps all WAL since the start of the oldest open transaction.
    const open = await world.postgres(scene.name);
    await open.query("BEGIN; INSERT INTO bulk VALUES ('open')");
    for (let count = 0; count < 10; count++) await scene.sql("INSERT INTO bulk VALUES ('x'); SELECT pg_switch_wal()");
    expect(await scene.ends("PGUpgradeFailed")).toMatch(
      /held back .* of WAL, and may hold 128.0 MiB. Raise spec.online.maxWal/,
    );
    await open.end();
  });

  test("gives up on a copy that does not catch up", async () => {
    await scene.sql(`CREATE FUNCTION slow() RETURNS bool LANGUAGE sql AS
      $$ SELECT pg_sleep(CASE WHEN current_setting('server_version_num')::int > 180000 THEN 600 ELSE 0 END) IS NOT NULL $$;
      CREATE TABLE dear (id int PRIMARY KEY CHECK (slow()))`);
    await scene.request({ hold: true, catchUpTimeout: "5s" });
    await scene.held();
    await scene.sql("INSERT INTO dear VALUES (1)");
    await scene.approve();
    expect(await scene.ends("PGUpgradeFailed")).toMatch(/waited 5 s for the copy to catch up.*was not changed/);
    await scene.sql("DROP TABLE dear");
  });

  test("names a change that the copy cannot apply", async () => {
    await scene.sql(
      "CREATE TABLE picky (id int PRIMARY KEY CHECK (current_setting('server_version_num')::int < 150000))",
    );
    await scene.request({ hold: true });
    await scene.held();
    await scene.sql("INSERT INTO picky VALUES (1)");
    expect(await scene.ends("PGUpgradeFailed")).toMatch(/cannot apply a change.*picky.*check constraint/);
    await scene.sql("DROP TABLE picky");
  });

  test("does not swap in a copy whose rows differ", async () => {
    await scene.sql(`CREATE FUNCTION major() RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT current_setting('server_version') $$;
      CREATE TABLE drifting (id serial PRIMARY KEY, made text GENERATED ALWAYS AS (major()) STORED)`);
    await scene.request();
    expect(await scene.ends("PGUpgradeFailed")).toMatch(
      /computes these columns itself.*drifting.made.*list GeneratedColumns/,
    );
    await scene.request({ hold: true }, { [ACCEPT]: "GeneratedColumns" });
    await scene.held();
    await scene.sql("INSERT INTO drifting DEFAULT VALUES");
    await scene.approve();
    expect(await scene.ends("PGUpgradeFailed")).toMatch(
      /other rows than the live server in .*drifting.*was not changed/,
    );
    await scene.sql("DROP TABLE drifting");
  });

  test("does not swap while a transaction is prepared", async () => {
    await scene.request({ hold: true, catchUpTimeout: "5s" });
    await scene.held();
    await scene.sql("BEGIN; INSERT INTO bulk VALUES ('prepared'); PREPARE TRANSACTION 'open'");
    await scene.approve();
    expect(await scene.ends("PGUpgradeFailed")).toContain("waited 5 s for a prepared transaction to end");
    await scene.sql("COMMIT PREPARED 'open'");
  });
});
