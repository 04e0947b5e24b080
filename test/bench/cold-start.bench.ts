import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { capturedLog } from "../support/captured-log.ts";
import { drainWorker, readScale } from "../support/scaler.ts";
import { until } from "../support/until.ts";
import { startWorld } from "../support/world.ts";
import { figure, publish } from "./figures.ts";

const STARTS = 7;
const TARGET_MS = 1000;
const CLOCK_TICK_MS = 10;

function cpuMs(pid: number | undefined) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]?.split(" ").slice(11, 13) ?? [];
  return (Number(user) + Number(system)) * CLOCK_TICK_MS;
}

const median = (values: number[]) => values.sort((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;

test("from a job that is due with no worker, to its first run's write", async () => {
  const world = await startWorld();
  onTestFinished(() => world.stop());
  await world.stopWorker();
  const { log } = capturedLog();
  let onWrite = (_name: string) => {};
  const watch = world.kube.watch(backupKind, {
    namespace: world.namespace,
    log,
    resyncMs: 3_600_000,
    onObject: ({ metadata }) => metadata.finalizers && onWrite(metadata.name),
  });
  onTestFinished(() => watch.stop());

  const [walls, cpus]: [number[], number[]] = [[], []];
  for (let start = 0; start < STARTS; start++) {
    const name = `backup-${start}`;
    await world.create(backupKind, name, { pxcCluster: "absent" });
    await until(async () => expect((await readScale(world)).jobs).toBeGreaterThan(0));
    const began = performance.now();
    const worker = drainWorker(world);
    await new Promise<void>((resolve) => {
      onWrite = (written) => written === name && resolve();
    });
    walls.push(performance.now() - began);
    cpus.push(cpuMs(worker.child.pid));
    expect(await worker.ended).toMatchObject({ status: 0 });
  }
  publish([
    figure("worker cold start, median", median(walls), "ms", TARGET_MS),
    figure("worker cold start, slowest", Math.max(...walls), "ms"),
    figure("worker cold start, CPU time", median(cpus), "ms"),
  ]);
});
