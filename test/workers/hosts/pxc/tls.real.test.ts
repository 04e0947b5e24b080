import { X509Certificate } from "node:crypto";
import { pino } from "pino";
import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import type { Kind, KubeClient } from "../../../../shared/kube/kube-client.ts";
import { ADOPT } from "../../../../shared/resources/annotations.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import { crdKind } from "../../../../shared/resources/crds.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { statefulSetKind } from "../../../../shared/resources/workloads.ts";
import type { Bundle } from "../../../../workers/agent/protocol/member-settings.ts";
import { onKubernetes } from "../../../../workers/hosts/kubernetes-hosts.ts";
import { membersAuthority } from "../../../../workers/hosts/pxc/members/authority.ts";
import { TLS_MARK } from "../../../../workers/hosts/pxc/members/mounted-files.ts";
import { bundleIn, chainOf } from "../../../../workers/hosts/pxc/tls/bundle.ts";
import { CERTIFICATE_NAME, certificateKind, issuerKind } from "../../../../workers/hosts/pxc/tls/cert-manager.ts";
import { issueAuthority, issueCertificate } from "../../../../workers/hosts/pxc/tls/issue.ts";
import { certificateRequest } from "../../../../workers/hosts/pxc/tls/request.ts";
import { tls } from "../../../../workers/hosts/pxc/tls/tls.ts";
import { readTls } from "../../../../workers/hosts/pxc/tls/tls-secret.ts";
import { accessTo } from "../../../../workers/hosts/task-input.ts";
import { WRITTEN } from "../../../../workers/platform/kubernetes/write-object.ts";
import { Run } from "../../../../workers/runtime/run.ts";
import { type Sandbox, startSandbox } from "../../../support/sandbox.ts";
import { until } from "../../../support/until.ts";

const DAY = 86_400_000;
const volumeSpec = { persistentVolumeClaim: { resources: { requests: { storage: "1Gi" } } } };
const pxc = { size: 3, image: "mariadb:10.11", volumeSpec };

let sandbox: Sandbox;

beforeAll(async () => {
  sandbox = await startSandbox();
});
afterEach(() => void vi.useRealTimers());
afterAll(() => sandbox?.stop());

/** There are no pods here: a cluster "runs" once its StatefulSet asks for some. */
async function createCluster(name: string, spec: object = {}, client = sandbox.kube) {
  await sandbox.create(pxcClusterKind, name, { pxc, ...spec });
  const { platform, hosts } = onKubernetes({ kube: client, agent: { name: "refloat" } });
  const services = { kube: client, platform, hosts, log: pino({ level: "silent" }), enqueue: async () => {} };
  const read = () => sandbox.get(pxcClusterKind, name);
  const secret = (ending: string) => sandbox.kube.get(secretKind, sandbox.id(`${name}-${ending}`));
  const turn = async () => tls.prepare?.(new Run(services, pxcClusterKind, await read()));
  return {
    read,
    secret,
    turn,
    ensure: async () => hosts.pxc.ensure(await read()),
    settle: () => until(async () => expect((await turn())?.pending).toEqual([])),
    bundle: async (ending: string) => bundleIn(await secret(ending)),
    inEffect: async () => readTls((await secret("ssl-in-effect")) ?? expect.unreachable()).state,
    async startMembers() {
      await sandbox.kube.create(secretKind, { metadata: sandbox.id(`${name}-secrets`) });
      await hosts.pxc.ensure(await read());
    },
  };
}

function supply(name: string, { ca, cert, key }: Bundle, annotations?: Record<string, string>) {
  const stringData = { "ca.crt": ca, "tls.crt": cert, "tls.key": key };
  return sandbox.kube.apply(secretKind, { metadata: { ...sandbox.id(name), annotations }, stringData });
}

