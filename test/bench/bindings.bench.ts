import { expect, test } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { applyCrds } from "../../infra/stack/servers.ts";
import { FULLY_APPLIED, resourceBindingKind } from "../../shared/resources/fleet/resource-binding.ts";
import { mapAll } from "../../shared/storage/map-in-order.ts";
import { bind, clustersNamed, conditionOf, configMapKind } from "../support/bindings.ts";
import { capturedLog } from "../support/captured-log.ts";
import { startMemberCluster } from "../support/member-cluster.ts";
import { startWorld } from "../support/world.ts";
import { usageOf } from "./control/meters.ts";
import { figure, publish } from "./figures.ts";

const SMALL = 250;
const LARGE = 1000;
/** Time for each binding may grow by this much between the two sizes. Quadratic growth would make it 4. */
const MOST_GROWTH = 1.5;

/** From the worker's start, with every binding waiting, until each says that a real member has its ConfigMap. */
async function measure(count: number) {
  const hub = await startWorld({ REFLOAT_ENABLED_KINDS: resourceBindingKind.kind, REFLOAT_APPLY_KINDS: "ConfigMap" });
  await applyCrds(hub.kube, undefined, [resourceBindingKind.kind]);
  const member = await startMemberCluster(hub, "a", { withRefloat: false });
  const applied = new Set<string>();
  const watch = hub.kube.watch(resourceBindingKind, {
    namespace: hub.namespace,
    log: capturedLog().log,
    resyncMs: 3_600_000,
    onObject: (bound) => conditionOf(bound, FULLY_APPLIED)?.status === "True" && applied.add(bound.metadata.name),
  });
  try {
    await hub.stopWorker();
    const names = Array.from({ length: count }, (_, n) => `settings-${n}`);
    await mapAll(names, { limit: 8 }, async (name) => {
      await hub.kube.create(configMapKind, { metadata: hub.id(name), data: { name } });
      await bind(hub, configMapKind, name, { clusters: clustersNamed(member.name) });
    });
    const began = performance.now();
    await hub.startWorker();
    await poll("every binding to be applied", () => applied.size === count, { timeoutMs: 1_800_000 });
    const seconds = (performance.now() - began) / 1000;
    const copies = await member.kube.list(configMapKind, { namespace: hub.namespace });
    expect(copies.filter(({ metadata, data }) => data?.name === metadata.name)).toHaveLength(count);
    return { count, seconds, worker: usageOf(hub, "worker"), functions: usageOf(hub, "functions") };
  } finally {
    watch.stop();
    await member.stop();
    await hub.stop();
  }
}

test("the time and memory that bindings take grow in step with their number", async () => {
  const small = await measure(SMALL);
  const large = await measure(LARGE);
  const each = ({ seconds, count }: typeof small) => seconds / count;
  publish([
    ...[small, large].flatMap(({ count, seconds, worker, functions }) => {
      const what = `${count.toLocaleString("en")} bindings`;
      return [
        figure(`${what}, until all are applied`, seconds, "s"),
        figure(`${what}, worker's CPU time`, worker.cpuSeconds, "s"),
        figure(`${what}, worker's peak memory`, worker.peak, "MiB"),
        figure(`${what}, functions' peak memory`, functions.peak, "MiB"),
      ];
    }),
    figure("Time for each binding, of 1,000 against of 250", each(large) / each(small), "×", MOST_GROWTH),
  ]);
});
