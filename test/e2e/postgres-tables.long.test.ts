import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { shellQuote } from "../../infra/stack/env-file.ts";
import { poll } from "../../infra/stack/poll.ts";
import { postgresBin } from "../support/programs.ts";
import { type ProtectedPostgres, protectedPostgres } from "../support/protected-postgres.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;

beforeAll(async () => {
  world = await startWorld();
});

afterAll(() => world?.stop());

const SHOP = `
  CREATE EXTENSION citext;
  CREATE TABLE customers (id int PRIMARY KEY, name citext);
  INSERT INTO customers VALUES (1, 'Ada'), (2, 'Bo');
  CREATE TABLE audit (note text);
  CREATE FUNCTION noted() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO public.audit VALUES (TG_OP); RETURN NEW; END $$;
  CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, serial serial UNIQUE, customer int REFERENCES customers,
    cents int CHECK (cents > 0), note text, doubled int GENERATED ALWAYS AS (2 * cents) STORED);
  CREATE INDEX by_note ON orders (lower(note));
  CREATE STATISTICS both_ ON customer, cents FROM orders;
  INSERT INTO orders (customer, cents, note) SELECT 1 + n % 2, n, E'line\\n\\\\. thé ' || n FROM generate_series(1, 500) n;
  CREATE TRIGGER watch AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION noted();
  GRANT SELECT ON orders TO clerk;
  CREATE SCHEMA "Sales.2026";
  CREATE TABLE "Sales.2026".events (at int, what citext, PRIMARY KEY (at)) PARTITION BY RANGE (at);
  CREATE TABLE "Sales.2026".early PARTITION OF "Sales.2026".events FOR VALUES FROM (0) TO (100);
  CREATE TABLE "Sales.2026".late PARTITION OF "Sales.2026".events DEFAULT;
  INSERT INTO "Sales.2026".events SELECT n, 'e' FROM generate_series(1, 300) n;
  CREATE VIEW "Sales.2026".summary AS SELECT count(*) FROM "Sales.2026".events`;

const step = story("tables, schemas and databases of PostgreSQL come back while it serves");
let db: ProtectedPostgres;
let original: string;

const sql = (text: string) => db.sql(text, "shop");
const xidOf = async (statement: string) => Number((await sql(`${statement}; SELECT txid_current()`))[0][0]);
const found = async (flags = "") => (await db.refloat("find", flags)).changes;

async function dump(database: string, ...args: string[]) {
  const { host, port, user, password } = await world.login("db");
  const env = { PGHOST: host, PGPORT: `${port}`, PGUSER: user, PGPASSWORD: password, PGDATABASE: database };
  return execFileSync(join(postgresBin(14), "pg_dump"), args, { env, encoding: "utf8" }).replace(
    /^\\(un)?restrict.*/gm,
    "",
  );
}

step("a database with all that a table can have", async () => {
  db = await protectedPostgres(world, "db", {
    policy: { drills: { checks: [{ name: "orders", database: "shop", sql: "SELECT count(*) = 500 FROM orders;" }] } },
  });
  for (const statement of ["CREATE DATABASE shop", "CREATE ROLE clerk", "ALTER DATABASE shop SET work_mem = '9MB'"])
    await db.sql(statement);
  await sql(SHOP);
  await db.refloat("backup");
  await db.restorable();
  original = await dump("shop");
  expect((await db.refloat("drill")).message).toContain("5 tables and 1 SQL check passed");
});

step("find names drops, truncations and large changes, by the name that the table had then", async () => {
  await sql("CREATE TABLE brief (n int); INSERT INTO brief SELECT generate_series(1, 200)");
  await db.archived();
  await sql("ALTER TABLE brief RENAME TO renamed");
  await db.archived();
  const updated = await xidOf(`DO $$ BEGIN UPDATE renamed SET n = 0 WHERE n <= 150; EXCEPTION WHEN OTHERS THEN END $$;
    DELETE FROM renamed WHERE n > 190`);
  await sql("BEGIN; DELETE FROM renamed; ROLLBACK");
  await sql("VACUUM FULL renamed");
  await db.archived();
  const truncated = await xidOf("TRUNCATE renamed");
  await db.archived();
  const dropped = await xidOf("DROP TABLE renamed");
  await db.archived();
  const tables = ["shop.public.renamed"];
  expect(await found("--table renamed")).toMatchObject([
    { operation: "DROP TABLE", xid: dropped, tables, destructive: true },
    { operation: "TRUNCATE", xid: truncated, tables, destructive: true },
    { operation: "REWRITE OR TRUNCATE", tables, destructive: false },
    { operation: "UPDATE, DELETE", xid: updated, tables, rows: 160 },
  ]);
  expect(await found("--table shop.brief")).toMatchObject([{ operation: "INSERT", rows: 200, destructive: false }]);
});

