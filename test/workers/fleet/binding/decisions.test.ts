import fc from "fast-check";
import { describe, expect, it } from "vitest";
import type { KubeClient, KubeObject } from "../../../../shared/kube/kube-client.ts";
import type { ResourceBinding, Work } from "../../../../shared/resources/fleet/resource-binding.ts";
import { withdrawObject } from "../../../../workers/fleet/binding/apply/member-object.ts";
import { planApply, refuseOlder } from "../../../../workers/fleet/binding/apply/plan-apply.ts";
import { isAllowed } from "../../../../workers/fleet/binding/kinds.ts";
import { earlierRuns } from "../../../../workers/fleet/binding/order/earlier-runs.ts";
import { orderImageChange } from "../../../../workers/fleet/binding/order/image-order.ts";
import { orderUpgrade } from "../../../../workers/fleet/binding/order/upgrade-order.ts";
import { afterRestore, type MoveFacts } from "../../../../workers/fleet/binding/seed/after-restore.ts";
import { chooseSource } from "../../../../workers/fleet/binding/seed/seeding.ts";
import { aggregate } from "../../../../workers/fleet/binding/status/aggregate.ts";
import { healthOf } from "../../../../workers/fleet/binding/status/health.ts";
import { statusChange } from "../../../../workers/fleet/binding/status/template-status.ts";
import { cleanManifest, type Manifest } from "../../../../workers/fleet/binding/works/manifest.ts";
import { orphansOf } from "../../../../workers/fleet/binding/works/orphans.ts";
import { withReplicas } from "../../../../workers/fleet/binding/works/replicas.ts";

const VERSIONS: Record<string, string> = {
  Deployment: "apps/v1",
  StatefulSet: "apps/v1",
  Job: "batch/v1",
  PerconaXtraDBCluster: "pxc.percona.com/v1",
  PostgresCluster: "postgres-operator.crunchydata.com/v1beta1",
  Upgrade: "refloat.dev/v1alpha1",
  Restore: "refloat.dev/v1alpha1",
};
const OWNER = { "resourcebinding.karmada.io/namespace": "shop", "resourcebinding.karmada.io/name": "x" };

const object = (kind: string, body: object = {}, metadata: object = {}) =>
  ({
    apiVersion: VERSIONS[kind] ?? "v1",
    kind,
    metadata: { namespace: "shop", name: "x", annotations: OWNER, ...metadata },
    ...body,
  }) as Manifest & KubeObject;

function work(member: string, kind: string, status?: object, annotations: object = {}, applied = "True") {
  return {
    metadata: { namespace: `karmada-es-${member}`, name: "x-1", generation: 1, annotations },
    spec: { workload: { manifests: [object(kind)] } },
    status: status && {
      conditions: [{ type: "Applied", status: applied, message: "No answer.", observedGeneration: 1 }],
      manifestStatuses: [{ identifier: { kind, namespace: "shop", name: "x" }, status, health: "Healthy" }],
    },
  } as unknown as Work;
}
const named = (...names: string[]) => names.map((name) => ({ name }));
const membersOf = (works: (Work | undefined)[]) => works.map((one) => one?.metadata.namespace.slice(-1));

