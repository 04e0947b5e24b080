import { afterAll, beforeAll, expect, test } from "vitest";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import type { Kind } from "../../../../shared/kube/kube-client.ts";
import { HOLD } from "../../../../shared/resources/annotations.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import { backupKind, type PxcBackup, pxcBackupKind } from "../../../../shared/resources/operations/backup.ts";
import { drillKind } from "../../../../shared/resources/operations/drill.ts";
import { pxcRestoreKind, restoreKind } from "../../../../shared/resources/operations/restore.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { keysOf } from "../../../support/operations.ts";
import { commit, fill, type Scene, startScene } from "./scene.ts";

const finalizers = ["percona.com/delete-backup"];
let scene: Scene;

beforeAll(async () => {
  scene = await startScene();
});

afterAll(() => scene?.stop());

type Target = { kind: Kind<PxcBackup>; name: string };
const remove = ({ kind, name }: { kind: Kind; name: string }) => scene.kube.delete(kind, scene.id(name));
const exists = async ({ kind, name }: Target) => (await scene.kube.get(kind, scene.id(name))) !== undefined;

async function whyItWaits(target: Target) {
  await scene.runBackup(target);
  return findCondition((await scene.get(target.kind, target.name)).status?.conditions, "DataDeleted");
}

test.each([
  { place: "s3", kind: pxcBackupKind, finalizer: "delete-s3-backup", name: "db-1" },
  { place: "azure", kind: backupKind, finalizer: "percona.com/delete-backup", name: "az-1" },
] as const)("on $place, $finalizer deletes over 1,000 objects of $name, manifest first, and no other", async (one) => {
  const store = scene.stores[one.place];
  const [db1, db10] = [await scene.addCluster(one.name, one.place), await scene.addCluster(`${one.name}0`, one.place)];
  await db10.addBackup(1, { parts: 5, finalizers });
  await db1.addBackup(2, { finalizers });
  const folder = db1.folderAt(1);
  await fill(store, [`${folder}2/part-1.zst`, `${folder}.txt`, `${folder.replace("-full", "-0123abcd-full")}/part`]);
  const others = await keysOf(store);
  const victim = await db1.addBackup(1, { kind: one.kind, parts: 1010, finalizers: [one.finalizer] });
  await fill(store, [`${folder}.md5`, `${folder}.sst_info/sst_info.00000000000000000000`, `${folder}.sst_info.md5`]);

  await remove(victim);
  await scene.runBackup(victim);
  const left = await keysOf(store, `${folder}/`);
  expect(left.length).toBeGreaterThan(0);
  expect(left).not.toContain(`${folder}/manifest.json`);
  expect(await exists(victim)).toBe(true);

  await scene.finishDeletion(victim);
  expect(await keysOf(store)).toEqual(others);
  expect(await exists(victim)).toBe(false);
});

test("waits for a hold, a restore, a drill and a missing Secret, says so, and needs no cluster", async () => {
  const db = await scene.addCluster("waits", "s3");
  const backup = await db.addBackup(1, { finalizers, annotations: { [HOLD]: "audit" } });
  const { destination, s3 } = backup.object.status ?? {};
  await scene.setStatus(backup.kind, backup.object, {
    ...backup.object.status,
    s3: { ...s3, credentialsSecret: "own" },
  });
  const byName = await scene.create(pxcRestoreKind, "by-name", { pxcCluster: "other", backupName: backup.name });
  await scene.create(restoreKind, "by-place", {
    pxcCluster: "other",
    backupSource: { destination: `${destination}/` },
  });
  await scene.create(drillKind, "undecided", { pxcCluster: "waits" });
  await remove({ kind: pxcClusterKind, name: "waits" });
  await remove(backup);

  expect(await whyItWaits(backup)).toMatchObject({ status: "False", reason: "Held" });
  await scene.patch(backup.kind, backup.name, { metadata: { annotations: { [HOLD]: null } } });
  expect((await whyItWaits(backup))?.message).toContain("PerconaXtraDBClusterRestore by-name reads it");
  await scene.setStatus(pxcRestoreKind, byName, { state: "Failed" });
  expect((await whyItWaits(backup))?.message).toContain("Restore by-place reads it");
  await remove({ kind: restoreKind, name: "by-place" });
  expect((await whyItWaits(backup))?.message).toContain("Drill undecided reads it");
  await remove({ kind: drillKind, name: "undecided" });
  const { reason, message } = (await whyItWaits(backup)) ?? {};
  expect(reason).toBe("SecretMissing");
  expect(message).toMatch(/Secret "own" does not exist.*patch perconaxtradbclusterbackups.pxc.percona.com waits-at-1/);
  expect(await keysOf(scene.stores.s3, backup.folder)).toHaveLength(2);

  const { data } = await scene.get(secretKind, "s3-credentials");
  await scene.kube.create(secretKind, { metadata: scene.id("own"), data });
  await scene.finishDeletion(backup);
  expect(await keysOf(scene.stores.s3, backup.folder)).toEqual([]);
  expect(await exists(backup)).toBe(false);
});

test("says that the cluster is gone, if only the cluster knew the credentials", async () => {
  const backup = await (await scene.addCluster("gone", "s3")).addBackup(1, { finalizers });
  await scene.setStatus(backup.kind, backup.object, { ...backup.object.status, s3: undefined });
  await remove({ kind: pxcClusterKind, name: "gone" });
  await remove(backup);
  expect(await whyItWaits(backup)).toMatchObject({ reason: "ClusterNotFound" });
});

test("lets the object go and deletes nothing where the destination is not its own", async () => {
  const { s3: store } = scene.stores;
  const db = await scene.addCluster("spared", "s3");
  await db.archive(2);
  const original = await db.addBackup(1, {});
  await commit(store, db.folderAt(2), { ...db, at: 2 });
  await fill(store, [`${db.folderAt(3)}/part-1.zst`, `${db.folderAt(3)}.in-progress`]);
  const before = await keysOf(store);

  const destinations = [original.folder, db.folderAt(2), db.folderAt(3), "timelines"].map((name) => store.url(name));
  for (const [index, destination] of [...destinations, "pvc/xb-claimed", undefined].entries()) {
    const copy = { kind: backupKind, name: `copy-${index}` };
    const created = await scene.create(copy.kind, copy.name, { pxcCluster: "spared" }, { finalizers });
    await scene.setStatus(copy.kind, created, { ...original.object.status, destination });
    await remove(copy);
    await scene.finishDeletion(copy);
    expect(await exists(copy)).toBe(false);
    const reasons = (await scene.events(copy.kind, copy.name)).map(({ reason }) => reason);
    expect(reasons).toEqual(index < destinations.length ? ["DataKept"] : []);
  }
  await remove(original);
  expect(await keysOf(store)).toEqual(before);
});
