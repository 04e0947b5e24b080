import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../../../infra/stack/poll.ts";
import { namedDatabase } from "../../../../shared/database/kinds.ts";
import { listBackups } from "../../../../shared/database/operations/backups.ts";
import { readPxc } from "../../../../shared/database/readers/pxc.ts";
import { previewRetention } from "../../../../shared/database/retention/preview.ts";
import { GtidSet } from "../../../../shared/recovery/gtid-set.ts";
import { discardBackup } from "../../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../../shared/repository/deletion/proof.ts";
import { writeFork, writeHead } from "../../../../shared/repository/timeline.ts";
import { BINLOGS_EXPIRED, HOLD, SCHEDULE_LABEL } from "../../../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../../../shared/resources/crunchy/postgres-cluster.ts";
import { backupKind, pxcBackupKind } from "../../../../shared/resources/operations/backup.ts";
import { drillKind } from "../../../../shared/resources/operations/drill.ts";
import { kindOf } from "../../../../shared/resources/operations/operation-kinds.ts";
import { pgUpgradeKind } from "../../../../shared/resources/operations/upgrade.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../../shared/resources/policy/backup-policy.ts";
import { upstreamLabels } from "../../../../shared/schedule/labels.ts";
import { keysOf } from "../../../support/operations.ts";
import { until } from "../../../support/until.ts";
import { commit, fill, numbered, type Scene, startScene } from "./scene.ts";

const finalizers = ["percona.com/delete-backup"];
const scheduled = { kind: backupKind, finalizers, labels: { [SCHEDULE_LABEL]: "nightly" } };
let scene: Scene;

beforeAll(async () => {
  scene = await startScene();
});

afterAll(() => scene?.stop());

const addPolicy = (name: string, retention: object, more: object = {}) =>
  scene.create(backupPolicyKind, name, { targetRef: { kind: pxcClusterKind.kind, name }, retention, ...more });
const backupsOf = async (name: string) =>
  (await listBackups(scene.kube, namedDatabase(scene.id(name)))).map(({ metadata }) => metadata.name).sort();
const messagesOf = async (name: string, reason: string) =>
  (await scene.events(pxcClusterKind, name)).filter((event) => event.reason === reason).map(({ message }) => message);

/**
 * Runs retention, and the deletions that it begins, until nothing is left to do. A worker gives up on a slow
 * request and tries later, so only the `lasting` problems that a test has set up may remain.
 */
function prune(name: string, lasting = 0) {
  return poll(`the pruning of ${name}`, async () => {
    const isBusy = await scene.runRetention(name);
    const deleted = (await listBackups(scene.kube, namedDatabase(scene.id(name)))).filter(
      ({ metadata }) => metadata.deletionTimestamp,
    );
    for (const backup of deleted) await scene.runBackup({ kind: kindOf(backup), name: backup.metadata.name });
    if (isBusy || deleted.length > 0) return false;
    const { problems, items, dryRun } = await previewRetention(scene.kube, {
      kind: pxcClusterKind.kind,
      ...scene.id(name),
    });
    expect(problems.slice(lasting)).toEqual([]);
    return dryRun || items.every(({ keep }) => keep);
  });
}