describe("a manifest", () => {
  it("loses the status, the server's metadata and Refloat's own notes", () => {
    const annotations = {
      "refloat.dev/template": "true",
      "refloat.dev/keep-stopped": "R/x",
      "refloat.dev/drive": "true",
    };
    const metadata = { uid: "u", resourceVersion: "1", generation: 2, ownerReferences: [{}], annotations };
    expect(cleanManifest(object("ConfigMap", { status: {}, data: { a: "1" } }, metadata))).toEqual(
      object("ConfigMap", { data: { a: "1" } }, { labels: {}, annotations: { "refloat.dev/drive": "true" } }),
    );
  });

  it("of a database has no finalizer that deletes its data", () => {
    const harmless = ["percona.com/delete-pxc-pods-in-order", "example.com/audit"];
    const finalizers = ["delete-pxc-pvc", "percona.com/delete-pxc-pvc", "percona.com/delete-ssl", ...harmless];
    expect(cleanManifest(object("PerconaXtraDBCluster", {}, { finalizers })).metadata.finalizers).toEqual(harmless);
  });

  it.each([
    [
      "Service",
      { spec: { clusterIP: "10.0.0.1", clusterIPs: ["10.0.0.1"], type: "ClusterIP" } },
      { type: "ClusterIP" },
    ],
    ["Service", { spec: { clusterIP: "None", clusterIPs: ["None"] } }, { clusterIP: "None", clusterIPs: ["None"] }],
    [
      "Job",
      {
        spec: { selector: {}, template: { metadata: { labels: { "controller-uid": "u", "job-name": "x", a: "1" } } } },
      },
      { template: { metadata: { labels: { a: "1" } } } },
    ],
    ["Job", { spec: { selector: {}, manualSelector: true } }, { selector: {}, manualSelector: true }],
    ["ServiceAccount", { secrets: named("x-token-abcde", "own") }, named("own")],
  ])("of a %s loses only what the hub generated", (kind, body, left) => {
    const { spec, secrets } = cleanManifest(object(kind, body));
    expect(spec ?? secrets).toEqual(left);
  });

  it("of a Job shares every completion, and gives none to a member without pods", () => {
    const counts = fc.array(fc.nat(9), { minLength: 1 }).filter((all) => all.some(Boolean));
    const property = fc.property(fc.nat(500), counts, (completions, all) => {
      const targets = all.map((replicas, n) => ({ name: `m${n}`, replicas }));
      const specs = targets.map(
        ({ name }) => withReplicas(object("Job", { spec: { completions } }), name, targets).spec,
      );
      expect(specs.reduce((sum, spec) => sum + Number(spec?.completions), 0)).toBe(completions);
      expect(specs.filter((spec) => spec?.parallelism === 0 && spec.completions !== 0)).toEqual([]);
    });
    fc.assert(property, { seed: 1 });
  });
});

it("allows another project's kind only by its group", () => {
  const velero = { apiVersion: "velero.io/v1", kind: "Restore" };
  expect([object("Restore"), velero].map((one) => isAllowed(one, ["Restore"]))).toEqual([true, false]);
  expect([object("Restore"), velero].map((one) => isAllowed(one, ["Restore.velero.io"]))).toEqual([false, true]);
});

it.each([
  ["Deployment", { observedGeneration: 2, updatedReplicas: 2, availableReplicas: 2 }, "Healthy"],
  ["Deployment", { observedGeneration: 1, updatedReplicas: 2, availableReplicas: 2 }, "Unhealthy"],
  ["Deployment", { observedGeneration: 2, updatedReplicas: 2, availableReplicas: 1 }, "Unhealthy"],
  ["Job", { active: 1 }, "Unknown"],
  ["Job", { conditions: [{ type: "Failed", status: "True" }] }, "Unhealthy"],
  ["PerconaXtraDBCluster", { state: "initializing" }, "Unknown"],
  ["PerconaXtraDBCluster", { state: "error" }, "Unhealthy"],
  ["PostgresCluster", { instances: [{ replicas: 2, readyReplicas: 1 }] }, "Unhealthy"],
  ["Restore", { state: "Restoring" }, "Unknown"],
])("a %s with %o is %s", (kind, status, health) => {
  expect(healthOf(object(kind, { spec: { replicas: 2 }, status }, { generation: 2 }))).toBe(health);
});

it("takes neither Karmada's word for a failed restore's health, nor a report on an earlier manifest", () => {
  const changed = work("a", "Restore", { state: "Succeeded" });
  changed.metadata.generation = 2;
  expect(aggregate([work("b", "Restore", { state: "Failed" }), changed])).toMatchObject([
    { clusterName: "a", applied: false },
    { clusterName: "b", applied: true, health: "Unhealthy" },
  ]);
});

it("leaves the status of a template that the hub's own controllers run", () => {
  const members = [{ clusterName: "a", status: { replicas: 2 } }];
  const managedFields = [{ manager: "kube-controller-manager", subresource: "status" }];
  expect(statusChange(object("Deployment"), members, false)).toEqual({ replicas: 2 });
  expect(statusChange(object("Deployment", {}, { managedFields }), members, false)).toEqual({});
});

