import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import type { ConnectionOptions } from "mysql2/promise";
import { currentBuild } from "../../infra/bootstrap/build.mjs";
import { connectMysql, connectPostgres } from "../../infra/connect/database-connection.ts";
import { findLogin, type Login, requireDatabase } from "../../infra/connect/database-login.ts";
import { homeAt } from "../../infra/stack/home.ts";
import { keepRunning } from "../../infra/stack/kept-process.ts";
import { poll } from "../../infra/stack/poll.ts";
import { choosePorts, LOOPBACK } from "../../infra/stack/ports.ts";
import { linkCommands, refloatEnv, refloatProcess } from "../../infra/stack/refloat-processes.ts";
import { httpUrl } from "../../infra/stack/server-state.ts";
import type { Family } from "../../shared/database/database.ts";
import { readDatabase } from "../../shared/database/kinds.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { onMachine } from "../../workers/hosts/local/local-hosts.ts";
import { stopLocalProcesses } from "../../workers/platform/local/stop-all.ts";
import { programs } from "./programs.ts";
import { startSandbox } from "./sandbox.ts";

type Environment = Record<string, string>;

export type World = Awaited<ReturnType<typeof startWorld>>;

/** A sandbox with real `refloat functions` and `refloat worker` processes. `settings` are added to their environment. */
export async function startWorld(settings: Environment | ((namespace: string) => Environment) = {}) {
  const [sandbox, bundleDir] = await Promise.all([startSandbox(), currentBuild()]);
  const { kube, namespace, storages } = sandbox;
  const home = homeAt(sandbox.home);
  const { platform, hosts } = onMachine({ kube, home: home.root, bundleDir, programs });
  const { port } = await choosePorts(["port"] as const);
  const url = httpUrl(port);
  const token = randomBytes(16).toString("hex");
  const env = {
    ...refloatEnv(home, { ...sandbox.servers, redisUrl: sandbox.redisUrl }, programs),
    WATCH_NAMESPACE: namespace,
    REFLOAT_QUEUE_PREFIX: namespace,
    REFLOAT_URL: url,
    REFLOAT_TOKEN: token,
    ...(typeof settings === "function" ? settings(namespace) : settings),
  };
  linkCommands(home, bundleDir, programs);
  const start = (name: "functions" | "worker", more = {}) =>
    keepRunning(home, refloatProcess(home, name, { ...env, ...more }), console.error);
  const functions = start("functions", { REFLOAT_LISTEN: `${LOOPBACK}:${port}` });
  let worker = start("worker");
  /** Those that worked last time. Finding one takes five requests and a connection. */
  const logins = new Map<string, Login>();
  const closers: (() => unknown)[] = [];

  /** Waits until the database answers. */
  function login(name: string, engine?: Family) {
    return poll(`${name} to answer`, async () =>
      findLogin(kube, hosts, await requireDatabase(kube, sandbox.id(name), engine)),
    );
  }

  return {
    ...sandbox,
    platform,
    hosts,
    /** With this, `${home}/bin/refloat` works on this world. */
    env,
    /** Where `functions` serves once it has started, and the administrator's token. */
    url,
    token,
    login,

    /** A ready one-member cluster with the storages `s3` and `azure`. `overrides` is merged into its spec. */
    async createMysql(name: string, overrides: object = {}) {
      const volumeSpec = { persistentVolumeClaim: { resources: { requests: { storage: "6G" } } } };
      const pxc = { size: 1, image: "percona/percona-xtradb-cluster:8.4", volumeSpec };
      const spec = { allowUnsafeConfigurations: true, pxc, backup: { storages } };
      await sandbox.create(pxcClusterKind, name, merge(spec, overrides));
      return sandbox.waitFor(pxcClusterKind, name, (cluster) => readDatabase(cluster).status.state === "ready");
    },

    /** A ready PostgreSQL 14. `overrides` is merged into its spec. */
    async createPostgres(name: string, overrides: object = {}) {
      const spec = { postgresVersion: 14, instances: [{ name: "instance1", replicas: 1 }] };
      await sandbox.create(postgresClusterKind, name, merge(spec, overrides));
      return sandbox.waitFor(postgresClusterKind, name, (cluster) => readDatabase(cluster).status.state === "ready");
    },

    /** A new connection as root, which takes several statements at once. `stop` closes it. */
    async mysql(name: string, options?: ConnectionOptions) {
      const connect = async () => {
        const known = logins.get(name) ?? (await login(name, "mysql"));
        logins.delete(name);
        const connection = await connectMysql(known, options);
        logins.set(name, known);
        return connection;
      };
      const connection = await poll(`a connection to ${name}`, connect);
      closers.push(() => connection.destroy());
      return connection;
    },

    /** A new connection as the superuser. `stop` closes it. */
    async postgres(name: string, database?: string) {
      const connect = async () => connectPostgres(await login(name, "postgres"), database);
      const client = await poll(`a connection to ${name}`, connect);
      closers.push(() => client.end());
      return client;
    },

    /** SIGKILL, and a new worker at once. */
    async killWorker() {
      await worker.stop(0);
      worker = start("worker");
    },
    stopWorker: () => worker.stop(),
    async startWorker() {
      await worker.stop();
      worker = start("worker");
    },

    async stop() {
      await Promise.all(closers.map((close) => close()));
      await Promise.all([functions.stop(0), worker.stop(0)]);
      await stopLocalProcesses(home.root);
      await sandbox.stop();
      rmSync(home.root, { recursive: true, force: true });
    },
  };
}

/** Objects are merged at every depth; anything else replaces. */
function merge(base: object, overrides: object): object {
  const isObject = (value: unknown): value is object =>
    typeof value === "object" && value !== null && !Array.isArray(value);
  const merged: Record<string, unknown> = { ...base };
  for (const [key, value] of Object.entries(overrides)) {
    const former = merged[key];
    merged[key] = isObject(former) && isObject(value) ? merge(former, value) : value;
  }
  return merged;
}
