import { expect, test } from "vitest";
import { healthCheckKind, machineKind } from "../../shared/resources/fleet/cluster-api.ts";
import { mapAll } from "../../shared/storage/map-in-order.ts";
import { capturedLog } from "../support/captured-log.ts";
import { startHealthWorld } from "../support/health-world.ts";
import { machinesOf, notReadyAfter, stateOf } from "../support/machines.ts";
import { until } from "../support/until.ts";
import type { World } from "../support/world.ts";
import { usageOf } from "./control/meters.ts";
import { figure, publish } from "./figures.ts";

const TIMEOUT_MS = 2000;
const FAILURES = 5;
/** What makes a real Node large. */
const images = Array.from({ length: 25 }, (_, n) => ({
  names: [`registry.test/team/image-${n}@sha256:${"0".repeat(64)}`, `registry.test/team/image-${n}:1.0`],
  sizeBytes: 100_000_000,
}));

/** Fresh processes and one Cluster of `size` Machines. `nodes` names the Nodes, which the sizes share. */
async function measure(size: number, nodes: { count: number; machines?: ReturnType<typeof machinesOf> }) {
  const world = await startHealthWorld();
  try {
    const machines = machinesOf(world, "fleet");
    nodes.machines ??= machines;
    const { createNode, setNode, nodeOf } = nodes.machines;
    const names = Array.from({ length: size }, (_, n) => `m${n}`);
    await mapAll(names.slice(nodes.count), { limit: 8 }, (name) => createNode(name, undefined, { images }));
    nodes.count = size;
    await mapAll(names, { limit: 8 }, (name) => machines.createMachine(name, { node: nodeOf(name) }));
    await machines.createCluster();
    await until(async () => expect((await fetch(`${world.url}/readyz`)).ok).toBe(true));

    const began = performance.now();
    await machines.createCheck("all", { unhealthyConditions: notReadyAfter(`${TIMEOUT_MS}ms`) });
    await world.waitFor(healthCheckKind, "all", ({ status }) => status?.currentHealthy === size);
    const seconds = (performance.now() - began) / 1000;

    const lags = [];
    for (const name of names.slice(0, FAILURES)) {
      const since = Math.ceil(Date.now() / 1000) * 1000;
      await setNode(name, { Ready: ["False", since] });
      lags.push((await markedAt(world, name)) - (since + TIMEOUT_MS));
    }
    expect(Math.min(...lags)).toBeGreaterThanOrEqual(0);
    const memory = { worker: usageOf(world, "worker").peak, functions: usageOf(world, "functions").peak };
    for (const name of names.slice(0, FAILURES)) await setNode(name, { Ready: ["True", Date.now()] });
    return { seconds, lag: Math.max(...lags), ...memory };
  } finally {
    await world.stop();
  }
}

/** When a watcher, such as the Machine's owner, hears of the mark. */
function markedAt({ kube, namespace }: World, name: string) {
  return new Promise<number>((resolve) => {
    const watch = kube.watch(machineKind, {
      namespace,
      fieldSelector: `metadata.name=${name}`,
      log: capturedLog().log,
      resyncMs: 600_000,
      onObject(machine) {
        if (!stateOf(machine, "OwnerRemediated")) return;
        resolve(Date.now());
        watch.stop();
      },
    });
  });
}

test("a health check of 250 Machines, and of 1,000", { timeout: 600_000 }, async () => {
  const nodes = { count: 0 };
  const small = await measure(250, nodes);
  const large = await measure(1000, nodes);
  const rows = (size: string, { seconds, lag, worker, functions }: typeof small) => [
    figure(`${size} Machines, all judged and written`, seconds, "s"),
    figure(`${size} Machines, time-out to mark, worst of ${FAILURES}`, lag, "ms", 1000),
    figure(`${size} Machines, the worker's peak memory`, worker, "MiB"),
    figure(`${size} Machines, the functions' peak memory`, functions, "MiB"),
  ];
  const memoryOf = ({ worker, functions }: typeof small) => worker + functions;
  publish([
    ...rows("250", small),
    ...rows("1,000", large),
    figure("Four times the Machines, time for each", large.seconds / small.seconds / 4, "×", 1.25),
    figure("Four times the Machines, memory for each", memoryOf(large) / memoryOf(small) / 4, "×", 1.25),
  ]);
});
