import { randomUUID } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import pg from "pg";
import { expect } from "vitest";
import type { Login } from "../../../../../infra/connect/database-login.ts";
import { poll } from "../../../../../infra/stack/poll.ts";
import { findCondition } from "../../../../../shared/kube/conditions.ts";
import { DRY_RUN } from "../../../../../shared/resources/annotations.ts";
import { readProgress } from "../../../../../shared/resources/operations/progress.ts";
import { readRehearsal } from "../../../../../shared/resources/operations/rehearsal.ts";
import { upgradeKind } from "../../../../../shared/resources/operations/upgrade.ts";
import { postgresBin } from "../../../../support/programs.ts";
import type { World } from "../../../../support/world.ts";
import { LONG_WAIT, startScene } from "../scene.ts";

/** One commit writes to each of these, and each reaches the copy in another way. */
export const BOOKS = `
  CREATE TABLE entries (id bigserial PRIMARY KEY, token uuid, version int, twice int GENERATED ALWAYS AS (2 * version) STORED);
  CREATE TABLE counter (n int, note json); INSERT INTO counter VALUES (0, '{"no":  "equality"}');
  CREATE TABLE appended (id bigint);
  CREATE UNLOGGED TABLE scribbled (id bigint);
  CREATE TABLE audit (id bigint);
  CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.audit VALUES (new.id); RETURN new; END';
  CREATE TRIGGER audit AFTER INSERT ON entries FOR EACH ROW EXECUTE FUNCTION audit();
  ALTER TABLE entries ENABLE ALWAYS TRIGGER audit;
  SELECT lo_from_bytea(4242, '');
  CREATE FUNCTION enter(token uuid) RETURNS entries LANGUAGE plpgsql AS $$ DECLARE made entries; count int; BEGIN
    UPDATE counter SET n = n + 1 RETURNING n INTO count;
    INSERT INTO entries (token, version) VALUES (token, current_setting('server_version_num')::int / 10000) RETURNING * INTO made;
    INSERT INTO appended VALUES (made.id); INSERT INTO scribbled VALUES (made.id); PERFORM lo_put(4242, count - 1, 'x');
    RETURN made; END $$`;

const TOTALS = `SELECT (SELECT n FROM counter) AS counter, length(lo_get(4242)) AS "largeObject",
  ${["entries", "appended", "scribbled", "audit"].map((table) => `(SELECT array_agg(id ORDER BY id) FROM ${table}) AS ${table}`)}`;
const BALANCES = `SELECT (SELECT sum(abalance) FROM pgbench_accounts) AS accounts, (SELECT sum(tbalance) FROM pgbench_tellers) AS tellers,
  (SELECT sum(bbalance) FROM pgbench_branches) AS branches, (SELECT sum(delta) FROM pgbench_history) AS history`;

/** It changes with any change to a table's definition, and with a restart. */
export const SCHEMA = `SELECT (SELECT string_agg(concat(relname, relreplident, xmin), '' ORDER BY oid) FROM pg_class
  WHERE relnamespace = 'public'::regnamespace) AS relations, pg_postmaster_start_time() AS started`;

const OWN_OBJECTS = `SELECT name FROM (SELECT pubname FROM pg_publication UNION ALL SELECT evtname FROM pg_event_trigger
  UNION ALL SELECT proname FROM pg_proc) o (name) WHERE name ~ '^_?refloat'`;

type Sql = (text: string, database?: string) => Promise<pg.QueryResultRow[]>;

/** A client that writes to the books, and connects again whenever it is cut off. */
export async function startBookkeeper(login: Login, database: string, sql: Sql) {
  const acknowledged: { id: string; token: string; version: number }[] = [];
  const errors: string[] = [];
  let isWriting = true;
  const loop = (async () => {
    while (isWriting) {
      const client = new pg.Client({ ...login, database }).on("error", () => {});
      try {
        await client.connect();
        for (; isWriting; await sleep(10))
          acknowledged.push((await client.query(`SELECT id, token, version FROM enter('${randomUUID()}')`)).rows[0]);
      } catch (error) {
        errors.push(`${error}`);
        await sleep(10);
      } finally {
        await client.end();
      }
    }
  })();
  await poll("a first entry", async () => acknowledged.length > 0);
  return {
    errors,
    /** Checks that no commit was lost or doubled, that each is whole, and that no id was given twice. */
    async finish() {
      const count = acknowledged.length;
      await poll("one more entry", async () => acknowledged.length > count).finally(() => {
        isWriting = false;
      });
      await loop;
      const stored = await sql("SELECT id, token, version FROM entries ORDER BY id", database);
      const tokens = new Set(acknowledged.map(({ token }) => token));
      expect(stored.filter(({ token }) => tokens.has(token))).toEqual(acknowledged);
      expect(new Set(stored.map(({ token }) => token)).size).toBe(stored.length);
      const ids = stored.map(({ id }) => id);
      expect((await sql(TOTALS, database))[0]).toEqual({
        ...{ counter: ids.length, largeObject: ids.length },
        ...{ entries: ids, appended: ids, scribbled: ids, audit: ids },
      });
      expect(
        errors.filter((error) => !/terminat|ECONN|EPIPE|shutting down|starting up|not queryable/i.test(error)),
      ).toEqual([]);
      return [...new Set(acknowledged.map(({ version }) => version))];
    },
  };
}

