import { join } from "node:path";
import { DeleteBucketCommand } from "@aws-sdk/client-s3";
import { afterAll, expect } from "vitest";
import { storageEnv } from "../../infra/stack/env-file.ts";
import { poll } from "../../infra/stack/poll.ts";
import { findCondition } from "../../shared/kube/conditions.ts";
import { readHead } from "../../shared/repository/timeline.ts";
import { backupKind } from "../../shared/resources/operations/backup.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { type Ledger, openLedger, rows } from "../support/ledger.ts";
import { versionsIn } from "../support/locked-bucket.ts";
import { archivingTo, keysOf, operationsOn } from "../support/operations.ts";
import { shellIn } from "../support/shell.ts";
import { withStockMysql } from "../support/stock-mysql.ts";
import { story } from "../support/story.ts";
import { asAdmin, createLockedBucket } from "../support/strict-bucket.ts";
import { PATIENTLY } from "../support/two-sites.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;
let ledger: Ledger;
let shell: ReturnType<typeof shellIn>;
let drop: Awaited<ReturnType<Ledger["markStatement"]>>;
let point: Awaited<ReturnType<Ledger["markSecond"]>>;
const protection = async () => (await world.get(backupPolicyKind, "db")).status?.protection;

afterAll(async () => {
  await ledger?.stop();
  await world?.stop();
});

const step = story("under default retention the head lags its segments, and restores stay exact");

step("twenty uploads leave few versions of the head, and status follows the segments", async () => {
  world = await startWorld();
  await asAdmin(world.servers.s3, (client) => client.send(new DeleteBucketCommand({ Bucket: world.bucket })));
  await createLockedBucket(world.servers.s3, world.bucket);
  shell = shellIn(world.home, { ...world.env, ...storageEnv(world.servers) });
  await world.create(backupPolicyKind, "db", { targetRef: { kind: "PerconaXtraDBCluster", name: "db" } });
  await world.createMysql("db", archivingTo("s3"));
  ledger = await openLedger(() => world.mysql("db"));
  const operations = operationsOn(world, "db");
  const backup = await operations.backUp("s3");
  ledger.start();
  const segments = async () => (await keysOf(world.stores.s3, "timelines/")).filter((key) => key.endsWith(".zst"));
  await poll("twenty segments", async () => (await segments()).length >= 20);
  point = await ledger.markSecond();
  drop = await ledger.markStatement("DROP TABLE shop.orders");
  const last = await ledger.markSecond();
  await ledger.grow();
  await operations.restorableTo(backup.name, last.at);

  const [timeline] = await world.stores.s3.folders("timelines/");
  expect((await versionsIn(world.servers.s3, world.bucket, `timelines/${timeline}/head`)).versions.length).toBeLessThan(
    10,
  );
  expect(await readHead(world.stores.s3, timeline)).toMatchObject({ seldom: true });
  await expect.poll(protection, PATIENTLY).toMatchObject({ status: "True", reason: "Restorable" });
});

step("from the bucket alone, a restore stops before a transaction", async () => {
  await shell.ok(`refloat restore s3://${world.bucket} --before ${drop.gtid} --into data`);
  await withStockMysql(join(world.home, "data"), async (connection) => {
    expect(await rows(connection, "SELECT n, token FROM shop.ledger ORDER BY n")).toEqual(drop.entries);
    expect(await rows(connection, "SELECT COUNT(*) FROM shop.orders")).toEqual([[2]]);
  });
});

step("in place, it goes to a second", async () => {
  await ledger.stop();
  await shell.ok(`refloat restore db -n ${world.namespace} --to "${point.date}" --yes`);
  await ledger.expectRewoundTo(point.entries);
});

step("a backup shares no part whose lock would end before its own", async () => {
  await world.create(backupKind, "more", { pxcCluster: "db", storageName: "s3", type: "Incremental" });
  const { status } = await world.waitFor(backupKind, "more", ({ status }) => status?.state === "Succeeded");
  expect(findCondition(status?.conditions, "Complete")?.message).toContain(
    "It is a full backup. The bucket's default retention",
  );
});

step("a lock without a window, and one on a container that cannot lock, show in status with the mend", async () => {
  const failing = (subject: string, mend: string) => ({
    problems: expect.arrayContaining([
      expect.objectContaining({ type: "LockFailed", subject, message: expect.stringContaining(mend) }),
    ]),
  });
  await world.patch(backupPolicyKind, "db", { spec: { lock: {} } });
  await expect.poll(protection, PATIENTLY).toMatchObject(failing("storage s3", "spec.retention.window is not set"));
  await world.patch(backupPolicyKind, "db", { spec: { retention: { window: "1h" } } });
  await expect.poll(protection, PATIENTLY).toMatchObject({
    ...failing("storage azure", "no version-level immutability"),
    locks: [{ storage: "s3", lockedUntil: expect.any(String) }, { storage: "azure" }],
  });
});
