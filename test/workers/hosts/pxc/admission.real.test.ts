import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { readDatabase } from "../../../../shared/database/kinds.ts";
import type { Kind, KubeClient } from "../../../../shared/kube/kube-client.ts";
import { claimKind, namespaceKind, secretKind } from "../../../../shared/resources/core.ts";
import { type PxcCluster, pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { deploymentKind, jobKind, podKind, statefulSetKind } from "../../../../shared/resources/workloads.ts";
import { AGENT_ENV } from "../../../../workers/agent/protocol/protocol.ts";
import { onKubernetes } from "../../../../workers/hosts/kubernetes-hosts.ts";
import { plainHost } from "../../../../workers/hosts/statefulset/postgres-host.ts";
import type { Task } from "../../../../workers/platform/platform.ts";
import { renderCluster } from "../../../support/rendering.ts";
import { type Sandbox, startSandbox } from "../../../support/sandbox.ts";
import { until } from "../../../support/until.ts";

// A real API server, in a namespace that enforces `restricted`. It runs no pod and no controller.
const CLAIM = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
const SINGLE_POD_CLAIM = { ...CLAIM, accessModes: ["ReadWriteOncePod"] };
const PXC = { image: "galera:1", volumeSpec: { persistentVolumeClaim: CLAIM } };
const RESTRICTED = {
  allowPrivilegeEscalation: false,
  capabilities: { drop: ["ALL"] },
  runAsNonRoot: true,
  seccompProfile: { type: "RuntimeDefault" },
};
const ESCALATING = { containerSecurityContext: { allowPrivilegeEscalation: true } };
const KEYRING = { "keyring_vault.conf": "token = x" };
const ADOPT = { metadata: { annotations: { "refloat.dev/adopt": "true" } } };
const level = (text: string) => ({ seLinuxOptions: { level: text } });

let box: Sandbox;
beforeAll(async () => {
  box = await startSandbox();
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await box.kube.patch(namespaceKind, { namespace: "", name: box.namespace }, { metadata: { labels } });
  const bare = { metadata: box.id("bare"), spec: { containers: [{ name: "a", image: "a" }] } };
  await until(() => expect(box.kube.dryRunCreate(podKind, bare)).rejects.toThrow("PodSecurity"));
});
afterAll(() => box.stop());

const asJson = (value: unknown) => JSON.parse(JSON.stringify(value));
const podIn = async (kind: Kind, name: string) => asJson(await box.get(kind, name)).spec.template.spec;
const seamsOn = (kube: KubeClient) => onKubernetes({ kube, agent: { name: "refloat:test" } });
const putSecret = (name: string, stringData: object) =>
  box.kube.create(secretKind, { metadata: box.id(name), stringData });

async function render(name: string, patch?: object, kube: KubeClient = box.kube) {
  if (patch) await box.kube.patch(pxcClusterKind, box.id(name), patch);
  await renderCluster(kube, box.id(name));
  return (await box.get(pxcClusterKind, name)).status?.message?.join() ?? "";
}

function create(name: string, spec: { pxc?: object; [field: string]: unknown } = {}) {
  return box.kube.create(pxcClusterKind, { metadata: box.id(name), spec: { ...spec, pxc: { ...PXC, ...spec.pxc } } });
}

let tasks = 0;
function taskOn(cluster: PxcCluster, more: Partial<Task> = {}): Task {
  const { kind, apiVersion, metadata } = cluster;
  return {
    ...box.id(`task-${++tasks}`),
    owner: { apiVersion, kind, name: metadata.name, uid: metadata.uid },
    wake: { queue: "cluster", key: { kind, ...box.id(metadata.name) } },
    database: readDatabase(cluster),
    member: 0,
    action: "takeBackup",
    input: {},
    ...more,
  };
}

async function startTask(cluster: PxcCluster, more?: Partial<Task>, kube: KubeClient = box.kube) {
  const task = taskOn(cluster, more);
  await seamsOn(kube).platform.tasks.start(task);
  return podIn(jobKind, task.name);
}

/** Another controller's, with its first pod. */
async function createForeign(name: string, pod: object = {}, annotations = {}) {
  const labels = { app: name };
  const volumeMounts = [{ name: "datadir", mountPath: "/data" }];
  const container = { name: "pxc", image: "theirs", securityContext: RESTRICTED };
  const template = {
    metadata: { labels, annotations },
    spec: { containers: [{ ...container, volumeMounts }], ...pod },
  };
  const volumeClaimTemplates = [{ metadata: { name: "datadir" }, spec: CLAIM }];
  await box.kube.create(podKind, { metadata: box.id(`${name}-0`), spec: { containers: [container], ...pod } });
  return box.kube.create(statefulSetKind, {
    metadata: box.id(name),
    spec: { replicas: 3, selector: { matchLabels: labels }, template, volumeClaimTemplates },
  });
}

/** Has the API server admit a pod of this spec. */
function admit(spec: { volumes: { name: string }[] }) {
  const volumes = spec.volumes.some(({ name }) => name === "datadir") ? [] : [{ name: "datadir", emptyDir: {} }];
  return box.kube.dryRunCreate(podKind, {
    metadata: box.id("tried"),
    spec: { ...spec, volumes: [...spec.volumes, ...volumes] },
  });
}

describe("by default", () => {
  async function everyPod(name: string, kube: KubeClient) {
    const sidecars = {
      pmm: { enabled: true, image: "pmm", serverHost: "pmm" },
      logcollector: { enabled: true, image: "logs" },
    };
    await putSecret(`${name}-secrets`, { pmmserverkey: "key" });
    const cluster = await create(name, { ...sidecars, haproxy: { enabled: true, image: "haproxy" } });
    await render(name, undefined, kube);
    const pods = [await podIn(statefulSetKind, `${name}-pxc`), await podIn(statefulSetKind, `${name}-haproxy`)];
    await render(name, { spec: { haproxy: { enabled: false }, proxysql: { enabled: true, image: "proxysql" } } }, kube);
    await seamsOn(kube).platform.archivers.ensure({ ...taskOn(cluster), name });
    return [
      ...pods,
      await podIn(statefulSetKind, `${name}-proxysql`),
      await podIn(deploymentKind, `${name}-pitr`),
      await startTask(cluster, { claimName: "xb" }, kube),
      await startTask(cluster, { apart: true, scratch: { claim: { size: "1Gi" } } }, kube),
    ];
  }

  test("every pod passes `restricted`, as one user at one SELinux level", async () => {
    const pods = await everyPod("plain", box.kube);
    for (const pod of pods) await admit(pod);
    const [{ securityContext }] = pods;
    expect(securityContext).toMatchObject({ runAsUser: 1001, fsGroup: 1001 });
    expect(securityContext.seLinuxOptions.level).toMatch(/^s0:c\d+,c\d+$/);
    for (const pod of pods) expect(pod.securityContext).toEqual(securityContext);
  });

  test("where the API server has OpenShift's constraints, no pod names what those assign", async () => {
    const findKind: KubeClient["findKind"] = async (apiVersion, kind) =>
      apiVersion === "security.openshift.io/v1" && kind === "SecurityContextConstraints"
        ? { apiVersion, kind, plural: "securitycontextconstraints", namespaced: false }
        : undefined;
    for (const pod of await everyPod("assigned", { ...box.kube, findKind })) {
      await admit(pod);
      expect(JSON.stringify(pod)).not.toMatch(/"(runAsUser|runAsGroup|fsGroup|seLinuxOptions)"/);
      expect(pod.securityContext.supplementalGroups).toEqual([1001]);
    }
    expect((await box.get(pxcClusterKind, "assigned")).spec?.platform).toBeUndefined();
  });

  test("a container or a pod that asks for root is not also told to be no root", async () => {
    const root = { runAsUser: 0 };
    const sidecars = [{ name: "tool", image: "tool", securityContext: root }];
    await create("rooted", { initContainer: { containerSecurityContext: root }, pxc: { sidecars } });
    await render("rooted");
    const { initContainers, containers } = await podIn(statefulSetKind, "rooted-pxc");
    for (const it of [initContainers[0], containers[1]]) expect(it.securityContext.runAsNonRoot).toBe(false);
    await render("rooted", { spec: { pxc: { podSecurityContext: root } } });
    expect((await podIn(statefulSetKind, "rooted-pxc")).securityContext.runAsNonRoot).toBeUndefined();
  });
});

describe("a Vault Secret", () => {
  test.each([
    ["usual", "usual-vault", {}],
    ["named", "keys", { vaultSecretName: "keys" }],
  ])("keeps a new cluster from starting in the clear (%s name)", async (name, secret, spec) => {
    await putSecret(secret, KEYRING);
    await create(name, spec);
    expect(await render(name)).toContain(`Secret ${secret} turns on encryption`);
    expect(await box.kube.get(statefulSetKind, box.id(`${name}-pxc`))).toBeUndefined();
  });

  test("that is only named stops nothing, and one that comes later is warned of", async () => {
    await create("later", { vaultSecretName: "later-keys" });
    await render("later");
    await putSecret("later-keys", KEYRING);
    await render("later", { spec: { pxc: { size: 5 } } });
    expect((await box.get(statefulSetKind, "later-pxc")).spec.replicas).toBe(5);
    expect((await box.events(pxcClusterKind, "later")).map(({ reason }) => reason)).toContain("VaultNotSupported");
  });

  test("beside Percona's operator keeps tasks off the encrypted files", async () => {
    await createForeign("beside-pxc");
    await putSecret("beside-vault", KEYRING);
    await expect(startTask(await create("beside"))).rejects.toMatchObject({ reason: "VaultNotSupported" });
  });
});

describe("an adoption", () => {
  const replicasOf = async (name: string) => (await box.get(statefulSetKind, `${name}-pxc`)).spec.replicas;
  const storages = { s3: { type: "s3", ...ESCALATING } };

  test.each([
    ["member", { pxc: ESCALATING }, /Pod member-pxc-0: .*violates PodSecurity/],
    ["proxy", { haproxy: { enabled: true, image: "haproxy", ...ESCALATING } }, /Pod proxy-haproxy-0: .*violates/],
    ["archiver", { backup: { storages, pitr: { enabled: true, storageName: "s3" } } }, /Pod archiver-pitr: .*violates/],
    ["nightly", { backup: { storages, schedule: [{ name: "a", schedule: "@daily", storageName: "s3" }] } }, /violates/],
    ["class", { pxc: { priorityClassName: "gone" } }, /no PriorityClass with name gone/],
    ["typo", { pxc: { sidecars: [{ name: "No Name", image: "a" }] } }, /Invalid value: "No Name"/],
  ])("stops no member while Kubernetes would turn down a pod (%s)", async (name, spec, words) => {
    await createForeign(`${name}-pxc`);
    await create(name, spec);
    expect(await render(name, ADOPT)).toMatch(words);
    expect(await replicasOf(name)).toBe(3);
  });

  test("stops no member whose data is encrypted, also once the Secret has been deleted", async () => {
    const volumes = [{ name: "vault-keyring-secret", secret: { secretName: "former-keys", optional: true } }];
    await createForeign("sealed-pxc", { volumes }, { "percona.com/vault-config-hash": "1f" });
    await putSecret("former-keys", KEYRING);
    await create("sealed");
    expect(await render("sealed", ADOPT)).toContain("Secret former-keys turns on encryption");
    await box.kube.delete(secretKind, box.id("former-keys"));
    expect(await render("sealed")).toContain("Secret former-keys had turned on encryption");
    expect(await replicasOf("sealed")).toBe(3);
  });

  test("stops no member whose claim no task could mount", async () => {
    await createForeign("lone-pxc");
    await box.kube.create(claimKind, { metadata: box.id("datadir-lone-pxc-2"), spec: SINGLE_POD_CLAIM });
    await create("lone");
    expect(await render("lone", ADOPT)).toContain("datadir-lone-pxc-2 is ReadWriteOncePod");
    expect(await replicasOf("lone")).toBe(3);
  });

  test("goes ahead although the old pods use up a quota, and leaves no pod of its trial", async () => {
    const quotaKind: Kind = { apiVersion: "v1", kind: "ResourceQuota", plural: "resourcequotas" };
    const classKind: Kind = { apiVersion: "scheduling.k8s.io/v1", kind: "PriorityClass", plural: "priorityclasses" };
    const priorityClassName = box.namespace;
    await box.kube.create(classKind, { metadata: { name: priorityClassName }, value: 1 });
    const hard = { pods: "3" };
    const scopeSelector = {
      matchExpressions: [{ scopeName: "PriorityClass", operator: "In", values: [priorityClassName] }],
    };
    const quota = await box.kube.create(quotaKind, { metadata: box.id("full"), spec: { hard, scopeSelector } });
    await box.kube.replaceStatus(quotaKind, { ...quota, status: { hard, used: hard } });
    const spec = { priorityClassName, containers: [{ name: "a", image: "a", securityContext: RESTRICTED }] };
    await until(() =>
      expect(box.kube.dryRunCreate(podKind, { metadata: box.id("more"), spec })).rejects.toThrow("quota"),
    );

    await createForeign("fine-pxc");
    await create("fine", { pxc: { priorityClassName }, haproxy: { enabled: true, image: "haproxy" } });
    await render("fine", ADOPT);
    expect(await replicasOf("fine")).toBe(0);
    for (const kind of [podKind, statefulSetKind] as Kind[]) {
      const names = (await box.kube.list(kind, { namespace: box.namespace })).map(({ metadata }) => metadata.name);
      expect(names.filter((name) => name.startsWith("fine-haproxy"))).toEqual([]);
    }
  });
});

describe("a task on a server's volume", () => {
  const guardOf = (pod: { initContainers: { env?: { name: string; value: string }[] }[] }) =>
    pod.initContainers[0].env?.find(({ name }) => name === AGENT_ENV.besideUnlabelled)?.value;

  test("has the level of the pod that runs, whatever the spec now says, and the members' user", async () => {
    await createForeign("level-pxc", { securityContext: level("s0:c26,c5") });
    const pxc = { podSecurityContext: { runAsUser: 27 }, containerSecurityContext: level("s0:c1,c2") };
    const cluster = await create("level", { pxc });
    const pod = await startTask(cluster, { pod: { podSecurityContext: { supplementalGroups: [7] } } });
    expect(pod.securityContext).toMatchObject({ ...level("s0:c26,c5"), runAsUser: 27, supplementalGroups: [7] });
    expect([pod.containers[0].securityContext, guardOf(pod)]).toEqual([level("s0:c26,c5"), undefined]);
    expect((await startTask(cluster, { member: 1 })).securityContext).toMatchObject(level("s0:c1,c2"));

    await startTask(cluster, { pod: { podSecurityContext: level("s0:c5,c26") } });
    for (const member of [0, 1]) {
      const other = startTask(cluster, { member, pod: { containerSecurityContext: level("s0:c7,c8") } });
      await expect(other).rejects.toMatchObject({ reason: "SELinuxLevelsDiffer" });
    }
  });

  test("asks its node about SELinux first, where the pod that runs names no level", async () => {
    await createForeign("none-pxc");
    const cluster = await create("none");
    const pod = await startTask(cluster);
    expect(guardOf(pod)).toBe("none-pxc-0");
    expect(JSON.stringify(pod.initContainers)).not.toContain("datadir");
    expect(guardOf(await startTask(cluster, { apart: true }))).toBeUndefined();
  });

  test("is refused a ReadWriteOncePod claim, and a new cluster is refused one too", async () => {
    const cluster = await create("single", { pxc: { volumeSpec: { persistentVolumeClaim: SINGLE_POD_CLAIM } } });
    expect(await render("single")).toContain("accessModes has ReadWriteOncePod");
    expect(await box.kube.get(statefulSetKind, box.id("single-pxc"))).toBeUndefined();
    await box.kube.create(claimKind, { metadata: box.id("datadir-single-pxc-0"), spec: SINGLE_POD_CLAIM });
    await expect(startTask(cluster)).rejects.toMatchObject({ reason: "VolumeNotShared" });
  });

  test("of PostgreSQL follows the same rules, and passes `restricted` as its instance does", async () => {
    const onInstance = async (name: string, pod?: object) => {
      await createForeign(name, pod);
      const database = (await plainHost(box.kube, undefined).read(box.id(name))) ?? expect.unreachable();
      return startTask(database.source as PxcCluster, { database, instance: `${name}-0` });
    };
    const labelled = await onInstance("pg-a", { securityContext: level("s0:c3,c4") });
    await admit(labelled);
    expect([labelled.securityContext.seLinuxOptions.level, labelled.securityContext.runAsUser]).toEqual([
      "s0:c3,c4",
      undefined,
    ]);
    expect(guardOf(await onInstance("pg-b"))).toBe("pg-b-0");
    await box.kube.create(claimKind, { metadata: box.id("datadir-pg-c-0"), spec: SINGLE_POD_CLAIM });
    await expect(onInstance("pg-c")).rejects.toMatchObject({ reason: "VolumeNotShared" });
  });
});

test("only a task that makes a backup may write to its claim", async () => {
  const cluster = await create("claim");
  const writers: string[] = [];
  const readers = ["stageRestore", "swapData", "undoSwap", "restoreTables", "runDrill", "verifyBackup"];
  for (const action of ["takeBackup", "tidyBackup", "storeSafetyBackup", ...readers]) {
    const [{ volumeMounts }] = (await startTask(cluster, { action, claimName: "xb" })).containers;
    if (!volumeMounts.find(({ name }: { name: string }) => name === "storage").readOnly) writers.push(action);
  }
  expect(writers).toEqual(["takeBackup", "tidyBackup", "storeSafetyBackup"]);
});
