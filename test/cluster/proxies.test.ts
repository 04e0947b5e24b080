import { type Connection, createConnection, type RowDataPacket } from "mysql2/promise";
import { afterAll, beforeAll, expect } from "vitest";
import { secretReader } from "../../shared/kube/secrets.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { story } from "../support/story.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { HAPROXY } from "./support/galera-spec.ts";
import { SANDBOX_IMAGE } from "./support/images/names.ts";
import { podKind } from "./support/pods.ts";
import { connectThrough, ProxyWriter } from "./support/proxy-writer.ts";

const NAME = "db";
const CUSTOM = `global
  maxconn 77
  external-check
  insecure-fork-wanted
  stats socket /etc/haproxy/pxc/haproxy.sock mode 600 level admin
defaults
  mode tcp
  retries 10
  timeout client 1h
  timeout connect 100500
  timeout server 1h
frontend galera-in
  bind *:3306
  bind "*:\${EXTRA_PORT}"
  default_backend galera-nodes`;

let world: ClusterWorld;
let writer: ProxyWriter;

beforeAll(async () => {
  world = await startClusterWorld();
  await world.kube.create(secretKind, {
    metadata: world.id(`${NAME}-env-vars-pxc`),
    stringData: { GREETING: "hello" },
  });
  const sidecar = {
    name: "reader",
    image: SANDBOX_IMAGE,
    command: ["/bin/busybox", "sh", "-c", "trap exit TERM; /bin/busybox sleep 9999 & wait"],
    volumeMounts: [{ name: "audit", mountPath: "/audit" }],
  };
  await world.createGalera(NAME, {
    haproxy: HAPROXY,
    pxc: {
      gracePeriod: 60,
      resources: { limits: { memory: "2Gi" }, requests: { memory: "256Mi" } },
      expose: { enabled: true },
      hookScript: 'echo "$GREETING" > /tmp/hooked',
      livenessProbes: { initialDelaySeconds: 20, timeoutSeconds: 30 },
      sidecars: [sidecar],
      sidecarPVCs: [{ metadata: { name: "audit" }, spec: { resources: { requests: { storage: "1Mi" } } } }],
    },
  });
  writer = await ProxyWriter.start(world, NAME);
});

afterAll(async () => {
  await writer?.stop();
  await world?.stop();
});

const statusNow = async () => (await world.kube.get(pxcClusterKind, world.id(NAME)))?.status;
const patch = (spec: object) => world.kube.patch(pxcClusterKind, world.id(NAME), { spec });

async function answerOf(opening: Promise<Connection>, expression = "@@wsrep_node_name") {
  const connection = await opening;
  const [[row]] = await connection
    .query<RowDataPacket[]>(`SELECT ${expression} AS value`)
    .finally(() => connection.destroy());
  return row?.value;
}

/** The member that each proxy pod sends a new session to. */
async function writersAt(port: number) {
  const password = await secretReader(
    world.kube,
    world.namespace,
  )({ secretName: `${NAME}-secrets`, secretKey: "root" });
  const asked = [0, 1].map(async (ordinal) => {
    const host = (await world.kube.get(podKind, world.id(`${NAME}-haproxy-${ordinal}`)))?.status?.podIP;
    if (!host) throw new Error(`Proxy ${ordinal} has no address.`);
    return answerOf(createConnection({ host, port, user: "root", password }));
  });
  return Promise.all(asked);
}

const bothChoose = (member: string) =>
  world.waitFor(
    `${member} to be the writer`,
    async () => (await writersAt(3306)).every((name) => name === member),
    30_000,
  );

const step = story("proxies serve one cluster through failures and changes");

step("the proxies share one writer and spread reads, and each member has its own Service", async () => {
  expect(await statusNow()).toMatchObject({
    host: `${NAME}-haproxy.${world.namespace}`,
    ...{ size: 5, ready: 5 },
    haproxy: { status: "ready", size: 2, ready: 2 },
  });
  await bothChoose("db-pxc-0");
  expect(await answerOf(connectThrough(world, NAME, `${NAME}-haproxy`, { port: 33062 }))).toBe("db-pxc-0");
  const readers = new Set<string>();
  await world.waitFor("every member to take a read", async () => {
    return readers.add(await answerOf(connectThrough(world, NAME, `${NAME}-haproxy-replicas`))).size === 3;
  });
  expect(await answerOf(connectThrough(world, NAME, `${NAME}-pxc-2`))).toBe("db-pxc-2");
});

step("a member has its hook, variables and sidecar, and is tuned only where the user said nothing", async () => {
  expect(await world.kubectl("exec", `${NAME}-pxc-1`, "-c", "pxc", "--", "cat", "/tmp/hooked")).toBe("hello\n");
  await world.kubectl("exec", `${NAME}-pxc-1`, "-c", "reader", "--", "/bin/busybox", "touch", "/audit/written");
  const sizes = "CONCAT(@@max_connections, ' ', @@innodb_buffer_pool_size DIV 1048576)";
  expect(await answerOf(connectThrough(world, NAME, `${NAME}-pxc-1`), sizes)).toBe("170 32");
});

step("writes move off a killed writer and back, and no acknowledged commit is lost", async () => {
  const before = writer.writers.length;
  await world.kubectl("delete", "pod", `${NAME}-pxc-0`, "--now");
  await world.waitFor(
    "the writer to return",
    () => writer.writers.length > before && writer.writers.at(-1) === "db-pxc-0",
  );
  await world.galeraReady(NAME);
  await writer.progress();
  expect(writer.writers.slice(before)).toContain("db-pxc-1");
  await bothChoose("db-pxc-0");
  for (const member of await world.connectAll(NAME)) expect(await writer.missingFrom(member)).toEqual([]);
  console.error(`The longest write stall was ${writer.takeLongestStallMs()} ms.`);
});

step("a broken configuration stops at one pod and names its line, and a mended one reaches all", async () => {
  await patch({ haproxy: { configuration: "global\n  no-such-keyword" } });
  await world.waitFor("the cause", async () => (await statusNow())?.haproxy?.message?.includes("no-such-keyword"));
  expect(await statusNow()).toMatchObject({ state: "initializing", haproxy: { ready: 1 } });
  await writer.progress();

  await patch({ haproxy: { configuration: CUSTOM, hookScript: "export EXTRA_PORT=4000" } });
  await world.galeraReady(NAME);
  expect(await writersAt(4000)).toEqual(["db-pxc-0", "db-pxc-0"]);
  await writer.progress();
});

step("a paused cluster has no proxy pods, and keeps its host", async () => {
  await writer.stop();
  await patch({ pause: true });
  await world.waitFor("the pause", async () => (await statusNow())?.state === "paused");
  const labelSelector = "app.kubernetes.io/component=haproxy";
  expect(await world.kube.list(podKind, { namespace: world.namespace, labelSelector })).toEqual([]);
  expect(await statusNow()).toMatchObject({
    host: `${NAME}-haproxy.${world.namespace}`,
    haproxy: { status: "paused" },
  });
});
