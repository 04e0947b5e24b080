import { constants, copyFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ACCEPT } from "../../../../shared/resources/annotations.ts";
import { withMoreVersions } from "../../../support/more-postgres.ts";
import { startWorld, type World } from "../../../support/world.ts";
import { runAction } from "./by-hand.ts";
import { type Scene, SHOP, startScene } from "./scene.ts";

const PROVIDER = "SELECT datlocprovider, datlocale FROM pg_database WHERE datname = 'template0'";

const TRIGRAMS = { check: "Collations", severity: "risk", problem: expect.stringMatching(/pg_trgm.*items_label_idx/) };

let world: World;
beforeAll(async () => {
  world = await startWorld({ REFLOAT_POSTGRES_BIN: await withMoreVersions() });
});
afterAll(() => world.stop());

async function upgradesUnderWrites(scene: Scene, request: Parameters<Scene["request"]>[1] = {}) {
  const [from, before] = [await scene.version(), await scene.contents()];
  const writer = await scene.startWriter();
  await scene.request(18, request);
  const message = await scene.ends("PGUpgradeSucceeded");
  expect((await writer.finish()).versions).toEqual([from, 18]);
  expect(await scene.contents()).toEqual(before);
  expect(scene.folders()).toEqual(["pg18"]);
  return message;
}

function hasReflinks(file: string) {
  try {
    copyFileSync(file, `${file}.clone`, constants.COPYFILE_FICLONE_FORCE);
    return true;
  } catch {
    return false;
  } finally {
    rmSync(`${file}.clone`, { force: true });
  }
}

test("goes from 10 to 18 once the types that were removed are gone, and back again", async () => {
  const scene = await startScene(world, "ten", "s3", 10);
  await scene.fill();
  await scene.sql(`CREATE TABLE visits (at abstime); CREATE TABLE legacy (n int) WITH OIDS;
    CREATE OPERATOR !!! (leftarg = int, procedure = int4um); CREATE CONVERSION own FOR 'LATIN1' TO 'UTF8' FROM iso8859_1_to_utf8;
    CREATE AGGREGATE gather(anyelement) (sfunc = array_append, stype = anyarray);
    CREATE EXTENSION intarray; CREATE TABLE sets (members int[]); CREATE INDEX ON sets USING gist (members);
    CREATE TABLE subsets () INHERITS (sets); CREATE UNLOGGED TABLE parts (n int) PARTITION BY LIST (n);
    CREATE FUNCTION checks() RETURNS SETOF text LANGUAGE sql AS 'SELECT consrc FROM pg_constraint'`);
  const started = await scene.sql("SELECT pg_postmaster_start_time()");

  const { findings } = await scene.dryRun(18);

  expect(findings.map(({ problem }) => problem)).toEqual([
    expect.stringMatching(/no longer has.* column at of table public\.visits .*\(abstime\)/),
    expect.stringMatching(/WITH OIDS: public\.legacy in database postgres/),
    expect.stringMatching(/consrc.*public\.checks\(\)/),
    expect.stringMatching(/Postfix operators.*public\.!!!/),
    expect.stringMatching(/anycompatiblearray.*public\.gather/),
    expect.stringMatching(/encoding conversions.*own/),
    expect.stringMatching(/intarray.*sets_members_idx/),
    expect.stringMatching(/unlogged.*public\.parts/),
    expect.stringMatching(/process their children.*public\.sets/),
  ]);
  expect(await scene.sql("SELECT pg_postmaster_start_time()")).toEqual(started);

  await scene.sql("ALTER TABLE visits ALTER at TYPE timestamptz; ALTER TABLE legacy SET WITHOUT OIDS");
  await scene.sql("DROP OPERATOR !!! (int, NONE); DROP CONVERSION own; DROP AGGREGATE gather(anyelement)");
  const before = await scene.contents();
  await upgradesUnderWrites(scene);

  await scene.requestUndo("back-to-ten", { upgradeName: scene.name, discardLaterWrites: true }, { from: 18, to: 10 });
  await scene.undoEnds("back-to-ten", "True");
  expect(await scene.version()).toBe(10);
  expect(await scene.contents()).toEqual(before);
  await scene.setRunning(false);
});