test("self-signed certificates carry the cluster's names, rest, and are renewed under the same key of authority", async () => {
  const spec = {
    tls: { SANs: ["db.example.com", "10.1.2.3"], certValidityDuration: "720h", caValidityDuration: "2160h" },
  };
  const cluster = await createCluster("own", spec);
  expect((await cluster.turn())?.recheckMs).toBeCloseTo(20 * DAY, -6);
  await cluster.startMembers();
  const first = await cluster.bundle("ssl");
  const certificate = new X509Certificate(first.cert);
  for (const host of ["own-haproxy", `own-pxc-2.own-pxc.${sandbox.namespace}.svc`, "db.example.com"])
    expect(certificate.checkHost(host)).toBeDefined();
  expect(certificate.checkIP("10.1.2.3")).toBeDefined();
  const state = await cluster.inEffect();
  expect(state).toMatchObject({
    encrypted: true,
    bundles: { client: first, cluster: await cluster.bundle("ssl-internal") },
  });

  const versions = async () =>
    (await sandbox.kube.list(secretKind, { namespace: sandbox.namespace })).map(
      ({ metadata }) => metadata.resourceVersion,
    );
  const before = await versions();
  await cluster.turn();
  expect(await versions()).toEqual(before);
  await (await createCluster("guest", { sslSecretName: "own-ssl" })).turn();
  expect(await cluster.bundle("ssl")).toEqual(first);

  for (const [days, authorityRenewed] of [
    [21, false],
    [61, true],
  ] as const) {
    const last = await cluster.bundle("ssl");
    vi.useFakeTimers({ toFake: ["Date"], now: Date.parse(certificate.validFrom) + days * DAY });
    await cluster.settle();
    const { bundles, restartMark } = await cluster.inEffect();
    expect(bundles?.client.cert).not.toBe(last.cert);
    expect(bundles?.client.ca !== first.ca).toBe(authorityRenewed);
    expect(chainOf({ ca: first.ca, cert: bundles?.client.cert ?? "" })).toBeDefined();
    expect(restartMark).toBe(state.restartMark);
  }
});

test("the user's Secret wins and is never written, and a bad or expired one does not reach the members", async () => {
  const cluster = await createCluster("users", { sslSecretName: "users-mine" });
  const request = { ...certificateRequest(await cluster.read()), validityMs: 100 * DAY };
  const authority = await issueAuthority("the user's", 1000 * DAY, Date.now());
  const mine = await issueCertificate(authority, request, Date.now());
  const supplied = await supply("users-mine", mine);
  await cluster.turn();
  await cluster.startMembers();
  expect((await cluster.inEffect()).bundles?.client).toEqual(mine);

  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 90 * DAY });
  expect((await cluster.turn())?.notes).toEqual([expect.stringContaining("users-mine expires at")]);
  vi.setSystemTime(Date.now() + 11 * DAY);
  await expect(cluster.turn()).rejects.toThrow("users-mine is not used: it expired");
  vi.useRealTimers();
  expect(await cluster.secret("mine")).toEqual(supplied);

  const stranger = await issueAuthority("a stranger's", DAY, Date.now());
  for (const [change, fault] of [
    [{ key: stranger.key }, "tls.key is not the certificate's key"],
    [{ ca: stranger.cert }, "does not lead to a root in ca.crt"],
    [{ cert: "junk" }, "tls.crt holds no PEM certificate"],
  ] as const) {
    await supply("users-mine", { ...mine, ...change });
    await expect(cluster.turn()).rejects.toThrow(fault);
  }
  expect((await cluster.inEffect()).bundles?.client).toEqual(mine);
});

test("a cluster that runs without TLS gets it for clients at once, and between members only when stopped", async () => {
  const cluster = await createCluster("released");
  await cluster.startMembers();
  const annotations = { "refloat.dev/galera": '{"holders":3,"version":"10.11"}' };
  await sandbox.patch(statefulSetKind, "released-pxc", { metadata: { annotations } });
  await cluster.turn();
  expect(await cluster.inEffect()).toMatchObject({
    encrypted: false,
    bundles: { client: await cluster.bundle("ssl") },
  });
  expect((await sandbox.events(pxcClusterKind, "released")).map(({ reason }) => reason)).toEqual([
    "TrafficNotEncrypted",
  ]);

  await sandbox.kube.delete(statefulSetKind, sandbox.id("released-pxc"));
  await cluster.turn();
  expect((await cluster.inEffect()).encrypted).toBe(true);
});

