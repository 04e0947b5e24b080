import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { poll } from "../../../../../infra/stack/poll.ts";
import { type Endpoint, withSession } from "../../../../../workers/agent/engines/postgres/session.ts";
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

// A test cannot fill the machine's disk.
vi.mock("../../../../../workers/agent/files/free-space.ts", { spy: true });

const { signal } = new AbortController();
const KEYED = "CREATE TABLE t (id int PRIMARY KEY, n int)";
const BY_INDEX =
  "CREATE TABLE t (id int NOT NULL, n int); CREATE UNIQUE INDEX i ON t (id); ALTER TABLE t REPLICA IDENTITY USING INDEX i";
const MIGRATIONS = [
  [KEYED, "ALTER TABLE t DROP CONSTRAINT t_pkey"],
  [KEYED, "ALTER TABLE t DROP COLUMN id"],
  [KEYED, "ALTER TABLE t REPLICA IDENTITY NOTHING"],
  [KEYED, "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE"],
  [KEYED, "DO $$ BEGIN ALTER TABLE t DROP CONSTRAINT t_pkey; UPDATE t SET n = n; END $$"],
  [KEYED, "alter table t set\n  unlogged"],
  [BY_INDEX, "DROP INDEX i"],
  [BY_INDEX, "ALTER TABLE t REPLICA IDENTITY DEFAULT"],
  ["CREATE DOMAIN code AS int; CREATE TABLE t (id code PRIMARY KEY, n int)", "DROP DOMAIN code CASCADE"],
  [`${KEYED} PARTITION BY LIST (id); CREATE TABLE part PARTITION OF t DEFAULT`, "ALTER TABLE t DROP CONSTRAINT t_pkey"],
  [`${KEYED}; ALTER TABLE t REPLICA IDENTITY FULL, ADD twice int GENERATED ALWAYS AS (2 * n) STORED`, "SELECT"],
];
const PUBLISHED = "SELECT oid, prpubid, prrelid FROM pg_publication_rel ORDER BY oid";

let world: World;
let bin: string;
beforeAll(async () => {
  bin = await withMoreVersions(["17.10"]);
  world = await startWorld({ REFLOAT_POSTGRES_BIN: bin });
});
afterAll(() => world.stop());

describe.each([14, 17, 18])("a live server of %i", (from) => {
  let scene: OnlineScene;
  let live: Endpoint;
  beforeAll(async () => {
    scene = await startOnlineScene(world, `live${from}`, { from });
    live = scene.login;
    await scene.sql("CREATE ROLE app");
  });
  afterAll(() => scene.setRunning(false));

  const asApp = (sql: string) => scene.sql(`SET ROLE app; SET search_path = app; ${sql}`);
  const publishAll = () =>
    withSession(live, "postgres", async (query) =>
      publish(query, (await readContents(query)).relations.filter(isPublished), signal),
    );
  const untilWaiting = () =>
    poll("the wait", async () => (await scene.sql("SELECT FROM pg_locks WHERE NOT granted")).length);
  const path = () => join(scene.volume, `pg${from}`);
  const openSource = () =>
    Source.open(
      live,
      { path: path(), version: from, bin: bin.replace("{version}", `${from}`) },
      new Links(signal),
      "0123abcd",
    );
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
    await scene.sql("DROP INDEX CONCURRENTLY app.other");
    expect(await scene.sql(PUBLISHED)).toEqual(before);
    await end();
  });

  test("takes updates of a table that lost its key while the publication waited", async () => {
    await begin(KEYED);
    const migration = await world.postgres(scene.name);
    await migration.query("BEGIN; ALTER TABLE app.t DROP CONSTRAINT t_pkey");
    const publishing = publishAll();
    await untilWaiting();
    await migration.query("COMMIT");
    await publishing;
    expect((await migration.query("UPDATE app.t SET n = 0")).rowCount).toBe(2);
    await migration.end();
    await end();
  });

  test("does not begin with a table that was released while others were being published", async () => {
    await begin(`${KEYED}; CREATE TABLE keyless (n int)`);
    const [blocker, source] = [await world.postgres(scene.name), await openSource()];
    await blocker.query("BEGIN; LOCK app.keyless");
    const publishing = source.publish();
    await untilWaiting();
    await asApp("ALTER TABLE t DROP CONSTRAINT t_pkey; ALTER TABLE t ADD PRIMARY KEY (id)");
    await blocker.end();
    await expect(publishing).rejects.toThrow(SourceChanged);
    await end();
  });

  test("keeps a user's schema that has the guard's name, and names it as a blocker", async () => {
    await scene.sql("CREATE SCHEMA refloat_upgrade; CREATE TABLE refloat_upgrade.notes AS SELECT 1 AS n");
    expect(await checkPublishing(live)).toMatchObject([{ problem: expect.stringContaining("schema refloat_upgrade") }]);
    await unpublish(live, signal);
    expect(await scene.sql("TABLE refloat_upgrade.notes")).toEqual([{ n: 1 }]);
    await scene.sql("DROP SCHEMA refloat_upgrade CASCADE");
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
