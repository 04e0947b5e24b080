import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import {
  ALLOW_UPGRADE,
  DRIVE,
  DRY_RUN,
  OWN_ALLOW_UPGRADE,
  PERMITTED,
  TO_POSTGRES_IMAGE,
} from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { pgUpgradeKind, upgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { jobKind, statefulSetKind } from "../../shared/resources/workloads.ts";
import { keysOf } from "../support/operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { loadPostgresImages } from "./support/images/base-images.ts";
import { POSTGRES_UPGRADE_IMAGE, postgresImage } from "./support/images/names.ts";
import { useCrunchyCrds } from "./support/postgres/crunchy-crds.ts";
import { P } from "./support/postgres/crunchy-objects.ts";
import { startCrunchyCluster } from "./support/postgres/crunchy-operator.ts";
import { databaseIn } from "./support/postgres/database.ts";
import { createBitnamiSets, createOfficialSet } from "./support/postgres/stateful-sets.ts";
import { entriesOn, upgradesOf } from "./support/postgres/upgrades.ts";
import { node } from "./support/test-node.ts";

const DRIVEN = { [DRIVE]: "true" };
const TO_18 = { toPostgresImage: postgresImage(18) };

let world: ClusterWorld;
const operators: { stop(): Promise<void> }[] = [];
beforeAll(async () => {
  await loadPostgresImages(node);
  world = await startClusterWorld({ functions: { replicas: 1 } });
  if (process.env.REFLOAT_UPSTREAM) await useCrunchyCrds("crds-latest");
  else console.error("REFLOAT_UPSTREAM is not set, so these upgrades run under Refloat's CRDs and NOT Crunchy's.");
});
afterAll(async () => {
  for (const operator of operators) await operator.stop();
  await world.stop();
  await useCrunchyCrds();
});

function createPolicy(kind: string, name: string, storage: "s3" | "azure", connection?: object) {
  const spec = { targetRef: { kind, name }, storage: world.storages[storage], connection };
  return world.kube.create(backupPolicyKind, { metadata: world.id(name), spec });
}

async function crunchy(name: string, options?: { superuser: boolean }) {
  const operator = await startCrunchyCluster(world, name, options);
  operators.push(operator);
  const pods = { primary: `${operator.primary}-0`, replica: `${operator.replica}-0` };
  const database = databaseIn(world, pods, { ssl: { rejectUnauthorized: false } });
  await database.expectStreaming(14);
  await database.sql("CREATE TABLESPACE fast LOCATION '/tablespaces/fast/data'");
  await database.sql("CREATE TABLE orders TABLESPACE fast AS SELECT n FROM generate_series(1, 1000) n");
  const patch = (change: object) => world.kube.patch(postgresClusterKind, world.id(name), change);
  return {
    ...operator,
    database,
    patch,
    allow: (upgrade: string) => patch({ metadata: { annotations: { [ALLOW_UPGRADE]: upgrade } } }),
    read: () => world.kube.get(postgresClusterKind, world.id(name)),
    async expectServing(version: number) {
      await database.expectStreaming(version);
      for (const pod of Object.values(pods)) {
        expect(await database.sql("SELECT sum(n)::int FROM orders", pod)).toEqual([{ sum: 500_500 }]);
      }
      expect([...operator.faults]).toEqual([]);
    },
    async expectOnly(version: number, instance: string) {
      expect(await entriesOn(world, `${instance}-pgdata`)).toEqual([`pg${version}`]);
      expect(await entriesOn(world, `${instance}-pgwal`)).toEqual([`pg${version}_wal`]);
      expect(await entriesOn(world, `${instance}-tablespace`, "data")).toEqual([
        expect.stringContaining(`PG_${version}_`),
      ]);
    },
  };
}

function allowOnSet(name: string, upgrade: string) {
  return world.kube.patch(statefulSetKind, world.id(name), {
    metadata: { annotations: { [OWN_ALLOW_UPGRADE]: upgrade } },
  });
}

test.concurrent("follows Crunchy's flow, and no server starts on the data midway", async () => {
  const hippo = await crunchy("hippo", { superuser: false });
  const upgrades = upgradesOf(world, pgUpgradeKind, "hippo");
  await createPolicy("PostgresCluster", "hippo", "azure");
  const pod = {
    imagePullSecrets: [{ name: "registry" }],
    tolerations: [{ key: "upgrades", operator: "Exists" }],
    priorityClassName: "system-cluster-critical",
    affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, preference: {} }] } },
  };
  const container = { imagePullPolicy: "Never", resources: { requests: { memory: "64Mi" } } };
  const metadata = { labels: { team: "shop" }, annotations: { ticket: "7" } };
  await upgrades.create("by-hand", { ...pod, ...container, metadata, jobs: 2, transferMethod: "Copy" });
  await upgrades.heldBy("by-hand", "PGClusterNotShutdown");
  const rows = await hippo.database.rows();
  await hippo.patch({ spec: { shutdown: true } });
  await upgrades.heldBy("by-hand", "PGClusterMissingRequiredAnnotation");
  await hippo.allow("by-hand");

  const jobs = () => world.kube.list(jobKind, { namespace: world.namespace, labelSelector: `${P}pgupgrade=by-hand` });
  const job = await world.waitFor("the first task to end", async () =>
    (await jobs()).find((it) => it.status?.succeeded),
  );
  const labels = { ...metadata.labels, [`${P}cluster`]: "hippo", [`${P}role`]: "pgupgrade", [`${P}version`]: "18" };
  const containers = [{ ...container, image: POSTGRES_UPGRADE_IMAGE }];
  expect(job).toMatchObject({
    spec: { template: { metadata: { ...metadata, labels }, spec: { ...pod, containers } } },
  });
  expect(JSON.stringify(job)).toContain(String.raw`\"method\":\"Copy\",\"jobs\":2`);

  await hippo.patch({ spec: { shutdown: false } });
  await world.waitFor("the old version to find its folder guarded", async () => {
    const log = await world.kube.podLog(world.id(`${hippo.primary}-0`), {
      container: "postgres-startup",
      tailLines: 5,
    });
    return log?.includes("Expected PostgreSQL data version 14");
  });
  await hippo.patch({ spec: { shutdown: true } });

  expect(await upgrades.ends("by-hand")).toContain("The snapshot is in");
  expect(await upgrades.condition("by-hand", "Progressing")).toMatchObject({
    status: "False",
    reason: "PGUpgradeCompleted",
  });
  expect(await hippo.read()).toMatchObject({
    spec: { postgresVersion: 14, shutdown: true },
    status: { postgresVersion: 18 },
  });
  const volume = await world.volumeFolder(`${hippo.primary}-pgdata`);
  expect(await readFile(join(volume, "pg18/patroni.dynamic.json"), "utf8")).toContain("loop_wait");
  await hippo.expectOnly(14, hippo.replica);

  await hippo.patch({ spec: { shutdown: false, postgresVersion: 18, image: postgresImage(18) } });
  await hippo.expectServing(18);
  expect((await hippo.database.rows()).slice(0, -1)).toEqual(rows);
  await world.waitFor("the replica's old data to go", () => hippo.expectOnly(18, hippo.replica).then(() => true));
});