describe("in a member", () => {
  const applied = (manifest: Manifest) => planApply(manifest, undefined, false) as Manifest & KubeObject;

  it("a changed or deleted object is put right, but what the member added to it is no change", () => {
    const manifest = object("Deployment", { spec: { replicas: 2, containers: named("main") } });
    const live = (spec: object) => ({ ...applied(manifest), spec });
    expect(
      planApply(manifest, live({ replicas: 2, containers: named("proxy", "main"), paused: false }), true),
    ).toBeUndefined();
    expect(planApply(manifest, live({ replicas: 1, containers: named("main") }), true)).toBeDefined();
    expect(planApply(manifest, undefined, true)).toBeDefined();
  });

  it("an operation is never made a second time", () => {
    expect(planApply(object("Restore"), undefined, true)).toBeUndefined();
  });

  it("a database that a restore has paused is not started, and a change waits for the restore", () => {
    const manifest = object("PerconaXtraDBCluster", { spec: { pause: false } });
    const live = { ...applied(manifest), spec: { pause: true } };
    live.metadata.annotations = { ...live.metadata.annotations, "refloat.dev/operation": "Restore/r" };
    expect(planApply(manifest, live, true)).toBeUndefined();
    expect(() => planApply({ ...manifest, spec: { size: 3 } }, live, true)).toThrow(/waits for Restore\/r/);
  });

  it("PostgreSQL takes the template's version only once its data has it", () => {
    const manifest = object("PostgresCluster", { spec: { postgresVersion: 15, image: "new" } });
    const live = object("PostgresCluster", { spec: { postgresVersion: 14, image: "old" } });
    expect(planApply(manifest, live, true)?.spec).toEqual(live.spec);
    expect(planApply(manifest, { ...live, status: { postgresVersion: 15 } }, true)?.spec).toEqual(manifest.spec);
  });
});

describe("an upgrade of a, b and c", () => {
  const ended = (status: string) => ({ conditions: [{ type: "Succeeded", status, message: "So it went." }] });
  const [good, bad] = [ended("True"), ended("False")];
  it.each([
    ["starts with a", [], ["b", "c"], "Upgrading"],
    ["waits for a Work that has not been applied", [work("a", "Upgrade")], ["b", "c"], "Upgrading"],
    ["waits for a member that does not answer", [work("a", "Upgrade", {}, {}, "Unknown")], ["b", "c"], "Upgrading"],
    [
      "goes on past one that succeeded and then fell silent",
      [work("a", "Upgrade", good, {}, "Unknown")],
      ["c"],
      "Upgrading",
    ],
    ["starts no earlier target beside one under way", [work("c", "Upgrade", {})], ["a", "b"], "Upgrading"],
    ["halts at a failure", [work("a", "Upgrade", good), work("b", "Upgrade", bad)], ["c"], "UpgradeHalted"],
    ["goes on without a failed member that is no target", [work("z", "Upgrade", bad)], ["b", "c"], "Upgrading"],
    ["ends", ["a", "b", "c"].map((member) => work(member, "Upgrade", good)), [], "UpgradeSucceeded"],
  ])("%s", (_, works, held, reason) => {
    const order = orderUpgrade(named("a", "b", "c"), works, new Map());
    expect([[...order.held.keys()], order.conditions[0]?.reason]).toEqual([held, reason]);
  });
});