test("members that have served keep their template until they can mount the Secret, which a fault does not delay", async () => {
  const apply: KubeClient["apply"] = (kind, object) =>
    kind.apiVersion === issuerKind.apiVersion
      ? Promise.reject(new Error("The webhook is down"))
      : sandbox.kube.apply(kind, object);
  const cluster = await createCluster("faulty", {}, { ...sandbox.kube, apply });
  await cluster.startMembers();
  const annotations = { "refloat.dev/galera": '{"holders":3,"version":"10.11"}' };
  await sandbox.patch(statefulSetKind, "faulty-pxc", { metadata: { annotations } });
  await expect(cluster.ensure()).rejects.toThrow("until Refloat has written Secret faulty-ssl-in-effect");
  await expect(cluster.turn()).rejects.toThrow("The webhook is down");
  expect(await cluster.inEffect()).toEqual({ encrypted: false });
  await cluster.ensure();
});

test("an adoption stops no member while a certificate is unusable", async () => {
  const cluster = await createCluster("theirs");
  await cluster.startMembers();
  await sandbox.patch(statefulSetKind, "theirs-pxc", { metadata: { annotations: { [WRITTEN]: null } } });
  await sandbox.patch(pxcClusterKind, "theirs", { metadata: { annotations: { [ADOPT]: "true" } } });
  const replicas = async () => (await sandbox.get(statefulSetKind, "theirs-pxc")).spec.replicas;
  const authority = await issueAuthority("theirs", 1000 * DAY, Date.now());
  const request = { ...certificateRequest(await cluster.read()), validityMs: DAY };
  await supply("theirs-ssl", await issueCertificate(authority, request, Date.now() - 2 * DAY));
  await expect(cluster.ensure()).rejects.toThrow("theirs-ssl is not used: it expired");
  expect(await replicas()).toBe(3);
  await supply("theirs-ssl", await issueCertificate(authority, request, Date.now()));
  await cluster.ensure();
  expect(await replicas()).toBe(0);
});

test("tasks are given the authority of what the members show: ours once all have it, or the one that Percona's use", async () => {
  const cluster = await createCluster("checked");
  await cluster.settle();
  await cluster.startMembers();
  const authority = async (...podMarks: (string | undefined)[]) => {
    const pods = podMarks.map((mark) => ({ pod: { metadata: { annotations: mark && { [TLS_MARK]: mark } } } }));
    const statefulSet = await sandbox.get(statefulSetKind, "checked-pxc");
    const ref = await membersAuthority(sandbox.kube, await cluster.read(), statefulSet, pods as never);
    return ref && sandbox.readSecret(ref);
  };
  const { ca } = await cluster.bundle("ssl");
  expect(accessTo(await cluster.ensure()).authority).toMatchObject({ secretName: "checked-ssl-in-effect" });
  expect([await authority("a", "b"), await authority("a", undefined)]).toEqual([ca, undefined]);

  await sandbox.patch(statefulSetKind, "checked-pxc", { metadata: { annotations: { [WRITTEN]: null } } });
  const internal = await issueAuthority("internal", DAY, Date.now());
  await sandbox.kube.delete(secretKind, sandbox.id("checked-ssl-internal"));
  expect(await authority(undefined)).toBe(ca);
  await supply("checked-ssl-internal", internal);
  expect(await authority(undefined)).toBe(internal.ca);
});

test("TLS is left out only with an unsafe flag", async () => {
  const cluster = await createCluster("plain", { allowUnsafeConfigurations: true });
  await cluster.turn();
  expect([await cluster.inEffect(), await cluster.secret("ssl")]).toEqual([{ encrypted: false }, undefined]);
  await sandbox.patch(pxcClusterKind, "plain", { spec: { allowUnsafeConfigurations: false, tls: { enabled: false } } });
  expect((await cluster.turn())?.warnings).toMatchObject([{ reason: "UnsafeTls" }]);
  expect((await cluster.inEffect()).encrypted).toBe(true);
  await sandbox.patch(pxcClusterKind, "plain", { spec: { unsafeFlags: { tls: true } } });
  await cluster.turn();
  expect(await cluster.inEffect()).toEqual({ encrypted: false });
});