test.concurrent("takes a Crunchy cluster from 14 to 18 under writes, and undoes that on request", async () => {
  const rhino = await crunchy("rhino");
  const upgrades = upgradesOf(world, upgradeKind, "rhino");
  await createPolicy("PostgresCluster", "rhino", "s3");
  const writer = await rhino.database.startWriter();
  await rhino.allow("driven");
  await upgrades.create("driven", {}, DRIVEN);
  expect((await upgrades.heldBy("driven", "PGUpgradeInvalid")).message).toContain("Set spec.toPostgresImage");
  await world.kube.patch(upgradeKind, world.id("driven"), { spec: TO_18 });
  expect((await upgrades.heldBy("driven", "PGClusterMissingRequiredAnnotation")).message).toContain(PERMITTED);
  await rhino.patch({ metadata: { annotations: { [PERMITTED]: null } } });

  expect(await upgrades.ends("driven")).not.toContain("Left to you");
  expect((await writer.finish()).versions).toEqual([14, 18]);
  await rhino.expectServing(18);
  const spec = { postgresVersion: 18, image: postgresImage(18), shutdown: false };
  expect(await rhino.read()).toMatchObject({ spec, status: { postgresVersion: 18 } });
  for (const instance of [rhino.primary, rhino.replica]) await rhino.expectOnly(18, instance);
  const stored = await keysOf(await world.openStore("s3"), `snapshots/${world.namespace}/rhino/`);
  expect(stored.filter((key) => key.endsWith("tail/manifest.json"))).toHaveLength(1);

  const undo = { upgradeName: "driven", discardLaterWrites: true };
  const before = (await rhino.database.rows()).filter(({ version }) => version === 14);
  await rhino.allow("undo");
  await upgrades.create("undo", { fromPostgresVersion: 18, toPostgresVersion: 14, image: undefined, undo });
  await upgrades.ends("undo");
  await rhino.expectServing(14);
  expect((await rhino.database.rows()).slice(0, -1)).toEqual(before);
  expect(await rhino.read()).toMatchObject({
    spec: { postgresVersion: 14, image: postgresImage(14) },
    status: { postgresVersion: 14 },
  });
  for (const instance of [rhino.primary, rhino.replica]) await rhino.expectOnly(14, instance);
});

