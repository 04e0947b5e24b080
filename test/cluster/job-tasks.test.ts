import { randomBytes } from "node:crypto";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { readPxc } from "../../shared/database/readers/pxc.ts";
import { ownerReference } from "../../shared/kube/owner.ts";
import { namespaceKind, secretKind } from "../../shared/resources/core.ts";
import type { PxcCluster } from "../../shared/resources/percona/pxc-cluster.ts";
import { configMapKind, podKind, statefulSetKind } from "../../shared/resources/workloads.ts";
import { onKubernetes } from "../../workers/hosts/kubernetes-hosts.ts";
import { podLogs } from "../../workers/platform/kubernetes/tasks/task-logs.ts";
import type { Task, TaskStatus } from "../../workers/platform/platform.ts";
import { ClusterWorld } from "./support/cluster-world.ts";
import { galeraSpec } from "./support/galera-spec.ts";
import { kube, REFLOAT_IMAGE } from "./support/test-node.ts";

// The platform is called directly, beside the volume of a stopped member, so no release is installed.
const world = new ClusterWorld(`test-${randomBytes(4).toString("hex")}`);
const { namespace } = world;
const {
  platform: { tasks, archivers },
  hosts,
} = onKubernetes({ kube, agent: { name: REFLOAT_IMAGE } });
const claimKind = { apiVersion: "v1", kind: "PersistentVolumeClaim", plural: "persistentvolumeclaims" };
const password = { secretName: "login", secretKey: "root" };

/** A member with nobody to join waits until it is stopped, and then ends with status 0. */
const ENDLESS = {
  action: "runMember",
  input: { cluster: "none", peers: "localhost", configurationFile: "/none", orderFile: "/none", passwords: {} },
};

let cluster: PxcCluster;
let base: Omit<Task, "name">;

beforeAll(async () => {
  await kube.create(namespaceKind, { metadata: { name: namespace } });
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  await kube.create(claimKind, { metadata: world.id("datadir-db-pxc-0"), spec });
  const owner = await kube.create(configMapKind, { metadata: world.id("db") });
  cluster = { ...owner, spec: galeraSpec("db", {}, {}), status: undefined };
  base = {
    namespace,
    owner: ownerReference(owner),
    wake: { queue: "backup", key: { kind: "ConfigMap", ...world.id("db") } },
    database: readPxc(cluster),
    member: 0,
    action: "undoSwap",
    input: { owner: "nobody" },
  };
});
afterAll(() => kube.delete(namespaceKind, { namespace: "", name: namespace }));
afterEach(() => world.waitFor("the tasks to go", () => tasks.removeAll(namespace, base.owner.uid)));

function statusOnce(name: string, isAwaited: (status: TaskStatus) => boolean) {
  return world.waitFor(`a status of task ${name}`, async () => {
    const status = await tasks.status(world.id(name));
    return isAwaited(status) && status;
  });
}

const podsOf = (name: string) => kube.list(podKind, { namespace, labelSelector: `refloat.dev/task=${name}` });
const hasEnded = ({ state }: TaskStatus) => state !== "pending" && state !== "running";

test("a task gives the agent's result, also in its termination message, or the agent's refusal", async () => {
  await tasks.start({ ...base, name: "works" });
  await tasks.start({ ...base, name: "works" });
  await tasks.start({ ...base, name: "refuses", action: "nothing" });
  expect(await statusOnce("works", hasEnded)).toEqual({ state: "succeeded", result: { erased: false } });
  const messages = (await podsOf("works")).map((pod) => pod.status?.containerStatuses?.[0]?.state?.terminated?.message);
  expect(messages).toEqual([expect.stringContaining('"erased":false')]);
  expect(await statusOnce("refuses", hasEnded)).toMatchObject({
    state: "failed",
    reason: "UnknownAction",
    lasting: true,
  });

  const logs = new Map((await podLogs(kube)(cluster, 5)).map(({ task, lines }) => [task, lines.at(-1)]));
  expect(Object.fromEntries(logs)).toEqual({
    works: "The task succeeded.",
    refuses: expect.stringMatching(/^UnknownAction: /),
  });
});

