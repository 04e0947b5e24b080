import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pino from "pino";
import { expect } from "vitest";
import { connectPostgres } from "../../../../infra/connect/database-connection.ts";
import { poll } from "../../../../infra/stack/poll.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import { runProgram } from "../../../../shared/process/run-program.ts";
import {
  ALLOW_UPGRADE,
  DRIVE,
  DRY_RUN,
  KEEP_STOPPED,
  OPERATION,
  PERMITTED,
} from "../../../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import { readProgress } from "../../../../shared/resources/operations/progress.ts";
import { readRehearsal } from "../../../../shared/resources/operations/rehearsal.ts";
import { pgUpgradeKind, upgradeKind } from "../../../../shared/resources/operations/upgrade.ts";
import { backupPolicyKind } from "../../../../shared/resources/policy/backup-policy.ts";
import { postgresCluster } from "../../../../workers/hosts/crunchy/postgres-cluster.ts";
import { upgrade } from "../../../../workers/operations/upgrade/upgrade.ts";
import { volumeFolder } from "../../../../workers/platform/local/layout.ts";
import { unprivileged } from "../../../../workers/platform/local/unprivileged.ts";
import { databaseHolder } from "../../../../workers/runtime/database-lease.ts";
import { postgresBin } from "../../../support/programs.ts";
import type { World } from "../../../support/world.ts";

/** A name that breaks whatever takes it for SQL, a connection string or a shell word. */
export const SHOP = `shop "one" host=x'$y`;
export const LONG_WAIT = { timeoutMs: 280_000 };

const SHOP_SCHEMA = `
  CREATE EXTENSION pg_trgm VERSION '1.5';
  CREATE EXTENSION hstore;
  CREATE TABLE items (id serial PRIMARY KEY, label text, tags hstore);
  CREATE INDEX ON items USING gin (label gin_trgm_ops);
  INSERT INTO items (label, tags) SELECT md5(n::text), hstore('n', n::text) FROM generate_series(1, 5000) n;
  INSERT INTO items (label) SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n;
  CREATE UNLOGGED TABLE baskets AS SELECT n FROM generate_series(1, 700) n;
  CREATE SEQUENCE "Order numbers"; SELECT setval('"Order numbers"', 4200, false);
  SELECT lo_from_bytea(7777, 'receipt');
  GRANT SELECT ON items TO clerks`;

const CONTENTS = `SELECT
  (SELECT md5(string_agg(i::text, '' ORDER BY id)) FROM items i) AS items,
  (SELECT sum(n) FROM baskets) AS baskets,
  (SELECT ROW(last_value, is_called)::text FROM "Order numbers") AS sequence,
  encode(lo_get(7777), 'escape') AS receipt,
  (SELECT string_agg(extname, ' ' ORDER BY extname) FROM pg_extension) AS extensions,
  (SELECT string_agg(concat(rolname, rolcanlogin, rolpassword), ' ' ORDER BY rolname)
    FROM pg_authid WHERE rolname !~ '^pg_') AS roles,
  has_table_privilege('ann', 'items', 'SELECT') AS granted`;

export async function asPostgresUser(version: number, tool: string, ...args: string[]) {
  return runUnprivileged(join(postgresBin(version), tool), args);
}

async function runUnprivileged(file: string, args: string[]) {
  const [program, ...rest] = await unprivileged()([file, ...args]);
  return runProgram(program, rest);
}

/** For running a workflow in the test's own process. */
export function servicesOf({ kube, platform, hosts }: World) {
  return { kube, platform, hosts, log: pino({ level: "silent" }), enqueue: async () => {} };
}