step("a table comes back beside the live one, with names of its own, and fires no trigger", async () => {
  const deleted = await xidOf("DELETE FROM orders WHERE customer = 2; DELETE FROM customers WHERE id = 2");
  await db.archived();
  const { message } = await db.refloat("restore", `--before ${deleted} --table orders`);
  expect(message).toContain("shop.public.orders as shop.public.orders_restored (500 rows)");
  expect(message).toContain("orders_customer_fkey of public.orders_restored is left out");
  expect(await sql("SELECT (SELECT count(*)::int FROM orders_restored), (SELECT count(*)::int FROM audit)")).toEqual([
    [500, 0],
  ]);
  expect(await sql("INSERT INTO orders_restored (customer, cents) VALUES (1, 1) RETURNING id, serial")).toEqual([
    [501, 501],
  ]);
  expect(await sql("SELECT has_table_privilege('clerk', 'orders_restored', 'SELECT'), (TABLE audit)")).toEqual([
    [true, "INSERT"],
  ]);
  expect(await db.refused("restore", `--before ${deleted} --table orders`)).toContain(
    "already has shop.public.orders_restored",
  );
  expect(await db.refused("restore", `--before ${deleted} --table Orders`)).toContain("It has shop.public.orders.");
  expect(await db.refused("drill", "")).toContain('The check "orders" gave false');
  await sql("DROP TABLE orders_restored, orders; TRUNCATE audit");
  expect((await db.refloat("restore", `--before ${deleted} --table orders=orders`)).message).toContain(
    "is NOT VALID, since rows that it refers to are gone",
  );
  await sql("DROP TABLE orders; INSERT INTO customers VALUES (2, 'Bo')");
  await db.refloat("restore", `--before ${deleted} --table shop.public.orders=orders`);
  expect(await dump("shop")).toEqual(original);
});

step("a partitioned table and a schema come back as they were", async () => {
  await sql('DROP SCHEMA "Sales.2026" CASCADE');
  await db.archived();
  await db.shell.ok((await db.refloat("find", "--table events")).restore.tables);
  expect(await sql('TABLE "Sales.2026_restored".summary')).toEqual([["300"]]);
  await sql('DROP SCHEMA "Sales.2026_restored" CASCADE');
  await db.archived();
  const [drop] = await found(`--table '"Sales.2026".events'`);
  expect(drop).toMatchObject({ operation: "DROP SCHEMA", tables: ['shop."Sales.2026".*'] });
  await db.refloat("restore", `--before ${drop.gtid} --schema '"Sales.2026"="Sales.2026"'`);
  expect(await dump("shop")).toEqual(original);
  await db.refloat("restore", `--before ${drop.gtid} --table '"Sales.2026".events' --schema shop.public=old`);
  expect(
    await sql(
      'SELECT (SELECT count(*)::int FROM "Sales.2026".events_restored), (SELECT count(*)::int FROM old.orders)',
    ),
  ).toEqual([[300, 500]]);
  await sql('DROP SCHEMA old CASCADE; DROP TABLE "Sales.2026".events_restored');
});

step("a dropped database comes back, from just before its transaction and from the second before it", async () => {
  await db.archived();
  const before = new Date(Math.ceil(Date.now() / 1000) * 1000);
  await poll("the next second", async () => Date.now() > before.getTime() + 20);
  await db.sql("DROP DATABASE shop WITH (FORCE)");
  await db.archived();
  const { changes, restore } = await db.refloat("find");
  expect(changes[0]).toMatchObject({ operation: "DROP DATABASE", tables: ["shop.*.*"] });
  await db.shell.ok(restore.tables);
  expect(await dump("shop_restored")).toEqual(original);
  await db.refloat("restore", `--to ${before.toISOString()} --database shop=shop`);
  expect(await dump("shop")).toEqual(original);
  expect(await sql("SHOW work_mem")).toEqual([["9MB"]]);
  expect(
    await db.sql(
      "SELECT datname FROM pg_database WHERE datname ~ 'refloat' UNION SELECT nspname FROM pg_namespace WHERE nspname ~ 'refloat'",
    ),
  ).toEqual([]);
});

