import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { poll } from "../../../../../infra/stack/poll.ts";
import { clientEnv, type Endpoint, withSession } from "../../../../../workers/agent/engines/postgres/session.ts";
import { freeBytes } from "../../../../../workers/agent/files/free-space.ts";
import { checkPublishing } from "../../../../../workers/agent/upgrade/online/check-online.ts";
import { isPublished, readContents } from "../../../../../workers/agent/upgrade/online/contents.ts";
import { Links } from "../../../../../workers/agent/upgrade/online/links.ts";
import { Patrol, RESERVE_BYTES } from "../../../../../workers/agent/upgrade/online/patrol.ts";
import { publish, unpublish } from "../../../../../workers/agent/upgrade/online/publications.ts";
import { SourceChanged } from "../../../../../workers/agent/upgrade/online/request.ts";
import { Source } from "../../../../../workers/agent/upgrade/online/source.ts";
import { withMoreVersions } from "../../../../support/more-postgres.ts";
import { startWorld, type World } from "../../../../support/world.ts";
import { type OnlineScene, startOnlineScene } from "../../../operations/upgrade/online/online-scene.ts";
import { startScene } from "../../../operations/upgrade/scene.ts";

// A test cannot fill the machine's disk.
vi.mock("../../../../../workers/agent/files/free-space.ts", { spy: true });

const { signal } = new AbortController();
const KEYED = "CREATE TABLE t (id int PRIMARY KEY, n int)";
const BY_INDEX =
  "CREATE TABLE t (id int NOT NULL, n int); CREATE UNIQUE INDEX i ON t (id); ALTER TABLE t REPLICA IDENTITY USING INDEX i";
const PARTITIONED = `${KEYED} PARTITION BY LIST (id); CREATE TABLE part PARTITION OF t DEFAULT`;
const TWICE = "ADD twice int NOT NULL GENERATED ALWAYS AS (2 * id) STORED";
/** More than one publication takes. */
const OTHERS = Array.from({ length: 260 }, (_, at) => `CREATE TABLE o${at + 1} (id int PRIMARY KEY)`).join(";");
const MIGRATIONS = [
  [KEYED, "ALTER TABLE t DROP CONSTRAINT t_pkey"],
  [KEYED, "ALTER TABLE t DROP COLUMN id"],
  [KEYED, "ALTER TABLE t REPLICA IDENTITY NOTHING"],
  [KEYED, "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE"],
  [KEYED, "DO $$ BEGIN ALTER TABLE t DROP CONSTRAINT t_pkey; UPDATE t SET n = n; END $$"],
  [BY_INDEX, "DROP INDEX i"],
  [BY_INDEX, "ALTER TABLE t REPLICA IDENTITY DEFAULT"],
  ["CREATE DOMAIN code AS int; CREATE TABLE t (id code PRIMARY KEY, n int)", "DROP DOMAIN code CASCADE"],
  [PARTITIONED, "ALTER TABLE t DROP CONSTRAINT t_pkey"],
  [`${PARTITIONED}; ALTER TABLE part REPLICA IDENTITY FULL`, `ALTER TABLE t ${TWICE}`],
  [`${KEYED}; ALTER TABLE t ${TWICE}`, "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (twice)"],
  [KEYED, "CREATE UNIQUE INDEX i ON t (id); ALTER TABLE t REPLICA IDENTITY USING INDEX i; DROP INDEX i"],
  [`${KEYED}; ALTER TABLE t REPLICA IDENTITY FULL, ${TWICE}`, "SELECT"],
];
const LOG = `CREATE TABLE log (tag text); CREATE FUNCTION log() RETURNS event_trigger LANGUAGE plpgsql
  AS 'BEGIN IF tg_tag <> ''DROP SCHEMA'' THEN INSERT INTO app.log VALUES (tg_tag); END IF; END'`;
const logOn = (event: string) =>
  `CREATE EVENT TRIGGER log ON ${event} EXECUTE FUNCTION app.log(); ALTER EVENT TRIGGER log ENABLE ALWAYS`;
const PUBLISHED = "SELECT oid, prpubid, prrelid FROM pg_publication_rel ORDER BY oid";

const publishOn = (live: Endpoint) =>
  withSession(live, "postgres", async (query) =>
    publish(query, (await readContents(query)).relations.filter(isPublished), signal),
  );

let world: World;
let bin: string;
const binOf = (version: number) => bin.replace("{version}", `${version}`);
beforeAll(async () => {
  bin = await withMoreVersions(["13.23", "17.10"]);
  world = await startWorld({ REFLOAT_POSTGRES_BIN: bin });
});
afterAll(() => world.stop());