test.each<[string, Partial<Task>, string]>([
  ["Unschedulable", { pod: { nodeSelector: { disk: "none" } } }, "node affinity/selector"],
  ["ImagePullFailed", { pod: { image: "localhost:1/absent:1" } }, "localhost:1/absent:1"],
  ["SecretMissing", { input: { password: { ...password, secretName: "absent-login" } } }, '"absent-login"'],
  ["PodRefused", { pod: { serviceAccountName: "absent" } }, '"absent"'],
])("a task that cannot start is pending as %s, with the cause", async (reason, change, cause) => {
  const name = reason.toLowerCase();
  await tasks.start({ ...base, name, ...change });
  const status = await statusOnce(name, (now) => now.state === "pending" && now.reason === reason);
  expect(status).toMatchObject({ message: expect.stringContaining(cause) });
});

test("pod settings that Kubernetes turns down are a refusal", async () => {
  const start = tasks.start({ ...base, name: "invalid", pod: { labels: { team: "no spaces" } } });
  await expect(start).rejects.toMatchObject({ reason: "InvalidSpec", message: expect.stringContaining("no spaces") });
});

test.each([
  ["job", "missing"],
  ["pod", "failed"],
])("a task whose %s is deleted ends as %s, and only once its agent has stopped", async (kind, state) => {
  const name = `deleted-${kind}`;
  await tasks.start({ ...base, name, ...ENDLESS });
  await statusOnce(name, (status) => status.state === "running");
  await world.kubectl("delete", kind, `-lrefloat.dev/task=${name}`, "--wait=false");
  expect(await statusOnce(name, hasEnded)).toMatchObject({ state });
  expect((await podsOf(name)).filter((pod) => pod.status?.containerStatuses?.[0]?.state?.running)).toEqual([]);
});

test("an owner's tasks are all removed", async () => {
  await tasks.start({ ...base, name: "ended" });
  await tasks.start({ ...base, name: "endless", ...ENDLESS });
  await statusOnce("ended", hasEnded);
  await world.waitFor("the tasks to go", () => tasks.removeAll(namespace, base.owner.uid));
  expect(await world.kubectl("get", "jobs", "-oname")).toBe("");
});

test("an archiver is replaced when a secret's value changes, and not otherwise", async () => {
  await kube.create(secretKind, { metadata: world.id("login"), stringData: { root: "first" } });
  const input = {
    database: {},
    access: { members: [], password },
    storage: { type: "filesystem" },
    intervalSeconds: 1,
  };
  const running = async () => {
    await world.waitFor("the archiver's progress", async () => {
      const status = await archivers.ensure({ ...base, name: "db", action: "archiveBinlogs", input });
      return status.state === "running" && status.progress;
    });
    return world.kubectl("get", "pods", "-lapp.kubernetes.io/component=pitr", "-oname");
  };
  const first = await running();
  await kube.patch(secretKind, world.id("login"), { stringData: { unused: "x" } });
  expect(await running()).toBe(first);
  await kube.patch(secretKind, world.id("login"), { stringData: { root: "second" } });
  expect(await running()).not.toContain(first.trim());
  expect(await world.kubectl("get", "deployments", "-oname")).toContain("db-pitr");
  await world.waitFor("the archiver to go", () => archivers.remove(world.id("db")));
});

test("a StatefulSet that Refloat did not make is refused and left as it is", async () => {
  const labels = { app: "theirs" };
  const template = { metadata: { labels }, spec: { containers: [{ name: "theirs", image: "localhost:1/theirs:1" }] } };
  const spec = { replicas: 0, selector: { matchLabels: labels }, template };
  const theirs = await kube.create(statefulSetKind, { metadata: world.id("db-pxc"), spec });
  await expect(hosts.pxc.ensure(cluster)).rejects.toMatchObject({ reason: "ForeignObject" });
  expect((await kube.get(statefulSetKind, theirs.metadata))?.spec).toEqual(theirs.spec);
  expect(await world.kubectl("get", "services", "-oname")).toBe("");
});