/** A PostgreSQL, 14 by default, that permits the upgrade of its own name, and what a test does to the two. */
export async function startScene(world: World, name: string, storage?: "s3" | "azure", from = 14) {
  await world.createPostgres(name, { postgresVersion: from });
  const permit = (upgrade: string) =>
    world.patch(postgresClusterKind, name, {
      metadata: { annotations: { [ALLOW_UPGRADE]: upgrade, [PERMITTED]: null } },
    });
  await permit(name);
  const target = { kind: postgresClusterKind.kind, name };
  if (storage) await world.create(backupPolicyKind, name, { targetRef: target, storage: world.storages[storage] });
  const volume = volumeFolder(world.home, "postgres", world.id(name));

  async function sql(text: string, database?: string) {
    const client = await world.postgres(name, database);
    const { rows } = await client.query(text);
    await client.end();
    return rows;
  }
  const step = async () => readProgress(await world.get(pgUpgradeKind, name))?.step;
  const folders = () => readdirSync(volume).filter((entry) => /^pg\d+$/.test(entry));

  const hasEnded = ({ status }: { status?: { conditions?: { type: string }[] } }) =>
    findCondition(status?.conditions, "Succeeded");

  async function setRunning(running: boolean, spec: object = {}) {
    await world.patch(postgresClusterKind, name, { spec: { shutdown: !running, ...spec } });
    await world.waitFor(postgresClusterKind, name, ({ metadata, status }) => {
      const { replicas, readyReplicas } = status?.instances?.[0] ?? {};
      return status?.observedGeneration === metadata.generation && (running ? readyReplicas : !replicas);
    });
  }

  let dryRuns = 0;

  return {
    name,
    permit,
    volume,
    setRunning,
    sql,
    step,
    folders,
    contents: async () => (await sql(CONTENTS, SHOP))[0],
    version: async () => Math.floor((await sql("SHOW server_version_num"))[0].server_version_num / 10_000),

    async fill() {
      await sql("CREATE ROLE clerks; CREATE ROLE ann LOGIN PASSWORD 'ann-password' IN ROLE clerks");
      await sql("CREATE TABLE ledger (id bigserial PRIMARY KEY, version int)");
      await sql(`CREATE DATABASE "${SHOP.replaceAll('"', '""')}" OWNER ann`);
      await sql(from < 13 ? SHOP_SCHEMA.replace(" VERSION '1.5'", "") : SHOP_SCHEMA, SHOP);
    },

    async request(to: number, { drive = true, spec = {}, annotations = {} } = {}) {
      await world.kube.delete(pgUpgradeKind, world.id(name));
      await poll("the last upgrade to go", async () => !(await world.kube.get(pgUpgradeKind, world.id(name))));
      await permit(name);
      const fields = { postgresClusterName: name, fromPostgresVersion: from, toPostgresVersion: to, ...spec };
      await world.create(pgUpgradeKind, name, fields, {
        annotations: { ...annotations, ...(drive && { [DRIVE]: "true" }) },
      });
    },

    /** A dry run under a name that the cluster does not permit. */
    async dryRun(to: number, { spec = {}, annotations = {} } = {}) {
      const own = `${name}-dry-${++dryRuns}`;
      const fields = { postgresClusterName: name, fromPostgresVersion: from, toPostgresVersion: to, ...spec };
      await world.create(pgUpgradeKind, own, fields, { annotations: { ...annotations, [DRY_RUN]: "true" } });
      const ended = await world.waitFor(pgUpgradeKind, own, hasEnded, LONG_WAIT);
      const rehearsal = readRehearsal(ended);
      if (!rehearsal) throw new Error(await world.explain(pgUpgradeKind, own));
      expect(readdirSync(join(volume, "work"))).toEqual([]);
      return { ...rehearsal, succeeded: findCondition(ended.status?.conditions, "Succeeded") };
    },

    /** Creates an Upgrade that goes back to another's snapshot, and permits it. */
    async requestUndo(own: string, undo: object, versions: { from: number; to: number }) {
      await permit(own);
      const { from: fromPostgresVersion, to: toPostgresVersion } = versions;
      await world.create(upgradeKind, own, { postgresClusterName: name, fromPostgresVersion, toPostgresVersion, undo });
    },

    async undoEnds(own: string, status: "True" | "False") {
      const ended = await world.waitFor(upgradeKind, own, hasEnded, LONG_WAIT);
      const succeeded = findCondition(ended.status?.conditions, "Succeeded");
      expect(succeeded?.status, await world.explain(upgradeKind, own)).toBe(status);
      expect(readdirSync(join(volume, "work"))).toEqual([]);
      return succeeded?.message;
    },

    /** Puts a folder that `initdb` makes with these options in place of the usual one. */
    async initialiseAgain(options: string[]) {
      await setRunning(false);
      const data = join(volume, `pg${from}`);
      rmSync(data, { recursive: true });
      const bin = String(world.env.REFLOAT_POSTGRES_BIN).replace("{version}", String(from));
      await runUnprivileged(join(bin, "initdb"), ["-D", data, "-U", "postgres", "--auth=trust", "-N", ...options]);
      await setRunning(true);
    },

    /** With the worker stopped, runs its workflows one turn at a time, until the step's first turn has been taken. */
    async advanceTo(wanted: string) {
      const services = servicesOf(world);
      const turn = async () => {
        await postgresCluster(services)({ kind: postgresClusterKind.kind, ...world.id(name) });
        await upgrade(services)({ kind: pgUpgradeKind.kind, ...world.id(name) });
        return (await step()) === wanted;
      };
      await world.waitFor(pgUpgradeKind, name, turn, LONG_WAIT);
    },

    /** Waits for the end, checks what every end has in common, and returns the message. */
    async ends(reason: "PGUpgradeSucceeded" | "PGUpgradeFailed", kind = pgUpgradeKind) {
      const succeeded = reason === "PGUpgradeSucceeded";
      const { metadata, status } = await world.waitFor(kind, name, hasEnded, LONG_WAIT);
      const observedGeneration = metadata.generation;
      expect(status, await world.explain(kind, name)).toMatchObject({
        observedGeneration,
        conditions: [
          {
            type: "Progressing",
            status: "False",
            reason: succeeded ? "PGUpgradeCompleted" : reason,
            observedGeneration,
          },
          { type: "Succeeded", status: succeeded ? "True" : "False", reason, observedGeneration },
        ],
      });
      const { annotations } = (await world.get(postgresClusterKind, name)).metadata;
      for (const mark of [OPERATION, KEEP_STOPPED]) expect(annotations).not.toHaveProperty([mark]);
      expect(await databaseHolder(world.kube, world.namespace, target)).toBeUndefined();
      expect(readdirSync(join(volume, "work"))).toEqual([]);
      return findCondition(status?.conditions, "Succeeded")?.message;
    },

    async snapshotKeys() {
      const keys = [];
      const prefix = `snapshots/${world.namespace}/${name}/`;
      for await (const { key } of world.stores[storage ?? "s3"].list(prefix)) keys.push(key);
      return keys;
    },

    /** A client that inserts without pause, and connects again whenever it is cut off. */
    async startWriter() {
      const login = await world.login(name, "postgres");
      const acknowledged: { id: string; version: number }[] = [];
      const errors: unknown[] = [];
      let writing = true;
      const insert =
        "INSERT INTO ledger (version) VALUES (current_setting('server_version_num')::int / 10000) RETURNING *";
      const loop = (async () => {
        while (writing) {
          try {
            const client = await connectPostgres(login);
            try {
              for (; writing; await sleep(5)) acknowledged.push((await client.query(insert)).rows[0]);
            } finally {
              await client.end();
            }
          } catch (error) {
            errors.push(error);
            await sleep(20);
          }
        }
      })();
      await poll("a first write", async () => acknowledged.length > 0);
      return {
        /** Stops after one more write, and checks that every acknowledged one is there. */
        async finish() {
          const count = acknowledged.length;
          await poll("one more write", async () => acknowledged.length > count).finally(() => {
            writing = false;
          });
          await loop;
          const stored = new Map((await sql("SELECT * FROM ledger")).map((row) => [row.id, row.version]));
          expect(acknowledged.filter(({ id, version }) => stored.get(id) !== version)).toEqual([]);
          expect(new Set(acknowledged.map(({ id }) => id)).size).toBe(acknowledged.length);
          return { versions: [...new Set(acknowledged.map(({ version }) => version))], errors };
        },
      };
    },
  };
}

export type Scene = Awaited<ReturnType<typeof startScene>>;
