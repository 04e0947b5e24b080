import { afterAll, beforeAll, expect, test } from "vitest";
import { poll } from "../../../../infra/stack/poll.ts";
import { previewRetention } from "../../../../shared/database/retention/preview.ts";
import { formatTime } from "../../../../shared/format.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import { SCHEDULE_LABEL } from "../../../../shared/resources/annotations.ts";
import { backupKind } from "../../../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../../../shared/resources/policy/backup-policy.ts";
import { type LockedBucket, lockableBucket } from "../../../support/locked-bucket.ts";
import { keysOf } from "../../../support/operations.ts";
import { type Scene, startScene } from "./scene.ts";

const scheduled = {
  kind: backupKind,
  finalizers: ["percona.com/delete-backup"],
  labels: { [SCHEDULE_LABEL]: "daily" },
};
let scene: Scene;
let bucket: LockedBucket;

beforeAll(async () => {
  scene = await startScene();
  bucket = await lockableBucket(scene.servers.s3, scene.bucket);
});

afterAll(() => scene?.stop());

async function lock(keys: string[], seconds: number) {
  const { versions = expect.fail("no versions") } = scene.stores.s3;
  const until = (Math.ceil(Date.now() / 1000) + seconds) * 1000;
  for (const key of keys) await versions.lock(key, (await versions.of(key))[0].id, until, "Compliance");
  return formatTime(new Date(until));
}

async function keepOne(name: string) {
  const targetRef = { kind: pxcClusterKind.kind, name };
  await scene.create(backupPolicyKind, name, { targetRef, retention: { keep: 1 } });
  return async () => (await previewRetention(scene.kube, { ...targetRef, ...scene.id(name) })).items;
}

const warningsOf = async (name: string) =>
  (await scene.events(pxcClusterKind, name)).filter(({ type }) => type === "Warning");

test("retention keeps a locked backup with its binlogs, and says until when", async () => {
  const db = await scene.addCluster("kept", "s3");
  await db.archive(6);
  const [old] = [await db.addBackup(2, scheduled), await db.addBackup(5, scheduled)];
  const date = await lock(await keysOf(scene.stores.s3, `${old.folder}/`), 3600);
  const verdicts = await keepOne("kept");

  await poll("the pruning", async () => !(await scene.runRetention("kept")));

  expect((await verdicts()).find(({ name }) => name === old.name)).toMatchObject({
    keep: true,
    reason: "Locked",
    message: expect.stringContaining(`locked until ${date}`),
  });
  expect((await scene.get(backupKind, old.name)).metadata.deletionTimestamp).toBeUndefined();
  expect(await keysOf(scene.stores.s3, `timelines/${db.timeline}/segments/`)).toEqual([3, 4, 5, 6].map(db.segmentKey));
  expect(await warningsOf("kept")).toEqual([]);
});

test("segments go up to the first that is locked, and the others wait without a failure", async () => {
  const db = await scene.addCluster("log", "s3");
  await db.archive(12);
  await db.addBackup(10, scheduled);
  const date = await lock([7, 8, 9, 10].map(db.segmentKey), 3600);
  const verdicts = await keepOne("log");

  await poll("the pruning", async () => !(await scene.runRetention("log")));

  const { versions, markers } = await bucket.listed(`timelines/${db.timeline}/segments/`);
  expect([versions.map(({ Key }) => Key), markers]).toEqual([[7, 8, 9, 10, 11, 12].map(db.segmentKey), []]);
  expect((await verdicts()).find(({ reason }) => reason === "Locked")).toMatchObject({
    name: `${db.timeline}, transactions 7 to 10`,
    message: expect.stringContaining(date),
  });
  expect(await warningsOf("log")).toEqual([]);
});

test("once its lock has run out, a backup goes with every version", async () => {
  const db = await scene.addCluster("expires", "s3");
  const [old] = [await db.addBackup(2, scheduled), await db.addBackup(5, scheduled)];
  await lock(await keysOf(scene.stores.s3, `${old.folder}/`), 3);
  await keepOne("expires");

  await poll("the backup to be pruned", async () => {
    await scene.runRetention("expires");
    return (await scene.get(backupKind, old.name)).metadata.deletionTimestamp;
  });
  await scene.finishDeletion(old);

  expect(await bucket.listed(old.folder)).toEqual({ versions: [], markers: [] });
});

test("a locked backup that is deleted by hand waits, whole, and says until when", async () => {
  const backup = await (await scene.addCluster("by-hand", "s3")).addBackup(1, scheduled);
  const keys = await keysOf(scene.stores.s3, `${backup.folder}/`);
  const date = await lock(keys, 3600);

  await scene.kube.delete(backupKind, scene.id(backup.name));
  await scene.runBackup(backup);

  expect(findCondition((await scene.get(backupKind, backup.name)).status?.conditions, "DataDeleted")).toMatchObject({
    status: "False",
    reason: "Locked",
    message: expect.stringContaining(`It is locked until ${date}.`),
  });
  expect(await keysOf(scene.stores.s3, `${backup.folder}/`)).toEqual(keys);
});
