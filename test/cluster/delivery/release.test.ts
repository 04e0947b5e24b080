import { Redis } from "ioredis";
import { afterAll, beforeAll, expect } from "vitest";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { eventKind, leaseKind } from "../../../shared/resources/core.ts";
import { pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import { story } from "../../support/story.ts";
import { type ClusterWorld, startClusterWorld } from "../support/cluster-world.ts";
import { galeraSpec } from "../support/galera-spec.ts";
import { holdWrites } from "../support/hold-writes.ts";
import { type Pod, podKind } from "../support/pods.ts";
import { installRelease } from "../support/release.ts";
import { kubectl } from "../support/test-node.ts";

let world: ClusterWorld;
beforeAll(async () => {
  world = await startClusterWorld();
});
afterAll(() => world?.stop());

/** A paused cluster takes the whole way from watch to status, without the cost of a server. */
function createPaused(name: string) {
  return world.kube.create(pxcClusterKind, { metadata: world.id(name), spec: galeraSpec(name, {}, { pause: true }) });
}

const stateOf = async (name: string) => (await world.kube.get(pxcClusterKind, world.id(name)))?.status?.state;
const logOf = (pod: Pod) => world.kubectl("logs", pod.metadata.name);

async function expectServed(name: string) {
  await createPaused(name);
  await world.waitFor(`cluster ${name} to be paused`, async () => (await stateOf(name)) === "paused");
}

/** The functions pods whose last word on the election is that they won. */
async function watchers() {
  const names = [];
  for (const pod of await world.controlPods("functions")) {
    const verdicts = (await logOf(pod)).match(/Elected as the watcher|No longer the watcher/g);
    if (verdicts?.at(-1)?.startsWith("Elected")) names.push(pod.metadata.name);
  }
  return names;
}

const leaseHolder = async () =>
  (await world.kube.get(leaseKind, world.id("refloat-watcher")))?.spec?.holderIdentity?.split("_")[0];

const step = story("a release of the chart runs with few rights, and survives upgrades and stops");

step("the pods come up, and serve an object under the chart's own roles", async () => {
  await expectServed("first");
  for (const pod of [...(await world.controlPods("functions")), ...(await world.controlPods("worker"))]) {
    expect(await logOf(pod)).not.toMatch(/forbidden/i);
    expect(pod.status?.containerStatuses).toMatchObject([{ restartCount: 0 }]);
  }
});

step("every pod meets the restricted Pod Security Standard, and cannot write to its image", async () => {
  const enforce = "pod-security.kubernetes.io/enforce=restricted";
  await kubectl("label", "namespace", world.namespace, enforce, "--dry-run=server", "--warnings-as-errors");
  for (const component of ["functions", "worker", "valkey"]) {
    const writing = world.kubectl("exec", `deployment/refloat-${component}`, "--", "touch", "/tmp/file");
    await expect(writing).rejects.toThrow("Read-only file system");
  }
});

step("functions cannot list Secrets, nor can the worker outside its namespace", async () => {
  const listSecrets = (component: string, namespace: string) =>
    kubectl("get", "secrets", `-n=${namespace}`, `--as=system:serviceaccount:${world.namespace}:refloat-${component}`);
  await expect(listSecrets("functions", world.namespace)).rejects.toThrow("Forbidden");
  await expect(listSecrets("worker", "default")).rejects.toThrow("Forbidden");
});

step("Valkey takes only its generated password, which is in no argument list and survives an upgrade", async () => {
  const readPassword = () =>
    secretReader(world.kube, world.namespace)({ secretName: "refloat-valkey", secretKey: "password" });
  const host = (await world.controlPods("valkey"))[0]?.status?.podIP;
  const ping = async (password?: string) => {
    const redis = new Redis({ host, password, retryStrategy: () => null, enableReadyCheck: false });
    return redis
      .on("error", () => {})
      .ping()
      .finally(() => redis.disconnect());
  };
  const password = await readPassword();
  await installRelease(world.namespace);

  expect(await readPassword()).toBe(password);
  expect(await ping(password)).toBe("PONG");
  await expect(ping()).rejects.toThrow("NOAUTH");
  expect(await world.kubectl("get", "pods", "--output=json")).not.toContain(password);
  expect(await world.kubectl("exec", "deployment/refloat-valkey", "--", "cat", "/proc/1/cmdline")).not.toContain(
    password,
  );
});

step("one of two functions pods watches, and another takes over when it goes", async () => {
  expect(await world.controlPods("functions")).toHaveLength(2);
  const first = await world.waitFor("a watcher", leaseHolder);
  expect(await watchers()).toEqual([first]);

  await world.kubectl("delete", "pod", first);
  await expectServed("after-fail-over");
  await world.releaseReady();
  expect(await watchers()).toEqual([await leaseHolder()]);
  expect(await leaseHolder()).not.toBe(first);
});

step("on SIGTERM a worker finishes the run that it is in, then exits with status 0", async () => {
  const [{ metadata: worker }] = (await world.controlPods("worker")) as [Pod];
  // The finalizer keeps the pod's last status for us to read.
  await world.kube.patch(podKind, worker, { metadata: { finalizers: ["test.refloat.dev/keep"] } });
  const held = await holdWrites(world.namespace, "perconaxtradbclusters/status");
  try {
    await world.waitFor("the API server to call the webhook", async () => {
      const patch = ["patch", "pxc/first", "--subresource=status", "--type=merge", "--patch={}", "--dry-run=server"];
      await world.kubectl(...patch, "--request-timeout=2s").catch(() => {});
      return held.names.has("first");
    });
    await createPaused("draining");
    await world.waitFor("the worker to write a status", () => held.names.has("draining"));
    await world.kubectl("scale", "deployment/refloat-worker", "--replicas=0");
    await world.waitFor("the worker to get SIGTERM", async () =>
      /Stopping/.test(await world.kubectl("logs", worker.name)),
    );
    held.release();

    const end = await world.waitFor("the worker to end", async () => {
      return (await world.kube.get(podKind, worker))?.status?.containerStatuses?.[0]?.state.terminated;
    });
    expect(end.exitCode).toBe(0);
    expect(await stateOf("draining")).toBeDefined();
    // The Event follows the status, so only a worker that outlived the signal can have written it.
    const fieldSelector = "involvedObject.name=draining,type=Normal";
    expect(await world.kube.list(eventKind, { namespace: world.namespace, fieldSelector })).not.toEqual([]);
  } finally {
    await held.remove();
    await world.kube.patch(podKind, worker, { metadata: { finalizers: null } });
  }
});