describe.each([13, 14, 17, 18])("a live server of %i", (from) => {
  let scene: OnlineScene;
  let live: Endpoint;
  beforeAll(async () => {
    scene = await startOnlineScene(world, `live${from}`, { from });
    live = scene.login;
    await scene.sql("CREATE ROLE app");
  });
  afterAll(() => scene.setRunning(false));

  const asApp = (sql: string) => scene.sql(`SET ROLE app; SET search_path = app; ${sql}`);
  const publishAll = () => publishOn(live);
  const untilWaiting = (sessions = 1) =>
    poll("the wait", async () => (await scene.sql("SELECT FROM pg_locks WHERE NOT granted")).length >= sessions);
  const path = () => join(scene.volume, `pg${from}`);
  const openSource = () =>
    Source.open(live, { path: path(), version: from, bin: binOf(from) }, new Links(signal), "0123abcd");
  async function begin(schema: string) {
    await scene.sql("DROP SCHEMA IF EXISTS app CASCADE; CREATE SCHEMA app AUTHORIZATION app");
    await asApp(`${schema}; INSERT INTO t VALUES (1, 1), (2, 2)`);
  }
  async function end() {
    await unpublish(live, signal);
    await scene.expectNothingInCatalogs();
  }

  test.each(MIGRATIONS)("takes updates in the transaction of a migration: %s; %s", async (schema, migration) => {
    await begin(schema);
    await publishAll();
    await asApp(`UPDATE t SET n = n + 1; ${migration}; UPDATE t SET n = n + 1; DELETE FROM t WHERE n = 3`);
    expect(await scene.sql("SELECT n FROM app.t")).toEqual([{ n: 4 }]);
    await end();
  });

  test("goes on publishing after DDL that passes, or that is rolled back", async () => {
    await begin(`${KEYED}; CREATE INDEX other ON t (n)`);
    await publishAll();
    const before = await scene.sql(PUBLISHED);
    await asApp("CREATE TEMP TABLE p (id int PRIMARY KEY); ALTER TABLE p DROP CONSTRAINT p_pkey; DROP TABLE p");
    await asApp("BEGIN; ALTER TABLE t DROP CONSTRAINT t_pkey; ROLLBACK");
    await asApp("ALTER TABLE t ADD IF NOT EXISTS n int");
    await scene.sql("DROP INDEX CONCURRENTLY app.other");
    expect(await scene.sql(PUBLISHED)).toEqual(before);
    await end();
  });

  test("takes updates after a migration whose snapshot is older than the publications", async () => {
    await begin(`${OTHERS}; ${KEYED}`);
    const [migration, other] = [await world.postgres(scene.name), await world.postgres(scene.name)];
    await migration.query("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1");
    expect(await publishAll()).toHaveLength(3);
    await other.query("UPDATE app.t SET n = n");
    await migration.query("ALTER TABLE app.t DROP CONSTRAINT t_pkey");
    // Other tables are not held up meanwhile.
    await asApp("SET lock_timeout = '5s'; ALTER TABLE o1 DROP CONSTRAINT o1_pkey; DROP TABLE o260");
    await migration.query("COMMIT");
    expect((await other.query("UPDATE app.t SET n = 0")).rowCount).toBe(2);
    await Promise.all([migration.end(), other.end()]);
    await end();
  });

  test("lets migrations of two tables go on side by side, and a cancel wait for them", async () => {
    await begin(`${KEYED}; CREATE TABLE u (id int PRIMARY KEY)`);
    await publishAll();
    const migration = await world.postgres(scene.name);
    await migration.query("BEGIN; ALTER TABLE app.u DROP CONSTRAINT u_pkey");
    const ending = end();
    await untilWaiting();
    await asApp("SET lock_timeout = '20ms'; SET statement_timeout = '30s'; ALTER TABLE t DROP CONSTRAINT t_pkey");
    expect(await scene.sql("UPDATE app.t SET n = 0 RETURNING n")).toEqual([{ n: 0 }, { n: 0 }]);
    await migration.query("COMMIT");
    await Promise.all([ending, migration.end()]);
  });

  test("begins again for a migration that was queued before the guard was made", async () => {
    await begin(PARTITIONED);
    const reader = await world.postgres(scene.name);
    await reader.query("BEGIN; TABLE app.t");
    const migration = asApp("ALTER TABLE t DROP CONSTRAINT t_pkey");
    await untilWaiting();
    const failure = publishAll().catch((error) => error);
    await untilWaiting(2);
    await Promise.all([reader.end(), migration]);
    expect(await failure).toBeInstanceOf(SourceChanged);
    expect(await scene.sql(PUBLISHED)).toEqual([]);
    await end();
  });

  test("completes a migration that waits in the user's event trigger while the guard is dropped", async () => {
    await begin(`${KEYED}; ${LOG}`);
    await scene.sql(logOn("ddl_command_end"));
    await publishAll();
    const holder = await world.postgres(scene.name);
    await holder.query("BEGIN; LOCK app.log IN SHARE MODE");
    const migration = asApp("ALTER TABLE t ADD more int");
    await untilWaiting();
    await end();
    await Promise.all([holder.end(), migration]);
    expect(await scene.sql("TABLE app.log")).toEqual([{ tag: "ALTER TABLE" }]);
  });

  test("fires none of the user's event triggers, and leaves their other triggers on", async () => {
    await begin(`${KEYED}; ${LOG}`);
    await scene.sql(logOn("ddl_command_start"));
    await publishAll();
    await asApp("ALTER TABLE t DROP CONSTRAINT t_pkey; UPDATE t SET n = 0; CREATE INDEX ON t (n)");
    await end();
    expect(await scene.sql("TABLE app.log")).toEqual([{ tag: "ALTER TABLE" }, { tag: "CREATE INDEX" }]);
  });

  test("keeps the guard out of a dump", async () => {
    await begin(KEYED);
    await publishAll();
    const { stdout } = await execa(join(binOf(from), "pg_dump"), ["--schema-only"], { env: clientEnv(live) });
    expect(stdout).toContain("CREATE TABLE app.t");
    expect(stdout).not.toContain("guard");
    await end();
  });

  test.each(["ALTER TABLE t DROP CONSTRAINT t_pkey", "ALTER TABLE t SET UNLOGGED", "ALTER TABLE t RENAME TO u"])(
    "begins again if a publication has waited for: %s",
    async (statement) => {
      await begin(KEYED);
      const migration = await world.postgres(scene.name);
      await migration.query(`BEGIN; SET search_path = app; ${statement}`);
      const failure = publishAll().catch((error) => error);
      await untilWaiting();
      await migration.query("COMMIT");
      await migration.end();
      expect(await failure).toBeInstanceOf(SourceChanged);
      expect(await scene.sql(PUBLISHED)).toEqual([]);
      await end();
    },
  );

  test("does not begin with a table that was released while others were being published", async () => {
    await begin(`${KEYED}; CREATE TABLE keyless (n int)`);
    const [blocker, source] = [await world.postgres(scene.name), await openSource()];
    await blocker.query("BEGIN; LOCK app.keyless IN SHARE MODE");
    const publishing = source.publish(() => {});
    await untilWaiting();
    await asApp("ALTER TABLE t DROP CONSTRAINT t_pkey; ALTER TABLE t ADD PRIMARY KEY (id)");
    await blocker.end();
    await expect(publishing).rejects.toThrow(SourceChanged);
    await end();
  });

  test("is blocked by a database without PL/pgSQL", async () => {
    await scene.sql("CREATE DATABASE bare");
    await scene.sql("DROP EXTENSION plpgsql", "bare");
    expect(await checkPublishing(live)).toMatchObject([{ problem: expect.stringContaining("lack: bare") }]);
    await scene.sql("DROP DATABASE bare");
  });

  if (from === 14) {
    test("is given up when its volume has less than the reserve", async () => {
      const patrol = await Patrol.of(await openSource(), { catchUpSeconds: 60 });
      vi.mocked(freeBytes)
        .mockResolvedValueOnce(RESERVE_BYTES)
        .mockResolvedValueOnce(RESERVE_BYTES - 2 ** 20);
      await expect(patrol.run()).rejects.toMatchObject({
        reason: "NoSpace",
        message: expect.stringContaining(`Only 255.0 MiB was left on the volume of ${path()}.`),
      });
      await end();
    });
  }
});

test("a database that was restored with the publications takes a plain upgrade, which drops them", async () => {
  const scene = await startScene(world, "restored", "s3");
  await scene.sql(`${KEYED}; INSERT INTO t VALUES (1, 1)`);
  await publishOn(await world.login(scene.name, "postgres"));
  await scene.request(18);
  await scene.ends("PGUpgradeSucceeded");
  expect(await scene.sql("TABLE t")).toEqual([{ id: 1, n: 1 }]);
  expect(await scene.sql("SELECT evtname FROM pg_event_trigger UNION ALL SELECT pubname FROM pg_publication")).toEqual(
    [],
  );
  await scene.setRunning(false);
});
