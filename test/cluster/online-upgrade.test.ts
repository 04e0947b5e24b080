import { afterAll, beforeAll, expect, test } from "vitest";
import { newTunnelKeys } from "../../shared/crypto/tunnel-keys.ts";
import { ALLOW_UPGRADE, OWN_ALLOW_UPGRADE } from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { previewKind } from "../../shared/resources/operations/preview.ts";
import { readProgress } from "../../shared/resources/operations/progress.ts";
import { upgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { statefulSetKind } from "../../shared/resources/workloads.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { loadPostgresImages } from "./support/images/base-images.ts";
import { postgresImage } from "./support/images/names.ts";
import { startCrunchyCluster } from "./support/postgres/crunchy-operator.ts";
import { databaseIn } from "./support/postgres/database.ts";
import { createOfficialSet } from "./support/postgres/stateful-sets.ts";
import { entriesOn, upgradesOf } from "./support/postgres/upgrades.ts";
import { node } from "./support/test-node.ts";

let world: ClusterWorld;
beforeAll(async () => {
  await loadPostgresImages(node);
  world = await startClusterWorld({ functions: { replicas: 1 } });
});
afterAll(() => world.stop());

/** `whileHeld` runs before the approval. */
async function upgradeOnline(
  name: string,
  pods: { primary: string; replica: string },
  config = {},
  whileHeld = async () => {},
) {
  const database = databaseIn(world, pods, config);
  await database.expectStreaming(14);
  const isLogical = async () => (await database.sql("SHOW wal_level"))[0].wal_level === "logical";
  if (!(await isLogical())) {
    await database.sql("ALTER SYSTEM SET wal_level = logical");
    await world.kubectl("delete", "pod", pods.primary);
    await world.waitFor("its restart", isLogical);
    await database.expectStreaming(14);
  }
  const writer = await database.startWriter();
  const upgrades = upgradesOf(world, upgradeKind, name);
  const read = () => world.kube.get(upgradeKind, world.id(name));

  await upgrades.create(name, { toPostgresImage: postgresImage(18), online: { hold: true } });
  await world.waitFor(
    "the hold",
    async () => (await read())?.status?.online?.held || upgrades.condition(name, "Succeeded"),
  );
  await whileHeld();
  await world.kube.patch(upgradeKind, world.id(name), { spec: { online: { hold: false } } });

  expect(await upgrades.ends(name)).toContain("The snapshot is in");
  const { versions, longestGapMs } = await writer.finish();
  expect(versions).toEqual([14, 18]);
  await database.expectStreaming(18);
  const traces =
    "SELECT slot_name FROM pg_replication_slots WHERE slot_name ~ 'refloat' UNION ALL SELECT pubname FROM pg_publication";
  expect(await database.sql(traces)).toEqual([]);
  const steps = readProgress(await read())?.past?.map(({ step, seconds }) => `${step} ${seconds.toFixed(1)} s`);
  console.error(`${name} was down for ${(longestGapMs / 1000).toFixed(1)} s. ${steps?.join(", ")}`);
}

function createPolicy(kind: string, name: string, connection?: object) {
  const spec = { targetRef: { kind, name }, storage: world.storages.s3, connection };
  return world.kube.create(backupPolicyKind, { metadata: world.id(name), spec });
}

test("takes a StatefulSet with a replica from 14 to 18 online", async () => {
  const { connection, ...pods } = await createOfficialSet(world, "plain");
  await createPolicy("StatefulSet", "plain", connection);
  await world.kube.patch(statefulSetKind, world.id("plain"), {
    metadata: { annotations: { [OWN_ALLOW_UPGRADE]: "plain" } },
  });
  const preview = async () => (await world.kube.get(previewKind, world.id("look")))?.status;

  await upgradeOnline("plain", pods, {}, async () => {
    const spec = {
      targetRef: { kind: "StatefulSet", name: "plain" },
      upgradeName: "plain",
      clientCertificate: (await newTunnelKeys()).cert,
    };
    await world.kube.create(previewKind, { metadata: world.id("look"), spec });
    await world.waitFor("the preview", async () => ["Ready", "Failed"].includes((await preview())?.state ?? ""));
    expect((await preview())?.message).toContain("is open, on PostgreSQL 18");
  });

  expect(await preview()).toMatchObject({ state: "Succeeded", reason: "HoldEnded" });
  for (const pod of Object.values(pods))
    expect(await entriesOn(world, `data-${pod}`)).not.toContain("pgsql_tmp.refloat");
});

test("takes a Crunchy cluster from 14 to 18 online", async () => {
  const operator = await startCrunchyCluster(world, "rhino");
  try {
    await createPolicy("PostgresCluster", "rhino");
    await world.kube.patch(postgresClusterKind, world.id("rhino"), {
      metadata: { annotations: { [ALLOW_UPGRADE]: "rhino" } },
    });
    const pods = { primary: `${operator.primary}-0`, replica: `${operator.replica}-0` };
    await upgradeOnline("rhino", pods, { ssl: { rejectUnauthorized: false } });
    expect([...operator.faults]).toEqual([]);
    for (const instance of [operator.primary, operator.replica]) {
      expect(await entriesOn(world, `${instance}-pgdata`)).toEqual(["pg18"]);
      expect(await entriesOn(world, `${instance}-pgwal`)).toEqual(["pg18_wal"]);
    }
  } finally {
    await operator.stop();
  }
});
