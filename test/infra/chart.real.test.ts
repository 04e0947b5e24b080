import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { watchedKinds } from "../../functions/intake/watched-kinds.ts";
import { CHECKOUT } from "../../infra/bootstrap/checkout.mjs";
import { createNamespace } from "../../infra/cli/selftest/own-namespace.ts";
import { planSelftest } from "../../infra/cli/selftest/plan.ts";
import { PRIVATE_REFLOAT, startPrivateRefloat } from "../../infra/cli/selftest/private-refloat.ts";
import { installProgramSet } from "../../infra/programs/install.ts";
import { servedQueues } from "../../shared/queue/work-key.ts";
import { leaseKind, leaseTime, namespaceKind, secretKind } from "../../shared/resources/core.ts";
import { customResourceDefinitions } from "../../shared/resources/crds.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { deploymentKind, podKind } from "../../shared/resources/workloads.ts";
import { readSettings } from "../../shared/settings.ts";
import { PERCONA_LEASE } from "../../workers/hosts/pxc/beside/percona-lease.ts";
import { command } from "../cluster/support/command.ts";
import { HELM } from "../cluster/support/programs.ts";
import type { Rule } from "../support/accounts.ts";
import { startSandbox } from "../support/sandbox.ts";

const helm = join(await installProgramSet(HELM, { say: console.error }), "bin", "helm");

async function render(values: object = {}, ...flags: string[]) {
  const args = ["template", "refloat", join(CHECKOUT, "infra/chart"), "--namespace=ops", "--values=-", ...flags];
  const input = JSON.stringify({ image: { repository: "team/refloat" }, ...values });
  const objects = parseAllDocuments(await command(helm, args, { input }), { version: "1.1" }).map((it) => it.toJS());
  const all = (kind: string) => objects.filter((object) => object?.kind === kind);
  const pod = (component: string) =>
    all("Deployment").find(({ metadata }) => metadata.name === `refloat-${component}`)?.spec.template.spec;
  /** As the process would read them, with `NAME/KEY` for the value of a Secret. */
  const settings = (component: string) => {
    const env: { name: string; value?: string; valueFrom?: { secretKeyRef: { name: string; key: string } } }[] =
      pod(component).containers[0].env;
    const pairs = env.map(({ name, value, valueFrom: from }) => [
      name,
      from ? `${from.secretKeyRef.name}/${from.secretKeyRef.key}` : value,
    ]);
    return readSettings(Object.fromEntries(pairs));
  };
  return { all, pod, settings };
}

test("by default it serves its own namespace from a bundled Valkey, with no cluster-wide right", async () => {
  const { all, settings } = await render();
  expect(settings("functions")).toMatchObject({
    namespaces: ["ops"],
    leaderNamespace: "ops",
    platform: "kubernetes",
    redis: { hosts: [{ host: "refloat-valkey", port: 6379 }], password: "refloat-valkey/password" },
  });
  expect(all("ClusterRole")).toEqual([]);
  expect(all("CustomResourceDefinition").map(({ spec }) => spec)).toEqual(
    expect.arrayContaining(customResourceDefinitions().map(({ spec }) => spec)),
  );
});

test("the worker may read just the Lease of each operator whose namespace is named", async () => {
  const { all, settings } = await render({ percona: { namespaces: ["pxc"] }, crunchy: { namespaces: ["pgo"] } });
  expect(settings("worker")).toMatchObject({ perconaNamespaces: ["pxc"], crunchyNamespaces: ["pgo"] });
  const rulesIn = (namespace: string) => all("Role").find(({ metadata }) => metadata.namespace === namespace).rules;
  expect(rulesIn("pxc")).toMatchObject([{ resourceNames: ["08db1feb.percona.com"], verbs: ["get"] }]);
  expect(rulesIn("pgo")).toMatchObject([{ resourceNames: ["cpk-leader-election-lease"], verbs: ["get"] }]);
});

test("functions may watch just the kinds that it watches, and may list no Secret", async () => {
  const { all, settings } = await render();
  const { rules } = all("Role").find(({ metadata }) => metadata.name === "refloat-functions.ops");
  const watched = watchedKinds(settings("functions")).map(({ kind }) => kind.plural);
  const allowing = (verb: string) =>
    (rules as Rule[]).flatMap(({ verbs, resources }) => (verbs.includes(verb) ? resources : []));
  expect(new Set(allowing("watch"))).toEqual(new Set(watched));
  expect(allowing("list")).not.toContain("secrets");
});

