import { randomUUID } from "node:crypto";
import { afterEach, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { Election } from "../../functions/intake/election.ts";
import { type Source, serveFunctions } from "../../functions/serve.ts";
import { Consumer } from "../../shared/queue/consumer.ts";
import { openQueues } from "../../shared/queue/queues.ts";
import { QUEUE_NAMES, type Wake } from "../../shared/queue/work-key.ts";
import { QUEUE_LABEL, WAKE } from "../../shared/resources/annotations.ts";
import { leaseKind } from "../../shared/resources/core.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { pxcRestoreKind } from "../../shared/resources/operations/restore.ts";
import { pgUpgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { readSettings } from "../../shared/settings.ts";
import { startApiProxy } from "../shared/kube/api-proxy.ts";
import { startValkey } from "../shared/queue/valkey.ts";
import { capturedLog } from "../support/captured-log.ts";
import { type Sandbox, startSandbox } from "../support/sandbox.ts";
import { until } from "../support/until.ts";

const { log } = capturedLog();
let box: Sandbox;

beforeEach(async () => {
  box = await startSandbox();
});
afterEach(() => box.stop());

/** Workers that note each key that they are given, and a way to start `functions` in front of them. */
async function setUp(env: Record<string, string> = {}) {
  const common = {
    REFLOAT_REDIS_URL: box.redisUrl,
    REFLOAT_QUEUE_PREFIX: randomUUID(),
    WATCH_NAMESPACE: box.namespace,
  };
  const settings = readSettings({ ...common, ...env });
  const queues = await openQueues(settings, log);
  const runs = new Set<string>();
  const consumers = QUEUE_NAMES.map(
    (queue) => new Consumer(queues, queue, async ({ name }) => runs.add(`${queue} ${name}`) && {}, log),
  );
  onTestFinished(async () => {
    await Promise.all(consumers.map((consumer) => consumer.stop()));
    await queues.close();
  });
  const serve = async (options: Partial<Parameters<typeof serveFunctions>[0]> = {}) => {
    const functions = await serveFunctions({ settings, log, kube: box.kube, taskLogs: async () => [], ...options });
    onTestFinished(functions.stop);
    return functions;
  };
  const ran = async (...keys: string[]) => {
    await until(() => expect([...runs].sort()).toEqual(keys.sort()));
    runs.clear();
  };
  return { settings, queues, serve, ran };
}

async function probe(url: string) {
  const response = await fetch(url);
  return `${response.status} ${(await response.text()).trim()}`;
}
const becomesReady = ({ url }: { url: string }) =>
  until(async () => expect(await probe(`${url}/readyz`)).toBe("200 ok"));

describe("functions", () => {
  it("queues the keys of served objects, of Refloat's own Jobs and of other sources", async () => {
    const elsewhere = await startSandbox();
    onTestFinished(elsewhere.stop);
    await elsewhere.create(pxcBackupKind, "foreign", {});
    await box.create(pgUpgradeKind, "disabled", {
      postgresClusterName: "p",
      fromPostgresVersion: 14,
      toPostgresVersion: 18,
    });
    await box.create(pxcBackupKind, "old", { pxcCluster: "c" });
    const { serve, ran } = await setUp({ REFLOAT_PLATFORM: "kubernetes", REFLOAT_DISABLED_KINDS: "PGUpgrade" });
    let ring = (_: Wake) => {};
    const source: Source = (wake) => {
      ring = wake;
      return () => {};
    };
    await becomesReady(await serve({ sources: [source] }));
    const ofDatabases = ["protection c", "protection p", "retention c", "retention p", "schedule c"];
    await ran("archive c", "backup old", ...ofDatabases);

    const template = { spec: { restartPolicy: "Never", containers: [{ name: "agent", image: "none" }] } };
    const marks = { labels: { [QUEUE_LABEL]: "restore" }, annotations: { [WAKE]: `${pxcRestoreKind.kind}/owner` } };
    await box.create({ apiVersion: "batch/v1", kind: "Job", plural: "jobs" }, "task", { template }, marks);
    await box.kube.delete(pxcBackupKind, box.id("old"));
    await box.kube.delete(pgUpgradeKind, box.id("disabled"));
    ring({ queue: "backup", key: { kind: pxcBackupKind.kind, ...elsewhere.id("foreign") } });
    ring({ queue: "backup", key: { kind: pxcBackupKind.kind, ...box.id("rung") } });
    await ran("archive c", "backup old", "backup rung", "restore owner", ...ofDatabases);
  });

  it("queues every object again after Valkey is emptied or restarted, and is not ready while it is down", async () => {
    const valkey = await startValkey();
    onTestFinished(valkey.stop);
    const { queues, serve, ran } = await setUp({ REFLOAT_REDIS_URL: valkey.url });
    const functions = await serve();
    await box.create(pxcRestoreKind, "r", {});
    await ran("restore r");
    await queues.link.client.flushall();
    await ran("restore r");

    await valkey.kill();
    await until(async () => expect(await probe(`${functions.url}/readyz`)).toMatch(/^503 Cannot reach Redis/));
    expect(await probe(`${functions.url}/healthz`)).toBe("200 ok");
    await box.create(pxcBackupKind, "brief", {});
    await box.kube.delete(pxcBackupKind, box.id("brief"));
    await valkey.start();
    await ran("backup brief", "restore r");
    await becomesReady(functions);
  });

  it("starts beside another on a port of its own, and refuses a port that is taken", async () => {
    const { settings, serve } = await setUp();
    const [first, second] = [await serve(), await serve()];
    await Promise.all([becomesReady(first), becomesReady(second)]);
    const listen = { host: "127.0.0.1", port: Number(new URL(first.url).port) };
    await expect(serve({ settings: { ...settings, listen } })).rejects.toThrow(/EADDRINUSE.*Set REFLOAT_LISTEN/);
  });

  it("lets one replica queue keys and watch workloads, keeps the other ready, and hands over when stopped", async () => {
    const { serve, ran } = await setUp({ REFLOAT_LEADER_NAMESPACE: box.namespace, REFLOAT_PLATFORM: "kubernetes" });
    const leader = await serve();
    await becomesReady(leader);
    const proxy = await startApiProxy(box);
    const standby = await serve({ kube: proxy.kube });
    await becomesReady(standby);
    await box.create(pxcRestoreKind, "r", {});
    await ran("restore r");
    // A protected StatefulSet is a database, which the standby's API shows too.
    const workloads = proxy.requests.filter(({ url }) => /\/(pods|jobs|statefulsets)$/.test(url.pathname));
    expect(workloads.filter(({ url }) => url.searchParams.get("labelSelector") !== "refloat.dev/protected")).toEqual(
      [],
    );

    const holder = async () => (await box.get(leaseKind, "refloat-watcher")).spec?.holderIdentity;
    const first = await holder();
    await leader.stop();
    expect(await holder()).not.toBe(first);
    await ran("restore r");
  });
});

describe("an election", () => {
  it("replaces a leader that is cut off, which steps down and stays down", async () => {
    const proxy = await startApiProxy(box);
    const changes = { cutOff: [] as boolean[], standby: [] as boolean[] };
    const join = (kube: typeof box.kube, seen: boolean[], leaseSeconds: number) => {
      const election = new Election({
        kube,
        log,
        lease: box.id("vote"),
        leaseSeconds,
        onChange: (is) => seen.push(is),
      });
      onTestFinished(() => election.stop());
      return election;
    };
    const cutOff = join(proxy.kube, changes.cutOff, 2);
    await until(() => expect(changes.cutOff).toEqual([true]));
    proxy.intercept = (_, response) => response.writeHead(503).end("away");
    join(box.kube, changes.standby, 15);
    await until(() => expect(changes).toEqual({ cutOff: [true, false], standby: [true] }));
    expect(cutOff.problem()).toMatch(/Lease vote.*503/);
    proxy.intercept = () => false;
    await until(() => expect(cutOff.problem()).toBeUndefined());
    expect(changes).toEqual({ cutOff: [true, false], standby: [true] });
  });
});
