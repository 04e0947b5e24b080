import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Kind, KubeObject } from "../../../../shared/kube/kube-client.ts";
import { claimKind, secretKind } from "../../../../shared/resources/core.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import {
  configMapKind,
  disruptionBudgetKind,
  serviceKind,
  statefulSetKind,
} from "../../../../shared/resources/workloads.ts";
import { pxcTaskSite } from "../../../../workers/hosts/pxc/task-site.ts";
import type { Task } from "../../../../workers/platform/platform.ts";
import { renderCluster } from "../../../support/rendering.ts";
import { type Sandbox, startSandbox } from "../../../support/sandbox.ts";

const storage = (size: string) => ({ resources: { requests: { storage: size } } });
const PXC = { image: "galera:1", volumeSpec: { persistentVolumeClaim: storage("1Gi") } };
const HAPROXY = { enabled: true, image: "haproxy:2.6" };
const storageClassKind: Kind = { apiVersion: "storage.k8s.io/v1", kind: "StorageClass", plural: "storageclasses" };

let box: Sandbox;
beforeAll(async () => {
  box = await startSandbox();
});
afterAll(() => box.stop());

const render = (name: string) => renderCluster(box.kube, box.id(name));
const statusOf = async (name: string) => (await box.get(pxcClusterKind, name)).status;
const templateOf = async (name: string) => (await box.get(statefulSetKind, name)).spec.template;
const containersOf = async (name: string) => (await templateOf(name)).spec.containers.map((it) => it.name);
const warningsOf = async (name: string) =>
  (await box.events(pxcClusterKind, name))
    .flatMap((it) => (it.type === "Warning" ? `${it.reason}: ${it.message}` : []))
    .join("\n");

async function create(name: string, spec: { pxc?: object; [field: string]: unknown }) {
  await box.kube.create(pxcClusterKind, { metadata: box.id(name), spec: { ...spec, pxc: { ...PXC, ...spec.pxc } } });
  await render(name);
}

async function change(name: string, patch: object) {
  await box.kube.patch(pxcClusterKind, box.id(name), patch);
  return render(name);
}

async function namesOf(kind: Kind, front: string) {
  const all = await box.kube.list(kind, { namespace: box.namespace });
  return all.map(({ metadata }) => metadata.name).filter((name) => name.startsWith(front));
}

async function setStatus<T extends KubeObject>(kind: Kind<T>, name: string, status: object) {
  const object = await box.get(kind, name);
  await box.kube.replaceStatus(kind, { ...object, status: { ...(object.status as object), ...status } });
}

