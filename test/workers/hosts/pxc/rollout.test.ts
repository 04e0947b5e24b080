import { describe, expect, test } from "vitest";
import { ACCEPT_IMAGE, IMAGE_TRIAL, taskImage } from "../../../../shared/database/image.ts";
import { OPERATION } from "../../../../shared/resources/annotations.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { StatefulSet } from "../../../../shared/resources/workloads.ts";
import { refuseSuccessor } from "../../../../workers/agent/engines/mysql/drill/start-image.ts";
import { NOT_ANSWERING } from "../../../../workers/agent/protocol/member-report.ts";
import type { Member, MemberRevision } from "../../../../workers/hosts/host.ts";
import type { MemberPod } from "../../../../workers/hosts/pxc/members/member-pods.ts";
import { nextImage, revisionOf, servedImage, stuckPods } from "../../../../workers/hosts/pxc/members/revision.ts";
import { planRollout, type Rollout } from "../../../../workers/hosts/pxc/rollout/plan-rollout.ts";
import { unsettledProxy } from "../../../../workers/hosts/pxc/rollout/rollout.ts";
import { trialObjects, trialStorage } from "../../../../workers/hosts/pxc/rollout/trial-objects.ts";

const NOW = 10_000_000;
type Sketch = Partial<Member & MemberRevision>;
const OLD: Sketch = { outdated: true };
const NEW: Sketch = { outdated: false };
const STARTING: Sketch = { ready: false, since: NOW - 1000 };

function plan(sketches: Sketch[], change: Partial<Rollout> = {}) {
  const members = sketches.map(({ outdated = false, busy = false, since = 0, ...member }, ordinal) => ({
    ...{ ordinal, name: `m${ordinal}`, host: "h", port: 1, ready: true, crashes: 0 },
    revision: { uid: "u", outdated, busy, since },
    ...member,
  }));
  return planRollout({ strategy: "SmartUpdate", members, wanted: 3, begun: true, now: NOW, ...change });
}

describe("a roll-out", () => {
  test.each<[Sketch[], string]>([
    [[OLD, OLD, OLD], "m2"],
    [[OLD, OLD, NEW], "m1"],
    [[OLD, NEW, OLD], "m2"],
    [[OLD, NEW, NEW], "m0"],
  ])("replaces the highest outdated member, and the writer last (%#)", (members, name) => {
    expect(plan(members)).toMatchObject({ next: "replace", member: { name } });
  });

  test.each<[string, Sketch[], Partial<Rollout>, boolean]>([
    ["m2 to be in sync", [OLD, OLD, STARTING], {}, true],
    ["m0 to be in sync", [STARTING, NEW, NEW], {}, true],
    ["m1 to be in sync", [OLD, { ...OLD, busy: true }, NEW], {}, true],
    ["m2 to be in sync", [OLD, OLD, { ready: false, busy: true, since: 0 }], {}, true],
    ["m0 to be in sync", [{ ...OLD, ready: false }, OLD, OLD], {}, false],
    ["m2 to stay ready", [OLD, OLD, { since: NOW - 1000 }], {}, true],
    ["Backup nightly", [OLD, OLD, NEW], { awaited: "Backup nightly" }, false],
    ["5 members", [OLD, OLD, OLD], { wanted: 5 }, false],
    ["you to delete", [OLD, OLD, NEW], { strategy: "OnDelete" }, false],
    ["Kubernetes", [OLD, OLD, OLD], { strategy: "RollingUpdate" }, true],
  ])("waits for %s (%#)", (what, members, change, holdsDatabase) => {
    expect(plan(members, change)).toEqual({ next: "wait", message: expect.stringContaining(what), holdsDatabase });
  });

  test.each<[string, Sketch]>([
    ["keeps crashing", { ...STARTING, crashes: 2 }],
    ["has not started for minutes", { ready: false, since: NOW - 301_000 }],
  ])("halts when a new member %s, and lets go of the database when that is the last", (_, member) => {
    expect(plan([OLD, OLD, member])).toEqual({ next: "halt", message: expect.stringMatching(/m2 did not.*m0, m1/) });
    expect(plan([member, NEW, NEW])).toEqual({ next: "done" });
  });
});

function clusterWith(image: string, working?: string, annotations: Record<string, string> = {}) {
  const status = { pxc: { image: working ?? image, version: working && "10.11.6-MariaDB" } };
  return { metadata: { namespace: "n", name: "db", annotations }, spec: { pxc: { image } }, status } as PxcCluster;
}
const setWith = (image: string, observedGeneration = 2) =>
  ({
    metadata: { generation: 2 },
    spec: { replicas: 2, template: { spec: { containers: [{ name: "pxc", image }] } } },
    status: { observedGeneration, updateRevision: "new" },
  }) as StatefulSet;
const podAt = (revision: string, change: Partial<MemberPod> = {}, state: object = { running: {} }) =>
  ({
    ready: true,
    pod: {
      metadata: { labels: { "controller-revision-hash": revision }, creationTimestamp: new Date(0).toISOString() },
      spec: {},
      status: { containerStatuses: [{ name: "pxc", state }] },
    },
    ...change,
  }) as MemberPod;
const passed = (image: string) => ({ [IMAGE_TRIAL]: JSON.stringify({ image, id: "0123abcd", passed: true }) });