describe("a new image for a, b and c", () => {
  const cluster = (image: string) => object("PerconaXtraDBCluster", { spec: { pxc: { image } } });
  const member = (name: string, given = "old", state = "ready", running = given) => ({
    ...work(name, "PerconaXtraDBCluster", { state, pxc: { image: running } }),
    spec: { workload: { manifests: [cluster(given)] } },
  });
  it.each([
    ["goes to a first", [member("a"), member("b")], ["b", "c"], "Upgrading"],
    [
      "waits while a is still ready on the old one",
      [member("a", "new", "ready", "old"), member("b")],
      ["b", "c"],
      "Upgrading",
    ],
    ["goes on once a is ready on it", [member("a", "new"), member("b")], ["c"], "Upgrading"],
    ["halts if a refuses it", [member("a", "new", "error", "old"), member("b")], ["b", "c"], "UpgradeHalted"],
    ["goes first to a member that it may mend", [member("a"), member("b", "bad", "error")], ["a", "c"], "Upgrading"],
    [
      "halts though b is in error too",
      [member("a", "new", "error"), member("b", "old", "error")],
      ["b", "c"],
      "UpgradeHalted",
    ],
    [
      "is taken back from a member that refused it",
      [member("a", "bad", "error", "new"), member("b", "new", "error")],
      ["c"],
      "UpgradeHalted",
    ],
    ["holds nothing back at the last", [member("a", "new"), member("b", "new")], [], "Upgrading"],
  ])("%s", (_, works, held, reason) => {
    const order = orderImageChange(cluster("new"), named("a", "b", "c"), [...works, member("c")]);
    expect([[...order.held.keys()], order.conditions[0]?.reason]).toEqual([held, reason]);
  });

  it.each([
    ["Unknown", "error", ["b"], "UpgradeHalted"],
    ["Unknown", "ready", [], "UpgradeSucceeded"],
    ["True", "error", [], "UpgradeSucceeded"],
    [undefined, "error", [], undefined],
  ] as const)(
    "after %s, with its last member %s, holds back the new targets %o as %s",
    (status, state, held, reason) => {
      const order = orderImageChange(
        cluster("new"),
        named("a", "b"),
        [member("a", "new", state)],
        status && { status },
      );
      expect([[...order.held.keys()], order.conditions[0]?.reason]).toEqual([held, reason]);
    },
  );
});

it("takes no earlier run for that of an operation whose template was edited or made again", () => {
  const ended = { conditions: [{ type: "Succeeded", status: "True" }] };
  const works = [work("a", "Upgrade", ended, { "refloat.dev/template-uid": "one" })];
  expect(earlierRuns(object("Upgrade"), "one", works).size).toBe(0);
  expect(earlierRuns(object("Upgrade", { spec: { toPostgresVersion: 16 } }), "one", works).size).toBe(1);
  const { held, conditions } = orderUpgrade(named("a", "b"), works, earlierRuns(object("Upgrade"), "two", works));
  expect([[...held.keys()], conditions[0]?.reason]).toEqual([["b"], "UpgradeHalted"]);
});

it("seeds no database that the member had before its Work", () => {
  const live = object("PerconaXtraDBCluster", {}, { creationTimestamp: "2026-03-01T12:00:00Z" });
  expect(() => refuseOlder(live, "2026-03-01T12:00:01Z")).toThrow(/seeding would replace/);
  expect(() => refuseOlder(live, "2026-03-01T12:00:00Z")).not.toThrow();
});

it("withdraws no claim, and a StatefulSet only once it retains its claims", async () => {
  const calls = async (live: Manifest & KubeObject) => {
    const made: string[] = [];
    const member = {
      findKind: async () => ({ namespaced: true }),
      get: async () => live,
      patch: async (_: unknown, __: unknown, patch: object) => made.push(JSON.stringify(patch)),
      delete: async () => made.push("delete"),
    };
    await withdrawObject(member as unknown as KubeClient, live);
    return made;
  };
  const set = (whenDeleted: string, observedGeneration: number) =>
    object(
      "StatefulSet",
      { spec: { persistentVolumeClaimRetentionPolicy: { whenDeleted } }, status: { observedGeneration } },
      { generation: 2 },
    );
  expect(await calls(object("PersistentVolumeClaim"))).toEqual([]);
  expect(await calls(set("Delete", 2))).toEqual([expect.stringContaining("Retain")]);
  expect(await calls(set("Retain", 1))).toEqual([]);
  expect(await calls(set("Retain", 2))).toEqual(["delete"]);
});

