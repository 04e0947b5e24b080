// Runs `functions` and a worker in this process, so that each throttle can be switched off without a setting for it.
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { serveFunctions } from "../../functions/serve.ts";
import { poll } from "../../infra/stack/poll.ts";
import type { Watcher } from "../../shared/kube/watch.ts";
import { demandOf, readDepths } from "../../shared/queue/depth.ts";
import { openQueues, type Queues } from "../../shared/queue/queues.ts";
import { servedQueues, type Wake } from "../../shared/queue/work-key.ts";
import { DELETE_FINALIZERS } from "../../shared/resources/annotations.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { readSettings, type Settings } from "../../shared/settings.ts";
import { mapAll } from "../../shared/storage/map-in-order.ts";
import { onKubernetes } from "../../workers/hosts/kubernetes-hosts.ts";
import { startWorker } from "../../workers/worker.ts";
import { type Sandbox, startSandbox } from "../support/sandbox.ts";
import { createDatabase } from "./control/create-database.ts";
import { discard, firstStatusTimer } from "./control/first-status.ts";
import { requestCounts } from "./control/meters.ts";
import { startStandInNode } from "./control/stand-in-node.ts";
import { figure, median, publish } from "./figures.ts";

type Throttle = "events" | "resyncs" | "concurrency" | "idle checks";

const state = vi.hoisted(() => ({
  off: "idle checks" as Throttle | undefined,
  /** When the worker took each key, whether it then ran or parked it. */
  runs: [] as number[],
}));

vi.mock(import("../../functions/intake/key-sender.ts"), async (original) => ({
  KeySender: class extends (await original()).KeySender {
    override sendThrottled(database: string, wake: Wake) {
      if (state.off === "events") this.send(wake);
      else super.sendThrottled(database, wake);
    }
  },
}));
vi.mock(import("../../shared/queue/throttles/rate-throttle.ts"), async (original) => ({
  RateThrottle: class<T> extends (await original()).RateThrottle<T> {
    override offer(name: string, id: string, item: T) {
      // Resyncs share the lane without a name. A lane for each key holds none back.
      super.offer(name === "" && state.off === "resyncs" ? id : name, id, item);
    }
  },
}));
vi.mock(import("../../shared/queue/throttles/concurrency-throttle.ts"), async (original) => {
  const real = await original();
  const throttleConcurrency: typeof real.throttleConcurrency = (reconcile, turns) => {
    const throttled = real.throttleConcurrency(reconcile, turns);
    return (key) => {
      state.runs.push(performance.now());
      return (state.off === "concurrency" ? reconcile : throttled)(key);
    };
  };
  return { ...real, throttleConcurrency };
});
vi.mock(import("../../shared/queue/throttles/idle-throttle.ts"), async (original) => {
  const real = await original();
  const throttleIdle: typeof real.throttleIdle = (...args) => {
    const throttled = real.throttleIdle(...args);
    return (key) => {
      // A new throttle knows of no other key, and so spaces nothing out.
      return (state.off === "idle checks" ? real.throttleIdle(...args) : throttled)(key);
    };
  };
  return { throttleIdle };
});

const DATABASES = 100;
/** One round of the clusters' idle checks at that size. */
const IDLE_SECONDS = 72;
const FLOOD = 600;
const STUCK = 64;
const SLOWLY = { timeoutMs: 900_000, intervalMs: 500 };

const log = pino({ level: "silent" });
const names = Array.from({ length: DATABASES }, (_, n) => `db-${n}`);
const stops: (() => unknown)[] = [];
/** Each reports its watch's objects as unchanged, as a periodic list does. */
const resyncs: (() => void)[] = [];
/** Events that are kept back, to arrive all at once as they do when a watch lists again. */
let held: (() => void)[] | undefined;
let box: Sandbox;
let settings: Settings;
let queues: Queues;

const quiet = () =>
  poll("the queues to empty", async () => !demandOf(await readDepths(queues, servedQueues(settings))).jobs, SLOWLY);

/** Measures with the throttle off, and then on. */
async function offAndOn(throttle: Throttle, measure: (label: string, round: string) => Promise<void>) {
  for (const round of ["off", "on"]) {
    state.off = round === "off" ? throttle : undefined;
    await quiet();
    state.runs = [];
    await measure(`${throttle} ${round}`, round);
  }
}

/** Ten Backups of other databases, in turn: the longest wait for a first status, and the most keys taken in one wait. */
async function bystanders(label: string, time: Awaited<ReturnType<typeof firstStatusTimer>>) {
  const waits = [];
  for (const name of names.slice(1, 11)) {
    const began = performance.now();
    const ms = (await time([name]))[0]?.status ?? 0;
    waits.push({ ms, runs: state.runs.filter((at) => at >= began && at <= began + ms).length });
  }
  publish([
    figure(`${label}: most keys taken before another's first status`, Math.max(...waits.map(({ runs }) => runs)), ""),
    figure(`${label}: median first status`, median(waits.map(({ ms }) => ms)), "ms"),
    figure(`${label}: slowest first status`, Math.max(...waits.map(({ ms }) => ms)), "ms"),
  ]);
}