describe("a new image", () => {
  test.each<[string, PxcCluster, string, string, string]>([
    ["is untried", clusterWith("b", "a"), "a", "a", "a"],
    ["has passed", clusterWith("b", "a", passed("b")), "a", "b", "a"],
    ["follows one that passed", clusterWith("c", "a", passed("b")), "b", "b", "a"],
    ["is taken back", clusterWith("a", "a", passed("b")), "b", "a", "a"],
    ["meets a restore", clusterWith("b", "a", { ...passed("b"), [OPERATION]: "Restore/r" }), "b", "a", "a"],
    ["is accepted", clusterWith("b", "a", { [ACCEPT_IMAGE]: "b" }), "a", "b", "b"],
    ["follows one that was accepted", clusterWith("c", "b", { [ACCEPT_IMAGE]: "b" }), "b", "b", "b"],
    ["mends a cluster that never served", clusterWith("b"), "a", "b", "b"],
  ])("that %s gives members and tasks the right image", (_, cluster, live, members, tasks) => {
    expect([nextImage(cluster, setWith(live)), taskImage(cluster)]).toEqual([members, tasks]);
  });

  test("counts as working only once every member serves with it", () => {
    const served = (set: StatefulSet, ...pods: MemberPod[]) => servedImage(clusterWith("b", "a"), set, pods);
    expect(served(setWith("b"), podAt("new"), podAt("new"))).toBe("b");
    expect(served(setWith("b"), podAt("old"), podAt("new"))).toBe("a");
    expect(served(setWith("b"), podAt("new"), podAt("new", { ready: false }))).toBe("a");
    expect(served(setWith("b"), podAt("new"))).toBe("a");
    expect(served(setWith("b", 1), podAt("new"), podAt("new"))).toBe("a");
  });

  test("is backed up for to the storage in use, and only started where there is none", () => {
    const cluster = clusterWith("b", "a");
    const storageOf = (backup: object) => trialStorage({ ...cluster, spec: { backup } }, undefined);
    const storages = { z: {}, y: {}, x: {} };
    const schedule = [{ storageName: "gone" }, { storageName: "y" }];
    expect(storageOf({ storages, schedule, pitr: { enabled: true, storageName: "z" } })).toBe("z");
    expect(storageOf({ storages, schedule, pitr: { storageName: "z" } })).toBe("y");
    expect([storageOf({ storages }), storageOf({})]).toEqual(["x", undefined]);

    const made = (storage?: string) =>
      trialObjects(cluster, { image: "b", id: "0123abcd" }, storage, []).map(({ kind, object }) => [
        kind.kind,
        Boolean(object.metadata.ownerReferences),
      ]);
    expect(made()).toEqual([["Drill", true]]);
    expect(made("x")).toEqual([
      ["Drill", true],
      ["Backup", false],
      ["Drill", true],
    ]);
  });

  test("is refused for another make of server or an older series", () => {
    expect(() => refuseSuccessor("10.11.6-MariaDB-log", "8.0.36-28.1")).toThrow("cannot open the data");
    expect(() => refuseSuccessor("10.11.6-MariaDB", "10.6.18-MariaDB")).toThrow("cannot open the data");
    expect(() => refuseSuccessor("10.6.18-MariaDB", "10.11.6-MariaDB")).not.toThrow();
    expect(() => refuseSuccessor("8.0.36-28.1", "8.0.35-27.1")).not.toThrow();
  });
});

test("outdated pods that are down are replaced at once, singly if they run, and never while they catch up", () => {
  const stuck = (...pods: MemberPod[]) => stuckPods(setWith("b"), pods, NOW).map((pod) => pods.indexOf(pod));
  const crashed = podAt("old", { ready: false }, { waiting: {} });
  const unready = () => podAt("old", { ready: false, report: { phase: "serving", uuid: "u", version: "v" } });
  const joining = podAt("old", { ready: false, report: { phase: "starting", doing: "joining" } });
  expect(stuck(podAt("old"), crashed, podAt("new"))).toEqual([1]);
  expect(stuck(podAt("old"), crashed, podAt("new", { ready: false }, { waiting: {} }))).toEqual([]);
  const waiting = { phase: "waiting", ticket: "t", position: { kind: "empty" } } as const;
  expect(stuck(crashed, podAt("new", { ready: false, report: waiting }))).toEqual([0]);
  expect(stuck(unready(), unready(), joining)).toEqual([1]);
  expect(stuck(unready(), podAt("old", { ready: false, stopping: true }))).toEqual([]);
});

test("a server or a hook that hangs is not busy, and its outdated pod is replaced unless its log is unknown", () => {
  const hung = podAt("old", { ready: false, report: { phase: "starting", doing: NOT_ANSWERING } });
  const recovering = podAt("old", { ready: false, report: { phase: "recovering" } });
  const pods = [hung, podAt("old", { ready: false, silent: true }), podAt("old", { ready: false }), recovering];
  expect(pods.map((pod) => revisionOf(setWith("b"), pod).busy)).toEqual([false, false, false, true]);
  expect(pods.map((pod) => stuckPods(setWith("b"), [pod], NOW).length)).toEqual([1, 1, 0, 0]);
});

test("a roll-out waits for a proxy's pods, unless none is ready", () => {
  const awaited = (ready: number) => unsettledProxy({ status: { haproxy: { ready, size: 2 } } } as PxcCluster);
  expect([0, 1, 2].map(awaited)).toEqual([undefined, "every haproxy pod to be ready", undefined]);
});
