import { afterAll, beforeAll, expect } from "vitest";
import { poll } from "../../../../infra/stack/poll.ts";
import { stopTimeOf } from "../../../../shared/api/upgrade-stop.ts";
import { ACCEPT } from "../../../../shared/resources/annotations.ts";
import { readProgress } from "../../../../shared/resources/operations/progress.ts";
import type { Finding } from "../../../../shared/resources/operations/rehearsal.ts";
import { pgUpgradeKind } from "../../../../shared/resources/operations/upgrade.ts";
import { story } from "../../../support/story.ts";
import type { World } from "../../../support/world.ts";
import { startWorld } from "../../../support/world.ts";
import { RICH_SCHEMA } from "./rich-schema.ts";
import type { Scene } from "./scene.ts";
import { startScene } from "./scene.ts";

let world: World;
let scene: Scene;
let publisher: Scene;
beforeAll(async () => {
  world = await startWorld();
  [scene, publisher] = await Promise.all([startScene(world, "hippo", "s3"), startScene(world, "publisher")]);
  await publisher.sql("ALTER SYSTEM SET wal_level = logical");
  await publisher.setRunning(false);
  await publisher.setRunning(true);
  await publisher.sql(
    "CREATE TABLE ledger (id bigserial PRIMARY KEY, version int); CREATE PUBLICATION feed FOR TABLE ledger",
  );

  await scene.sql("ALTER SYSTEM SET max_replication_slots = 20");
  await scene.sql("CREATE DATABASE bytes TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'");
  await scene.sql("COMMENT ON SCHEMA public IS E'caf\\xe9'", "bytes");
  await scene.sql("CREATE ROLE app");
  await scene.sql("CREATE DATABASE app OWNER app");
  await scene.sql(RICH_SCHEMA, "app");
  await scene.sql("CREATE TABLE public.ledger (id bigint PRIMARY KEY, version int)", "app");
  const { host, port, password } = await world.login(publisher.name, "postgres");
  await scene.sql(
    `CREATE SUBSCRIPTION feed CONNECTION 'host=${host} port=${port} user=postgres password=${password}' PUBLICATION feed`,
    "app",
  );
  await poll(
    "the first copy",
    async () => (await scene.sql("SELECT FROM pg_subscription_rel WHERE srsubstate = 'r'", "app")).length > 0,
  );
  await scene.sql("ALTER DATABASE app SET role = app");
  await scene.sql(`CREATE ROLE manager CREATEROLE IN ROLE app; SET password_encryption = md5; CREATE ROLE legacy PASSWORD 'old';
    CREATE EXTENSION pg_stat_statements SCHEMA public; CREATE VIEW public.slow AS SELECT query FROM public.pg_stat_statements;
    SET search_path = public; CREATE TABLE rates (rate int); INSERT INTO rates VALUES (2);
    CREATE FUNCTION priced(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n * (SELECT rate FROM rates); END';
    CREATE FUNCTION dearest() RETURNS int LANGUAGE sql AS 'SELECT public.priced(9)';
    CREATE TABLE prices AS SELECT 1 AS n; CREATE INDEX ON prices (priced(n)); CREATE MATERIALIZED VIEW top AS SELECT dearest();
    CREATE FUNCTION begin_backup() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM pg_start_backup(''x''); END';
    CREATE FUNCTION pg_catalog.smuggled() RETURNS int LANGUAGE sql AS 'SELECT 1'`);
});
afterAll(() => world.stop());

const step = story("an upgrade says beforehand all that will not be as it was");
let findings: Finding[];
const statementsIn = (check: string, pattern: RegExp) =>
  findings.find((it) => it.check === check)?.mend.match(pattern) ?? [];
const ledger = (of: Scene, database?: string) => of.sql("SELECT id FROM public.ledger ORDER BY id", database);

