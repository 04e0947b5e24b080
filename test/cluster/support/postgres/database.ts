import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { expect } from "vitest";
import { rows } from "../../../support/ledger.ts";
import { asConnection } from "../../../support/postgres-connection.ts";
import type { ClusterWorld } from "../cluster-world.ts";
import { podKind } from "../pods.ts";

export const PASSWORD = "superuser-password";
const VERSION = "current_setting('server_version_num')::int / 10000";

async function connect(config: pg.ClientConfig) {
  const client = new pg.Client({
    user: "postgres",
    password: PASSWORD,
    connectionTimeoutMillis: 5000,
    query_timeout: 30_000,
    ...config,
  });
  // Tests stop servers on purpose; the next query reports it.
  client.on("error", () => {});
  await client.connect();
  return client;
}

export async function sqlAt(config: pg.ClientConfig, text: string) {
  const client = await connect(config);
  return (await client.query(text).finally(() => client.end())).rows;
}

/** A primary and its replica, by their pods' names, and a table in which a client keeps count of its commits. */
export function databaseIn(
  world: ClusterWorld,
  pods: { primary: string; replica: string },
  config: pg.ClientConfig = {},
) {
  async function configOf(pod: string) {
    const host = (await world.kube.get(podKind, world.id(pod)))?.status?.podIP;
    if (!host) throw new Error(`Pod ${pod} has no address.`);
    return { ...config, host };
  }
  const sql = async (text: string, pod = pods.primary) => sqlAt(await configOf(pod), text);
  const ledger = (pod: string) => sql("SELECT id, version FROM ledger ORDER BY id", pod);

  /** The replica runs this version, streams, and holds what the primary does after one more commit. */
  async function expectStreaming(version: number) {
    await world.waitFor(`${pods.replica} to stream on ${version}`, async () => {
      const [state] = await sql(`SELECT ${VERSION} AS version, status FROM pg_stat_wal_receiver`, pods.replica);
      return state?.version === version && state.status === "streaming";
    });
    await sql(`CREATE TABLE IF NOT EXISTS ledger (id bigserial PRIMARY KEY, version int DEFAULT ${VERSION})`);
    await sql("INSERT INTO ledger DEFAULT VALUES");
    const rows = await ledger(pods.primary);
    expect(rows.at(-1).version).toBe(version);
    await world.waitFor("the replica to catch up", async () => (await ledger(pods.replica)).length >= rows.length);
    expect((await ledger(pods.replica)).slice(0, rows.length)).toEqual(rows);
  }

  /** Inserts without pause, and connects again whenever it is cut off. */
  async function startWriter() {
    const acknowledged: { id: string; version: number }[] = [];
    let interruptions = 0;
    let [answeredAt, longestGapMs] = [0, 0];
    let writing = true;
    async function write() {
      const client = await connect(await configOf(pods.primary));
      try {
        for (; writing; await sleep(50)) {
          acknowledged.push((await client.query("INSERT INTO ledger DEFAULT VALUES RETURNING *")).rows[0]);
          longestGapMs = Math.max(longestGapMs, performance.now() - (answeredAt || performance.now()));
          answeredAt = performance.now();
        }
      } finally {
        await client.end();
      }
    }
    const loop = (async () => {
      for (; writing; await sleep(100)) await write().catch(() => interruptions++);
    })();
    const oneMore = (count = acknowledged.length) => world.waitFor("a commit", () => acknowledged.length > count);
    await oneMore();
    return {
      /** Stops after one more commit, and checks that every acknowledged one is there. */
      async finish() {
        await oneMore().finally(() => {
          writing = false;
        });
        await loop;
        const stored = new Map((await ledger(pods.primary)).map(({ id, version }) => [id, version]));
        expect(acknowledged.filter(({ id, version }) => stored.get(id) !== version)).toEqual([]);
        expect(new Set(acknowledged.map(({ id }) => id)).size).toBe(acknowledged.length);
        return { versions: [...new Set(acknowledged.map(({ version }) => version))], interruptions, longestGapMs };
      },
    };
  }

  return { sql, expectStreaming, startWriter, rows: () => ledger(pods.primary) };
}

/** A connection for a ledger, to whichever of these pods takes writes. */
export function connectPrimary(world: ClusterWorld, pods: string[], config: pg.ClientConfig = {}) {
  return world.waitFor(`one of ${pods} to take writes`, async () => {
    for (const pod of pods) {
      const connection = await connectPod(world, pod, config).catch(() => undefined);
      const [[isReplica]] = connection ? await rows(connection, "SELECT pg_is_in_recovery()") : [[true]];
      if (!isReplica) return connection;
      connection?.destroy();
    }
  });
}

export async function connectPod(world: ClusterWorld, pod: string, config: pg.ClientConfig = {}) {
  const host = (await world.kube.get(podKind, world.id(pod)))?.status?.podIP;
  if (!host) throw new Error(`Pod ${pod} has no address.`);
  return asConnection(await connect({ ...config, host }));
}