test.each([
  { place: "s3", other: "azure", name: "db-1", count: 520 },
  { place: "azure", other: "s3", name: "az-1", count: 30 },
] as const)("on $place, pruning $name leaves its neighbours in the prefix whole", async (one) => {
  const { place, name, count } = one;
  const store = scene.stores[place];
  const entry = { name: "daily", schedule: "@daily", storageName: place, keep: 1 };
  const [db1, db10] = [
    await scene.addCluster(name, place, { schedule: [entry] }),
    await scene.addCluster(`${name}0`, place),
  ];
  await db10.archive(5);
  for (const at of [2, 4])
    await db10.addBackup(at, { finalizers, labels: upstreamLabels(readPxc(db10.cluster), "daily") });
  // A cluster of the same name and namespace, in another Kubernetes cluster.
  const namesake = { database: { ...db1.database, uid: randomUUID() }, timeline: randomUUID() };
  await writeHead(store, namesake.timeline, { database: namesake.database, position: GtidSet.parse("0:1") });
  await fill(store, [db1.segmentKey(1).replace(db1.timeline, namesake.timeline)]);
  await commit(store, db1.folderAt(1), { ...namesake, at: 1 });
  const labels = upstreamLabels(readPxc(db1.cluster), "daily");
  const neighbours = await keysOf(store);
  await db1.archive(count);
  await db1.addBackup(5, { finalizers, labels });
  const kept = await db1.addBackup(count - 5, { finalizers, labels });
  const stray = db1.folderAt(count - 10);
  await commit(scene.stores[one.other], stray, { ...db1, at: count - 10 });
  const expected = (firstSegment: number) =>
    [
      ...neighbours,
      ...numbered(count, db1.segmentKey).slice(firstSegment - 1),
      `timelines/${db1.timeline}/head.json`,
      `${kept.folder}/manifest.json`,
      `${kept.folder}/part-1.zst`,
    ].sort();

  await prune(name);
  await prune(`${name}0`);
  expect(await backupsOf(name)).toEqual([kept.name]);
  expect(await keysOf(store)).toEqual(expected(count - 9));

  await discardBackup(scene.stores[one.other], stray, DeletionProof.worthless(false));
  await prune(name);
  expect(await keysOf(store)).toEqual(expected(count - 4));
});

test("a preview and a dry run tell what would go and why, and then exactly that goes", async () => {
  const db = await scene.addCluster("shop", "s3");
  await db.archive(9);
  const old = await db.addBackup(2, {});
  await db.addBackup(4, { ...scheduled, annotations: { [HOLD]: "" } });
  await db.addBackup(6, scheduled);
  await db.addBackup(8, scheduled);
  const dead = randomUUID();
  const fork = { database: db.database, forkedAt: GtidSet.parse("0:1"), skipped: GtidSet.EMPTY };
  await writeFork(scene.stores.s3, dead, { ...fork, parent: db.timeline, startedAt: "2026-03-01T00:01:30Z" });
  await fill(scene.stores.s3, [db.segmentKey(2).replace(db.timeline, dead)]);
  for (const name of numbered(11, (n) => `drill-${n}`)) {
    const drill = await scene.create(drillKind, name, { pxcCluster: "shop" });
    await scene.setStatus(drillKind, drill, {
      state: "Succeeded",
      completed: `${2000 + +name.slice(6)}-01-01T00:00:00Z`,
    });
  }
  const rules = { keep: 1, includeManual: true };
  const before = await keysOf(scene.stores.s3);

  const ref = { kind: pxcClusterKind.kind, ...scene.id("shop") };
  expect((await previewRetention(scene.kube, ref)).items.every(({ keep }) => keep)).toBe(true);
  const { items } = await previewRetention(scene.kube, ref, new Date(), { proposed: rules });
  expect(
    items
      .filter(({ keep }) => !keep)
      .map(({ name, reason }) => `${name}: ${reason}`)
      .sort(),
  ).toEqual(
    [
      "shop-at-6: Expired",
      "shop-at-2: Expired",
      `${db.timeline}, transactions 1 to 4: Superseded`,
      `${dead}: DeadTimeline`,
      "drill-1: OldDrill",
    ].sort(),
  );
  await prune("shop");
  await addPolicy("shop", { ...rules, window: "a week" });
  await prune("shop", 1);
  await scene.patch(backupPolicyKind, "shop", { spec: { retention: { window: null, dryRun: true } } });
  await prune("shop");
  await prune("shop");
  expect(await messagesOf("shop", "InvalidRetention")).toEqual([expect.stringContaining("spec.retention.window")]);
  expect(await messagesOf("shop", "WouldPrune")).toEqual([expect.stringContaining("Backup shop-at-6")]);
  expect(await keysOf(scene.stores.s3)).toEqual(before);

  await scene.patch(backupPolicyKind, "shop", { spec: { retention: { dryRun: null } } });
  await prune("shop");
  const gone = [old.folder, db.folderAt(6), dead, ...numbered(4, db.segmentKey)];
  expect(await keysOf(scene.stores.s3)).toEqual(before.filter((key) => !gone.some((part) => key.includes(part))));
  expect(await backupsOf("shop")).toEqual(["shop-at-4", "shop-at-8"]);
  expect(await scene.kube.get(drillKind, scene.id("drill-1"))).toBeUndefined();
});

