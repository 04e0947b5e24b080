import { afterAll, beforeAll, expect, test } from "vitest";
import { backupKind, type PxcBackup, pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { volumeFolder } from "../../workers/platform/local/layout.ts";
import { holdMember } from "../support/member-lock.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;

beforeAll(async () => {
  world = await startWorld();
  await world.createMysql("db", { backup: { allowParallel: false } });
});

afterAll(() => world?.stop());

test("a backup waits its turn, and is suspended while its cluster is down, until its deadline or the cluster's return", async () => {
  const spec = { pxcCluster: "db", storageName: "s3" };
  const setPause = (pause: boolean) => world.patch(pxcClusterKind, "db", { spec: { pause } });
  const held = ({ status }: PxcBackup) => status?.progress?.includes("another backup");
  const lock = await holdMember(`${volumeFolder(world.home, "mysql", world.id("db"))}/work`);
  await world.create(pxcBackupKind, "first", { ...spec, suspendedDeadlineSeconds: 1 });
  await world.waitFor(pxcBackupKind, "first", held);

  await world.create(backupKind, "second", spec);
  const waiting = await world.waitFor(backupKind, "second", ({ status }) => status?.error?.includes("allowParallel"));
  expect(waiting.status).toMatchObject({ state: "Starting", error: expect.stringContaining("Backup first") });

  await world.patch(pxcClusterKind, "db", { spec: { backup: { allowParallel: true } } });
  await world.create(backupKind, "parallel", spec);
  await world.waitFor(backupKind, "parallel", held);
  await world.kube.delete(backupKind, world.id("second"));
  await setPause(true);
  await world.waitFor(backupKind, "parallel", ({ status }) => status?.state === "Suspended");
  const failed = await world.waitFor(pxcBackupKind, "first", ({ status }) => status?.state === "Failed");
  expect(failed.status?.error).toMatch(/suspended for 1 s.*paused/);

  await world.patch(pxcClusterKind, "db", { spec: { backup: { allowParallel: false } } });
  await world.create(backupKind, "last", spec);
  await world.waitFor(backupKind, "last", ({ status }) => status?.error?.includes("Backup parallel"));
  await lock.release();
  await setPause(false);
  await world.waitFor(backupKind, "last", ({ status }) => status?.state === "Succeeded");
  expect((await world.get(backupKind, "parallel")).status?.state).toBe("Succeeded");
});