describe("a proxy", () => {
  test("takes its Services' options in both spellings, and shows its load balancer's address", async () => {
    const old = { serviceType: "NodePort", serviceLabels: { a: "1", theirs: "x" }, externalTrafficPolicy: "Local" };
    const replicas = { replicasServiceType: "LoadBalancer", replicasLoadBalancerSourceRanges: ["10.0.0.0/8"] };
    await create("open", { ignoreLabels: ["theirs"], haproxy: { ...HAPROXY, ...old, ...replicas } });
    const main = await box.get(serviceKind, "open-haproxy");
    expect(main).toMatchObject({
      metadata: { labels: { a: "1" } },
      spec: { type: "NodePort", externalTrafficPolicy: "Local" },
    });
    expect(main.metadata.labels?.theirs).toBeUndefined();
    expect((await box.get(serviceKind, "open-haproxy-replicas")).spec).toMatchObject({
      loadBalancerSourceRanges: ["10.0.0.0/8"],
      ports: [{ name: "mysql-replicas", port: 3306, targetPort: 3307 }],
    });
    expect(await statusOf("open")).toMatchObject({
      host: `open-haproxy.${box.namespace}`,
      size: 5,
      haproxy: { size: 2 },
    });

    const haproxy = { exposePrimary: { type: "LoadBalancer" }, exposeReplicas: { enabled: false } };
    await change("open", { spec: { haproxy } });
    expect((await statusOf("open"))?.message?.join()).toContain("no address from its load balancer");
    expect(await namesOf(serviceKind, "open-haproxy-rep")).toEqual([]);
    await setStatus(serviceKind, "open-haproxy", { loadBalancer: { ingress: [{ ip: "192.0.2.7" }] } });
    await render("open");
    expect((await statusOf("open"))?.host).toBe("192.0.2.7");

    await change("open", { spec: { updateStrategy: "OnDelete", haproxy: { exposePrimary: { type: "ClusterIP" } } } });
    expect((await box.get(serviceKind, "open-haproxy")).spec).toMatchObject({
      type: "ClusterIP",
      clusterIP: main.spec.clusterIP,
    });
    expect((await box.get(statefulSetKind, "open-haproxy")).spec.updateStrategy).toEqual({ type: "OnDelete" });
  });

  test("still pauses under options that Kubernetes turns down, and leaves nothing behind when disabled", async () => {
    await create("off", { haproxy: HAPROXY });
    await change("off", { spec: { haproxy: { exposePrimary: { type: "Public" } } } });
    expect(await statusOf("off")).toMatchObject({
      state: "error",
      haproxy: { message: expect.stringContaining('"Public"') },
    });
    await change("off", { spec: { pause: true } });
    expect((await box.get(statefulSetKind, "off-haproxy")).spec.replicas).toBe(0);

    await change("off", { spec: { haproxy: { enabled: false } } });
    for (const kind of [statefulSetKind, serviceKind, configMapKind, disruptionBudgetKind])
      expect(await namesOf(kind, "off-haproxy")).toEqual([]);
    const status = await statusOf("off");
    expect([status?.host, status?.haproxy]).toEqual([`off-pxc.${box.namespace}`, undefined]);
  });

  test("of another controller is replaced only by an adoption, which keeps its Service's address", async () => {
    const selector = { app: "theirs" };
    const theirs = await box.kube.create(serviceKind, {
      metadata: box.id("taken-haproxy"),
      spec: { selector, ports: [{ name: "mysql", port: 3306 }] },
    });
    const template = { metadata: { labels: selector }, spec: { containers: [{ name: "theirs", image: "theirs" }] } };
    await box.kube.create(statefulSetKind, {
      metadata: box.id("taken-haproxy"),
      spec: { selector: { matchLabels: selector }, template },
    });
    await create("taken", { haproxy: HAPROXY });
    expect((await statusOf("taken"))?.message?.join()).toContain("refloat.dev/adopt");
    expect(await containersOf("taken-haproxy")).toEqual(["theirs"]);

    await change("taken", { metadata: { annotations: { "refloat.dev/adopt": "true" } } });
    expect(await containersOf("taken-haproxy")).toEqual(["haproxy"]);
    const { spec } = await box.get(serviceKind, "taken-haproxy");
    expect(spec).toMatchObject({
      clusterIP: theirs.spec.clusterIP,
      selector: { "app.kubernetes.io/component": "haproxy" },
    });
  });

  test("is not changed from HAProxy to ProxySQL on MySQL 8.0", async () => {
    await create("eight", { haproxy: HAPROXY });
    await setStatus(pxcClusterKind, "eight", { pxc: { version: "8.0.35-27.1" } });
    await change("eight", { spec: { haproxy: { enabled: false }, proxysql: { enabled: true, image: "proxysql" } } });
    expect(await statusOf("eight")).toMatchObject({ state: "error", host: `eight-haproxy.${box.namespace}` });
    expect(await namesOf(statefulSetKind, "eight")).toEqual(["eight-haproxy", "eight-pxc"]);
  });
});

test("each member has a Service while pxc.expose is enabled", async () => {
  await create("each", { pxc: { size: 5, expose: { enabled: true, type: "NodePort", trafficPolicy: "Local" } } });
  expect((await box.get(serviceKind, "each-pxc-4")).spec).toMatchObject({
    externalTrafficPolicy: "Local",
    selector: { "statefulset.kubernetes.io/pod-name": "each-pxc-4" },
  });
  await change("each", { spec: { pxc: { size: 3 } } });
  expect(await namesOf(serviceKind, "each-pxc-")).toEqual([
    "each-pxc-0",
    "each-pxc-1",
    "each-pxc-2",
    "each-pxc-unready",
  ]);
  await change("each", { spec: { pxc: { expose: { enabled: false } } } });
  expect(await namesOf(serviceKind, "each-pxc-")).toEqual(["each-pxc-unready"]);
});

test("pods restart for a change in a Secret that they read, and for no other", async () => {
  await create("read", { haproxy: HAPROXY });
  const templates = async () =>
    [await templateOf("read-pxc"), await templateOf("read-haproxy")].map((it) => JSON.stringify(it));
  const restartedBy = async (name: string, more: object) => {
    const before = await templates();
    await box.kube.apply(secretKind, { ...more, metadata: { ...box.id(name), labels: { at: String(Date.now()) } } });
    await render("read");
    return (await templates()).map((template, index) => template !== before[index]);
  };
  const data = (key: string, text: string) => ({ data: { [key]: Buffer.from(text).toString("base64") } });
  expect(await restartedBy("read-env-vars-pxc", data("TZ", "UTC"))).toEqual([true, false]);
  expect(await restartedBy("read-env-vars-pxc", data("TZ", "UTC"))).toEqual([false, false]);
  expect(await restartedBy("read-pxc", data("my.cnf", "[mysqld]"))).toEqual([true, false]);
  expect(await restartedBy("read-haproxy", data("haproxy-global.cfg", "global\n"))).toEqual([false, true]);
  expect(await restartedBy("read-haproxy", data("haproxy-global.cfg", "defaults\n"))).toEqual([false, true]);
});

test("ProxySQL, which reads its certificates once, restarts when one is issued anew", async () => {
  await create("certs", { proxysql: { enabled: true, image: "proxysql" } });
  const before = await templateOf("certs-proxysql");
  await render("certs");
  expect(await templateOf("certs-proxysql")).toEqual(before);
  await box.kube.delete(secretKind, box.id("certs-ssl"));
  await render("certs");
  expect(await templateOf("certs-proxysql")).not.toEqual(before);
});

