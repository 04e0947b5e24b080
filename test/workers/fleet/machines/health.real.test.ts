import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { poll } from "../../../../infra/stack/poll.ts";
import { AVOID, readAvoided } from "../../../../shared/database/avoided.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import type { Kind } from "../../../../shared/kube/kube-client.ts";
import { leaseKind, leaseTime } from "../../../../shared/resources/core.ts";
import { crdKind } from "../../../../shared/resources/crds.ts";
import {
  CLUSTER_NAME_LABEL,
  capiClusterKind,
  GUARD_DATABASES,
  type HealthCheck,
  healthCheckKind,
  machineKind,
  nodeKind,
  PAUSED,
} from "../../../../shared/resources/fleet/cluster-api.ts";
import { backupKind } from "../../../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { podKind } from "../../../../shared/resources/workloads.ts";
import { readSettings } from "../../../../shared/settings.ts";
import { CLUSTER_API_LEASE, health } from "../../../../workers/fleet/machines/health.ts";
import { componentLabels } from "../../../../workers/hosts/pxc/objects/names.ts";
import type { Services } from "../../../../workers/runtime/run.ts";
import { startApiProxy } from "../../../shared/kube/api-proxy.ts";
import { capturedLog } from "../../../support/captured-log.ts";
import { startHealthWorld } from "../../../support/health-world.ts";
import { HOUR, machinesOf, notReadyAfter, readyFor, stateOf } from "../../../support/machines.ts";
import { startSandbox } from "../../../support/sandbox.ts";
import { until } from "../../../support/until.ts";
import type { World } from "../../../support/world.ts";
import { startGateway } from "./gateway.ts";

const MARKED = "False WaitingForRemediation";
const DOWN = readyFor("False", HOUR);
const UP = readyFor("True", HOUR);

let world: World;

beforeAll(async () => {
  world = await startHealthWorld();
});
afterAll(() => world?.stop());

/** A Cluster whose check has found its Machines NAME-0, NAME-1 and so on healthy. */
async function healthyCluster(
  name: string,
  size: number,
  options: { spec?: object; annotations?: Record<string, string>; kubeconfig?: string } = {},
) {
  const machines = machinesOf(world, name);
  await machines.createCluster({ kubeconfig: options.kubeconfig });
  for (let n = 0; n < size; n++) {
    await machines.createNode(`${name}-${n}`);
    await machines.createMachine(`${name}-${n}`);
  }
  await machines.createCheck(name, options.spec, options.annotations);
  // All of them stand for one API server, and would undo each other's notes on its databases.
  onTestFinished(() => world.kube.delete(healthCheckKind, world.id(name)));
  await checkShows(name, ({ status }) => status?.currentHealthy === size);
  return machines;
}

const checkShows = (name: string, condition: (check: HealthCheck) => unknown) =>
  world.waitFor(healthCheckKind, name, condition);
const checkIs = (name: string, type: string, state: string | undefined) =>
  checkShows(name, (check) => stateOf(check, type) === state);
const machineIs = (name: string, type: string, state: string | undefined) =>
  world.waitFor(machineKind, name, (machine) => stateOf(machine, type) === state);
const stateNow = async (name: string, type: string) => stateOf(await world.get(machineKind, name), type);
const reasonsOf = async (kind: Kind, name: string) => (await world.events(kind, name)).map(({ reason }) => reason);

test("a Node that turns NotReady is marked at its time-out, not before, and without polling", async () => {
  const gateway = await startGateway(world.servers.kubeconfig);
  const spec = { unhealthyConditions: notReadyAfter("10s") };
  const machines = await healthyCluster("time", 2, { spec, kubeconfig: gateway.kubeconfig });
  expect((await world.get(healthCheckKind, "time")).metadata).toMatchObject({
    labels: { [CLUSTER_NAME_LABEL]: "time" },
    ownerReferences: [{ kind: "Cluster", uid: (await world.get(capiClusterKind, "time")).metadata.uid }],
  });

  const since = Math.ceil(Date.now() / 1000) * 1000;
  gateway.requests.length = 0;
  await machines.setNode("time-0", { Ready: ["False", since] });
  const marked = await machineIs("time-0", "OwnerRemediated", MARKED);
  expect(Date.now()).toBeGreaterThanOrEqual(since + 10_000);
  const { lastTransitionTime = "", severity } = findCondition(marked.status?.conditions, "HealthCheckSucceeded") ?? {};
  expect(Date.parse(lastTransitionTime)).toBeGreaterThanOrEqual(since + 10_000);
  expect(severity).toBe("Warning");
  // One look for the Node, one for the deadline, and one after each of the writes around them.
  expect(gateway.requests.filter((line) => line.startsWith("GET /api/v1/nodes?limit")).length).toBeLessThan(9);
  await until(async () =>
    expect(await reasonsOf(machineKind, "time-0")).toEqual(["DetectedUnhealthy", "MachineMarkedUnhealthy"]),
  );
  expect(await stateNow("time-1", "OwnerRemediated")).toBeUndefined();

  await world.kube.delete(nodeKind, { namespace: "", name: machines.nodeOf("time-1") });
  await machineIs("time-1", "HealthCheckSucceeded", "False NodeNotFound");
});