test.concurrent("rehearses while a Crunchy cluster serves, and goes back when its new image cannot run 18", async () => {
  const zebra = await crunchy("zebra");
  const upgrades = upgradesOf(world, pgUpgradeKind, "zebra");
  await createPolicy("PostgresCluster", "zebra", "s3");
  const started = () => zebra.database.sql("SELECT pg_postmaster_start_time()");
  const before = await started();
  await zebra.database.sql("CREATE TABLE routines (routine regproc)");
  await zebra.allow("trial");
  await upgrades.create("trial", {}, { [DRY_RUN]: "true" });
  expect(await upgrades.ends("trial", "DryRunBlocked")).toContain("public.routines");
  expect(await started()).toEqual(before);
  await zebra.expectOnly(14, zebra.primary);
  await zebra.database.sql("DROP TABLE routines");

  const writer = await zebra.database.startWriter();
  await zebra.allow("wrong-image");
  await upgrades.create("wrong-image", {}, { ...DRIVEN, [TO_POSTGRES_IMAGE]: POSTGRES_UPGRADE_IMAGE });

  const message = await upgrades.ends("wrong-image", "PGUpgradeFailed");
  expect(message).toContain("Expected PostgreSQL version 18");
  expect(message).toContain("back on PostgreSQL 14");
  expect((await writer.finish()).versions).toEqual([14]);
  await zebra.expectServing(14);
  expect((await zebra.read())?.spec).toMatchObject({ postgresVersion: 14, image: postgresImage(14) });
  for (const instance of [zebra.primary, zebra.replica]) await zebra.expectOnly(14, instance);
});

test.concurrent("takes a StatefulSet with its data at the volume's root from 14 to 18 under writes, despite a killed task, and back", async () => {
  const { connection, ...pods } = await createOfficialSet(world, "plain");
  const database = databaseIn(world, pods);
  await database.expectStreaming(14);
  const writer = await database.startWriter();
  const upgrades = upgradesOf(world, upgradeKind, "plain");
  const created = await upgrades.create("plain", TO_18, DRIVEN);
  await upgrades.heldBy("plain", "PGClusterNotFound");
  await createPolicy("StatefulSet", "plain", "s3", connection);
  await upgrades.heldBy("plain", "PGClusterMissingRequiredAnnotation");
  await allowOnSet("plain", "plain");

  const task = await world.waitFor("the data to be upgraded", async () => {
    const jobs = await world.kube.list(jobKind, { namespace: world.namespace });
    const job = jobs.find(({ metadata }) => metadata.name.startsWith("upgrade-plain-"));
    const scratch = `pgsql_tmp.refloat/work/upgrade-${created.metadata.uid}`;
    return job && (await entriesOn(world, `data-${pods.primary}`, scratch)).includes("staged") && job;
  });
  await world.kubectl("delete", "pod", `--selector=job-name=${task.metadata.name}`, "--grace-period=1");

  await upgrades.ends("plain");
  expect((await writer.finish()).versions).toEqual([14, 18]);
  await database.expectStreaming(18);
  expect(await database.sql("SELECT slot_name, active FROM pg_replication_slots")).toEqual([
    { slot_name: "second", active: true },
  ]);
  for (const pod of Object.values(pods))
    expect(await entriesOn(world, `data-${pod}`)).not.toContain("pgsql_tmp.refloat");
  const set = await world.kube.get(statefulSetKind, world.id("plain"));
  expect(set?.spec).toMatchObject({ replicas: 2, template: { spec: { containers: [{ image: postgresImage(18) }] } } });
  expect(set?.metadata.labels).toBeUndefined();

  const undo = { upgradeName: "plain", discardLaterWrites: true };
  const before = (await database.rows()).filter(({ version }) => version === 14);
  await allowOnSet("plain", "plain-undo");
  await upgrades.create("plain-undo", { fromPostgresVersion: 18, toPostgresVersion: 14, undo });
  await upgrades.ends("plain-undo");
  await database.expectStreaming(14);
  expect((await database.rows()).slice(0, -1)).toEqual(before);
});

test.concurrent("upgrades StatefulSets laid out as Bitnami's, and rebuilds the replica once they run on the upgraded data", async () => {
  const { connection, ...pods } = await createBitnamiSets(world, "chart");
  const database = databaseIn(world, pods, { port: connection.port });
  await database.expectStreaming(14);
  const rows = await database.rows();
  await createPolicy("StatefulSet", "chart", "azure", connection);
  await allowOnSet("chart", "chart");
  const upgrades = upgradesOf(world, upgradeKind, "chart");
  await upgrades.create("chart");
  await upgrades.heldBy("chart", "PGClusterNotShutdown");
  await world.kubectl("scale", "statefulset", "chart", "chart-read", "--replicas=0");

  await upgrades.ends("chart");
  const versionOn = async (pod: string) =>
    readFile(join(await world.volumeFolder(`data-${pod}`), "data/PG_VERSION"), "utf8");
  expect([await versionOn(pods.primary), await versionOn(pods.replica)]).toEqual(["18\n", "14\n"]);
  await world.kubectl("set", "image", "statefulset/chart", "statefulset/chart-read", `postgres=${postgresImage(18)}`);
  const startOn = (folder: string) =>
    world.kubectl("set", "env", "statefulset/chart", `POSTGRESQL_DATA_DIR=/bitnami/postgresql/${folder}`);
  await startOn("empty");
  await world.kubectl("scale", "statefulset", "chart", "chart-read", "--replicas=1");
  await world.waitFor("the empty primary to be noticed", () =>
    world.kubectl("get", "events", "--field-selector=reason=OtherDatabase", "--output=name"),
  );
  expect(await versionOn(pods.replica)).toBe("14\n");

  await startOn("data");
  await database.expectStreaming(18);
  expect((await database.rows()).slice(0, -1)).toEqual(rows);
});
