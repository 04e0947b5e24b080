import { expect, test } from "vitest";
import { ALLOW_UPGRADE, DRY_RUN } from "../../../../shared/resources/annotations.ts";
import type { Upgrade } from "../../../../shared/resources/operations/upgrade.ts";
import type { PostgresDatabase } from "../../../../workers/hosts/postgres/contract.ts";
import { holdOf } from "../../../../workers/operations/upgrade/gate/holds.ts";
import {
  retiringName,
  takingPermission,
  usingPermission,
} from "../../../../workers/operations/upgrade/gate/permission.ts";
import { objectsFor, type Situation } from "./situation.ts";

function reasonIn(situation: Situation, error?: string) {
  const { upgrade, database } = objectsFor(situation);
  return holdOf(upgrade, { database, error })?.reason;
}

test("names the first of several obstacles, and the next once that is mended", () => {
  const obstacles = [
    ["PGUpgradeCompleted", { statusPostgresVersion: 15 }],
    ["PGClusterNotShutdown", { runningInstances: 1 }],
    ["PGClusterPrimaryNotIdentified", { startupInstance: null }],
    ["PGUpgradeInvalidForCluster", { postgresVersion: 12 }],
    ["PGClusterMissingRequiredAnnotation", { allowUpgrade: "another" }],
  ] as const;
  for (const [index, [reason]] of obstacles.entries()) {
    const cluster = Object.assign({}, ...obstacles.slice(index).map(([, change]) => change));
    expect(reasonIn({ cluster })).toBe(reason);
  }
  expect(reasonIn({})).toBeUndefined();
});

test("judges the request before the world, and the reading before the cluster", () => {
  expect(reasonIn({ upgrade: { from: 18, to: 15 }, cluster: null }, "timed out")).toBe("PGUpgradeInvalid");
  expect(reasonIn({ cluster: null }, "timed out")).toBe("PGClusterErrorWhenObservingWorld");
  expect(reasonIn({ cluster: null })).toBe("PGClusterNotFound");
  expect(reasonIn({ cluster: { postgresVersion: 15, statusPostgresVersion: 15 } })).toBe("PGUpgradeResolved");
});

test("does not trust a shutdown that the cluster's status has not caught up with", () => {
  expect(reasonIn({ cluster: { observedGenerationIsCurrent: false } })).toBe("PGClusterNotShutdown");
});

test("lets a driven upgrade begin on a serving cluster, but not without permission", () => {
  const serving = { shutdown: false, runningInstances: 1, startupInstance: null };
  expect(reasonIn({ cluster: serving })).toBe("PGClusterNotShutdown");
  expect(reasonIn({ drive: "yes", cluster: serving })).toBe("PGClusterNotShutdown");
  expect(reasonIn({ drive: "true", cluster: serving })).toBeUndefined();
  expect(reasonIn({ drive: "true", cluster: { ...serving, allowUpgrade: null } })).toBe(
    "PGClusterMissingRequiredAnnotation",
  );
});

test("lets a dry run begin on a serving cluster without permission, unless it brings an image of its own", () => {
  const reason = (situation: Situation, image?: string) => {
    const { upgrade, database } = objectsFor(situation);
    upgrade.metadata.annotations = { [DRY_RUN]: "true" };
    return holdOf(upgrade, {
      database,
      pods: { primary: "hippo-0", replicas: [], defaultImage: "usual", taskImage: image },
    })?.reason;
  };
  const cluster = { shutdown: false, runningInstances: 1, allowUpgrade: null };
  expect(reason({ cluster })).toBeUndefined();
  expect(reason({ cluster }, "usual")).toBeUndefined();
  expect(reason({ cluster }, "own")).toBe("PGClusterMissingRequiredAnnotation");
  expect(reason({ cluster: { ...cluster, allowUpgrade: "up" } }, "own")).toBeUndefined();
  expect(reason({})).toBe("PGClusterNotRunning");
});

test("lets an undo begin only with permission and confirmation, also while the spec lags behind the data", () => {
  const reason = (cluster: Situation["cluster"], discardLaterWrites?: boolean, to = 14) => {
    const objects = objectsFor({ upgrade: { from: 18, to }, cluster: { statusPostgresVersion: 18, ...cluster } });
    const spec = objects.upgrade.spec && { ...objects.upgrade.spec, undo: { upgradeName: "old", discardLaterWrites } };
    return holdOf({ ...objects.upgrade, spec }, { database: objects.database })?.reason;
  };
  const serving = { postgresVersion: 18, shutdown: false, runningInstances: 1 };
  expect(reason(serving, true)).toBeUndefined();
  expect(reason(serving)).toBe("UndoNotConfirmed");
  expect(reason(serving, false)).toBe("UndoNotConfirmed");
  expect(reason(serving, true, 18)).toBe("PGUpgradeInvalid");
  expect(reason({ ...serving, allowUpgrade: "old" }, true)).toBe("PGClusterMissingRequiredAnnotation");
  expect(reason({ postgresVersion: 14 }, true)).toBeUndefined();
  expect(reason({ ...serving, postgresVersion: 14 }, true)).toBe("PGUpgradeResolved");
});

test.each([
  ["an undo", { undo: { upgradeName: "old" } }],
  ["pod annotations", { metadata: { annotations: { "vault.hashicorp.com/agent-inject": "true" } } }],
  ["pod labels", { metadata: { labels: { app: "web" } } }],
  ["a priority", { priorityClassName: "system-node-critical" }],
])("a dry run with %s needs permission", (_, spec) => {
  const reason = (allowUpgrade: string | null) => {
    const { upgrade, database } = objectsFor({ cluster: { shutdown: false, runningInstances: 1, allowUpgrade } });
    upgrade.metadata.annotations = { [DRY_RUN]: "true" };
    Object.assign(upgrade.spec ?? {}, spec);
    return holdOf(upgrade, { database, pods: { primary: "hippo-0", replicas: [] } })?.reason;
  };
  expect([reason(null), reason("up")]).toEqual(["PGClusterMissingRequiredAnnotation", undefined]);
});

test("a permission stays with the object and the request that it went to", () => {
  const { upgrade, database } = objectsFor({}) as { upgrade: Upgrade; database: PostgresDatabase };
  Object.assign(database.metadata.annotations ?? {}, takingPermission(upgrade, database));
  const reason = (spec: object, metadata = {}) =>
    holdOf(
      { ...upgrade, metadata: { ...upgrade.metadata, ...metadata }, spec: { ...upgrade.spec, ...spec } } as never,
      {
        database,
      },
    )?.reason;
  expect(reason({ jobs: 4 })).toBeUndefined();
  for (const spec of [{ image: "own" }, { toPostgresImage: "own" }, { toPostgresVersion: 18 }])
    expect(reason(spec)).toBe("PGClusterMissingRequiredAnnotation");
  expect(reason({}, { uid: "another" })).toBe("PGClusterMissingRequiredAnnotation");
});

test("a permission that is put back counts after a failure, and not after a success", () => {
  const { upgrade, database } = objectsFor({}) as { upgrade: Upgrade; database: PostgresDatabase };
  const annotations = database.metadata.annotations ?? {};
  Object.assign(annotations, usingPermission(upgrade, database), { [ALLOW_UPGRADE]: "up" });
  expect(holdOf(upgrade, { database })).toBeUndefined();
  Object.assign(annotations, retiringName(upgrade, database));
  expect(holdOf(upgrade, { database })?.reason).toBe("PGClusterMissingRequiredAnnotation");
});