test("a deadline outlasts an emptied Redis and a killed worker", async () => {
  const machines = await healthyCluster("lost", 1, { spec: { unhealthyConditions: notReadyAfter("5s") } });
  await machines.setNode("lost-0", readyFor("Unknown", 0));
  await checkShows("lost", ({ status }) => status?.currentHealthy === 0);
  await world.emptyRedis();
  await world.killWorker();
  await machineIs("lost-0", "OwnerRemediated", MARKED);
});

test("past maxUnhealthy none is marked, until enough have recovered", async () => {
  const machines = await healthyCluster("limit", 3, { spec: { maxUnhealthy: "40%" } });
  await machines.setNode("limit-0", readyFor("False", 0));
  await machines.setNode("limit-1", DOWN);
  await checkIs("limit", "RemediationAllowed", "False TooManyUnhealthy");
  expect(await stateNow("limit-1", "HealthCheckSucceeded")).toBe("False UnhealthyNode");
  expect(await stateNow("limit-1", "OwnerRemediated")).toBeUndefined();

  await machines.setNode("limit-0", UP);
  await machineIs("limit-1", "OwnerRemediated", MARKED);
  expect(await stateNow("limit-0", "OwnerRemediated")).toBeUndefined();
  expect(await reasonsOf(healthCheckKind, "limit")).toEqual(["RemediationRestricted"]);
});

test("an unreachable workload cluster makes no Machine unhealthy, and status names the cause", async () => {
  const gateway = await startGateway(world.servers.kubeconfig);
  const machines = await healthyCluster("far", 1, { kubeconfig: gateway.kubeconfig });
  const causeIs = (cause: RegExp) =>
    checkShows("far", ({ status }) =>
      cause.test(findCondition(status?.conditions, "WorkloadClusterReachable")?.message ?? ""),
    );

  gateway.setFault("hang up");
  await causeIs(/Cannot reach the API server at https:\/\/127.0.0.1/);
  await machines.createMachine("far-new", { node: "joins-unseen" });
  gateway.setFault("not found");
  await causeIs(/404: no such backend/);
  await machines.setKubeconfig(gateway.kubeconfig.replace(/token: .*/, "tokenFile: token"));
  await machines.createMachine("far-newer", { node: null });
  const check = await causeIs(/Secret "far-kubeconfig" uses tokenFile/);
  expect(check.status).toMatchObject({ currentHealthy: 1, remediationsAllowed: 0 });
  expect(stateOf(check, "RemediationAllowed")).toBe("False WorkloadClusterUnreachable");
  expect(await stateNow("far-0", "HealthCheckSucceeded")).toBe("True");
  expect(await stateNow("far-new", "HealthCheckSucceeded")).toBeUndefined();

  await machines.setKubeconfig((await startGateway(world.servers.kubeconfig)).kubeconfig);
  await checkIs("far", "WorkloadClusterReachable", "True");
  expect(await stateNow("far-new", "HealthCheckSucceeded")).toBe("False NodeNotFound");
  await machines.setNode("far-0", DOWN);
  await machineIs("far-0", "OwnerRemediated", MARKED);
});

