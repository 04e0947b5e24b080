import { afterAll, beforeAll, expect, test } from "vitest";
import { applyCrds } from "../../../../infra/stack/servers.ts";
import { leaseKind, leaseTime, namespaceKind, secretKind } from "../../../../shared/resources/core.ts";
import { FULLY_APPLIED, resourceBindingKind, workKind } from "../../../../shared/resources/fleet/resource-binding.ts";
import { bindingKey, workName } from "../../../../workers/fleet/binding/names.ts";
import { manifestOf } from "../../../../workers/fleet/binding/works/manifest.ts";
import {
  bind,
  bindingRunner,
  clustersNamed,
  conditionOf,
  configMapKind,
  DEPLOYMENT_SPEC,
  deploymentKind,
  JOB_SPEC,
  jobKind,
  registerMember,
  reportOn,
  worksOf,
} from "../../../support/bindings.ts";
import { type Sandbox, startSandbox } from "../../../support/sandbox.ts";

let hub: Sandbox;
let run: ReturnType<typeof bindingRunner>;
let a: string;
let b: string;

const appliedOf = async (name: string) => conditionOf(await hub.get(resourceBindingKind, name), FULLY_APPLIED);
const reasonsOf = async (name: string) => (await hub.events(resourceBindingKind, name)).map(({ reason }) => reason);

async function reportAll(name: string, ...statuses: object[]) {
  for (const [place, work] of Object.values(await worksOf(hub, name)).entries())
    await reportOn(hub, work, "True", statuses[place]);
  await run(name);
}

beforeAll(async () => {
  hub = await startSandbox();
  await applyCrds(hub.kube, undefined, [resourceBindingKind.kind]);
  run = bindingRunner(hub);
  a = await registerMember(hub, "a");
  b = await registerMember(hub, "b");
});
afterAll(() => hub?.stop());

test("a Deployment's Works carry Karmada's marks, follow the template, sum into it, and go with the binding", async () => {
  const { namespace } = hub;
  await hub.create(deploymentKind, "web", DEPLOYMENT_SPEC, { labels: { team: "shop" } });
  await bind(hub, deploymentKind, "web", { clusters: clustersNamed(b, a) });
  await run("web");
  const name = workName({ kind: "Deployment", namespace, name: "web" });
  const labels = { "resourcebinding.karmada.io/key": bindingKey(hub.id("web")) };
  const annotations = { "resourcebinding.karmada.io/namespace": namespace, "resourcebinding.karmada.io/name": "web" };
  const work = await hub.kube.get(workKind, { namespace: `karmada-es-${a}`, name });
  expect(work?.metadata).toMatchObject({ labels, annotations, finalizers: ["karmada.io/execution-controller"] });
  expect(work && manifestOf(work)).toEqual({
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: {
      ...hub.id("web"),
      labels: { team: "shop", ...labels, "work.karmada.io/namespace": `karmada-es-${a}`, "work.karmada.io/name": name },
      annotations,
    },
    spec: expect.objectContaining({ replicas: 1 }),
  });

  await hub.patch(deploymentKind, "web", { spec: { replicas: 3 } });
  await run("web");
  expect(Object.values(await worksOf(hub, "web")).map((one) => manifestOf(one)?.spec?.replicas)).toEqual([3, 3]);
  await reportAll("web", { replicas: 3, readyReplicas: 3 }, { replicas: 3, readyReplicas: 1 });
  expect((await hub.get(deploymentKind, "web")).status).toEqual({
    observedGeneration: 2,
    replicas: 6,
    readyReplicas: 4,
  });
  expect(await reasonsOf("web")).toEqual(["SyncWorkSucceed", "SyncWorkSucceed", "AggregateStatusSucceed"]);
  expect(await run("web")).toBe(0);

  await hub.kube.delete(resourceBindingKind, hub.id("web"));
  await run("web");
  expect(await worksOf(hub, "web")).toEqual({});
  expect(await hub.kube.get(resourceBindingKind, hub.id("web"))).toBeUndefined();
});

test.each(["Complete", "Failed"])("a Job ends as %s only once it has ended in every member", async (type) => {
  const name = type.toLowerCase();
  await hub.create(jobKind, name, JOB_SPEC);
  await bind(hub, jobKind, name, { clusters: clustersNamed(a, b) });
  await run(name);
  const at = "2026-03-01T12:00:00Z";
  const ended = (how: string) => ({
    startTime: at,
    ...(how === "Complete" ? { succeeded: 1, completionTime: at } : { failed: 1 }),
    conditions: [{ type: how, status: "True", lastTransitionTime: at }],
  });
  await reportAll(name, ended("Complete"), { startTime: at, active: 1 });
  expect((await hub.get(jobKind, name)).status).toEqual({ startTime: at, succeeded: 1, active: 1 });
  await reportAll(name, ended("Complete"), ended(type));
  expect((await hub.get(jobKind, name)).status).toMatchObject({ conditions: [{}, { type, status: "True" }] });
  expect(await run(name)).toBe(0);
});

test("a member that is not registered, or whose Work is another binding's, is named and holds up no other", async () => {
  await hub.kube.create(configMapKind, { metadata: hub.id("shared") });
  await bind(hub, configMapKind, "shared", { clusters: clustersNamed(a) });
  await bind(hub, configMapKind, "shared", { clusters: clustersNamed("nowhere", "No/Name", a, b) }, "rival");
  await run("shared");
  await run("rival");
  expect(Object.keys(await worksOf(hub, "rival"))).toEqual([b]);
  expect((await appliedOf("rival"))?.message).toMatch(
    /nowhere: The hub has no namespace karmada-es-nowhere.*No member can be named.*is not this binding's/,
  );
  await run("rival");
  expect((await reasonsOf("rival")).filter((reason) => reason === "SyncWorkFailed")).toHaveLength(3);

  await hub.kube.delete(resourceBindingKind, hub.id("rival"));
  await run("rival");
  expect(Object.keys(await worksOf(hub, "shared"))).toEqual([a]);
});