/** A PostgreSQL that is ready for an online upgrade, with the books in its database `postgres`. */
export async function startOnlineScene(
  world: World,
  name: string,
  { from = 14, to = 18, settings = ["wal_level = logical"] } = {},
) {
  const scene = await startScene(world, name, "s3", from);
  const { sql } = scene;
  for (const setting of settings) await sql(`ALTER SYSTEM SET ${setting}`);
  await scene.setRunning(false);
  await scene.setRunning(true);
  await sql(BOOKS);
  const login = await world.login(name, "postgres");
  const spec = { postgresClusterName: name, fromPostgresVersion: from, toPostgresVersion: to };
  const upgrade = () => world.get(upgradeKind, name);
  const gone = () =>
    poll("the upgrade to go", async () => !(await world.kube.get(upgradeKind, world.id(name))), LONG_WAIT);
  const hasEnded = ({ status }) => findCondition(status?.conditions, "Succeeded");

  async function expectNothingInCatalogs() {
    for (const { datname } of await sql("SELECT datname FROM pg_database WHERE datallowconn"))
      expect(await sql(OWN_OBJECTS, datname)).toEqual([]);
  }

  async function expectNoTrace() {
    const slots = "SELECT slot_name FROM pg_replication_slots WHERE slot_name ~ '^refloat_[0-9a-f]{8}_'";
    expect(await sql(`${slots} UNION ALL SELECT subname FROM pg_subscription WHERE subname ~ '^refloat'`)).toEqual([]);
    await expectNothingInCatalogs();
    expect(scene.folders()).toEqual([`pg${await scene.version()}`]);
    expect(readdirSync(join(scene.volume, "work"))).toEqual([]);
  }

  async function until(what: (object) => unknown) {
    const found = await world.waitFor(upgradeKind, name, (object) => what(object) || hasEnded(object), LONG_WAIT);
    if (!what(found)) expect.fail(await world.explain(upgradeKind, name));
    return found;
  }

  return {
    ...scene,
    login,
    upgrade,
    until,
    expectNothingInCatalogs,
    expectNoTrace,
    step: async () => readProgress(await upgrade())?.step,
    startBookkeeper: (database = "postgres", through = login) => startBookkeeper(through, database, sql),
    held: () => until(({ status }) => status?.online?.held),
    says: (text: string) => until(({ status }) => status?.conditions?.[0]?.message.includes(text)),
    approve: () => world.patch(upgradeKind, name, { spec: { online: { hold: false } } }),

    async request(online: object = {}, annotations = {}) {
      await world.kube.delete(upgradeKind, world.id(name));
      await gone();
      await scene.permit(name);
      await world.create(upgradeKind, name, { ...spec, online }, { annotations });
    },

    async rehearse(online: object = {}) {
      await this.request(online, { [DRY_RUN]: "true" });
      return readRehearsal(await until(hasEnded));
    },

    async cancel() {
      await world.kube.delete(upgradeKind, world.id(name));
      await gone();
      await expectNoTrace();
    },

    async ends(reason: "PGUpgradeSucceeded" | "PGUpgradeFailed") {
      const message = await scene.ends(reason, upgradeKind);
      await expectNoTrace();
      return message;
    },

    /** Runs pgbench, again and again, until `finish` checks its balances. */
    async startPgbench(database: string) {
      const { host: PGHOST, port, user: PGUSER, password: PGPASSWORD } = login;
      const env = {
        PGHOST,
        PGPORT: `${port}`,
        PGUSER,
        PGPASSWORD,
        PGDATABASE: `dbname='${database.replaceAll("'", "\\'")}'`,
      };
      const run = (args: string[], reject = true) => execa(join(postgresBin(18), "pgbench"), args, { env, reject });
      await run(["--initialize", "--quiet"]);
      let isRunning = true;
      const loop = (async () => {
        while (isRunning)
          await run(["--no-vacuum", "--client=2", "--rate=40", "--time=2"], false).then(() => sleep(20));
      })();
      return {
        async finish() {
          isRunning = false;
          await loop;
          const [{ history, ...balances }] = await sql(BALANCES, database);
          expect(history).not.toBeNull();
          expect(balances).toEqual({ accounts: history, tellers: history, branches: history });
        },
      };
    },
  };
}

export type OnlineScene = Awaited<ReturnType<typeof startOnlineScene>>;
