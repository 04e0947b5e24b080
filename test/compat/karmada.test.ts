import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { parse } from "yaml";
import { poll } from "../../infra/stack/poll.ts";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import { crdKind, customResourceDefinitions } from "../../shared/resources/crds.ts";
import {
  FULLY_APPLIED,
  resourceBindingKind,
  type TargetCluster,
  workKind,
} from "../../shared/resources/fleet/resource-binding.ts";
import { workName } from "../../workers/fleet/binding/names.ts";
import { manifestOf } from "../../workers/fleet/binding/works/manifest.ts";
import {
  bind,
  bindingRunner,
  conditionOf,
  configMapKind,
  DEPLOYMENT_SPEC,
  deploymentKind,
  JOB_SPEC,
  jobKind,
  registerMember,
  reportOn,
  worksOf,
} from "../support/bindings.ts";
import { type Sandbox, startSandbox } from "../support/sandbox.ts";
import { CRD_SETS } from "./crd-sets.ts";
import { upstreamDocuments } from "./upstream.ts";

interface Vectors {
  names: { kind: string; namespace: string; name: string; work: string }[];
  works: {
    name: string;
    template: { kind: "Deployment" | "Job" | "ConfigMap" };
    clusters: TargetCluster[];
    requiredBy?: { name: string; clusters: TargetCluster[] }[];
    existingWorks?: string[];
    works: Record<string, object>;
  }[];
  fullyApplied: { clusters: string[]; applied: Record<string, string | null>; expect: string }[];
}

const crdsOf = (set: (typeof CRD_SETS)[number]) =>
  set === "Refloat's CRDs"
    ? customResourceDefinitions(resourceBindingKind.kind)
    : upstreamDocuments(["karmada"], set).flatMap(({ object }) =>
        object.spec.group === "work.karmada.io" ? object : [],
      );
const sets = CRD_SETS.map((set) => ({ set, crds: crdsOf(set) }));
const vectors: Vectors = parse(readFileSync(join(process.env.REFLOAT_UPSTREAM ?? "", "karmada/vectors.yaml"), "utf8"));

const KINDS = { Deployment: deploymentKind, Job: jobKind, ConfigMap: configMapKind };
const SPECS = { Deployment: DEPLOYMENT_SPEC, Job: JOB_SPEC, ConfigMap: undefined };
const KEPT = {
  "Refloat's CRDs": ["preserveResourcesOnDeletion", "unknown"],
  crds: [],
  "crds-latest": ["preserveResourcesOnDeletion"],
};

it.each(vectors.names)("names the Work of $kind $namespace/$name as Karmada does", (vector) => {
  expect(workName(vector)).toBe(vector.work);
});

describe.each(sets)("under $set", ({ set, crds }) => {
  let hub: Sandbox;
  let run: ReturnType<typeof bindingRunner>;
  let count = 0;
  const member = (name: string) => `${hub.namespace}-${name}`;
  const inHub = (targets: TargetCluster[]) => targets.map((target) => ({ ...target, name: member(target.name) }));

  /** Each set keeps other fields of this spec, which shows when the API server has changed over. */
  async function install(definitions: typeof crds, kept: string[]) {
    for (const crd of definitions) await hub.kube.apply(crdKind, crd);
    const probed = { preserveResourcesOnDeletion: true, unknown: 1 };
    const spec = { resource: { apiVersion: "v1", kind: "x", name: "x" }, ...probed };
    for (const kind of [resourceBindingKind, workKind] as Kind<KubeObject & { spec?: object }>[]) {
      await poll(`the API server to change over ${kind.plural}`, async () => {
        const stored = await hub.create(kind, "probe", spec);
        await hub.kube.delete(kind, stored.metadata);
        return Object.keys(probed).every((field) => field in (stored.spec ?? {}) === kept.includes(field));
      });
    }
  }

  beforeAll(async () => {
    hub = await startSandbox();
    run = bindingRunner(hub);
    for (const name of ["a", "b", "c"]) await registerMember(hub, name);
    await install(crds, KEPT[set]);
  });
  afterAll(async () => {
    await install(crdsOf("Refloat's CRDs"), KEPT["Refloat's CRDs"]);
    await hub.stop();
  });

  it.each(vectors.works)(
    "$name",
    async ({ template: { kind, ...fields }, clusters, requiredBy, existingWorks, works }) => {
      const name = `template-${count++}`;
      await hub.kube.create(KINDS[kind], {
        metadata: hub.id(name),
        spec: SPECS[kind] && { ...SPECS[kind], ...fields },
      });
      await bind(hub, KINDS[kind], name, { clusters: inHub((existingWorks ?? []).map((one) => ({ name: one }))) });
      await run(name);
      expect(Object.keys(await worksOf(hub, name))).toEqual((existingWorks ?? []).map(member));

      const others = requiredBy?.map((other) => ({ ...other, clusters: inHub(other.clusters) }));
      await hub.patch(resourceBindingKind, name, { spec: { clusters: inHub(clusters), requiredBy: others } });
      await run(name);
      const written = Object.entries(await worksOf(hub, name));
      expect(written.map(([where, work]) => [where, manifestOf(work)?.spec ?? {}])).toMatchObject(
        Object.entries(works).map(([where, spec]) => [member(where), spec]),
      );
      expect(await run(name)).toBe(0);
    },
  );

  it.each(vectors.fullyApplied)("FullyApplied is $expect with $applied", async (vector) => {
    const name = `template-${count++}`;
    await hub.kube.create(configMapKind, { metadata: hub.id(name) });
    await bind(hub, configMapKind, name, { clusters: inHub(vector.clusters.map((one) => ({ name: one }))) });
    await run(name);
    for (const [where, work] of Object.entries(await worksOf(hub, name))) {
      const applied = vector.applied[where.slice(-1)];
      if (applied) await reportOn(hub, work, applied, { seen: where });
    }
    await run(name);

    const bound = await hub.get(resourceBindingKind, name);
    const reason = vector.expect === "True" ? "FullyAppliedSuccess" : "FullyAppliedFailed";
    expect(conditionOf(bound, FULLY_APPLIED)).toMatchObject({ status: vector.expect, reason });
    expect(bound.status?.aggregatedStatus ?? []).toEqual(
      Object.entries(vector.applied).map(([where, applied]) => ({
        clusterName: member(where),
        applied: applied === "True",
        appliedMessage: applied && applied !== "True" ? `It is ${applied}.` : undefined,
        status: applied === "True" ? { seen: member(where) } : undefined,
        health: set === "crds" ? undefined : applied === "True" ? "Healthy" : "Unknown",
      })),
    );
    expect(await run(name)).toBe(0);
  });

  it("serves a binding that was written as v1alpha1", async () => {
    const older = { ...resourceBindingKind, apiVersion: "work.karmada.io/v1alpha1" };
    await hub.create(deploymentKind, "older", DEPLOYMENT_SPEC);
    const resource = { apiVersion: "apps/v1", kind: "Deployment", name: "older", replicas: 2 };
    await hub.create(older, "older", { resource, clusters: inHub([{ name: "a", replicas: 2 }]) });
    await run("older");
    const [work] = Object.values(await worksOf(hub, "older"));
    expect(work && manifestOf(work)?.spec?.replicas).toBe(2);
    const bound = await hub.get(older, "older");
    expect(bound.status?.aggregatedStatus).toMatchObject([{ clusterName: member("a") }]);
    // Upstream's CRDs keep that field only through Karmada's conversion webhook.
    expect(bound.spec?.resource.replicas).toBe(set === "Refloat's CRDs" ? 2 : undefined);
  });
});
