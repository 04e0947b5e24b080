import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { pgUpgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { upgrade as upgradeWorkflow } from "../../workers/operations/upgrade/upgrade.ts";
import { startWorld, type World } from "../support/world.ts";
import { servicesOf } from "../workers/operations/upgrade/scene.ts";
import { objectsFor, type Situation } from "../workers/operations/upgrade/situation.ts";
import { CRD_SETS, CRUNCHY_REQUIRES, useCrds } from "./crd-sets.ts";

const root = process.env.REFLOAT_UPSTREAM;
if (!root) throw new Error("Set REFLOAT_UPSTREAM to a folder that holds crunchy/vectors.yaml.");
const vectors: (Situation & { name: string; expect: [string, string] })[] = parse(
  readFileSync(join(root, "crunchy/vectors.yaml"), "utf8"),
);

let world: World;
beforeAll(async () => {
  world = await startWorld();
  // A worker would rewrite the cluster's status, which each vector dictates.
  await world.stopWorker();
});
afterAll(() => world.stop());

describe.each(CRD_SETS)("under %s", (set) => {
  useCrds(set);

  test.each(vectors)("gives Crunchy's condition for $name", async (vector) => {
    const { upgrade, cluster } = objectsFor(vector);
    await world.kube.delete(postgresClusterKind, world.id("hippo"));
    if (cluster) {
      const { annotations, generation } = cluster.metadata;
      const stored = await world.create(
        postgresClusterKind,
        "hippo",
        { ...CRUNCHY_REQUIRES, ...cluster.spec },
        { annotations },
      );
      const lag = Number(generation) - Number(cluster.status?.observedGeneration);
      const status = { ...cluster.status, observedGeneration: Number(stored.metadata.generation) - lag };
      await world.kube.replaceStatus(postgresClusterKind, { ...stored, status });
    }
    const creating = world.create(pgUpgradeKind, "up", { ...upgrade.spec });
    // Crunchy's newest CRD turns these down itself, so no controller ever sees them.
    if (set === "crds-latest" && vector.expect[1] === "PGUpgradeInvalid")
      return expect(creating).rejects.toThrow("self.fromPostgresVersion < self.toPostgresVersion");
    await creating;

    await upgradeWorkflow(servicesOf(world))({ kind: pgUpgradeKind.kind, ...world.id("up") });

    const { status } = await world.patch(pgUpgradeKind, "up", { metadata: { finalizers: [] } });
    await world.kube.delete(pgUpgradeKind, world.id("up"));
    const [expected, reason] = vector.expect;
    expect(status).toMatchObject({
      observedGeneration: 1,
      conditions: [{ type: "Progressing", status: expected, reason, observedGeneration: 1 }],
    });
  });
});
