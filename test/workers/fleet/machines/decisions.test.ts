import { describe, expect, test } from "vitest";
import { AVOID } from "../../../../shared/database/avoided.ts";
import { readPxc } from "../../../../shared/database/readers/pxc.ts";
import {
  type CapiCluster,
  CLUSTER_NAME_LABEL,
  GUARD_DATABASES,
  type HealthCheck,
  type Machine,
  type Node,
} from "../../../../shared/resources/fleet/cluster-api.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { parseDuration } from "../../../../shared/time/duration.ts";
import { assess, casesOf, nextDeadline } from "../../../../workers/fleet/machines/assess.ts";
import type { Placed } from "../../../../workers/fleet/machines/databases.ts";
import { decideHolds } from "../../../../workers/fleet/machines/decide-holds.ts";
import { judge } from "../../../../workers/fleet/machines/judge.ts";
import { readRules } from "../../../../workers/fleet/machines/rules.ts";
import { chooseAvoided } from "../../../../workers/fleet/machines/steer-databases.ts";
import type { Member } from "../../../../workers/hosts/host.ts";
import { chooseMember } from "../../../../workers/operations/backup/copy-database.ts";
import { notReadyAfter } from "../../../support/machines.ts";

const T0 = Date.parse("2026-03-01T12:00:00Z");
const MINUTE = 60_000;
const at = (ms: number) => new Date(T0 + ms).toISOString();

const object = <T>(name: string, rest: object = {}, metadata: object = {}) =>
  ({
    apiVersion: "cluster.x-k8s.io/v1alpha4",
    metadata: { name, namespace: "ns", creationTimestamp: at(0), labels: { pool: "a" }, ...metadata },
    ...rest,
  }) as T;

function rulesOf(spec: object = {}, metadata: object = {}) {
  const base = {
    clusterName: "prod",
    selector: { matchLabels: { pool: "a" } },
    unhealthyConditions: notReadyAfter("5m"),
  };
  return readRules(object<HealthCheck>("check", { spec: { ...base, ...spec } }, metadata));
}

const condition = (type: string, status: string, since = 0) => ({ type, status, lastTransitionTime: at(since) });
const machine = (name: string, status: object = {}, metadata?: object) =>
  object<Machine>(name, { status: { nodeRef: { name }, ...status } }, metadata);
const ready = [condition("ControlPlaneInitialized", "True"), condition("InfrastructureReady", "True")];

function observed(now: number, nodes: Record<string, object[]>, cluster: object = { status: { conditions: ready } }) {
  const entries = Object.entries(nodes).map(
    ([name, conditions]) => [name, object<Node>(name, { status: { conditions } })] as const,
  );
  return { now: T0 + now, cluster: object<CapiCluster>("prod", cluster), nodes: new Map(entries) };
}

