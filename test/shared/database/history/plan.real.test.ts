import { afterAll, beforeAll, expect, test } from "vitest";
import type { Database } from "../../../../shared/database/database.ts";
import { planPoint } from "../../../../shared/database/history/plan.ts";
import { pointPlanSchema } from "../../../../shared/database/history/point-plan.ts";
import { readHistory } from "../../../../shared/database/history/timeline.ts";
import { identityOf } from "../../../../shared/database/lookup.ts";
import { readPxc } from "../../../../shared/database/readers/pxc.ts";
import { BACKUP_POINT, DRILLED } from "../../../../shared/resources/annotations.ts";
import { backupKind, pxcBackupKind } from "../../../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { putManifest } from "../../../support/manifests.ts";
import { type Sandbox, startSandbox } from "../../../support/sandbox.ts";

const TIMELINE = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

let sandbox: Sandbox;
let cluster: Database;

beforeAll(async () => {
  sandbox = await startSandbox();
  const lost = { type: "s3", s3: { ...sandbox.storages.s3.s3, credentialsSecret: "lost" } };
  const backup = { storages: { ...sandbox.storages, lost }, pitr: { enabled: true, storageName: "lost" } };
  cluster = readPxc(await sandbox.create(pxcClusterKind, "db", { backup }));
});
afterAll(() => sandbox?.stop());

/** The object and the manifest of a backup of so many GiB, taken on that day. */
async function backUp(day: number, { kind = backupKind, stored = true, drill = {} as object } = {}) {
  const name = `day-${day}`;
  const consistentAt = new Date(Date.UTC(2026, 2, day)).toISOString();
  const point = { database: identityOf(cluster), timeline: TIMELINE, position: `${TIMELINE}:1-${day}`, consistentAt };
  const proof = { at: consistentAt, drill: "d", backup: name, reason: "Checked", message: "No orders.", ...drill };
  const annotations = {
    [BACKUP_POINT]: JSON.stringify(point),
    ...("passed" in drill && { [DRILLED]: JSON.stringify(proof) }),
  };
  const object = await sandbox.create(kind, name, { pxcCluster: "db" }, { annotations });
  const status = { state: "Succeeded", storageName: "s3", destination: `s3://${sandbox.bucket}/${name}` };
  await sandbox.kube.replaceStatus(kind, { ...object, status });
  const parts = [{ name: "part-000001.zst", size: 1, sha256: "0".repeat(64), rawSize: day * 2 ** 30 }];
  const made = { format: 1, owner: "o", engine: "mysql", version: "8.4.2", container: "tar", settings: {} } as const;
  await sandbox.stores.s3.put(`${name}/part-000001.zst`, Buffer.alloc(1));
  if (stored) await putManifest(sandbox.stores.s3, name, { ...made, ...point, parts });
}

const plan = async (backupName?: string) =>
  pointPlanSchema.parse(await planPoint(sandbox.kube, cluster, { type: "backup" }, { backupName }));

test("a plan takes the newest backup that a restore could really use, and says what it passed over", async () => {
  await expect(plan()).rejects.toThrow("has no backup to restore from");
  await backUp(1, { drill: { passed: false } });
  expect(await plan()).toMatchObject({
    estimate: { basis: "sizes" },
    warnings: ["Backup day-1 failed its last drill: No orders."],
  });

  await backUp(2, { drill: { passed: true, recoverySeconds: 110 } });
  await backUp(4);
  await backUp(5, { drill: { passed: false } });
  await backUp(6, { stored: false });
  await backUp(7, { kind: pxcBackupKind });
  await sandbox.create(backupKind, "day-7", { pxcCluster: "another" });
  expect(await plan()).toMatchObject({
    backup: { name: "day-4", rawBytes: 4 * 2 ** 30 },
    estimate: { basis: "drill", seconds: 220 },
    warnings: [
      expect.stringMatching(/day-7 was passed over.*take instead/),
      expect.stringMatching(/day-6 was passed over.*manifest/),
    ],
  });
  await expect(plan("day-6")).rejects.toMatchObject({ reason: "ManifestMissing" });
  await expect(plan("day-9")).rejects.toMatchObject({ reason: "BackupNotFound" });
});

test("a history still lists the backups when the archive cannot be read", async () => {
  await backUp(8);
  const history = await readHistory(sandbox.kube, cluster);
  expect(history.archiveProblem).toContain('Secret "lost" does not exist');
  expect(history.backups[0]).toMatchObject({ name: "day-8", good: true });
  expect(history.timelines).toMatchObject([{ id: TIMELINE, ranges: [] }]);
});