test("does not count on a backup whose manifest has gone, nor prune binlogs past a storage that it cannot search", async () => {
  const broken = { type: "s3", s3: { ...scene.storages.s3.s3, credentialsSecret: "absent" } };
  const db = await scene.addCluster("doubt", "s3", { storages: { ...scene.storages, broken } });
  await db.archive(9);
  await db.addBackup(2, scheduled);
  await db.addBackup(4, scheduled);
  await discardBackup(scene.stores.s3, (await db.addBackup(6, scheduled)).folder, DeletionProof.worthless(false));
  await addPolicy("doubt", { keep: 1 });

  await prune("doubt", 2);

  expect(await backupsOf("doubt")).toEqual(["doubt-at-4", "doubt-at-6"]);
  expect(await keysOf(scene.stores.s3, `timelines/${db.timeline}/segments/`)).toHaveLength(9);
  expect((await messagesOf("doubt", "RetentionHeldBack")).join()).toMatch(/count on Backup doubt-at-6.*storage broken/);
});

test("with binlogs for the window only, marks an older backup before its binlogs go", async () => {
  const db = await scene.addCluster("lean", "s3");
  await db.archive(9);
  const manual = await db.addBackup(2, {});
  await db.addBackup(6, scheduled);
  await addPolicy("lean", { window: "1h", binlogs: "Window" });

  await prune("lean");

  expect((await scene.get(pxcBackupKind, manual.name)).metadata.annotations).toHaveProperty([BINLOGS_EXPIRED]);
  expect(await keysOf(scene.stores.s3, manual.folder)).toHaveLength(2);
  expect(await keysOf(scene.stores.s3, `timelines/${db.timeline}/segments/`)).toEqual([7, 8, 9].map(db.segmentKey));
});

test("prunes an upgrade's snapshot, unless it is the newest, unfinished, another's, or may be needed", async () => {
  const { s3: store } = scene.stores;
  const spec = { postgresVersion: 14, instances: [{ name: "instance1" }] };
  const { uid } = (await scene.create(postgresClusterKind, "hippo", spec)).metadata;
  const upgrade = (name: string) =>
    scene.create(pgUpgradeKind, name, { postgresClusterName: "hippo", fromPostgresVersion: 14, toPostgresVersion: 15 });
  const failed = await upgrade("failed");
  const outcome = {
    type: "Succeeded",
    reason: "PGUpgradeFailed",
    message: "",
    lastTransitionTime: "2026-03-01T00:00:00Z",
  };
  await scene.setStatus(pgUpgradeKind, failed, { conditions: [{ ...outcome, status: "False" }] });
  const parent = `snapshots/${scene.namespace}/hippo/`;
  const names = ["foreign", `failed-${failed.metadata.uid}`, "old", "newest", "unfinished"];
  for (const [index, name] of names.entries()) {
    const database = { ...scene.id("hippo"), uid: name === "foreign" ? randomUUID() : uid };
    await fill(
      store,
      numbered(name === "old" ? 510 : 1, (n) => `${parent}${name}/base/part-${n}.zst`),
    );
    for (const half of name === "unfinished" ? ["base"] : ["base", "tail"])
      await commit(store, `${parent}${name}/${half}`, { database, timeline: "1/1", at: index + 1 });
  }
  const targetRef = { kind: postgresClusterKind.kind, name: "hippo" };
  await addPolicy("hippo", { window: "30d" }, { targetRef, storage: scene.storages.s3 });
  const before = await keysOf(store, parent);

  await upgrade("waiting");
  expect(await scene.runRetention("hippo", targetRef.kind)).toBe(false);
  await scene.kube.delete(pgUpgradeKind, scene.id("waiting"));

  await until(async () => {
    expect(await scene.runRetention("hippo", targetRef.kind)).toBe(false);
    expect(await keysOf(store, parent)).toEqual(before.filter((key) => !key.startsWith(`${parent}old/`)));
  });
});