/** Minimal CRDs in a group of this file's own, since every other test's clusters would otherwise wait for an issuer. */
async function withCertManagerKinds(): Promise<KubeClient> {
  const group = `cert-manager.${sandbox.namespace}.test`;
  const moved = <T extends Kind>(kind: T) =>
    kind.apiVersion === issuerKind.apiVersion ? { ...kind, apiVersion: `${group}/v1` } : kind;
  for (const { kind, plural } of [issuerKind, certificateKind]) {
    const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    const versions = [{ name: "v1", served: true, storage: true, schema }];
    const spec = { group, scope: "Namespaced", names: { kind, plural }, versions };
    await sandbox.kube.create(crdKind, { metadata: { name: `${plural}.${group}` }, spec });
    const served = { apiVersion: `${group}/v1`, kind, plural };
    await until(() => sandbox.kube.create(served, { metadata: sandbox.id("probe") }));
    await sandbox.kube.delete(served, sandbox.id("probe"));
  }
  const { kube } = sandbox;
  return {
    ...kube,
    get: (kind, id) => kube.get(moved(kind), id),
    list: (kind, options) => kube.list(moved(kind), options),
    apply: (kind, object) => kube.apply(moved(kind), object),
    patch: (kind, id, patch) => kube.patch(moved(kind), id, patch),
  };
}

test("cert-manager is asked where its kinds exist, and the members wait for what it issues", async () => {
  const issuerConf = { name: "company", kind: "ClusterIssuer" };
  const lonely = await createCluster("lonely", { tls: { issuerConf } });
  await expect(lonely.turn()).rejects.toThrow("cert-manager's CRDs are missing");
  expect(await lonely.secret("ssl-in-effect")).toBeUndefined();

  const kube = await withCertManagerKinds();
  const specs = async (kind: Kind) =>
    Object.fromEntries(
      (await kube.list(kind, { namespace: sandbox.namespace })).map((object) => [
        object.metadata.name,
        (object as { spec?: object }).spec,
      ]),
    );
  await (await createCluster("named", { tls: { issuerConf } }, kube)).turn();
  const cluster = await createCluster("managed", {}, kube);
  await cluster.turn();
  await cluster.startMembers();
  const status = { conditions: [{ type: "Ready", status: "False", message: "The issuer is busy" }] };
  await kube.patch(certificateKind, sandbox.id("managed-ssl"), { status });
  expect((await cluster.turn())?.pending?.[0]).toMatch(/Certificate managed-ssl yet: The issuer is busy/);
  expect(await cluster.secret("ssl-in-effect")).toBeUndefined();
  expect(await specs(issuerKind)).toEqual({
    "managed-pxc-ca-issuer": { selfSigned: {} },
    "managed-pxc-issuer": { ca: { secretName: "managed-ca-cert" } },
  });
  expect(await specs(certificateKind)).toMatchObject({
    "named-ssl-internal": { issuerRef: issuerConf },
    "managed-ca-cert": { isCA: true, secretName: "managed-ca-cert", issuerRef: { name: "managed-pxc-ca-issuer" } },
    "managed-ssl": { secretName: "managed-ssl", issuerRef: { name: "managed-pxc-issuer" } },
  });

  // The test stands in for cert-manager's controller.
  const authority = await issueAuthority("stand-in", 1000 * DAY, Date.now());
  for (const round of ["issue", "renewal"]) {
    for (const name of ["managed-ssl", "managed-ssl-internal"]) {
      const bundle = await issueCertificate(authority, certificateRequest(await cluster.read()), Date.now());
      await supply(name, bundle, { [CERTIFICATE_NAME]: name });
    }
    await cluster.settle();
    const bundles = { client: await cluster.bundle("ssl"), cluster: await cluster.bundle("ssl-internal") };
    expect(await cluster.inEffect(), round).toMatchObject({ encrypted: true, bundles });
  }
  await sandbox.patch(pxcClusterKind, "managed", { spec: { tls: { SANs: ["db.example.com"] } } });
  await cluster.turn();
  expect((await specs(certificateKind))["managed-ssl"]).toMatchObject({
    dnsNames: expect.arrayContaining(["db.example.com"]),
  });
});
