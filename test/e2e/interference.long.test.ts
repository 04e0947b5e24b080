import { randomBytes } from "node:crypto";
import { CreateMultipartUploadCommand } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, expect } from "vitest";
import { pointOf } from "../../shared/database/operations/backups.ts";
import { readManifest } from "../../shared/repository/manifest.ts";
import { ENCRYPTION_SECRET, OPERATION } from "../../shared/resources/annotations.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { s3Admin } from "../faults/rig/credentials.ts";
import { openS3Uploads } from "../faults/rig/s3-uploads.ts";
import { startStorageProxy } from "../faults/rig/storage-proxy.ts";
import { type Ledger, openLedger } from "../support/ledger.ts";
import { keysOf, operationsOn } from "../support/operations.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;
let proxy: Awaited<ReturnType<typeof startStorageProxy>>;
let ledger: Ledger;
let operations: ReturnType<typeof operationsOn>;
let backupName: string;

beforeAll(async () => {
  world = await startWorld();
  proxy = await startStorageProxy(world.servers.s3.endpointUrl, world.bucket);
  const storages = { s3: { s3: { endpointUrl: proxy.endpointUrl } } };
  const pitr = { enabled: true, storageName: "s3", timeBetweenUploads: 1 };
  await world.createMysql("db", { backup: { storages, pitr } });
  operations = operationsOn(world, "db");
  ledger = await openLedger(() => world.mysql("db"));
  await ledger.add();
});

afterAll(async () => {
  await world?.stop();
  proxy?.close();
});

const step = story("a backup and a restore put up with others who write to the bucket");

step("a backup takes the keys that came while it waited, and copies again if a part is deleted under it", async () => {
  const markBusy = (by: string | null) =>
    world.patch(pxcClusterKind, "db", { metadata: { annotations: { [OPERATION]: by } } });
  await markBusy("Maintenance/window");
  backupName = await operations.startBackup("s3");
  await world.waitFor(pxcBackupKind, backupName, ({ status }) => status?.error?.includes("Maintenance"));
  await world.kube.create(secretKind, {
    metadata: world.id("keys"),
    stringData: { key: randomBytes(32).toString("base64") },
  });
  const targetRef = { kind: pxcClusterKind.kind, name: "db" };
  await world.create(backupPolicyKind, "db", { targetRef, encryption: { secretName: "keys" } });

  const deleted: string[] = [];
  proxy.rules.add(async ({ method, key }) => {
    const isPart = method === "PUT" && key.includes("/part-");
    const [earlier] = isPart ? await keysOf(world.stores.s3, key.replace(/part-.*/, "part-")) : [];
    if (earlier && deleted.length === 0 && deleted.push(earlier)) await world.stores.s3.delete(deleted);
    return undefined;
  });
  await markBusy(null);

  const { metadata, status } = await operations.backupEnded(backupName);
  const folder = String(status?.destination?.split("/").at(-1));
  expect((await readManifest(world.stores.s3, folder)).encryption).toBeDefined();
  expect(metadata.annotations?.[ENCRYPTION_SECRET]).toBe("keys");
  expect(await keysOf(world.stores.s3, folder)).toContain(deleted[0]);
});

step("a restore discards the uploads that a killed agent left on the timeline that it ends", async () => {
  await operations.restorableTo(backupName, (await ledger.markSecond()).at);
  const { timeline } = pointOf(await world.get(pxcBackupKind, backupName)) ?? {};
  const [s3, Bucket] = [s3Admin(world.servers.s3), world.bucket];
  await s3.send(new CreateMultipartUploadCommand({ Bucket, Key: `timelines/${timeline}/segments/half` }));
  const uploads = () => openS3Uploads(world.servers.s3, Bucket);
  expect(await uploads()).toHaveLength(1);
  await operations.restore({ backupName });
  await ledger.expectEveryCommit();
  expect(await uploads()).toEqual([]);
});