describe("a database's Work", () => {
  const database = (member: string, annotations = {}) => work(member, "PerconaXtraDBCluster", {}, annotations);
  const seeding = (state: object = {}) => ({
    "refloat.dev/seeding": JSON.stringify({ from: "a", uid: "u", ...state }),
  });
  const orphans = (spec: object, works: Work[], seed = "true") => {
    const bound = { metadata: { annotations: { "refloat.dev/seed": seed } }, spec } as unknown as ResourceBinding;
    return membersOf(orphansOf(bound, { live: works, ofTemplate: works }, undefined));
  };

  it("stays in the old member until the new one has been seeded", () => {
    const clusters = named("b");
    expect(orphans({ clusters: [] }, [database("a")])).toEqual([]);
    expect(orphans({ clusters }, [database("a")])).toEqual([]);
    expect(orphans({ clusters }, [database("a"), database("b", seeding())], "false")).toEqual([]);
    expect(orphans({ clusters }, [database("a"), database("b", seeding({ done: "Yes." }))])).toEqual(["a"]);
    expect(orphans({ clusters }, [database("a")], "false")).toEqual(["a"]);
  });

  it("goes from a member that is given up before it has the data", () => {
    expect(orphans({ clusters: named("c") }, [database("a"), database("b", seeding())])).toEqual(["b"]);
  });

  it("stays during a graceful eviction", () => {
    const gracefulEvictionTasks = [{ fromCluster: "a" }, { fromCluster: "b", purgeMode: "Directly" }];
    expect(orphans({ gracefulEvictionTasks }, [database("a"), database("b")], "false")).toEqual(["b"]);
  });

  it("is the source only if it has the data, and a leaving one before one that stays", () => {
    const sourceOf = (works: Work[], ...targets: string[]) => membersOf([chooseSource(works, targets)])[0];
    expect(sourceOf([database("a"), database("b")], "b", "a", "c")).toBe("b");
    expect(sourceOf([database("a"), database("b")], "a", "c")).toBe("b");
    expect(sourceOf([database("a"), database("b"), database("c", seeding())], "c", "d")).toBe("b");
    expect(sourceOf([database("a", { "refloat.dev/move": "moved" }), database("b", seeding())], "c")).toBeUndefined();
  });
});

describe("once a move's restore has succeeded", () => {
  const now = 1_000_000;
  const step = (
    source: MoveFacts["source"],
    seeding: object,
    archive: object = {},
    { silentSince = 0, approved = false } = {},
  ) =>
    afterRestore({
      seeding: { from: "a", uid: "u", restore: { name: "r", round: 1, mark: "then" }, ...seeding },
      source,
      silentSince,
      approved,
      archive: { mark: "then", completeUntil: now, silenceMs: 120_000, ...archive },
      restoredAt: now - 1000,
      now,
    });
  const stopped = { stopping: true, drain: "this stop" };

  it("the old member is stopped, unless it serves and its archive lags", () => {
    expect(step("serving", {})).toMatchObject({ next: "wait", note: { stopping: true } });
    expect(step("serving", {}, { completeUntil: now - 2000 })).toMatchObject({ next: "wait", note: undefined });
    expect(step("idle", {}, { completeUntil: 0 })).toMatchObject({ note: { stopping: true } });
  });

  it("it ends only once the old member's last commit is in the archive, and that has not grown", () => {
    expect(step("paused", stopped, { completeUntil: 0 })).toMatchObject({
      message: expect.stringContaining("accept-loss to a"),
    });
    expect(step("paused", stopped, { drained: "an earlier stop" }).next).toBe("wait");
    expect(step("paused", stopped, { drained: "this stop", mark: "later" }).next).toBe("restore");
    expect(step("paused", stopped, { drained: "this stop" }).next).toBe("finish");
    expect(step("serving", stopped, { drained: "this stop" }).next).toBe("wait");
    expect(step("paused", stopped, {}, { approved: true }).next).toBe("finish");
  });

  it("a member that does not answer is given up only by a person, and once its archive is silent", () => {
    const approved = true;
    expect(step("silent", {}, { completeUntil: 0 }).next).toBe("wait");
    expect(step("silent", stopped, {}, { approved }).next).toBe("wait");
    expect(step("silent", {}, { completeUntil: 0 }, { approved, silentSince: now - 1000 }).next).toBe("wait");
    expect(step("silent", {}, { completeUntil: now - 120_000, mark: "later" }, { approved }).next).toBe("restore");
    expect(step("silent", {}, { completeUntil: now - 120_000 }, { approved }).next).toBe("finish");
  });
});
