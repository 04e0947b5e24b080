import { expect, test } from "vitest";
import { DRIVE, OWN_ALLOW_UPGRADE, POSTGRES_VERSION } from "../../../../shared/resources/annotations.ts";
import type { Connection } from "../../../../shared/resources/policy/connection.ts";
import type { StatefulSet } from "../../../../shared/resources/workloads.ts";
import {
  patchFor,
  podLayoutOf,
  readPlain,
  unfitness,
} from "../../../../workers/hosts/statefulset/plain-stateful-set.ts";
import { holdOf } from "../../../../workers/operations/upgrade/gate/holds.ts";
import { objectsFor } from "../../operations/upgrade/situation.ts";

const MOUNT = { name: "data", mountPath: "/var/lib/postgresql/data" };

function setWith(container: object = {}, spec: object = {}, annotations = {}) {
  const containers = [
    { name: "postgres", image: "postgres:14", volumeMounts: [MOUNT], ...container },
    { name: "exporter", image: "exporter:1" },
  ];
  const initContainers = [{ name: "clone", image: "postgres:14" }];
  return {
    kind: "StatefulSet",
    metadata: { name: "db", generation: 1, annotations },
    spec: {
      replicas: 3,
      template: { spec: { containers, initContainers, volumes: [{ name: "scratch", emptyDir: {} }] } },
      volumeClaimTemplates: [{ metadata: { name: "data" } }],
      ...spec,
    },
    status: { observedGeneration: 1, replicas: 3 },
  } as unknown as StatefulSet;
}

test("finds the data folder in the policy, then in the container's variables, then where the official image has it", () => {
  const env = [{ name: "PGDATA", value: `${MOUNT.mountPath}/pgdata/` }];
  expect(podLayoutOf(setWith(), {}).home).toBe(MOUNT.mountPath);
  expect(podLayoutOf(setWith({ env }), {}).home).toBe(`${MOUNT.mountPath}/pgdata`);
  expect(podLayoutOf(setWith({ env }), { dataFolder: `${MOUNT.mountPath}/14` }).home).toBe(`${MOUNT.mountPath}/14`);
});

test.each<[string, StatefulSet, Connection?]>([
  ["whenScaled to Retain", setWith({}, { persistentVolumeClaimRetentionPolicy: { whenScaled: "Delete" } })],
  ["partition to 0", setWith({}, { updateStrategy: { rollingUpdate: { partition: 1 } } })],
  ["no persistent volume", setWith({ volumeMounts: [{ ...MOUNT, name: "scratch" }] })],
  ["no persistent volume", setWith(), { dataFolder: `${MOUNT.mountPath}base` }],
  [
    "inside its data folder",
    setWith({ volumeMounts: [MOUNT, { name: "wal", mountPath: `${MOUNT.mountPath}/pg_wal` }] }),
  ],
  ["its absolute path", setWith({ env: [{ name: "PGDATA", valueFrom: {} }] })],
  ["no StatefulSet db-read", setWith(), { replicaStatefulSets: ["db-read"] }],
  ["one of: postgres, exporter", setWith(), { container: "db" }],
])("refuses a StatefulSet that it cannot upgrade safely, saying: %s", (words, set, connection = {}) => {
  expect(unfitness(readPlain(set, [], connection))).toContain(words);
});

test("starts the primary alone, with the new image wherever the old one was and the data folder pinned", () => {
  const change = { annotations: {}, shutdown: false, postgresVersion: 18, image: "postgres:18" };
  const changed = { image: "postgres:18", env: [{ name: "PGDATA", value: MOUNT.mountPath }] };
  expect(patchFor(setWith({}, { replicas: 0 }), true, {}, change)).toMatchObject({
    metadata: { annotations: { [POSTGRES_VERSION]: "18" } },
    spec: {
      replicas: 1,
      template: { spec: { containers: [changed, { image: "exporter:1" }], initContainers: [changed] } },
    },
  });
  expect(patchFor(setWith({}, { replicas: 0 }), false, {}, change)).toMatchObject({ spec: { replicas: undefined } });
});

test("holds an upgrade of a StatefulSet by its size, its recorded version, its permission and its image", () => {
  const reasonFor = (annotations: object, { drive = "true", toPostgresImage = "postgres:15", unfit = "" } = {}) => {
    const { upgrade } = objectsFor({});
    upgrade.metadata.annotations = { [DRIVE]: drive };
    const pods = { primary: "db-0", replicas: [], taskImage: "both", unfit, toImage: toPostgresImage || undefined };
    return holdOf(upgrade, { database: readPlain(setWith({}, {}, annotations), []), pods })?.reason;
  };
  const allowed = { [OWN_ALLOW_UPGRADE]: "up" };
  expect(reasonFor(allowed)).toBeUndefined();
  expect(reasonFor(allowed, { drive: "", unfit: "It deletes its volumes." })).toBe("StatefulSetUnfit");
  expect(reasonFor(allowed, { drive: "" })).toBe("PGClusterNotShutdown");
  expect(reasonFor({ ...allowed, [POSTGRES_VERSION]: "15" })).toBe("PGUpgradeResolved");
  expect(reasonFor({ ...allowed, [POSTGRES_VERSION]: "13" })).toBe("PGUpgradeInvalidForCluster");
  expect(reasonFor({})).toBe("PGClusterMissingRequiredAnnotation");
  expect(reasonFor(allowed, { toPostgresImage: "" })).toBe("PGUpgradeInvalid");
});
