import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, inject, test, vi } from "vitest";
import { parse } from "yaml";
import { poll } from "../../infra/stack/poll.ts";
import { applyCrds } from "../../infra/stack/servers.ts";
import { connectKube } from "../../shared/kube/connect.ts";
import { crdKind, customResourceDefinitions } from "../../shared/resources/crds.ts";
import { CLUSTER_API_KINDS, healthCheckKind } from "../../shared/resources/fleet/cluster-api.ts";
import { readSettings } from "../../shared/settings.ts";
import { parseDuration } from "../../shared/time/duration.ts";
import { health } from "../../workers/fleet/machines/health.ts";
import type { Services } from "../../workers/runtime/run.ts";
import { capturedLog } from "../support/captured-log.ts";
import { type Conditions, HOUR, machinesOf, readyFor, stateOf } from "../support/machines.ts";
import { type Sandbox, startSandbox } from "../support/sandbox.ts";
import { upstreamDocuments } from "./upstream.ts";

interface MachineVector {
  name: string;
  node: Record<string, [string, string]> | "missing" | null;
  machineAge?: string;
  controlPlaneAge?: string;
  nodeStartupTimeout?: string;
  failureMessage?: string;
  annotation?: string;
  expect: string;
}

interface LimitVector {
  maxUnhealthy?: number | string;
  unhealthyRange?: string;
  expected: number;
  healthy: number;
  allowed: boolean;
  remediationsAllowed: number;
}

const theirs = upstreamDocuments(["cluster-api"], "crds").map(({ object }) => object);
const vectors: { machines: MachineVector[]; limits: LimitVector[] } = parse(
  readFileSync(join(process.env.REFLOAT_UPSTREAM ?? "", "cluster-api/vectors.yaml"), "utf8"),
);
const ms = (text = "1h") => parseDuration(text, "go") ?? expect.fail(`Cannot read ${text}`);

test("our CRDs have Cluster API's names, and its versions and columns", () => {
  const ours = customResourceDefinitions(healthCheckKind.kind);
  const outline = ({ spec }: (typeof theirs)[number]) => ({
    names: spec.names,
    scope: spec.scope,
    versions: Object.fromEntries(
      spec.versions.map(({ name, served, storage, subresources, additionalPrinterColumns }: typeof spec) => [
        name,
        [
          served,
          storage,
          subresources,
          additionalPrinterColumns.map(({ name, jsonPath }: typeof spec) => name + jsonPath),
        ],
      ]),
    ),
  });
  const byName = (crds: typeof theirs) => Object.fromEntries(crds.map((crd) => [crd.metadata.name, outline(crd)]));
  expect(byName(ours)).toEqual(byName(theirs));
});