describe("a check's spec", () => {
  test("takes Go's durations, and no others", () => {
    const good = { "0": 0, "300s": 300_000, "1h30m": 5_400_000, "1.5h": 5_400_000, ".5s": 500, "+2m500ms": 120_500 };
    for (const [text, ms] of Object.entries(good)) expect(parseDuration(text, "go"), text).toBe(ms);
    for (const text of ["", "5", "1d", "-5m", "5m ", "m", "1h30", "9999999h"])
      expect(parseDuration(text, "go"), text).toBeUndefined();
  });

  const template = { apiVersion: "a.dev/v1", kind: "RebootTemplate", name: "reboot" };
  test.each([
    ["spec.clusterName is", { clusterName: "a,b" }],
    ["spec.selector is empty", { selector: {} }],
    ["spec.selector names the cluster", { selector: { matchLabels: { [CLUSTER_NAME_LABEL]: "other" } } }],
    ["matchExpressions[0]", { selector: { matchExpressions: [{ key: "a", operator: "In" }] } }],
    ["matchExpressions[0]", { selector: { matchExpressions: [{ key: "a", operator: "Like", values: ["b"] }] } }],
    ["spec.unhealthyConditions is empty", { unhealthyConditions: [] }],
    ["spec.unhealthyConditions[0].timeout", { unhealthyConditions: notReadyAfter("5") }],
    ["30s or more", { nodeStartupTimeout: "29s" }],
    ["spec.maxUnhealthy", { maxUnhealthy: "half" }],
    ["spec.maxUnhealthy", { maxUnhealthy: -1 }],
    ["spec.unhealthyRange", { unhealthyRange: "[3-1]" }],
    ["remediationTemplate.namespace", { remediationTemplate: { ...template, namespace: "other" } }],
    ["remediationTemplate.kind", { remediationTemplate: { ...template, kind: "Secret" } }],
    ["remediationTemplate.apiVersion", { remediationTemplate: { ...template, apiVersion: "../api/v1" } }],
  ])("is refused with the words '%s'", (words, spec) => {
    expect(() => rulesOf(spec)).toThrow(words);
  });

  test("is refused for another cluster than its owner, and for a guard without a duration", () => {
    const ownerReferences = [{ apiVersion: "cluster.x-k8s.io/v1alpha3", kind: "Cluster", name: "old" }];
    expect(() => rulesOf({}, { ownerReferences })).toThrow('cannot be changed. Set it back to "old"');
    expect(() => rulesOf({}, { annotations: { [GUARD_DATABASES]: "true" } })).toThrow(GUARD_DATABASES);
  });

  test.each([
    ["In", ["a"], [true, false, false]],
    ["NotIn", ["a"], [false, true, true]],
    ["Exists", [], [true, true, false]],
    ["DoesNotExist", [], [false, false, true]],
  ])("selects by %s as Kubernetes does", (operator, values, expected) => {
    const { selects } = rulesOf({ selector: { matchExpressions: [{ key: "pool", operator, values }] } });
    expect([selects({ pool: "a" }), selects({ pool: "b" }), selects({})]).toEqual(expected);
  });
});

describe("a Machine", () => {
  const down = { a: [condition("Ready", "False")] };

  test("turns unhealthy at its deadline, and not a millisecond before", () => {
    const verdictAt = (now: number) => judge(machine("a"), rulesOf(), observed(now, down));
    expect(verdictAt(5 * MINUTE - 1)).toMatchObject({ state: "pending", deadline: T0 + 5 * MINUTE });
    expect(verdictAt(5 * MINUTE)).toMatchObject({ state: "unhealthy", reason: "UnhealthyNode" });
  });

  test("goes by the condition that runs out first", () => {
    const rules = rulesOf({
      unhealthyConditions: [...notReadyAfter("5m"), { type: "Full", status: "True", timeout: "1m" }],
    });
    const nodes = { a: [...down.a, condition("Full", "True", 2 * MINUTE)] };
    expect(nextDeadline([assess({ rules }, [machine("a")], observed(0, nodes))])).toBe(T0 + 3 * MINUTE);
  });

  test("has no time-out until its cluster is ready, which v1alpha3 tells by flags", () => {
    const status = { controlPlaneInitialized: true, infrastructureReady: true };
    const states = (cluster: object) =>
      [machine("a"), machine("b", { nodeRef: undefined }), machine("c")].map(
        (one) => judge(one, rulesOf(), observed(60 * MINUTE, down, cluster)).state,
      );
    expect(states({ status })).toEqual(["healthy", "waiting", "unhealthy"]);
    expect(states({ status, apiVersion: "cluster.x-k8s.io/v1alpha3" })).toEqual(Array(3).fill("unhealthy"));
  });

  test("counts against the limit while it is pending or being deleted", () => {
    const machines = [machine("a"), machine("b", {}, { deletionTimestamp: at(0) }), machine("c"), machine("gone")];
    const assessment = assess(
      { rules: rulesOf({ maxUnhealthy: 2 }) },
      machines,
      observed(0, { ...down, b: [], c: [] }),
    );
    expect(assessment).toMatchObject({ healthy: 1, allowed: false });
    expect(casesOf([assessment])[0]).toMatchObject({ verdict: { reason: "NodeNotFound" }, dueFor: [] });
  });

  test("that two checks select gets the worse verdict, and the guard of either", () => {
    const lenient = {
      rules: rulesOf({ unhealthyConditions: notReadyAfter("1h") }, { annotations: { [GUARD_DATABASES]: "9m" } }),
    };
    const strict = { rules: rulesOf() };
    const machines = [machine("a")];
    for (const checks of [
      [lenient, strict],
      [strict, lenient],
    ]) {
      const cases = casesOf(checks.map((check) => assess(check, machines, observed(10 * MINUTE, down))));
      expect(cases).toMatchObject([{ verdict: { state: "unhealthy" }, dueFor: [strict], guard: { text: "9m" } }]);
    }
  });
});

