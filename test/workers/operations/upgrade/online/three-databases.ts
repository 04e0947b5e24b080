import { expect } from "vitest";
import { shellIn } from "../../../../support/shell.ts";
import type { World } from "../../../../support/world.ts";
import { SHOP } from "../scene.ts";
import { BOOKS, startOnlineScene } from "./online-scene.ts";

const ODDITIES = `
  CREATE MATERIALIZED VIEW seen AS SELECT count(*) AS entries, clock_timestamp() AS at FROM entries;
  CREATE UNIQUE INDEX ON seen (entries);
  CREATE MATERIALIZED VIEW unfilled AS SELECT 1 AS one WITH NO DATA;
  CREATE MATERIALIZED VIEW emptied AS SELECT 1 AS one;
  CREATE TABLE parts (id int PRIMARY KEY, body text) PARTITION BY HASH (id);
  CREATE TABLE part_0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
  CREATE TABLE part_1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
  INSERT INTO parts SELECT n, (SELECT string_agg(md5(k::text), '') FROM generate_series(n, 3000) k) FROM generate_series(1, 6) n;
  CREATE TABLE twins (amount numeric, place point); INSERT INTO twins VALUES (1.0, '(1,2)'), (1.00, '(1,2)'), (1.00, '(1,2)');
  ALTER TABLE twins REPLICA IDENTITY FULL;
  CREATE TABLE codes (code text UNIQUE); CREATE TABLE uses (id int PRIMARY KEY DEFERRABLE, code text REFERENCES codes (code));
  CREATE TABLE stays (during int4range, EXCLUDE USING gist (during WITH &&)); INSERT INTO stays VALUES ('[1,5)');
  INSERT INTO codes VALUES ('a'), ('b'); INSERT INTO uses VALUES (1, 'a'), (2, 'a');
  CREATE TABLE secrets (id int PRIMARY KEY); ALTER TABLE secrets OWNER TO ann;
  ALTER TABLE secrets ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
  CREATE TABLE numbered (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY); INSERT INTO numbered SELECT FROM generate_series(1, 9);
  CREATE SEQUENCE rare; SELECT nextval('rare'), lo_from_bytea(1, 'goes');
  CREATE TABLE owners (id int PRIMARY KEY, tags text[]); INSERT INTO owners VALUES (1);
  CREATE TABLE pets (id int PRIMARY KEY REFERENCES owners) PARTITION BY LIST (id); CREATE TABLE all_pets PARTITION OF pets DEFAULT;
  ALTER TABLE owners OWNER TO ann; REVOKE INSERT, TRUNCATE ON owners FROM ann; ALTER DATABASE odd SET array_nulls = off;
  CREATE UNLOGGED TABLE legacy (n int, twice int GENERATED ALWAYS AS (2 * n) STORED); INSERT INTO legacy VALUES (-1);
  ALTER TABLE legacy ADD CHECK (n > 0) NOT VALID;
  CREATE PUBLICATION own FOR TABLE parts;
  CREATE TABLE ddl (tag text);
  CREATE FUNCTION log_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.ddl VALUES (tg_tag); END';
  CREATE EVENT TRIGGER log_ddl ON ddl_command_end EXECUTE FUNCTION log_ddl(); ALTER EVENT TRIGGER log_ddl ENABLE ALWAYS`;

/** None of these is a reason to begin again. */
const WHILE_HELD = [
  "REFRESH MATERIALIZED VIEW seen",
  "REFRESH MATERIALIZED VIEW CONCURRENTLY seen",
  "REFRESH MATERIALIZED VIEW emptied WITH NO DATA",
  "UPDATE parts SET id = id + 101 WHERE id < 4",
  "DELETE FROM twins WHERE ctid = '(0,2)'",
  "UPDATE codes SET code = 'c' WHERE code = 'b'; UPDATE uses SET id = 3 - id",
  "INSERT INTO codes VALUES ('b'); DELETE FROM stays; INSERT INTO stays VALUES ('[2,6)')",
  "DO 'BEGIN FOR n IN 1..30000 LOOP PERFORM txid_current(); ROLLBACK; END LOOP; END'",
  "INSERT INTO secrets VALUES (1)",
  "TRUNCATE owners CASCADE; INSERT INTO owners VALUES (2, ARRAY['a', NULL])",
  "TRUNCATE numbered RESTART IDENTITY; INSERT INTO numbered DEFAULT VALUES",
  "SELECT nextval('rare'), lo_unlink(1), lo_from_bytea(2, 'comes'); GRANT SELECT ON LARGE OBJECT 2 TO ann",
  "CREATE TEMP TABLE passing (id serial PRIMARY KEY, body text CHECK (body > '')); INSERT INTO passing (body) VALUES ('x')",
  "VACUUM FULL parts, pg_class",
  "ANALYZE",
];