test("a template gives each unhealthy Machine a request, which goes when it recovers", async () => {
  const [requestKind, templateKind] = await Promise.all([
    defineKind("Remedy", "remedies"),
    defineKind("RemedyTemplate"),
  ]);
  const { apiVersion, kind } = templateKind;
  const spec = { remediationTemplate: { apiVersion, kind, name: "reboot" } };
  const machines = await healthyCluster("ext", 3, { spec });
  const requests = async () =>
    (await world.kube.list(requestKind, { namespace: world.namespace })).map(({ metadata }) => metadata.name);
  await world.create(requestKind, "ext-2", { madeBy: "someone else" });
  await machines.setNode("ext-0", DOWN);
  await checkIs("ext", "ExternalRemediationTemplateAvailable", "False ExternalRemediationTemplateNotFound");

  await world.create(templateKind, "reboot", { template: { metadata: { labels: { a: "b" } }, spec: { tries: 2 } } });
  await checkIs("ext", "ExternalRemediationTemplateAvailable", undefined);
  await machines.setNode("ext-1", DOWN);
  await until(async () => expect(await requests()).toEqual(["ext-0", "ext-1", "ext-2"]));
  expect(await world.get(requestKind, "ext-1")).toMatchObject({
    metadata: {
      labels: { a: "b", [CLUSTER_NAME_LABEL]: "ext" },
      annotations: {
        "cluster.x-k8s.io/cloned-from-name": "reboot",
        "cluster.x-k8s.io/cloned-from-groupkind": "RemedyTemplate.test.refloat.dev",
      },
      ownerReferences: [{ kind: "Machine", uid: (await world.get(machineKind, "ext-1")).metadata.uid }],
    },
    spec: { tries: 2 },
  });
  expect(await stateNow("ext-1", "OwnerRemediated")).toBeUndefined();

  await machines.setNode("ext-0", UP);
  await until(async () => expect(await requests()).toEqual(["ext-1", "ext-2"]));
  await machines.setNode("ext-2", DOWN);
  await checkIs("ext", "ExternalRemediationRequestAvailable", "False ExternalRemediationRequestCreationFailed");
  expect(await world.get(requestKind, "ext-2")).toMatchObject({ spec: { madeBy: "someone else" } });
});

async function defineKind(kind: string, plural = `${kind.toLowerCase()}s`): Promise<Kind> {
  const group = "test.refloat.dev";
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1", served: true, storage: true, schema }];
  const spec = { group, scope: "Namespaced", names: { kind, plural }, versions };
  const { metadata } = await world.kube.apply(crdKind, { metadata: { name: `${plural}.${group}` }, spec });
  await poll(`${plural} to be served`, async () => {
    const crd = await world.kube.get(crdKind, metadata);
    return findCondition(crd?.status?.conditions, "Established")?.status === "True";
  });
  return { apiVersion: `${group}/v1`, kind, plural };
}

test("a check that cannot run says why, and runs once that is mended", async () => {
  const machines = machinesOf(world, "late");
  await machines.createCheck("late", { nodeStartupTimeout: "5s" });
  onTestFinished(() => world.kube.delete(healthCheckKind, world.id("late")));
  await checkIs("late", "RemediationAllowed", "False InvalidSpec");
  await world.patch(healthCheckKind, "late", { spec: { nodeStartupTimeout: null } });
  await checkIs("late", "RemediationAllowed", "False ClusterNotFound");
  await machines.createCluster();
  await checkIs("late", "RemediationAllowed", "True");
  await world.patch(healthCheckKind, "late", { spec: { clusterName: "other" } });
  const { status } = await checkIs("late", "RemediationAllowed", "False InvalidSpec");
  expect(findCondition(status?.conditions, "RemediationAllowed")?.message).toContain('Set it back to "late"');
});

test("a run writes nothing while paused, beside Cluster API's controller, or when nothing has changed, and shows a fault", async () => {
  const box = await startSandbox();
  onTestFinished(() => box.stop());
  const machines = machinesOf(box, "quiet");
  await machines.createCluster();
  await machines.createMachine("gone");
  await machines.createMachine("starting", { node: null });
  await machines.createCheck("quiet", {}, { [PAUSED]: "" });
  const proxy = await startApiProxy(box);
  const start = () => health({ kube: proxy.kube, log: capturedLog().log } as Services, { settings: readSettings({}) });
  async function writesOf(reconcile = start()) {
    proxy.requests.length = 0;
    await reconcile({ kind: "Cluster", ...box.id("quiet") });
    return proxy.requests.filter(({ method }) => method !== "GET").map(({ url }) => url.pathname.split("/").at(-1));
  }

  expect(await writesOf()).toEqual([]);
  await box.patch(capiClusterKind, "quiet", { spec: { paused: true } });
  await box.patch(healthCheckKind, "quiet", { metadata: { annotations: null } });
  expect(await writesOf()).toEqual([]);

  await box.create(leaseKind, CLUSTER_API_LEASE, { renewTime: leaseTime(new Date()), leaseDurationSeconds: 600 });
  await box.patch(capiClusterKind, "quiet", { spec: { paused: false } });
  expect(await writesOf()).toEqual(["events"]);
  expect(await box.events(healthCheckKind, "quiet")).toMatchObject([{ reason: "LeftToClusterApi" }]);

  await box.patch(leaseKind, CLUSTER_API_LEASE, { spec: { renewTime: leaseTime(new Date(Date.now() - HOUR)) } });
  const reconcile = start();
  await writesOf(reconcile);
  expect(stateOf(await box.get(machineKind, "gone"), "OwnerRemediated")).toBe(MARKED);
  expect(await writesOf(reconcile)).toEqual([]);

  proxy.intercept = (url, response) => url.pathname.endsWith("/machines") && response.writeHead(403).end("denied");
  await expect(writesOf()).rejects.toThrow("denied");
  const check = await box.get(healthCheckKind, "quiet");
  expect([stateOf(check, "RemediationAllowed"), check.status?.expectedMachines]).toEqual(["False Retrying", 2]);
});

