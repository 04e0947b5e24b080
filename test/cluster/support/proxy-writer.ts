import { setTimeout as sleep } from "node:timers/promises";
import { type Connection, type ConnectionOptions, createConnection, type RowDataPacket } from "mysql2/promise";
import { messageOf } from "../../../shared/errors.ts";
import type { Kind, KubeObject } from "../../../shared/kube/kube-client.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import type { ClusterWorld } from "./cluster-world.ts";

const serviceKind: Kind<KubeObject & { spec: { clusterIP: string } }> = {
  apiVersion: "v1",
  kind: "Service",
  plural: "services",
};

const PAUSE_MS = 20;
const QUERY_LIMIT_MS = 60_000;

/** A connection as root through a Service, with the password that the users Secret has now. The caller closes it. */
export async function connectThrough(
  world: ClusterWorld,
  name: string,
  service: string,
  options: ConnectionOptions = {},
) {
  const host = (await world.kube.get(serviceKind, world.id(service)))?.spec.clusterIP;
  if (!host) throw new Error(`There is no Service ${service}.`);
  const password = await secretReader(
    world.kube,
    world.namespace,
  )({ secretName: `${name}-secrets`, secretKey: "root" });
  const connection = await createConnection({ host, user: "root", password, connectTimeout: 3000, ...options });
  // The next query reports it.
  connection.on("error", () => {});
  return connection;
}

/** A client that writes numbered rows to `load.numbers` through HAProxy until it is stopped, and reconnects. */
export class ProxyWriter {
  /** The rows whose commit the server confirmed. */
  readonly acknowledged: number[] = [];
  /** One for each failed connection or statement. */
  readonly errors: string[] = [];
  /** The members that took its sessions, in turn. */
  readonly writers: string[] = [];
  readonly #world: ClusterWorld;
  readonly #connect: () => Promise<Connection>;
  #loop?: Promise<void>;
  #stopped = false;
  #lastCommit = performance.now();
  #longestStallMs = 0;

  /** Resolves once a first row is committed. `options` go to each connection, such as `ssl` or another account. */
  static async start(world: ClusterWorld, name: string, options: ConnectionOptions = {}): Promise<ProxyWriter> {
    const connect = () => connectThrough(world, name, `${name}-haproxy`, options);
    const setup = await world.waitFor(`HAProxy of ${name} to answer`, connect);
    await setup.query("CREATE DATABASE IF NOT EXISTS `load`");
    await setup.query("CREATE TABLE IF NOT EXISTS `load`.numbers (id BIGINT PRIMARY KEY)");
    const [[highest]] = await setup.query<RowDataPacket[]>("SELECT MAX(id) AS id FROM `load`.numbers");
    await setup.end();
    const writer = new ProxyWriter(world, connect);
    writer.#loop = writer.#write(Number(highest?.id ?? 0) + 1);
    await writer.progress(1);
    writer.takeLongestStallMs();
    return writer;
  }

  private constructor(world: ClusterWorld, connect: () => Promise<Connection>) {
    this.#world = world;
    this.#connect = connect;
  }

  /** Waits for that many more commits. */
  async progress(commits = 10): Promise<void> {
    const goal = this.acknowledged.length + commits;
    await this.#world.waitFor(`${commits} more commits through HAProxy`, () => {
      if (this.acknowledged.length < goal) throw new Error(`The last error: ${this.errors.at(-1) ?? "none"}`);
      return true;
    });
  }

  /** The longest time between two commits since this was last called. */
  takeLongestStallMs(): number {
    const longest = this.#longestStallMs;
    this.#longestStallMs = 0;
    return Math.round(longest);
  }

  /** The acknowledged rows that this connection's server lacks. */
  async missingFrom(connection: Connection): Promise<number[]> {
    const expected = [...this.acknowledged];
    await connection.query("SET SESSION wsrep_sync_wait = 1");
    const [rows] = await connection.query<RowDataPacket[]>("SELECT id FROM `load`.numbers");
    const present = new Set(rows.map(({ id }) => Number(id)));
    return expected.filter((id) => !present.has(id));
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#loop;
  }

  /** A row whose fate is unknown is never tried again. */
  async #write(first: number): Promise<void> {
    let connection: Connection | undefined;
    for (let id = first; !this.#stopped; id++) {
      try {
        connection ??= await this.#open();
        await connection.query({ sql: "INSERT INTO `load`.numbers VALUES (?)", values: [id], timeout: QUERY_LIMIT_MS });
        this.acknowledged.push(id);
        this.#longestStallMs = Math.max(this.#longestStallMs, performance.now() - this.#lastCommit);
        this.#lastCommit = performance.now();
      } catch (error) {
        this.errors.push(messageOf(error));
        connection?.destroy();
        connection = undefined;
        await sleep(4 * PAUSE_MS);
      }
      await sleep(PAUSE_MS);
    }
    connection?.destroy();
  }

  async #open(): Promise<Connection> {
    const connection = await this.#connect();
    const [[row]] = await connection.query<RowDataPacket[]>("SELECT @@wsrep_node_name AS name").catch((error) => {
      connection.destroy();
      throw error;
    });
    if (this.writers.at(-1) !== row?.name) this.writers.push(row?.name);
    return connection;
  }
}