test("nothing of Cluster API is installed, granted or served until enabledKinds names MachineHealthCheck", async () => {
  const traces = async (values: object) => {
    const { all, settings } = await render(values);
    const mention = (kind: string) =>
      all(kind).filter((object) => /x-k8s\.io|-capi/.test(JSON.stringify(object))).length;
    const isServed = servedQueues(settings("worker")).includes("health");
    return [mention("CustomResourceDefinition"), mention("Role"), mention("ClusterRole"), isServed];
  };
  expect(await traces({})).toEqual([0, 0, 0, false]);
  expect(await traces({ enabledKinds: ["MachineHealthCheck"] })).toEqual([3, 2, 1, true]);
});

test("nothing of Karmada is installed, granted or watched until enabledKinds names ResourceBinding", async () => {
  const traces = async (values: object) => {
    const { all, settings } = await render(values);
    const mention = (kind: string, word = /karmada/) =>
      all(kind).filter((one) => word.test(JSON.stringify(one))).length;
    const watches = watchedKinds(settings("functions")).filter(({ kind }) => kind.apiVersion.includes("karmada"));
    const roles = [mention("Role"), mention("ClusterRole"), mention("ClusterRole", /refloat-member/)];
    return [mention("CustomResourceDefinition"), watches.length, ...roles, ...settings("worker").applyKinds];
  };
  const enabledKinds = ["ResourceBinding"];
  const templateRules = [{ apiGroups: ["velero.io"], resources: ["backups"], verbs: ["get"] }];
  const bindings = { applyKinds: ["Backup.velero.io"], templateRules };
  expect(await traces({ bindings })).toEqual([0, 0, 0, 0, 0]);
  expect(await traces({ enabledKinds })).toEqual([2, 2, 2, 2, 0]);
  expect(await traces({ enabledKinds, bindings })).toEqual([2, 2, 2, 2, 1, "Backup.velero.io"]);
});

test("roles are made in each listed namespace, or once for the whole cluster", async () => {
  const listed = await render({ watch: { namespaces: ["shop", "2024"] } });
  const workerBindings = listed.all("RoleBinding").filter(({ subjects }) => subjects[0].name === "refloat-worker");
  expect(workerBindings.map(({ metadata }) => metadata.namespace)).toEqual(["shop", "2024"]);
  expect(listed.settings("worker").namespaces).toEqual(["shop", "2024"]);

  const wide = await render({ watch: { clusterWide: true }, crds: { install: false } });
  expect(wide.all("ClusterRoleBinding").map(({ roleRef }) => roleRef.name)).toEqual(
    wide.all("ClusterRole").map(({ metadata }) => metadata.name),
  );
  expect(wide.all("ClusterRole")).toHaveLength(3);
  expect(wide.settings("worker").namespaces).toEqual([]);
  expect(wide.all("CustomResourceDefinition")).toEqual([]);
});

test("a user's Sentinels over TLS replace the bundled Valkey", async () => {
  const { all, pod, settings } = await render({
    redis: {
      url: "rediss+sentinel://one:26379,two:26379/main/2",
      passwordSecret: { name: "redis", key: "data" },
      sentinelPasswordSecret: { name: "redis", key: "sentinel" },
      caSecret: { name: "authority", key: "root.pem" },
    },
  });
  expect([pod("valkey"), ...all("Secret"), ...all("Service").slice(1)]).toEqual([undefined]);
  for (const component of ["functions", "worker"]) {
    const { containers, volumes } = pod(component);
    expect(volumes[0].secret).toMatchObject({ secretName: "authority", items: [{ key: "root.pem" }] });
    expect(settings(component).redis).toMatchObject({
      tls: true,
      sentinelName: "main",
      password: "redis/data",
      sentinelPassword: "redis/sentinel",
      caFile: join(containers[0].volumeMounts[0].mountPath, volumes[0].secret.items[0].path),
    });
  }
});

test("placement and pull secrets reach every pod", async () => {
  const placement = { nodeSelector: { pool: "system" }, tolerations: [{ operator: "Exists" }] };
  const { pod } = await render({ pod: placement, image: { repository: "r", pullSecrets: [{ name: "pull" }] } });
  for (const component of ["functions", "worker", "valkey"]) {
    expect(pod(component)).toMatchObject({ ...placement, imagePullSecrets: [{ name: "pull" }] });
  }
});

test("by default it opens nothing and needs nothing cluster-wide", async () => {
  const { all, settings } = await render({});
  expect(settings("functions")).toMatchObject({ token: undefined, eventsToken: undefined, events: "watch" });
  expect(all("Service").map(({ metadata, spec }) => [metadata.name, spec.type])).toEqual([
    ["refloat-functions", undefined],
    ["refloat-valkey", undefined],
  ]);
  expect(all("Deployment").map(({ spec }) => spec.replicas)).toEqual([2, 1, 1]);
  const optional = [
    "ClusterRole",
    "ClusterRoleBinding",
    "ScaledObject",
    "ServiceMonitor",
    "PrometheusRule",
    "ConfigMap",
  ];
  expect(optional.flatMap(all)).toEqual([]);
});

