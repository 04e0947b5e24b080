import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFailed, onTestFinished } from "vitest";
import { connectMysql, connectPostgres } from "../../infra/connect/database-connection.ts";
import { poll } from "../../infra/stack/poll.ts";
import { applyCrds } from "../../infra/stack/servers.ts";
import type { Kind } from "../../shared/kube/kube-client.ts";
import { readManifest } from "../../shared/repository/manifest.ts";
import { ALLOW_UPGRADE, DRIVE } from "../../shared/resources/annotations.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import {
  BINDING_KEY,
  BINDING_NAME,
  BINDING_NAMESPACE,
  FULLY_APPLIED,
  type ResourceBinding,
  resourceBindingKind,
  SEEDED,
  TEMPLATE,
  UPGRADED,
  workKind,
} from "../../shared/resources/fleet/resource-binding.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { restoreKind } from "../../shared/resources/operations/restore.ts";
import { pgUpgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { workName } from "../../workers/fleet/binding/names.ts";
import { volumeFolder } from "../../workers/platform/local/layout.ts";
import { bind, clustersNamed, conditionOf, configMapKind, memberIn, worksOf } from "../support/bindings.ts";
import { type Ledger, openLedger } from "../support/ledger.ts";
import { type MemberCluster, startMemberCluster } from "../support/member-cluster.ts";
import { archivingTo } from "../support/operations.ts";
import { recentLogs } from "../support/recent-logs.ts";
import { story } from "../support/story.ts";
import { until } from "../support/until.ts";
import { startWorld, type World } from "../support/world.ts";

const APPLY_KINDS = "PerconaXtraDBCluster,PostgresCluster,BackupPolicy,Backup,Restore,PGUpgrade,Secret,ConfigMap";
const DELETE_CLAIMS = "percona.com/delete-pxc-pvc";
const LONG_WAIT = { timeoutMs: 280_000 };

let hub: World;
let a: MemberCluster;
let b: MemberCluster;
let ledger: Ledger;
/** Where the ledger's clients go. */
let serving: MemberCluster;

const both = () => ({ clusters: clustersNamed(a.name, b.name) });
const mysqlIn = (member: () => MemberCluster) =>
  poll("MySQL to answer", async () => connectMysql(await member().login("shop", "mysql").catch(asFault)), LONG_WAIT);
const untilBound = (name: string, condition: (bound: ResourceBinding) => unknown) =>
  hub.waitFor(resourceBindingKind, name, condition, LONG_WAIT);
const isHealthyIn =
  (...members: MemberCluster[]) =>
  (bound: ResourceBinding) =>
    members.every(({ name }) => memberIn(bound, name)?.health === "Healthy");
const retarget = (name: string, ...members: MemberCluster[]) =>
  hub.patch(resourceBindingKind, name, { spec: { clusters: clustersNamed(...members.map((one) => one.name)) } });

/** A database that has left the member is a Refusal, which would end the wait. */
function asFault(error: Error): never {
  throw new Error(error.message);
}

/** Creates a template, and a binding that sends it to both members. */
async function send(
  kind: Kind,
  name: string,
  spec: object,
  metadata: { annotations?: object; finalizers?: string[] } = {},
) {
  await hub.create(kind, name, spec, { ...metadata, annotations: { ...metadata.annotations, [TEMPLATE]: "true" } });
  await bind(hub, kind, name, both());
}

async function postgresIn(member: MemberCluster, sql: string) {
  const client = await poll("PostgreSQL to answer", async () =>
    connectPostgres(await member.login("hippo", "postgres")),
  );
  return (await client.query(sql).finally(() => client.end())).rows;
}

const explainMembers = () => onTestFailed(() => console.error([a, b].map(({ home }) => recentLogs(home)).join("\n")));

beforeAll(async () => {
  hub = await startWorld({ REFLOAT_ENABLED_KINDS: resourceBindingKind.kind, REFLOAT_APPLY_KINDS: APPLY_KINDS });
  await applyCrds(hub.kube, undefined, [resourceBindingKind.kind]);
  [a, b] = await Promise.all([startMemberCluster(hub, "a"), startMemberCluster(hub, "b")]);
  serving = a;
  await bind(hub, secretKind, "s3-credentials", { requiredBy: [{ name: "shop", ...both() }] });
  await untilBound("s3-credentials", isHealthyIn(a, b));

  const volumeSpec = { persistentVolumeClaim: { resources: { requests: { storage: "6G" } } } };
  const pxc = { size: 1, image: "percona/percona-xtradb-cluster:8.4", volumeSpec };
  const backup = { storages: { s3: hub.storages.s3 }, ...archivingTo("s3").backup };
  await send(pxcClusterKind, "shop", { allowUnsafeConfigurations: true, pxc, backup }, { finalizers: [DELETE_CLAIMS] });
  await untilBound("shop", isHealthyIn(a, b));
  ledger = await openLedger(() => mysqlIn(() => serving));
  await ledger.add();
  const other = await mysqlIn(() => b);
  await other.query("CREATE DATABASE only_in_b").finally(() => other.destroy());
});

afterAll(async () => {
  await Promise.all([a?.stop(), b?.stop()]);
  await hub?.stop();
});

const step = story("a hub backs up, moves and upgrades the databases of two members");

step("one binding backs up the database of each member, and the hub shows both results", async () => {
  explainMembers();
  await send(backupKind, "first", { pxcCluster: "shop", storageName: "s3" });
  const bound = await untilBound("first", isHealthyIn(a, b));
  expect(conditionOf(bound, FULLY_APPLIED)?.status).toBe("True");
  for (const member of [a, b]) {
    const { state, destination } = memberIn(bound, member.name)?.status ?? {};
    expect(state).toBe("Succeeded");
    const { database } = await readManifest(hub.stores.s3, String(destination).split("/").at(-1) ?? "");
    expect(database.uid).toBe((await member.kube.get(pxcClusterKind, hub.id("shop")))?.metadata.uid);
  }
  expect((await hub.get(backupKind, "first")).status).toBeUndefined();
  expect(existsSync(volumeFolder(hub.home, "mysql", hub.id("shop")))).toBe(false);
});

step("with one member down, the other completes and the hub says which is missing", async () => {
  explainMembers();
  b.hang();
  onTestFinished(() => void b.resume());
  await send(backupKind, "second", { pxcCluster: "shop", storageName: "s3" });
  const bound = await untilBound("second", (one) => isHealthyIn(a)(one) && memberIn(one, b.name)?.appliedMessage);
  expect(memberIn(bound, a.name)?.status?.state).toBe("Succeeded");
  expect(memberIn(bound, b.name)).toMatchObject({ applied: false, health: "Unknown" });
  expect(conditionOf(bound, FULLY_APPLIED)).toMatchObject({
    status: "False",
    message: expect.stringMatching(`^Missing in ${b.name}: Cannot reach the API server`),
  });
  b.resume();
  await untilBound("second", isHealthyIn(a, b));
});

step("a member's own object, and an object of another namespace, are left alone", async () => {
  const theirs = await b.kube.create(configMapKind, { metadata: hub.id("menu"), data: { dish: "theirs" } });
  await hub.kube.create(configMapKind, { metadata: hub.id("menu"), data: { dish: "ours" } });
  await bind(hub, configMapKind, "menu", both());
  await untilBound("menu", (one) => isHealthyIn(a)(one) && memberIn(one, b.name)?.appliedMessage?.includes("its own"));
  expect((await a.kube.get(configMapKind, hub.id("menu")))?.data).toEqual({ dish: "ours" });
  await hub.kube.delete(resourceBindingKind, hub.id("menu"));
  const fieldSelector = `metadata.name=${workName({ kind: "ConfigMap", ...hub.id("menu") })}`;
  await until(async () => expect(await hub.kube.list(workKind, { fieldSelector })).toEqual([]));
  await until(async () => expect(await hub.kube.get(resourceBindingKind, hub.id("menu"))).toBeUndefined());
  expect(await a.kube.get(configMapKind, hub.id("menu"))).toBeUndefined();
  expect(await b.kube.get(configMapKind, hub.id("menu"))).toEqual(theirs);

  await bind(hub, configMapKind, "menu", { ...both(), conflictResolution: "Overwrite" });
  await untilBound("menu", isHealthyIn(a, b));
  expect((await b.kube.get(configMapKind, hub.id("menu")))?.data).toEqual({ dish: "ours" });

  const elsewhere = { namespace: "default", name: "planted" };
  const { metadata } = await hub.kube.create(workKind, {
    metadata: {
      namespace: `karmada-es-${a.name}`,
      name: "planted",
      labels: { [BINDING_KEY]: "x" },
      annotations: { [BINDING_NAMESPACE]: hub.namespace, [BINDING_NAME]: "none" },
    },
    spec: { workload: { manifests: [{ apiVersion: "v1", kind: "ConfigMap", metadata: elsewhere }] } },
  });
  await until(async () =>
    expect((await hub.kube.get(workKind, metadata))?.status?.conditions).toMatchObject([{ reason: "InvalidManifest" }]),
  );
  expect(await a.kube.get(configMapKind, elsewhere)).toBeUndefined();
});

step("a database that moves to the other member comes up there with every commit, and the old data stays", async () => {
  explainMembers();
  const id = hub.id("shop");
  const isGoneFrom = (member: MemberCluster) =>
    poll("the database to go", async () => !(await member.kube.get(pxcClusterKind, id)));
  const filesIn = ({ home }: MemberCluster) => readdirSync(join(volumeFolder(home, "mysql", id), "data"));
  // b keeps its volume, and the bucket's newest backup is of b's own database, which had the same name.
  await retarget("shop", a);
  await isGoneFrom(b);
  await a.kube.patch(pxcClusterKind, id, { metadata: { finalizers: [DELETE_CLAIMS] } });

  ledger.start();
  onTestFinished(() => {
    serving = b;
    return ledger.stop();
  });
  await ledger.grow();
  await hub.patch(resourceBindingKind, "shop", { metadata: { annotations: { "refloat.dev/seed": "true" } } });
  await retarget("shop", b);
  const restoring = await untilBound("shop", (one) => conditionOf(one, SEEDED)?.message.includes("Restoring"));
  expect(memberIn(restoring, b.name)?.health).toBe("Unknown");
  expect(conditionOf(restoring, FULLY_APPLIED)?.message).toBe(`Still in ${a.name}, which is no target.`);
  await ledger.grow();
  await hub.killWorker();

  const moved = await untilBound("shop", (one) => {
    const seeded = conditionOf(one, SEEDED);
    return seeded?.status === "True" || seeded?.status === "False";
  });
  expect(conditionOf(moved, SEEDED)).toMatchObject({
    status: "True",
    message: expect.stringContaining("every commit that it had has moved"),
  });
  serving = b;
  await ledger.grow();
  await ledger.stop();
  await ledger.expectEveryCommit();
  expect((await ledger.sql("SHOW DATABASES")).flat()).not.toContain("only_in_b");

  await isGoneFrom(a);
  expect(filesIn(a)).toContain("shop");
  await untilBound("shop", (one) => conditionOf(one, FULLY_APPLIED)?.status === "True" && isHealthyIn(b)(one));
  await until(async () => expect(await b.kube.list(restoreKind)).toEqual([]));
});

step("an upgrade whose first member fails leaves the second untouched, and goes on once that is mended", async () => {
  explainMembers();
  const id = hub.id("hippo");
  const instances = [{ name: "instance1", replicas: 1 }];
  await send(
    postgresClusterKind,
    "hippo",
    { postgresVersion: 14, instances },
    { annotations: { [ALLOW_UPGRADE]: "to-15" } },
  );
  const targetRef = { kind: postgresClusterKind.kind, name: "hippo" };
  await send(backupPolicyKind, "snapshots", { targetRef, storage: hub.storages.s3 });
  await untilBound("hippo", isHealthyIn(a, b));
  await untilBound("snapshots", (one) => conditionOf(one, FULLY_APPLIED)?.status === "True");
  await postgresIn(a, "CREATE TABLE hooks (handler regproc)");
  await postgresIn(b, "CREATE TABLE kept AS SELECT 42 AS n");
  const startedAt = await postgresIn(b, "SELECT pg_postmaster_start_time(), version()");

  const spec = { postgresClusterName: "hippo", fromPostgresVersion: 14, toPostgresVersion: 15 };
  await send(pgUpgradeKind, "to-15", spec, { annotations: { [DRIVE]: "true" } });
  const halted = await untilBound("to-15", (one) => conditionOf(one, UPGRADED)?.reason === "UpgradeHalted");
  expect(conditionOf(halted, UPGRADED)?.message).toMatch(
    new RegExp(`Failed in ${a.name}. Not started in ${b.name}.*hooks`),
  );
  const works = Object.values(await worksOf(hub, "to-15"));
  expect(works.map(({ metadata }) => metadata.namespace)).toEqual([`karmada-es-${a.name}`]);
  expect(await b.kube.list(pgUpgradeKind)).toEqual([]);
  expect(await postgresIn(b, "SELECT pg_postmaster_start_time(), version()")).toEqual(startedAt);

  await postgresIn(a, "DROP TABLE hooks");
  await a.kube.patch(postgresClusterKind, id, { metadata: { annotations: { [ALLOW_UPGRADE]: "to-15" } } });
  for (const { metadata } of works) await hub.kube.delete(workKind, metadata);
  await untilBound("to-15", (one) => conditionOf(one, UPGRADED)?.status === "True");
  const [first, second] = await Promise.all([a, b].map(({ kube }) => kube.get(pgUpgradeKind, hub.id("to-15"))));
  const endedAt = first?.status?.conditions?.find(({ type }) => type === "Succeeded")?.lastTransitionTime;
  expect(Date.parse(second?.metadata.creationTimestamp ?? "")).toBeGreaterThanOrEqual(Date.parse(endedAt ?? ""));

  // The template still says 14. An edit of it must not take the members back, nor may leaving delete their claims.
  await hub.patch(postgresClusterKind, "hippo", { metadata: { labels: { edited: "yes" } } });
  await retarget("hippo", b);
  await until(async () => {
    expect((await a.kube.get(postgresClusterKind, id))?.spec).toMatchObject({ postgresVersion: 15, shutdown: true });
    expect(await b.kube.get(postgresClusterKind, id)).toMatchObject({
      metadata: { labels: { edited: "yes" } },
      spec: { postgresVersion: 15 },
    });
  });
  expect(
    await postgresIn(b, "SELECT n, current_setting('server_version_num')::int / 10000 AS major FROM kept"),
  ).toEqual([{ n: 42, major: 15 }]);
});