const membersOn = (nodes: Record<string, boolean>): Placed["members"] =>
  Object.entries(nodes).map(([node, ready]) => ({ name: `db-${node}`, node, ready }));

describe("the guard", () => {
  function held(members: Record<string, boolean> | undefined, due: Machine[], leaving: string[] = [], now = 0) {
    const databases = members && [{ kind: "Db", namespace: "ns", name: "db", members: membersOn(members) }];
    const candidates = due.map((one) => ({
      machine: one,
      node: one.metadata.name,
      guard: { ms: 10 * MINUTE, text: "10m" },
    }));
    const rulings = decideHolds(candidates, { databases, leaving, now: T0 + now });
    return due.filter((one) => rulings.get(one)?.hold).map(({ metadata }) => metadata.name);
  }
  const [a, b] = [machine("a"), machine("b")] as const;
  const heldSinceStart = (name: string) => machine(name, { conditions: [condition("RemediationHeld", "True")] });

  test("holds a Machine only while no other has a ready member", () => {
    expect(held({ a: true, b: false }, [a])).toEqual(["a"]);
    expect(held({ a: false }, [a])).toEqual(["a"]);
    expect(held({ a: true, b: true }, [a])).toEqual([]);
    expect(held({ b: false }, [a])).toEqual([]);
  });

  test("does not count on a Machine that is leaving, or that it has just let go", () => {
    expect(held({ a: true, b: true }, [a], ["b"])).toEqual(["a"]);
    expect(held({ a: true, b: true }, [a, b])).toEqual(["b"]);
    expect(held({ a: true, b: false }, [a, b])).toEqual(["a"]);
    expect(held({ a: true, b: true }, [a, heldSinceStart("b")], [], 10 * MINUTE)).toEqual(["a"]);
  });

  test("holds every Machine when it cannot see the databases", () => {
    expect(held(undefined, [a, b])).toEqual(["a", "b"]);
  });

  test("lets go at its limit, for good", () => {
    expect(held({ a: true }, [heldSinceStart("a")], [], 10 * MINUTE - 1)).toEqual(["a"]);
    expect(held({ a: true }, [heldSinceStart("a")], [], 10 * MINUTE)).toEqual([]);
    const expired = { ...condition("RemediationHeld", "False"), reason: "HoldExpired" };
    expect(held({ a: true }, [machine("a", { conditions: [expired] })])).toEqual([]);
  });
});

describe("what a database avoids", () => {
  const pods = { members: membersOn({ a: true, b: true }), archivers: membersOn({ c: true }) };

  test("is rewritten only when it changes or nears its end, and keeps a Node that the archiver has left", () => {
    const suspects = new Set(["b", "c", "unused"]);
    const known = chooseAvoided(pods, suspects, undefined, T0);
    expect(known).toEqual({ members: ["db-b"], nodes: ["b", "c"], until: "2026-03-01T12:20:00Z" });
    expect(chooseAvoided({ ...pods, archivers: [] }, suspects, known, T0 + 9 * MINUTE)).toBe(known);
    expect(chooseAvoided(pods, suspects, known, T0 + 11 * MINUTE)?.until).toBe("2026-03-01T12:31:00Z");
    expect(chooseAvoided(pods, new Set(["unused"]), known, T0)).toBeUndefined();
  });

  test("turns a backup to another member, unless none is ready or the note has expired", () => {
    const chosen = (ready: boolean[], lifeMs: number) => {
      const note = { members: ["db-2"], nodes: [], until: new Date(Date.now() + lifeMs) };
      const cluster = object<PxcCluster>("db", {}, { annotations: { [AVOID]: JSON.stringify(note) } });
      return chooseMember(
        readPxc(cluster),
        ready.map((ready, n) => ({ name: `db-${n}`, ready }) as Member),
      )?.name;
    };
    expect(chosen([true, true, true], MINUTE)).toBe("db-1");
    expect(chosen([false, false, true], MINUTE)).toBe("db-2");
    expect(chosen([true, true, true], -1)).toBe("db-2");
  });
});