test("a namespaced release can be given tokens, the right to review them, and CloudEvents", async () => {
  const { all, settings } = await render({
    api: { tokenSecret: { name: "refloat-tokens", key: "admin" }, tokenReviews: true },
    events: { mode: "cloudevents", tokenSecret: { name: "refloat-tokens", key: "events" } },
  });
  expect(settings("functions")).toMatchObject({
    token: "refloat-tokens/admin",
    eventsToken: "refloat-tokens/events",
    events: "cloudevents",
  });
  expect(settings("worker").token).toBeUndefined();
  const granted = all("ClusterRole").flatMap(({ rules }) => rules.flatMap(({ resources }: Rule) => resources));
  expect(granted).toEqual(["tokenreviews", "subjectaccessreviews"]);
  expect(all("ClusterRoleBinding")).toMatchObject([
    {
      roleRef: { name: all("ClusterRole")[0].metadata.name },
      subjects: [{ name: "refloat-functions", namespace: "ops" }],
    },
  ]);
});

test("KEDA scales the worker from zero by the scale endpoint, and Prometheus finds the Service", async () => {
  const monitoring = { serviceMonitor: true, alertRules: true, grafanaDashboard: true, labels: { release: "prom" } };
  const { all, settings } = await render({ keda: { enabled: true }, monitoring });
  const [service] = all("Service");
  const url = `http://${service.metadata.name}.ops.svc:${service.spec.ports[0].port}/metrics/scale`;
  expect(all("ScaledObject")[0].spec).toMatchObject({
    scaleTargetRef: { name: "refloat-worker" },
    minReplicaCount: 0,
    triggers: [{ type: "metrics-api", metadata: { url, valueLocation: "jobs", targetValue: "50" } }],
  });
  expect(all("Deployment").map(({ spec }) => spec.replicas)).toEqual([2, undefined, 1]);
  expect(settings("worker").idleSeconds).toBe(300);

  expect(all("ServiceMonitor")[0].spec.selector.matchLabels).toEqual(service.metadata.labels);
  expect(all("PrometheusRule")).toMatchObject([
    { metadata: { labels: { release: "prom" } }, spec: { groups: [{ name: "refloat" }] } },
  ]);
  expect(JSON.parse(all("ConfigMap")[0].data["refloat.json"]).title).toBe("Refloat");
});

test("the worker sends alerts only to the hosts that the values allow", async () => {
  expect((await render({})).settings("worker").webhookHosts).toEqual([]);
  const { settings } = await render({ webhooks: { allowedHosts: ["hooks.example", "*.corp.example:8443"] } });
  expect(settings("worker").webhookHosts).toEqual([
    { host: "hooks.example", below: false },
    { host: "corp.example", below: true, port: 8443 },
  ]);
});

test("both processes are told which hosts a storage or a version service may be at", async () => {
  const hosts = async (values: object) => {
    const { pod } = await render(values);
    const isIt = ({ name }: { name: string }) => name === "REFLOAT_ENDPOINT_HOSTS";
    return ["functions", "worker"].map((component) => pod(component).containers[0].env.find(isIt)?.value);
  };
  expect(await hosts({})).toEqual([undefined, undefined]);
  expect(await hosts({ endpointHosts: ["minio.example:9000", "*.corp.example"] })).toEqual(
    Array(2).fill("minio.example:9000,*.corp.example"),
  );
});

test("the ServiceMonitor sends the token that functions takes for the metrics", async () => {
  const tokens = async (monitoring: object) => {
    const { all, settings } = await render({ monitoring: { serviceMonitor: true, ...monitoring } });
    const { type, credentials } = all("ServiceMonitor")[0].spec.endpoints[0].authorization;
    expect([type, settings("worker").metricsToken]).toEqual(["Bearer", undefined]);
    expect(settings("functions").metricsToken).toBe(`${credentials.name}/${credentials.key}`);
    const made = all("Secret").filter(({ metadata }) => metadata.name !== "refloat-valkey");
    return { credentials, made: made.map(({ metadata, data }) => [metadata.name, atob(data[credentials.key])]) };
  };
  const { credentials, made } = await tokens({});
  expect(made).toEqual([[credentials.name, expect.stringMatching(/^\w{40}$/)]]);
  const tokenSecret = { name: "monitoring-tokens", key: "refloat" };
  expect(await tokens({ tokenSecret })).toEqual({ credentials: tokenSecret, made: [] });
});

