import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { ALLOW_UPGRADE } from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { pgUpgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { statefulSetKind } from "../../shared/resources/workloads.ts";
import { objectsFor, type Situation } from "../workers/operations/upgrade/situation.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { useCrunchyCrds } from "./support/postgres/crunchy-crds.ts";
import { clusterSpec, instanceSet, instancesOf } from "./support/postgres/crunchy-objects.ts";
import { upgradesOf } from "./support/postgres/upgrades.ts";

type Vector = Situation & { name: string; expect: [string, string]; withoutStatefulSet?: boolean };

const OWN_VECTORS: Vector[] = [
  {
    name: "a primary whose StatefulSet is gone",
    withoutStatefulSet: true,
    expect: ["False", "PGClusterPrimaryNotIdentified"],
  },
  { name: "a cluster that is ready", expect: ["True", "PGUpgradeProgressing"] },
];
const upstream = process.env.REFLOAT_UPSTREAM;
if (!upstream) console.error("REFLOAT_UPSTREAM is not set, so Crunchy's CRDs and vectors are NOT tested. Ours are.");
const vectors: Vector[] = [
  ...(upstream ? parse(readFileSync(join(upstream, "crunchy/vectors.yaml"), "utf8")) : []),
  ...OWN_VECTORS,
];

let world: ClusterWorld;
let count = 0;
beforeAll(async () => {
  world = await startClusterWorld({ functions: { replicas: 1 } });
});
afterAll(async () => {
  await world.stop();
  await useCrunchyCrds();
});

describe.each(upstream ? (["crds", "crds-latest"] as const) : [undefined])("under the CRDs in %s", (folder) => {
  beforeAll(() => useCrunchyCrds(folder));

  test.concurrent.each(vectors)("gives Crunchy's condition for $name", async (vector) => {
    const name = `case-${++count}`;
    const { upgrade, cluster } = objectsFor(vector);
    if (cluster) {
      const allowed = cluster.metadata.annotations?.[ALLOW_UPGRADE];
      const annotations = allowed ? { [ALLOW_UPGRADE]: allowed === "up" ? name : allowed } : undefined;
      const spec = { ...clusterSpec(Number(cluster.spec?.postgresVersion)), ...cluster.spec };
      const stored = await world.kube.create(postgresClusterKind, {
        metadata: { ...world.id(name), annotations },
        spec,
      });
      await world.kube.create(statefulSetKind, instanceSet(stored, "replica", 0));
      if (!vector.withoutStatefulSet) await world.kube.create(statefulSetKind, instanceSet(stored, "primary", 0));
      const lag = Number(cluster.metadata.generation) - Number(cluster.status?.observedGeneration);
      const status = {
        ...cluster.status,
        observedGeneration: Number(stored.metadata.generation) - lag,
        startupInstance: cluster.status?.startupInstance && instancesOf(name).primary,
      };
      await world.kube.replaceStatus(postgresClusterKind, { ...stored, status });
    }

    const upgrades = upgradesOf(world, pgUpgradeKind, name);
    const created = upgrades.create(name, { ...upgrade.spec, postgresClusterName: name });

    const [status, reason] = vector.expect;
    // Under the newer CRD the API server itself turns such an object away.
    if (folder === "crds-latest" && reason === "PGUpgradeInvalid") {
      return expect(created).rejects.toThrow("fromPostgresVersion < self.toPostgresVersion");
    }
    await created;
    const progressing = await world.waitFor("a condition", () => upgrades.condition(name, "Progressing"));
    expect(progressing).toMatchObject({ status, reason, observedGeneration: 1 });
    expect(await upgrades.condition(name, "Succeeded")).toBeUndefined();
  });
});
