import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { demandOf, readDepths } from "../../shared/queue/depth.ts";
import { openQueues, type Queues } from "../../shared/queue/queues.ts";
import { servedQueues } from "../../shared/queue/work-key.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { readSettings } from "../../shared/settings.ts";
import { mapAll } from "../../shared/storage/map-in-order.ts";
import { startSandbox } from "../support/sandbox.ts";
import { startWorld, type World } from "../support/world.ts";
import { createDatabase } from "./control/create-database.ts";
import { firstStatusTimer, legsOf, type Sample, startBareLoop } from "./control/first-status.ts";
import { requestCounts, serverUsage, usageOf } from "./control/meters.ts";
import { startStandInNode } from "./control/stand-in-node.ts";
import { compare, figure, median, percentile, publish } from "./figures.ts";

const DATABASES = Number(process.env.REFLOAT_BENCH_DATABASES ?? 1000);
const BACKUPS_EACH = 9;
const SAMPLES = Math.min(100, DATABASES - 1);
/** The longest round of looks, so that each kind has its share. */
const IDLE_SECONDS = Number(process.env.REFLOAT_BENCH_IDLE_SECONDS ?? 720);
const FLOOD = 300;
const PROCESSES = ["functions", "worker"] as const;
const SERVERS = ["kube-apiserver", "etcd"] as const;
const SLOWLY = { timeoutMs: 1_800_000, intervalMs: 2000 };

const names = Array.from({ length: DATABASES }, (_, n) => `db-${n}`);
const untilStatus = ({ status }: Sample) => status;
let world: World;
let node: Awaited<ReturnType<typeof startStandInNode>>;
let queues: Queues;

function quiet() {
  const names = servedQueues(readSettings(world.env));
  return poll("the queues to empty", async () => demandOf(await readDepths(queues, names)).jobs === 0, {
    ...SLOWLY,
    intervalMs: 500,
  });
}

beforeAll(async () => {
  world = await startWorld({ REFLOAT_PLATFORM: "kubernetes", REFLOAT_IMAGE: "refloat" });
  queues = await openQueues(readSettings(world.env), pino({ level: "warn" }));
  await world.stopWorker();
  node = await startStandInNode(world);
  await mapAll(names, { limit: 8 }, (name) => createDatabase(world, name, BACKUPS_EACH));
  await world.startWorker();
  await poll(
    "every database to be ready",
    async () => {
      await quiet();
      const clusters = await world.kube.list(pxcClusterKind, { namespace: world.namespace });
      expect(clusters.find(({ status }) => status?.state !== "ready")?.status?.message).toBeUndefined();
      return clusters.every(({ status }) => status?.state === "ready");
    },
    SLOWLY,
  );
});

afterAll(async () => {
  node.stop();
  await queues.close();
  await world.stop();
});

test("an idle fleet", async () => {
  // Timers that were set while the fleet was starting run out first.
  await sleep(30_000);
  await quiet();
  const before = { ...requestCounts(world), usage: PROCESSES.map((name) => usageOf(world, name)) };
  await sleep(IDLE_SECONDS * 1000);
  const after = requestCounts(world);
  const shares = [...after.readsOf].map(([what, count]) => [what, count - (before.readsOf.get(what) ?? 0)] as const);
  console.info(`Reads: ${shares.flatMap(([what, count]) => (count > 0 ? `${what} ${count}` : [])).join(", ")}`);
  const label = `Idle, ${DATABASES} databases`;
  publish([
    figure(`${label}: writes in ${IDLE_SECONDS} s`, after.writes - before.writes, "", 0),
    figure(`${label}: reads`, (after.reads - before.reads) / IDLE_SECONDS, "a second", 100),
    ...PROCESSES.flatMap((name, n) => {
      const { memory, peak, cpuSeconds } = usageOf(world, name);
      const busy = (cpuSeconds - (before.usage[n]?.cpuSeconds ?? 0)) / IDLE_SECONDS;
      return [
        figure(`${label}: memory of ${name}`, memory, "MiB", 300),
        figure(`${label}: peak of ${name} since its start`, peak, "MiB"),
        figure(`${label}: CPU of ${name}`, 100 * busy, "% of a core"),
      ];
    }),
  ]);
});

test("from creating an object to its first status", async () => {
  const bare = await startSandbox();
  await startBareLoop(bare);
  const [timeBare, timeOurs] = [await firstStatusTimer(bare), await firstStatusTimer(world)];
  const databases = names.slice(1, SAMPLES + 1);
  for (const warmUp of [timeBare, timeOurs]) await warmUp(databases.slice(0, 10));
  const theirs: Sample[] = [];
  const samples: Sample[] = [];
  const p99 = (round: Sample[]) => percentile(round.map(untilStatus), 0.99);
  const processors = () => [
    ...PROCESSES.map((name) => ({ name, ...usageOf(world, name) })),
    ...SERVERS.map((name) => ({ name, ...serverUsage(name) })),
  ];
  const spent = new Map<string, number>();
  const count = (sign: number) => {
    for (const { name, cpuSeconds } of processors()) spent.set(name, (spent.get(name) ?? 0) + sign * cpuSeconds);
  };
  const [baseline, ours, ratio] = await compare({
    name: `First status, p99, ${DATABASES * (BACKUPS_EACH + 1)} objects`,
    unit: "ms",
    atMost: 3,
    async baseline() {
      const round = await timeBare(databases);
      theirs.push(...round);
      return p99(round);
    },
    async refloat() {
      count(-1);
      const round = await timeOurs(databases);
      count(1);
      samples.push(...round);
      return p99(round);
    },
  });
  const slowestFirst = samples.toSorted((a, b) => b.status - a.status);
  const slowest = Math.ceil(samples.length / 20);
  publish([
    baseline,
    figure(ours.name, ours.value, ours.unit, 250),
    ratio,
    figure("First status, median, baseline", median(theirs.map(untilStatus)), "ms"),
    figure("First status, median, Refloat", median(samples.map(untilStatus)), "ms"),
    ...legsOf("First status, slowest 5%", slowestFirst.slice(0, slowest)),
    ...legsOf("First status, the rest", slowestFirst.slice(slowest)),
    ...[...spent].map(([name, seconds]) =>
      figure(`First status: CPU of ${name}`, (1000 * seconds) / samples.length, "ms a Backup"),
    ),
  ]);
});

test("beside a database that floods the queue", async () => {
  const time = await firstStatusTimer(world);
  const flood = Array.from({ length: FLOOD }, (_, n) => `flood-${n}`);
  await mapAll(flood, { limit: 8 }, (name) =>
    world.create(backupKind, name, { pxcCluster: "db-0", storageName: "s3" }),
  );
  const times = (await time(names.slice(1, 31))).map(untilStatus);
  publish([figure(`First status, slowest of 30, beside ${FLOOD} backups of another`, Math.max(...times), "ms")]);
});