/** The local platform has no pods, so these stand for where the members would run. */
async function placeMember(database: string, ordinal: number, nodeName: string, ready: boolean) {
  const metadata = { ...world.id(`${database}-pxc-${ordinal}`), labels: componentLabels(database, "pxc") };
  const pod = await world.kube.apply(podKind, {
    metadata,
    spec: { nodeName, containers: [{ name: "pxc", image: "db" }] },
  });
  const conditions = [{ type: "Ready", status: ready ? "True" : "False" }];
  await world.kube.replaceStatus(podKind, { ...pod, status: { phase: "Running", conditions } });
}

test("the guard holds a database's last healthy member, has it backed up, and lets go for another member", async () => {
  await world.createMysql("db");
  const machines = await healthyCluster("guard", 3, { annotations: { [GUARD_DATABASES]: "1h" } });
  await placeMember("db", 0, machines.nodeOf("guard-0"), true);
  await placeMember("db", 1, machines.nodeOf("guard-1"), false);

  await machines.setNode("guard-0", readyFor("False", 0));
  const warned = await world.waitFor(pxcClusterKind, "db", (cluster) => readAvoided(cluster));
  expect(readAvoided(warned)).toMatchObject({ members: ["db-pxc-0"], nodes: [machines.nodeOf("guard-0")] });

  await machines.setNode("guard-0", DOWN);
  await machines.setNode("guard-2", DOWN);
  await machineIs("guard-2", "OwnerRemediated", MARKED);
  const shown =
    /^Machine guard-0: Remediation is held until .* PerconaXtraDBCluster \w+\/db .* Backup \S+ has succeeded/;
  await checkShows("guard", ({ status }) =>
    shown.test(findCondition(status?.conditions, "RemediationHeld")?.message ?? ""),
  );
  expect(await world.kube.list(backupKind, { namespace: world.namespace })).toMatchObject([
    { spec: { pxcCluster: "db" }, status: { state: "Succeeded" } },
  ]);
  expect(await stateNow("guard-0", "RemediationHeld")).toBe("True LastHealthyMember");
  expect(await stateNow("guard-0", "OwnerRemediated")).toBeUndefined();

  await placeMember("db", 1, machines.nodeOf("guard-1"), true);
  await machineIs("guard-0", "OwnerRemediated", MARKED);
  await checkIs("guard", "RemediationHeld", undefined);
  expect(await stateNow("guard-0", "RemediationHeld")).toBe("False NoLastMember");
  expect(await reasonsOf(machineKind, "guard-0")).toEqual([
    "DetectedUnhealthy",
    "RemediationHeld",
    "RemediationReleased",
    "MachineMarkedUnhealthy",
  ]);

  await machines.setNode("guard-0", UP);
  await machineIs("guard-0", "RemediationHeld", undefined);
  await world.waitFor(pxcClusterKind, "db", ({ metadata }) => metadata.annotations?.[AVOID] === undefined);
});

test("the guard lets go at its limit, even if no backup can be taken", async () => {
  const machines = await healthyCluster("bound", 1, { annotations: { [GUARD_DATABASES]: "4s" } });
  await placeMember("orphan", 0, machines.nodeOf("bound-0"), false);
  const before = Math.floor(Date.now() / 1000) * 1000;
  await machines.setNode("bound-0", DOWN);
  const { status } = await machineIs("bound-0", "OwnerRemediated", MARKED);
  expect(Date.now()).toBeGreaterThanOrEqual(before + 4000);
  expect(stateOf({ status }, "RemediationHeld")).toBe("False HoldExpired");
  expect((await world.events(machineKind, "bound-0"))[0]?.message).toContain("No backup can be asked for");
});