test("two bindings whose keys are the same leave each other's Works alone", async () => {
  const twin = { namespace: `${hub.namespace}-x`, name: "y" };
  expect(bindingKey(twin)).toBe(bindingKey(hub.id("x-y")));
  await hub.kube.create(namespaceKind, { metadata: { name: twin.namespace } });
  const other = { ...hub, ...twin, id: (name: string) => ({ ...twin, name }) };
  await hub.kube.create(configMapKind, { metadata: twin });
  const resource = { apiVersion: "v1", kind: "ConfigMap", name: "y" };
  await hub.kube.create(resourceBindingKind, { metadata: twin, spec: { resource, clusters: clustersNamed(a) } });
  await bindingRunner(other)("y");

  await hub.kube.create(configMapKind, { metadata: hub.id("x-y") });
  await bind(hub, configMapKind, "x-y", { clusters: clustersNamed(b) });
  await run("x-y");
  expect(Object.keys(await worksOf(other, "y"))).toEqual([a]);
  expect(Object.keys(await worksOf(hub, "x-y"))).toEqual([b]);
});

test.each([
  [{ kind: "ConfigMap", name: "absent" }, /does not exist in namespace/],
  [{ kind: "Secret", name: "s3-credentials", namespace: "default" }, /reaches only its own namespace/],
  [{ kind: "Namespace", name: "default" }, /belongs to no namespace/],
  [{ kind: "Nothing", name: "x" }, /serves no Nothing/],
  [{ apiVersion: "v1/namespaces/default/secrets", kind: "Secret", name: "x" }, /serves no Secret/],
])("a binding that is changed to name %o says why it cannot, and deletes nothing", async (resource, why) => {
  const name = `bad-${why.source.length}`;
  await hub.kube.create(configMapKind, { metadata: hub.id(name) });
  await bind(hub, configMapKind, name, { clusters: clustersNamed(a) });
  await run(name);
  const before = await worksOf(hub, name);
  await hub.patch(resourceBindingKind, name, { spec: { resource } });
  await run(name);
  expect(await appliedOf(name)).toMatchObject({ status: "False", message: expect.stringMatching(why) });
  expect(await worksOf(hub, name)).toEqual(before);
  expect(await run(name)).toBe(0);
});

test("where Refloat applies the Works, a kind that is not allowed gets none", async () => {
  await bind(hub, secretKind, "s3-credentials", { clusters: clustersNamed(a) });
  await bindingRunner(hub, { REFLOAT_APPLY_KINDS: "ConfigMap" })("s3-credentials");
  expect((await appliedOf("s3-credentials"))?.message).toMatch(/Add it to REFLOAT_APPLY_KINDS/);
  expect(await worksOf(hub, "s3-credentials")).toEqual({});
});

test("a member that is still being seeded counts as neither healthy nor fully applied", async () => {
  await hub.kube.create(configMapKind, { metadata: hub.id("unseeded") });
  await bind(hub, configMapKind, "unseeded", { clusters: clustersNamed(a) });
  await run("unseeded");
  const annotations = { "refloat.dev/seeding": JSON.stringify({ from: b, uid: "u" }) };
  for (const { metadata } of Object.values(await worksOf(hub, "unseeded")))
    await hub.kube.patch(workKind, metadata, { metadata: { annotations } });
  await reportAll("unseeded");
  expect(await appliedOf("unseeded")).toMatchObject({ status: "False", message: `Without its data yet in ${a}.` });
  expect((await hub.get(resourceBindingKind, "unseeded")).status?.aggregatedStatus).toMatchObject([
    { applied: true, health: "Unknown" },
  ]);
});

test("a Work learns that its object is to be preserved, even in the edit that removes its member", async () => {
  await hub.kube.create(configMapKind, { metadata: hub.id("kept") });
  await bind(hub, configMapKind, "kept", { clusters: clustersNamed(a) });
  await run("kept");
  await hub.patch(resourceBindingKind, "kept", { spec: { clusters: [], preserveResourcesOnDeletion: true } });
  await run("kept");
  const id = { namespace: `karmada-es-${a}`, name: workName({ kind: "ConfigMap", ...hub.id("kept") }) };
  expect(await hub.kube.get(workKind, id)).toMatchObject({
    metadata: { deletionTimestamp: expect.any(String) },
    spec: { preserveResourcesOnDeletion: true },
  });
});

test("a binding is left unwritten while Karmada's Lease is fresh", async () => {
  const renew = (at: number) =>
    hub.kube.apply(leaseKind, { metadata: hub.id("karmada"), spec: { renewTime: leaseTime(new Date(at)) } });
  const runBeside = () => bindingRunner(hub, { REFLOAT_KARMADA_LEASE: `${hub.namespace}/karmada` })("theirs");
  await hub.kube.create(configMapKind, { metadata: hub.id("theirs") });
  const created = await bind(hub, configMapKind, "theirs", { clusters: clustersNamed(a) });
  await renew(Date.now());
  await runBeside();
  expect(await hub.get(resourceBindingKind, "theirs")).toEqual(created);
  expect(await worksOf(hub, "theirs")).toEqual({});
  expect(await reasonsOf("theirs")).toEqual(["LeftToKarmada"]);

  await renew(Date.now() - 61_000);
  await runBeside();
  expect(Object.keys(await worksOf(hub, "theirs"))).toEqual([a]);
});