test("keeps ICU as the provider, and goes on with a changed collation only once that is accepted", async () => {
  const scene = await startScene(world, "icu", "s3", 17);
  await scene.initialiseAgain(["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=sv-SE"]);
  await scene.fill();
  await scene.sql(`CREATE COLLATION german (provider = icu, locale = 'de', version = '1.0');
    CREATE TABLE names (swedish text UNIQUE, german text COLLATE german UNIQUE)`);
  const started = await scene.sql("SELECT pg_postmaster_start_time()");

  const { findings, succeeded } = await scene.dryRun(18, { spec: { transferMethod: "CopyFileRange" } });

  expect(succeeded?.reason).toBe("DryRunBlocked");
  expect(findings).toMatchObject([
    TRIGRAMS,
    {
      check: "Collations",
      severity: "risk",
      problem: expect.stringMatching(
        /differ: public\.german of database "postgres" goes from version 1\.0 to [\d.]+ \(public\.names_german_key\)\.$/,
      ),
    },
    // conda-forge builds against a C library that is older than the system call.
    { check: "TransferMethod", problem: "This build of PostgreSQL 18 lacks spec.transferMethod CopyFileRange." },
  ]);
  expect(await scene.sql("SELECT pg_postmaster_start_time()")).toEqual(started);

  const message = await upgradesUnderWrites(scene, { annotations: { [ACCEPT]: "ReplicationSlots, Collations" } });
  expect(message).toMatch(/Warning: .*names_german_key.*REINDEX/);
  expect(await scene.sql(PROVIDER)).toEqual([{ datlocprovider: "i", datlocale: "sv-SE" }]);
  await scene.setRunning(false);
});

test("clones where the filesystem has reflinks and refuses to elsewhere, and keeps the builtin provider", async () => {
  const scene = await startScene(world, "builtin", "s3", 17);
  await scene.initialiseAgain([
    "--encoding=UTF8",
    "--locale=C",
    "--locale-provider=builtin",
    "--builtin-locale=C.UTF-8",
  ]);
  await scene.fill();
  await scene.sql(
    `CREATE TABLE events (at int) PARTITION BY RANGE (at); CREATE TABLE all_events PARTITION OF events DEFAULT;
    INSERT INTO events SELECT generate_series(1, 10);
    CREATE STATISTICS id_and_label ON id, label FROM items; ANALYZE items`,
    SHOP,
  );
  const clones = hasReflinks(join(scene.volume, "pg17/PG_VERSION"));

  const { findings } = await scene.dryRun(18, { spec: { transferMethod: "Clone" } });

  const refusal = {
    check: "TransferMethod",
    problem: expect.stringContaining("Clone does not work on the filesystem"),
  };
  expect(findings).toMatchObject(clones ? [TRIGRAMS] : [TRIGRAMS, refusal]);
  await upgradesUnderWrites(scene, {
    spec: { transferMethod: clones ? "Clone" : "Copy" },
    annotations: { [ACCEPT]: "Collations" },
  });
  expect(await scene.sql(PROVIDER)).toEqual([{ datlocprovider: "b", datlocale: "C.UTF-8" }]);
  const statistics = `SELECT (SELECT count(*)::int FROM pg_stats WHERE tablename = 'events') AS partitioned,
    (SELECT count(*)::int FROM pg_stats_ext WHERE statistics_name = 'id_and_label') AS extended`;
  expect(await scene.sql(statistics, SHOP)).toEqual([{ partitioned: 1, extended: 1 }]);

  // A table that a client has locked is named and left, and holds up no other.
  await scene.sql("CREATE TABLE busy AS SELECT 1 AS n; CREATE TABLE calm AS SELECT 1 AS n");
  const client = await world.postgres(scene.name);
  await client.query("BEGIN; LOCK busy");
  const { host, port } = await world.login(scene.name, "postgres");
  expect(
    await runAction(world, scene.name, "postgres-refresh", { from: 17, to: 18, server: { host, port } }),
  ).toMatchObject({
    reason: "NotAnalyzed",
    message: expect.stringMatching(
      /^Run ANALYZE yourself on public\.busy in database "postgres" \([^)]*lock timeout\)\.$/,
    ),
  });
  expect(await scene.sql("SELECT FROM pg_stats WHERE tablename = 'calm'")).toHaveLength(1);
});