beforeAll(async () => {
  box = await startSandbox();
  const { kube, namespace, redisUrl } = box;
  const env = { WATCH_NAMESPACE: namespace, REFLOAT_QUEUE_PREFIX: namespace, REFLOAT_REDIS_URL: redisUrl };
  settings = readSettings({ ...env, REFLOAT_RESYNC_SECONDS: "3600" });
  queues = await openQueues(settings, log);
  const node = await startStandInNode(box);
  await mapAll(names, { limit: 8 }, (name) => createDatabase(box, name, 1));
  const watch: Watcher["watch"] = (kind, options) => {
    const onObject: typeof options.onObject = (...args) => {
      if (held) held.push(() => options.onObject(...args));
      else options.onObject(...args);
    };
    const running = kube.watch(kind, { ...options, onObject });
    resyncs.push(() => {
      for (const object of running.objects()) options.onObject(object, object);
    });
    return running;
  };
  const functions = await serveFunctions({ settings, log, kube: { ...kube, watch }, taskLogs: async () => [] });
  const worker = await startWorker({ settings, log, kube, ...onKubernetes({ kube, agent: { name: "refloat" } }) });
  stops.push(functions.stop, worker.stop, node.stop, () => queues.close(), box.stop);
  const isReady = async () =>
    (await kube.list(pxcClusterKind, { namespace })).every(({ status }) => status?.state === "ready");
  await poll("every database to be ready", isReady, { ...SLOWLY, intervalMs: 3000 });
});

afterAll(async () => {
  for (const stop of stops) await stop();
});

test("an idle fleet", () =>
  offAndOn("idle checks", async (label) => {
    // The timers that were set before run out first.
    await sleep(30_000);
    const [before, runs] = [requestCounts(box).reads, state.runs.length];
    await sleep(IDLE_SECONDS * 1000);
    publish([
      figure(`${label}: reads`, (requestCounts(box).reads - before) / IDLE_SECONDS, "a second"),
      figure(`${label}: runs`, (state.runs.length - runs) / IDLE_SECONDS, "a second"),
    ]);
  }));

test("a resync of the fleet", async () => {
  const time = await firstStatusTimer(box);
  await time(["db-1"]);
  await offAndOn("resyncs", async (label) => {
    for (const resync of resyncs) resync();
    await bystanders(label, time);
    // The throttle lets each database's five keys through in a second.
    if (!state.off) await sleep(DATABASES * 1000);
  });
});

test("a flood of one database's Backups", async () => {
  const time = await firstStatusTimer(box);
  await offAndOn("events", async (label, round) => {
    const flood = Array.from({ length: FLOOD }, (_, n) => `flood-${round}-${n}`);
    const spec = { pxcCluster: "db-0", storageName: "s3" };
    held = [];
    await mapAll(flood, { limit: 8 }, (name) => box.create(backupKind, name, spec));
    await poll("the watch to see the flood", () => Number(held?.length) >= FLOOD);
    const events = held;
    held = undefined;
    for (const deliver of events) deliver();
    await bystanders(label, time);
    await mapAll(flood, { limit: 8 }, (name) => discard(box, box.id(name)));
    await sleep(FLOOD * 50);
  });
});

test("deletions that hang on one database's storage", async () => {
  const time = await firstStatusTimer(box);
  await offAndOn("concurrency", async (label, round) => {
    const sockets: Socket[] = [];
    const silent = createServer((socket) => sockets.push(socket.on("error", () => {})));
    await once(silent.listen(0, "127.0.0.1"), "listening");
    const s3 = { ...box.storages.s3.s3, endpointUrl: `http://127.0.0.1:${(silent.address() as AddressInfo).port}` };
    const stuck = Array.from({ length: STUCK }, (_, n) => `stuck-${round}-${n}`);
    await mapAll(stuck, { limit: STUCK }, async (name) => {
      const finalizers = [DELETE_FINALIZERS[0]];
      await box.create(backupKind, name, { pxcCluster: "gone", storageName: "s3" }, { finalizers });
      await box.waitFor(
        backupKind,
        name,
        ({ metadata, status }) => status?.state === "Failed" && metadata.finalizers?.length === 1,
      );
      const status = { state: "Succeeded", destination: `s3://${box.bucket}/${name}`, storageName: "s3", s3 };
      await poll("a status", async () =>
        box.kube.replaceStatus(backupKind, { ...(await box.get(backupKind, name)), status }),
      );
    });
    await mapAll(stuck, { limit: 8 }, (name) => box.kube.delete(backupKind, box.id(name)));
    await sleep(1000);
    const hanging = sockets.length;
    expect(hanging).toBeGreaterThan(0);
    const [sample] = await time(["db-1"]);
    for (const name of stuck) await discard(box, box.id(name));
    silent.close();
    for (const socket of sockets) socket.destroy();
    publish([
      figure(`${label}: runs that hang`, hanging, ""),
      figure(`${label}: another's first status`, sample?.status ?? 0, "ms"),
    ]);
  });
});
