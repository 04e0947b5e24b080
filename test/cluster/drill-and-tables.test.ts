import { afterAll, beforeAll, expect } from "vitest";
import type { Kind, KubeObject } from "../../shared/kube/kube-client.ts";
import { drillKind } from "../../shared/resources/operations/drill.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { AWKWARD, AWKWARD_RESTORED, createAwkwardTables, readAwkward } from "../support/awkward-tables.ts";
import { rows } from "../support/ledger.ts";
import { archivingTo } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { clusterOperations } from "./support/cluster-operations.ts";
import { type ClusterWorld, startClusterWorld } from "./support/cluster-world.ts";
import { describeNamespace } from "./support/describe-namespace.ts";
import { podKind } from "./support/pods.ts";

let world: ClusterWorld;
let operations: ReturnType<typeof clusterOperations>;
let backupName: string;
let awkward: string[][];
let dropped: string;

beforeAll(async () => {
  world = await startClusterWorld();
  // The second member shows that Galera carries the copied rows.
  await world.createGalera("db", { ...archivingTo("s3"), allowUnsafeConfigurations: true, pxc: { size: 2 } });
  operations = clusterOperations(world, "db");
  const db = await world.connect("db", 0);
  await createAwkwardTables(db);
  backupName = (await operations.backUp("s3")).name;
  await db.query(`UPDATE ${AWKWARD} SET u = 'after the backup' WHERE id = 6`);
  awkward = await readAwkward(db, AWKWARD);
  await db.query("DROP DATABASE `läger.1`");
  [[dropped]] = (await rows(db, "SELECT @@gtid_binlog_pos")) as string[][];
});

afterAll(() => world?.stop());

async function succeeded(kind: Kind<KubeObject & { status?: { state?: string } }>, name: string) {
  const { status } = await operations.waitFor(kind, name, (object) =>
    /Succeeded|Failed/.test(object.status?.state ?? ""),
  );
  if (status?.state !== "Succeeded")
    expect.fail(`${JSON.stringify(status)}\n${await describeNamespace(world.namespace)}`);
}

const step = story("a table comes back on every member, and a drill replays that");

step("a table of a dropped database comes back exactly, on every member", async () => {
  const pitr = { type: "transaction", gtid: dropped };
  const spec = { pxcCluster: "db", backupName, pitr, tables: [{ name: AWKWARD }] };
  await world.kube.create(restoreKind, { metadata: world.id("table"), spec });
  await succeeded(restoreKind, "table");

  for (const member of await world.connectAll("db")) {
    await member.query("SET SESSION wsrep_sync_wait = 15");
    expect(await readAwkward(member, AWKWARD_RESTORED)).toEqual(awkward);
    expect(await rows(member, "SHOW DATABASES LIKE 'refloat%'")).toEqual([]);
  }
});

step("a drill replays that too, on a claim of its own and without the database's volume", async () => {
  await operations.restorableTo(backupName, Math.floor(Date.now() / 1000) * 1000);
  const checks = [{ name: "rows", sql: `SELECT SUM(LENGTH(big)) = 2000000 FROM ${AWKWARD_RESTORED}` }];
  const policy = { targetRef: { kind: pxcClusterKind.kind, name: "db" }, drills: { checks, scratch: { size: "1Gi" } } };
  await world.kube.create(backupPolicyKind, { metadata: world.id("db"), spec: policy });
  const { metadata } = await world.kube.create(drillKind, { metadata: world.id("drill"), spec: { pxcCluster: "db" } });

  const owned = { namespace: world.namespace, labelSelector: `refloat.dev/owner=${metadata.uid}` };
  const pod = await world.waitFor("the drill's pod", async () => (await world.kube.list(podKind, owned))[0]);
  expect(JSON.stringify(pod.spec)).toContain("volumeClaimTemplate");
  expect(JSON.stringify(pod.spec)).not.toMatch(/datadir|internal-db|db-secrets/);
  await succeeded(drillKind, "drill");
  expect(await world.kubectl("get", "pxc-backup", backupName, "--output=yaml")).toMatch(
    /reason: Passed\s+status: "True"\s+type: Drilled/,
  );
});