describe.each(["Cluster API's", "Refloat's"])("under %s CRDs", (set) => {
  const kube = connectKube(inject("servers").kubeconfig);

  beforeAll(async () => {
    if (set === "Refloat's") await applyCrds(kube, undefined, [healthCheckKind.kind]);
    else for (const crd of theirs) await kube.apply(crdKind, crd);
    const spec = { clusterName: "x", selector: {}, bootstrap: {}, infrastructureRef: {}, unknown: true };
    const unhealthyConditions = [{ type: "a", status: "b", timeout: "1s" }];
    for (const kind of Object.values(CLUSTER_API_KINDS.v1alpha4)) {
      await poll(`the API server to change over ${kind.plural}`, async () => {
        const probe = { metadata: { namespace: "default", name: "probe" }, spec: { ...spec, unhealthyConditions } };
        const stored = await kube.create(kind, probe);
        await kube.delete(kind, stored.metadata);
        // Only upstream's prune a field that they do not know.
        return JSON.stringify(stored).includes('"unknown"') === (set === "Refloat's");
      });
    }
  });

  describe.each([
    ["v1alpha4", "v1alpha4"],
    ["v1alpha3", "v1alpha4"],
    ["v1alpha3", "v1alpha3"],
  ] as const)("written in %s and read in %s", (written, read) => {
    const kinds = CLUSTER_API_KINDS[written];
    let box: Sandbox;
    let count = 0;

    beforeAll(async () => {
      box = await startSandbox();
    });
    afterAll(() => box.stop());
    afterEach(() => void vi.useRealTimers());

    /** The workflow runs in this process, since only a clock of its own can make a Machine an hour old. */
    async function runAt(now: number, name: string) {
      const { log, warnings } = capturedLog();
      const settings = readSettings({ REFLOAT_CLUSTER_API_VERSION: read });
      const reconcile = health({ kube: box.kube, log } as Services, { settings });
      vi.setSystemTime(now);
      const result = await reconcile({ kind: "Cluster", ...box.id(name) });
      expect(warnings).toEqual([]);
      return { result, check: await box.get(kinds.check, name) };
    }

    test.each(vectors.machines)("a Machine: $name gives $expect", async (vector) => {
      const name = `m${++count}`;
      const machines = machinesOf(box, name, kinds);
      const { node, annotation, failureMessage, nodeStartupTimeout } = vector;
      const { metadata } = await machines.createMachine(name, {
        node: node === null ? null : undefined,
        status: { failureMessage },
        metadata: annotation ? { annotations: { [annotation]: "" } } : {},
      });
      const now = Date.parse(metadata.creationTimestamp) + ms(vector.machineAge);
      await machines.createCluster({ controlPlaneAt: now - ms(vector.controlPlaneAge), infrastructureAt: now - HOUR });
      if (node && node !== "missing") {
        const conditions = Object.entries(node).map(([type, [status, age]]) => [type, [status, now - ms(age)]]);
        await machines.createNode(name, Object.fromEntries(conditions) as Conditions);
      }
      await machines.createCheck(name, { nodeStartupTimeout });

      const { result, check } = await runAt(now, name);
      const machine = await box.get(kinds.machine, name);
      const isUnhealthy = !["healthy", "pending", "not a target"].includes(vector.expect);
      expect({
        targets: check.status?.targets,
        healthy: check.status?.currentHealthy,
        succeeded: stateOf(machine, "HealthCheckSucceeded"),
        remediated: stateOf(machine, "OwnerRemediated"),
        hasDeadline: result.recheckMs !== undefined,
      }).toEqual({
        targets: vector.expect === "not a target" ? [] : [name],
        healthy: vector.expect === "healthy" ? 1 : 0,
        succeeded: isUnhealthy ? `False ${vector.expect}` : vector.expect === "healthy" ? "True" : undefined,
        remediated: isUnhealthy ? "False WaitingForRemediation" : undefined,
        hasDeadline: vector.expect === "pending" && nodeStartupTimeout !== "0",
      });
    });

    // Cluster API's v1alpha3 has no such field, so its CRD prunes it.
    const hasRange = written === "v1alpha4" || set === "Refloat's";
    test.each(vectors.limits.filter(({ unhealthyRange }) => hasRange || !unhealthyRange))(
      "a limit: %j",
      async ({ maxUnhealthy, unhealthyRange, expected, healthy, allowed, remediationsAllowed }) => {
        const name = `l${++count}`;
        const machines = machinesOf(box, name, kinds);
        const names = Array.from({ length: expected }, (_, n) => `${name}-${n}`);
        await Promise.all([
          machines.createCluster(),
          machines.createCheck(name, { maxUnhealthy, unhealthyRange }),
          ...names.map((machine) => machines.createMachine(machine)),
          ...names.map((machine, n) => machines.createNode(machine, readyFor(n < healthy ? "True" : "False", HOUR))),
        ]);

        const { check } = await runAt(Date.now(), name);
        expect(check.status).toMatchObject({
          expectedMachines: expected,
          currentHealthy: healthy,
          remediationsAllowed,
          targets: names,
          observedGeneration: 1,
        });
        expect(stateOf(check, "RemediationAllowed")).toBe(allowed ? "True" : "False TooManyUnhealthy");
        const events = (await box.events(kinds.check, name)).map(({ reason }) => reason);
        expect(events).toEqual(allowed ? [] : ["RemediationRestricted"]);
        for (const [n, machineName] of names.entries()) {
          const machine = await box.get(kinds.machine, machineName);
          expect(stateOf(machine, "HealthCheckSucceeded")).toBe(n < healthy ? "True" : "False UnhealthyNode");
          expect(stateOf(machine, "OwnerRemediated") !== undefined).toBe(allowed && n >= healthy);
        }
      },
    );
  });
});