step("what comes back has its children and no more grants, and leaves the live tables alone", async () => {
  await db.sql("CREATE DATABASE plain");
  const plain = (text: string) => db.sql(text, "plain");
  await plain(`CREATE SCHEMA aged; CREATE TABLE logs (n int); CREATE TABLE aged.logs1 () INHERITS (logs);
    INSERT INTO aged.logs1 VALUES (1), (2); ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO clerk`);
  await db.refloat("restore", "--to latest --table plain.public.logs");
  await db.refloat("restore", "--to latest --schema plain.aged");
  expect(await plain("SELECT n FROM logs")).toEqual([[1], [2]]);
  await plain("DELETE FROM logs");
  for (const table of ["logs_restored", "aged_restored.logs1"])
    expect(await plain(`SELECT n, has_table_privilege('clerk', '${table}', 'SELECT') FROM ${table}`)).toEqual([
      [1, false],
      [2, false],
    ]);
  expect(await db.sql("SELECT rolname FROM pg_roles WHERE rolname ~ 'refloat'")).toEqual([]);
});

step("a database with no setting of its own opens from just before its drop", async () => {
  await db.sql("CREATE DATABASE bare");
  await db.sql("CREATE TABLE kept AS SELECT 7 AS n", "bare");
  await db.archived();
  await db.sql("DROP DATABASE bare WITH (FORCE)");
  await db.archived();
  await db.shell.ok((await db.refloat("find")).restore.tables);
  expect(await db.sql("TABLE kept", "bare_restored")).toEqual([[7]]);
});

step(
  "find lists a partitioned table's truncation and a dropped column, and no database that lacked the table",
  async () => {
    await sql("CREATE TABLE wide AS SELECT 1 AS n, 2 AS spare");
    await db.sql("CREATE DATABASE other");
    await db.archived();
    const truncated = await xidOf('TRUNCATE "Sales.2026".events');
    const altered = await xidOf("ALTER TABLE wide DROP COLUMN spare");
    await db.sql("DROP DATABASE other");
    await db.archived();
    expect((await found("--table events"))[0]).toMatchObject({ operation: "TRUNCATE", xid: truncated });
    expect(await found("--table wide")).toMatchObject([{ operation: "ALTER OR DROP COLUMN", xid: altered }]);
    expect((await found("--table kept"))[0]).toMatchObject({ operation: "DROP DATABASE", tables: ["bare.*.*"] });
    expect(JSON.stringify(await found())).not.toContain("refloat_restore");
  },
);

step("a table under its own name says what referred to it, and find's command takes any name", async () => {
  const name = '"it\'s ""x""=y"';
  await sql(`CREATE TABLE ${name} (n int PRIMARY KEY); INSERT INTO ${name} VALUES (5);
    CREATE TABLE child (n int REFERENCES ${name}); CREATE VIEW seen AS TABLE ${name}`);
  await db.archived();
  const dropped = await xidOf(`DROP TABLE ${name} CASCADE`);
  await db.archived();
  await db.shell.ok((await db.refloat("find")).restore.tables);
  expect(await sql(`TABLE ${name.slice(0, -1)}_restored"`)).toEqual([[5]]);
  const { message } = await db.refloat("restore", `--before ${dropped} --table ${shellQuote(`${name}=${name}`)}`);
  expect(message).toContain("not brought back: the foreign key child_n_fkey of public.child, the view public.seen.");
});

step("an id or an LSN that was given again after a restore is refused until its timeline is named", async () => {
  await db.refloat("backup");
  await sql("CREATE TABLE twice (era text)");
  await sql("SELECT pg_create_restore_point('fork')");
  const fill = async (era: string, rows: number) => {
    for (let row = 0; row < rows; row++) await sql(`INSERT INTO twice VALUES ('${era}')`);
  };
  await fill("old", 20);
  const deleted = await xidOf("DELETE FROM twice");
  await db.archived();
  await db.refloat("restore", "--point fork --yes");
  await fill("new", 40);
  await sql("CREATE TABLE padding AS SELECT generate_series(1, 20000)");
  await db.archived();
  const { changes, restore } = await db.refloat("find", "--table twice --min-rows 20");
  for (const mark of [deleted, changes[0].gtid])
    expect(await db.refused("restore", `--before ${mark} --table twice`)).toContain("these timelines each have it");
  await db.shell.ok(restore.tables);
  await db.refloat("restore", `--before ${deleted} --timeline ${changes[0].timeline} --table twice=by_id`);
  for (const table of ["twice_restored", "by_id"])
    expect(await sql(`SELECT era, count(*)::int FROM ${table} GROUP BY 1`)).toEqual([["old", 20]]);
});
