import { afterAll, beforeAll, expect, test } from "vitest";
import { readManifest } from "../../shared/repository/manifest.ts";
import { sizesOfParts } from "../../shared/repository/manifest-schema.ts";
import { drillKind } from "../../shared/resources/operations/drill.ts";
import { readProgress } from "../../shared/resources/operations/progress.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { operationsOn } from "../support/operations.ts";
import { startWorld, type World } from "../support/world.ts";

const CAP = 1e6;

let world: World;

beforeAll(async () => {
  world = await startWorld();
  await world.createMysql("db");
});

afterAll(() => world?.stop());

test("a policy's cap holds back backups and drills, and one that cannot be read is refused by name", async () => {
  const operations = operationsOn(world, "db");
  const targetRef = { kind: pxcClusterKind.kind, name: "db" };
  await world.create(backupPolicyKind, "policy", { targetRef, bandwidth: { backups: "fast" } });
  const mend = /spec.bandwidth.backups of BackupPolicy policy is .{1,2}fast/;
  await world.waitFor(backupPolicyKind, "policy", ({ status }) => mend.test(JSON.stringify(status?.conditions)));
  expect(JSON.stringify((await operations.backupEnded(await operations.startBackup("s3"), "Failed")).status)).toMatch(
    mend,
  );

  await world.patch(backupPolicyKind, "policy", { spec: { bandwidth: { backups: "1M", drills: CAP } } });
  await (
    await world.mysql("db")
  ).query(`SET cte_max_recursion_depth = 10000; CREATE DATABASE shop; CREATE TABLE shop.noise AS
    WITH RECURSIVE seq (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM seq WHERE n < 8000) SELECT RANDOM_BYTES(1000) AS bytes FROM seq`);
  const { name, folder, status } = await operations.backUp("s3");
  const manifest = await readManifest(world.stores.s3, folder);
  const leastSeconds = sizesOfParts(manifest).storedBytes / CAP;
  // Times in status are rounded down.
  expect((Date.parse(status.completed ?? "") - Date.parse(manifest.consistentAt)) / 1000 + 1).toBeGreaterThan(
    leastSeconds,
  );

  await world.create(drillKind, "verify", { backupName: name, mode: "Verify" });
  const drill = await world.waitFor(drillKind, "verify", ({ status }) => status?.state === "Succeeded");
  expect(readProgress(drill)?.past?.find(({ step }) => step === "drill")?.seconds).toBeGreaterThan(leastSeconds - 1);
});