const ODD_CONTENTS = `SELECT
  ${["seen", "parts", "twins", "codes", "stays", "uses", "secrets", "numbered", "owners", "legacy", "ddl"].map(
    (table) => `(SELECT md5(string_agg(t::text, '|' ORDER BY t::text)) FROM ${table} t) AS ${table}`,
  )},
  (SELECT string_agg(concat(sequencename, last_value), '|' ORDER BY sequencename) FROM pg_sequences WHERE sequencename !~ 'entries') AS sequences,
  (SELECT string_agg(concat(oid, lo_get(oid), lomacl), '|' ORDER BY oid) FROM pg_largeobject_metadata WHERE oid < 9) AS objects,
  (SELECT count(*) FROM pg_shdepend WHERE classid = 'pg_largeobject'::regclass) AS "objectGrants",
  (SELECT string_agg(concat(relname, relkind, relispopulated, relreplident, relforcerowsecurity, relchecks, has_table_privilege(relowner, oid, 'INSERT')), '|' ORDER BY relname)
    FROM pg_class WHERE relnamespace = 'public'::regnamespace) AS relations,
  (SELECT string_agg(concat(indexrelid::regclass, indisunique, indisexclusion), '|' ORDER BY indexrelid::regclass::text)
    FROM pg_index JOIN pg_class c ON c.oid = indrelid WHERE relnamespace = 'public'::regnamespace) AS indexes,
  (SELECT count(*) FROM pg_constraint WHERE contype = 'f') AS "foreignKeys",
  (SELECT count(*) FROM pg_attribute WHERE attgenerated = 's') AS generated,
  (SELECT string_agg(tgenabled::text, '') FROM pg_trigger WHERE NOT tgisinternal) AS triggers,
  (SELECT string_agg(evtenabled::text, '') FROM pg_event_trigger WHERE evtname !~ '^_refloat_upgrade_guard_') AS "eventTriggers",
  (SELECT string_agg(tablename, '|' ORDER BY tablename) FROM pg_publication_tables WHERE pubname = 'own') AS published`;

/** The whole of an online upgrade, from the command line, under writes to three databases. */
export async function upgradeThreeDatabases(world: World, from: number) {
  const scene = await startOnlineScene(world, `from${from}`, { from });
  const { sql, name } = scene;
  await scene.fill();
  await sql("CREATE DATABASE odd ENCODING LATIN1 TEMPLATE template0");
  for (const database of [SHOP, "odd"]) await sql(BOOKS, database);
  await sql(ODDITIES, "odd");
  const shop = await scene.contents();
  const databases = ["postgres", SHOP, "odd"];
  await sql("ALTER EVENT TRIGGER log_ddl DISABLE", "odd");
  const loads = [];
  for (const database of databases) loads.push(await scene.startPgbench(database));
  await sql("ALTER EVENT TRIGGER log_ddl ENABLE ALWAYS", "odd");
  const writers = await Promise.all(databases.map((database) => scene.startBookkeeper(database)));
  const shell = shellIn(world.home, world.env);
  const refloat = (words: string) => shell.ok(`refloat ${words} -n ${world.namespace}`);

  await refloat(`upgrade ${name} --to 18 --online --hold --name ${name} --yes`);
  const { status } = await scene.upgrade();
  expect(status?.online).toMatchObject({ held: true, comparison: { tables: 44 } });
  expect(status?.online?.comparison?.rows).toBeGreaterThan(300_000);
  expect(await sql("TABLE ddl", "odd")).toEqual([]);
  for (const statement of WHILE_HELD) await sql(statement, "odd");
  const odd = await sql(ODD_CONTENTS, "odd");

  const [{ newest }] = await sql("SELECT max(id) AS newest FROM entries");
  const asked = `SELECT current_setting('server_version_num')::int / 10000, max(id) >= ${newest} FROM entries`;
  expect(await shell.ok(`echo "${asked}" | refloat sql ${name} -n ${world.namespace} --upgrade`)).toContain("18\tt");
  expect(writers.flatMap(({ errors }) => errors)).toEqual([]);
  expect(JSON.stringify((await scene.upgrade()).status)).not.toContain("began again");

  const xid = async () => Number((await sql("SELECT txid_current()"))[0].txid_current);
  const xidBefore = await xid();
  await refloat(`upgrade ${name} --approve --yes`);
  expect(await xid()).toBeGreaterThan(xidBefore);
  expect(await scene.ends("PGUpgradeSucceeded")).toContain("The snapshot is in s3://");
  for (const writer of writers) expect(await writer.finish()).toEqual([from, 18]);
  for (const load of loads) await load.finish();
  expect(await scene.contents()).toEqual(shop);
  expect(await sql(ODD_CONTENTS, "odd")).toEqual(odd);
  expect(await sql("SELECT FROM pg_available_extensions WHERE installed_version <> default_version", SHOP)).toEqual([]);
  return scene;
}
