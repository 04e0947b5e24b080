import { expect, it, onTestFinished } from "vitest";
import { openQueues } from "../../shared/queue/queues.ts";
import { readSettings } from "../../shared/settings.ts";
import type { Hosts } from "../../workers/hosts/hosts.ts";
import type { Platform } from "../../workers/platform/platform.ts";
import { startWorker } from "../../workers/worker.ts";
import { capturedLog } from "../support/captured-log.ts";
import { startSandbox } from "../support/sandbox.ts";
import { until } from "../support/until.ts";

it("answers probes, and leaves the keys of a kind that is switched off", async () => {
  const box = await startSandbox();
  onTestFinished(box.stop);
  const { log } = capturedLog();
  const settings = readSettings({
    REFLOAT_REDIS_URL: box.redisUrl,
    REFLOAT_QUEUE_PREFIX: box.namespace,
    REFLOAT_LISTEN: "127.0.0.1:0",
    REFLOAT_DISABLED_KINDS: "PerconaXtraDBCluster",
  });
  const queues = await openQueues(settings, log);
  onTestFinished(() => queues.close());
  await until(() => queues.add({ queue: "cluster", key: { kind: "PerconaXtraDBCluster", ...box.id("off") } }));
  await queues.add({ queue: "postgres", key: { kind: "PostgresCluster", ...box.id("on") } });

  // Neither cluster exists, so all that a run does is release it.
  const released: string[] = [];
  const members = { release: async ({ name }: { name: string }) => released.push(name) > 0 };
  const hosts = { pxc: members, crunchyStandIn: members } as unknown as Hosts;
  const worker = await startWorker({ settings, log, kube: box.kube, hosts, platform: {} as Platform });
  await until(async () => expect((await fetch(`${worker.url}/readyz`)).status).toBe(200));
  await until(() => expect(released).toContain("on"));
  await worker.stop();
  expect(released).toEqual(["on"]);
  expect(await queues.link.client.llen(`${box.namespace}:cluster:wait`)).toBe(1);
  await expect(fetch(`${worker.url}/healthz`)).rejects.toThrow();
});