test("only functions and the worker may connect to Valkey, nothing to the worker, and the listed peers to functions", async () => {
  /** For each pod that a policy isolates: its peers, as a component where they select one, and the ports. */
  const admitted = async (values: object) => {
    const { all } = await render(values);
    const pods = all("Deployment").map(({ spec }) => spec.template.metadata.labels);
    const selected = (selector?: { matchLabels?: object }) =>
      pods.find((labels) => isDeepStrictEqual(labels, selector?.matchLabels))?.["app.kubernetes.io/component"];
    const rulesOf = ({ ingress = [] }: { ingress?: { from: { podSelector?: object }[]; ports: object[] }[] }) =>
      ingress.flatMap(({ from, ports }) => [...from.map((peer) => selected(peer.podSelector) ?? peer), ...ports]);
    for (const { spec } of all("NetworkPolicy")) expect(spec.policyTypes).toEqual(["Ingress"]);
    return Object.fromEntries(all("NetworkPolicy").map(({ spec }) => [selected(spec.podSelector), rulesOf(spec)]));
  };
  expect(await admitted({})).toEqual({ worker: [], valkey: ["functions", "worker", { port: 6379 }] });
  const peer = { namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "monitoring" } } };
  expect(await admitted({ redis: { url: "redis://cache" }, networkPolicy: { functionsFrom: [peer] } })).toEqual({
    worker: [],
    functions: [peer, { port: 8080 }],
  });
  expect(await admitted({ networkPolicy: { enabled: false } })).toEqual({});
});

test("on OpenShift the pods ask for no user or group, unless the values name one", async () => {
  const contexts = async (values: object, ...flags: string[]) => {
    const { pod } = await render(values, ...flags);
    return ["functions", "worker", "valkey"].map((component) => pod(component).securityContext);
  };
  const openShift = "--api-versions=security.openshift.io/v1";
  const restricted = { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } };
  const own = { runAsUser: 1_000_680_000 };
  expect(await contexts({})).toEqual(Array(3).fill({ ...restricted, runAsUser: 65532, runAsGroup: 65532 }));
  expect(await contexts({}, openShift)).toEqual(Array(3).fill(restricted));
  expect(await contexts({ pod: { securityContext: own } }, openShift)).toEqual(
    Array(3).fill({ ...restricted, ...own }),
  );
});

test("a selftest's namespace is as strict as the database's, and admits a pod of the release that reaches nothing of it", async () => {
  const box = await startSandbox();
  onTestFinished(() => box.stop());
  const { kube, namespace } = box;
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await kube.patch(namespaceKind, { namespace: "", name: namespace }, { metadata: { labels } });
  const { all } = await render({ watch: { namespaces: [namespace] }, webhooks: { allowedHosts: ["hooks.example"] } });
  for (const { metadata, spec } of all("Deployment")) {
    await kube.create(deploymentKind, { metadata: { ...metadata, namespace }, spec });
    onTestFinished(() => kube.delete(deploymentKind, box.id(metadata.name)));
  }
  await kube.create(leaseKind, { metadata: box.id(PERCONA_LEASE), spec: { renewTime: leaseTime(new Date()) } });
  onTestFinished(() => kube.delete(leaseKind, box.id(PERCONA_LEASE)));
  const database = await box.create(pxcClusterKind, "db", { backup: { storages: box.storages } });

  const plan = await planSelftest(kube, database, { storage: "s3", onKubernetes: true });
  const own = plan.id.namespace;
  await createNamespace(kube, plan);
  await startPrivateRefloat(kube, own, plan.refuge.release);

  expect((await kube.get(namespaceKind, { namespace: "", name: own }))?.metadata.labels).toMatchObject(labels);
  const secrets = await kube.list(secretKind, { namespace: own });
  expect(secrets.map(({ metadata }) => metadata.name)).toEqual(["s3-credentials"]);
  const { containers } = (await kube.get(podKind, { namespace: own, name: PRIVATE_REFLOAT })).spec;
  expect(readSettings(Object.fromEntries(containers[2].env.map(({ name, value }) => [name, value])))).toMatchObject({
    namespaces: [own],
    platform: "kubernetes",
    redis: { hosts: [{ host: "127.0.0.1" }] },
    webhookHosts: [],
    listen: undefined,
  });
});

test.each([
  [{ endpointHosts: ["https://minio.example"] }, /endpointHosts/],
  [{ networkPolicy: { enabled: false, functionsFrom: [{ podSelector: {} }] } }, /Enable it, or empty the list/],
  [{ image: {} }, /Set image.repository/],
  [{ watch: { clusterWide: true, namespaces: ["shop"] } }, /Keep one of them/],
  [{ watch: { namespace: "shop" } }, /'namespace' not allowed/],
  [{ redis: { url: "redis://:hunter22@cache" } }, /Move it to redis.passwordSecret/],
  [{ redis: { url: "redis://cache", caSecret: { name: "ca", key: "ca.crt" } } }, /does not use TLS/],
  [{ redis: { passwordSecret: { name: "redis" } } }, /'key' required/],
])("it refuses the values %j", async (values, message) => {
  await expect(render(values)).rejects.toThrow(message);
});
