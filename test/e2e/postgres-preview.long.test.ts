import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { afterAll, beforeAll, expect } from "vitest";
import { hasEnded } from "../../shared/resources/operations/operation-kinds.ts";
import { PREVIEW_USER, previewKind } from "../../shared/resources/operations/preview.ts";
import { scratchFolder } from "../../workers/platform/local/layout.ts";
import { clientSocket, expectStrangersRefused, type OpenPreview, openPreview, PATIENTLY } from "../support/previews.ts";
import { processesIn } from "../support/processes-in.ts";
import { type ProtectedPostgres, protectedPostgres } from "../support/protected-postgres.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

const ORDERS = "\\connect shop\nSELECT * FROM sales.orders ORDER BY id";
const GOOD = "1\trope\n2\tBøje\n3\toar\n";

let world: World;

beforeAll(async () => {
  world = await startWorld();
});

afterAll(() => world?.stop());

for (const version of [14, 18]) {
  const step = story(`a client looks at a read-only copy of PostgreSQL ${version}'s past, which then goes`);
  const name = `pg${version}`;
  let db: ProtectedPostgres;
  let accident: string;
  let preview: OpenPreview;
  const open = (flags: string) => openPreview(world, db.shell, `${name} -n ${world.namespace} ${flags}`);
  const ended = async () => (await world.waitFor(previewKind, preview.object.metadata.name, hasEnded)).status;
  const scratch = () => scratchFolder(world.home, preview.object.metadata.uid);
  const leftOver = () => [...(existsSync(scratch()) ? [scratch()] : []), ...processesIn(scratch())];
  /** Only a program that the server runs makes this file. */
  const mark = () => join(world.home, `${name}-ran`);

  step("a database with ways to the outside has an accident", async () => {
    db = await protectedPostgres(world, name, { version });
    const { host, port, user, password } = await world.login(name, "postgres");
    await db.sql("CREATE DATABASE shop CONNECTION LIMIT 0");
    await db.sql(
      `REVOKE ALL ON DATABASE shop FROM PUBLIC;
      CREATE SCHEMA sales;
      CREATE TABLE sales.orders (id serial PRIMARY KEY, item text);
      INSERT INTO sales.orders (item) VALUES ('rope'), ('Bøje');
      ALTER TABLE sales.orders ENABLE ROW LEVEL SECURITY;
      CREATE UNLOGGED TABLE sales.cache (id int PRIMARY KEY);
      SELECT lo_from_bytea(4242, 'large');
      CREATE EXTENSION citext; CREATE EXTENSION dblink; CREATE EXTENSION file_fdw; CREATE EXTENSION postgres_fdw;
      CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
      CREATE FOREIGN TABLE sales.program (line text) SERVER files OPTIONS (program 'touch ${mark()}');
      CREATE SERVER live FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '${host}', port '${port}', dbname 'shop');
      CREATE USER MAPPING FOR PUBLIC SERVER live OPTIONS (user '${user}', password '${password}');
      CREATE FOREIGN TABLE sales.far (id int) SERVER live OPTIONS (table_name 'orders');
      CREATE VIEW sales.hashes AS SELECT rolpassword FROM pg_authid WHERE rolpassword IS NOT NULL;
      CREATE FUNCTION sales.total() RETURNS bigint LANGUAGE sql SECURITY DEFINER AS 'SELECT count(*) FROM sales.orders';
      REVOKE ALL ON FUNCTION sales.total FROM PUBLIC;
      CREATE FUNCTION sales.run() RETURNS void LANGUAGE plpgsql SECURITY DEFINER
        AS $$ BEGIN COPY (SELECT 1) TO PROGRAM 'cat > ${mark()}'; END $$;
      GRANT EXECUTE ON FUNCTION pg_read_file(text) TO PUBLIC;
      CREATE FUNCTION sales.on_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM sales.run(); END $$;
      CREATE EVENT TRIGGER on_grant ON ddl_command_end WHEN TAG IN ('GRANT') EXECUTE FUNCTION sales.on_ddl();
      ALTER EVENT TRIGGER on_grant ENABLE ALWAYS`,
      "shop",
    );
    await db.refloat("backup");
    await db.sql("INSERT INTO sales.orders (item) VALUES ('oar')", "shop");
    await db.sql(`SELECT pg_create_restore_point('it''s fine')`);
    accident = `${await db.value("UPDATE sales.orders SET item = 'oops' RETURNING txid_current()::text", "shop")}`;
    await db.archived();
  });

  step("the copy has all the data from just before that transaction", async () => {
    preview = await open(`--at ${accident}`);
    expect(await preview.ask(ORDERS)).toBe(GOOD);
    const rest = "sales.total(), encode(lo_get(4242), 'escape'), 'A'::citext = 'a', (SELECT count(*) FROM sales.cache)";
    expect(await preview.ask(`SELECT ${rest}, last_value > 2 FROM sales.orders_id_seq`)).toBe("3\tlarge\tt\t0\tt\n");
    expect(await db.value("SELECT min(item) FROM sales.orders", "shop")).toBe("oops");
  });

  step("nothing can be written, and nothing outside be reached", async () => {
    const login = { host: (await clientSocket(preview)).folder, port: 5432, database: "shop" };
    const reader = new pg.Client({ ...login, user: PREVIEW_USER });
    await reader.connect();
    await reader.query("SET default_transaction_read_only = off");
    for (const [sql, words] of [
      ["DELETE FROM sales.orders", /read-only|denied/],
      ["CREATE TEMP TABLE more (id int)", /read-only/],
      ["SELECT lo_unlink(4242)", /read-only|recovery/],
      ["SET transaction_read_only = off", /during recovery/],
      ["SELECT pg_promote()", /denied/],
      ["SET ROLE postgres", /denied/],
      ["SELECT * FROM sales.program", /has no handler/],
      ["SELECT * FROM sales.far", /has no handler/],
      ["SELECT dblink_connect('live')", /denied for function/],
      ["SELECT sales.run()", /pg_execute_server_program|denied/],
      ["SELECT pg_read_file('PG_VERSION')", /denied/],
      ["SELECT * FROM pg_authid", /denied/],
    ] as const)
      await expect(reader.query(sql), sql).rejects.toThrow(words);
    await reader.end();
    expect(await preview.ask("SELECT * FROM sales.hashes; SHOW archive_mode; SHOW max_worker_processes")).toBe(
      "off\n0\n",
    );
    expect(existsSync(mark())).toBe(false);
    await expect(new pg.Client({ ...login, user: "postgres" }).connect()).rejects.toThrow("no pg_hba.conf entry");
  });

  step("only the caller can reach it, and it goes with its client, whose status the command has", async () => {
    await expectStrangersRefused({ host: "127.0.0.1", port: preview.object.status?.endpoint?.port ?? 0 });
    expect(await preview.ask(ORDERS)).toBe(GOOD);
    expect((await preview.end("DROP TABLE sales.orders;")).code).toBe(3);
    await expect.poll(preview.read, PATIENTLY).toBeUndefined();
    expect(leftOver()).toEqual([]);
  });

  step("a long statement keeps a copy at a restore point, which goes after its command is killed", async () => {
    preview = await open(`--point "it's fine" --idle 10s`);
    expect(await preview.ask(`${ORDERS}; SELECT FROM pg_sleep(13) WHERE pg_sleep IS NULL`)).toBe(GOOD);
    const { folder } = await clientSocket(preview);
    preview.child.kill("SIGKILL");
    expect(await ended()).toMatchObject({ state: "Succeeded", reason: "Idle" });
    expect(leftOver()).toEqual([]);
    rmSync(folder, { recursive: true });
  });

  step("a copy of the latest data whose server is killed says so", async () => {
    await db.sql("DELETE FROM sales.orders WHERE id > 1", "shop");
    preview = await open("--at latest");
    expect(await preview.ask(ORDERS)).toBe("1\toops\n");
    const [, dataDir] =
      / -D (\S+)/.exec(
        processesIn(scratch())
          .map(({ argv }) => argv)
          .join("\n"),
      ) ?? [];
    process.kill(Number.parseInt(readFileSync(join(dataDir, "postmaster.pid"), "utf8"), 10), "SIGQUIT");
    expect(await ended()).toMatchObject({ state: "Failed", reason: "CopyLost" });
    expect(leftOver()).toEqual([]);
    expect((await preview.end("SELECT 1;")).stderr).toContain("The server on the copy");
  });
}