step("the rehearsal finds each, and nothing in a schema that has one of everything", async () => {
  ({ findings } = await scene.dryRun(18));

  expect(findings.map(({ severity, check, problem, mend }) => `${severity} ${check}: ${problem} ${mend}`)).toEqual(
    [
      /^risk Subscriptions: .*go on where they were: feed of database "app"/,
      /^warning Roles: .*no longer lets manager .*GRANT legacy, owners, readers TO manager WITH ADMIN TRUE, INHERIT FALSE, SET FALSE; GRANT app TO manager WITH ADMIN TRUE;/,
      /^warning Roles: .*md5 passwords.*: legacy\..*ALTER ROLE legacy PASSWORD/,
      /^risk SearchPath: .*: public\.priced\(integer\), which public\.prices_priced_idx in database "postgres" uses, names rates\. Run ALTER/,
      /^warning Functions: .*exclusive backups.*public\.begin_backup\(\).*pg_backup_start/,
      /^risk Differences: The upgrade would lose function smuggled\(\) in database "postgres"\./,
      /^risk ExtensionUpdates: .*pg_stat_statements in database "postgres".*view slow depends/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

step("with those accepted, the subscription misses no row, and no error is dropped", async () => {
  const writer = await publisher.startWriter();
  await scene.request(18, { annotations: { [ACCEPT]: "Subscriptions,SearchPath,Differences,ExtensionUpdates" } });
  const message = await scene.ends("PGUpgradeSucceeded");
  await writer.finish();

  await scene.sql("ALTER DATABASE app RESET role");
  const published = await ledger(publisher);
  await poll(
    "the subscription to catch up",
    async () => (await ledger(scene, "app")).at(-1)?.id === published.at(-1).id,
  );
  expect(await ledger(scene, "app")).toEqual(published);
  expect(message).toMatch(
    /UPDATE yourself for pg_stat_statements.*ANALYZE yourself on public\.prices .*"rates" does not exist/,
  );
  expect(
    await scene.sql("SELECT current_setting('search_path') AS path, current_setting('work_mem') AS memory"),
  ).toEqual([{ path: "rich, public", memory: "9MB" }]);
});

step("an extension keeps its owner, and the grants that its update would undo", async () => {
  const kept = `SELECT (SELECT extowner::regrole::text FROM pg_extension WHERE extname = 'hstore') AS owner,
    (SELECT installed_version = default_version FROM pg_available_extensions WHERE name = 'pg_stat_statements') AS updated,
    has_table_privilege('legacy', 'rich.pg_stat_statements', 'SELECT') AS anyone,
    has_table_privilege('readers', 'rich.pg_stat_statements', 'SELECT') AS reads,
    has_function_privilege('readers', 'rich.pg_stat_statements_reset'::regproc, 'EXECUTE') AS resets`;
  expect(await scene.sql(kept, "app")).toEqual([
    { owner: "owners", updated: true, anyone: false, reads: true, resets: true },
  ]);
  expect(await scene.sql("SHOW max_active_replication_origins")).toEqual([{ max_active_replication_origins: "20" }]);
});

step("the mends that it gave work as they stand", async () => {
  const maintain = "REINDEX TABLE public.prices; ANALYZE public.prices; REFRESH MATERIALIZED VIEW public.top";
  const manage = "SET ROLE manager; ALTER ROLE legacy LOGIN; ALTER ROLE app CONNECTION LIMIT 9";
  await expect(scene.sql(maintain)).rejects.toThrow('"rates" does not exist');
  await expect(scene.sql(manage)).rejects.toThrow("permission denied");

  for (const sql of [...statementsIn("SearchPath", /ALTER FUNCTION .*?;/g), ...statementsIn("Roles", /GRANT .*?;/g)])
    await scene.sql(sql);

  await scene.sql(maintain);
  await scene.sql(manage);
  expect(
    await scene.sql(
      "SELECT pg_has_role('manager', 'app', 'USAGE') AS kept, pg_has_role('manager', 'legacy', 'USAGE') AS gained",
    ),
  ).toEqual([{ kept: true, gained: false }]);
});

step("an undo names the time of the stop, and is refused for the rows that the subscription would miss", async () => {
  const upgrade = await world.get(pgUpgradeKind, scene.name);
  const [{ started }] = await scene.sql("SELECT pg_postmaster_start_time() AS started");
  const tail = (await scene.snapshotKeys()).find((key) => key.endsWith("tail/manifest.json")) ?? "";
  const { consistentAt } = JSON.parse((await world.stores.s3.get(tail)).toString());
  const stop = stopTimeOf(upgrade).getTime();
  expect(stop).toBeLessThan(Math.min(started.getTime(), Date.parse(consistentAt) + 1000));
  const rehearsed = readProgress(upgrade)?.past?.find((past) => past.step === "rehearse")?.seconds ?? Number.NaN;
  expect(stop).toBeGreaterThan(Date.parse(upgrade.metadata.creationTimestamp) + rehearsed * 1000 - 1000);

  await scene.requestUndo("back", { upgradeName: scene.name, discardLaterWrites: true }, { from: 18, to: 14 });
  expect(await scene.undoEnds("back", "False")).toMatch(/will not send again .*feed of database "app".*not changed/);
  expect(await scene.version()).toBe(18);
});