test("a sidecar's claim comes with the StatefulSet, and one that is added later is refused", async () => {
  const claim = (name: string) => ({ metadata: { name }, spec: storage("1Gi") });
  await create("claims", { pxc: { sidecarPVCs: [claim("audit")] } });
  const { volumeClaimTemplates } = (await box.get(statefulSetKind, "claims-pxc")).spec;
  expect(volumeClaimTemplates?.map(({ metadata }) => metadata?.name)).toEqual(["datadir", "audit"]);
  await change("claims", { spec: { pxc: { sidecarPVCs: [claim("audit"), claim("late")] } } });
  expect((await statusOf("claims"))?.message?.[0]).toContain("sidecarPVCs adds late");
});

test("data stays on the volume that it began on, and a task is refused one that is no claim", async () => {
  const ask = (persistentVolumeClaim: object | null, emptyDir: object | null) => ({
    spec: { pxc: { volumeSpec: { persistentVolumeClaim, emptyDir } } },
  });
  await create("kept", {});
  await change("kept", ask(null, {}));
  await create("loose", { pxc: { volumeSpec: { emptyDir: {} } } });
  expect(await warningsOf("loose")).toContain("DataNotOnClaims");
  const task = { member: 0 } as Task;
  const loose = await box.get(pxcClusterKind, "loose");
  await expect(pxcTaskSite(box.kube, task, loose)).rejects.toThrow("cannot mount");
  await change("loose", ask(storage("1Gi"), null));
  for (const name of ["kept", "loose"]) expect((await statusOf(name))?.message?.[0]).toContain("another volume");
});

test("claims grow where their class allows it, never shrink, and a refusal is not tried again", async () => {
  await create("grow", {});
  for (const [ordinal, allowVolumeExpansion] of [true, false].entries()) {
    const storageClassName = `${box.namespace}-${ordinal}`;
    await box.kube.create(storageClassKind, {
      metadata: { name: storageClassName },
      provisioner: "none",
      allowVolumeExpansion,
    });
    const spec = { accessModes: ["ReadWriteOnce"], storageClassName, ...storage("1Gi") };
    await box.kube.create(claimKind, { metadata: box.id(`datadir-grow-pxc-${ordinal}`), spec });
    await setStatus(claimKind, `datadir-grow-pxc-${ordinal}`, { phase: "Bound" });
  }
  const ask = async (size: string, more = {}) => {
    await change("grow", { spec: { ...more, pxc: { volumeSpec: { persistentVolumeClaim: storage(size) } } } });
    const claims = await Promise.all([0, 1].map((ordinal) => box.get(claimKind, `datadir-grow-pxc-${ordinal}`)));
    return claims.map(({ spec }) => spec.resources?.requests?.storage);
  };
  expect(await ask("2Gi", { enableVolumeExpansion: false })).toEqual(["1Gi", "1Gi"]);
  expect(await ask("2Gi", { enableVolumeExpansion: null })).toEqual(["2Gi", "1Gi"]);
  expect(await warningsOf("grow")).toMatch(/datadir-grow-pxc-1 keeps 1Gi: .*resize/);
  expect(await render("grow")).toEqual([]);
  expect(await ask("1Gi")).toEqual(["2Gi", "1Gi"]);
  expect(await warningsOf("grow")).toContain("cannot shrink");
});

test.each([
  ["unready", { haproxy: HAPROXY }, "0 of 2 pods"],
  ["imageless", { haproxy: { enabled: true } }, "spec.haproxy.image is missing"],
  ["both", { haproxy: HAPROXY, proxysql: HAPROXY }, "both true"],
  ["invalid", { haproxy: { ...HAPROXY, serviceType: "Public" } }, '"Public"'],
])(
  "a cluster that has served keeps its host, and names the cause, when its new proxy is %s",
  async (name, spec, words) => {
    await create(name, {});
    const host = `${name}-pxc.${box.namespace}`;
    await setStatus(pxcClusterKind, name, { state: "ready", host, pxc: { version: "10.11.6" } });
    const schedule = [{ name: "a", schedule: "@daily", storageName: "gone" }];
    await change(name, { spec: { ...spec, backup: { schedule } } });
    const { status } = await box.get(pxcClusterKind, name);
    expect(status?.host).toBe(host);
    expect(status?.message?.join()).toContain(words);
    expect(await warningsOf(name)).toContain('storageName is "gone"');
  },
);

test("a deleted users Secret, or a key of it, comes back with the passwords in effect", async () => {
  await create("forgetful", {});
  const passwords = async () => (await box.get(secretKind, "forgetful-secrets")).data;
  const before = await passwords();
  await box.kube.delete(secretKind, box.id("forgetful-secrets"));
  await render("forgetful");
  expect(await passwords()).toEqual(before);
  await box.kube.patch(secretKind, box.id("forgetful-secrets"), { data: { root: null } });
  await render("forgetful");
  expect(await passwords()).toEqual(before);
});
