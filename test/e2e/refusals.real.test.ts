import { readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from "vitest";
import { findCondition } from "../../shared/kube/conditions.ts";
import { readManifest } from "../../shared/repository/manifest.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { type Ledger, openLedger, watchClient } from "../support/ledger.ts";
import { putManifest } from "../support/manifests.ts";
import { archivingTo, keysOf, operationsOn } from "../support/operations.ts";
import { startWorld, type World } from "../support/world.ts";

let world: World;
let ledger: Ledger;
let operations: ReturnType<typeof operationsOn>;
let backup: Awaited<ReturnType<typeof operations.backUp>>;
let early: Awaited<ReturnType<Ledger["markStatement"]>>;
let middle: Awaited<ReturnType<Ledger["markStatement"]>>;
let client: Awaited<ReturnType<typeof watchClient>>;

beforeAll(async () => {
  world = await startWorld();
  await world.createMysql("db", archivingTo("s3"));
  operations = operationsOn(world, "db");
  ledger = await openLedger(() => world.mysql("db"));
  early = await ledger.markStatement("CREATE TABLE shop.early (id INT PRIMARY KEY)");
  backup = await operations.backUp("s3");
  for (const step of [
    () => ledger.add(),
    async () => (middle = await ledger.markStatement("DROP TABLE shop.early")),
    () => ledger.add(),
  ]) {
    await step();
    await operations.restorableTo(backup.name, (await ledger.markSecond()).at);
  }
});

afterAll(() => world?.stop());

beforeEach(async () => {
  client = await watchClient(await world.mysql("db"));
});

afterEach(async () => {
  expect(await client.stop()).toEqual([]);
  await ledger.expectEveryCommit();
  expect(readdirSync(join(world.home, "volumes", world.namespace, "mysql/db/work"))).toEqual([]);
});

const refusedPitr = (pitr: object) => operations.refused({ backupName: backup.name, pitr });
const segments = async () => (await keysOf(world.stores.s3, "timelines/")).filter((key) => key.endsWith(".binlog.zst"));
const pitrReady = (status: string) =>
  world.waitFor(
    pxcBackupKind,
    backup.name,
    (object) => findCondition(object.status?.conditions, "PITRReady")?.status === status,
  );

/** Runs `check` while one stored object is changed or, without `change`, gone. */
async function withDamage(key: string, change: ((bytes: Buffer) => void) | undefined, check: () => Promise<void>) {
  const store = world.stores.s3;
  const original = await store.get(key);
  const copy = Buffer.from(original);
  change?.(copy);
  await (change ? store.put(key, copy) : store.delete([key]));
  await check().finally(() => store.put(key, original));
}

function flipNearEnd(bytes: Buffer) {
  bytes[bytes.length - 20] ^= 1;
}

test("a malformed request is refused with the field and the mend", async () => {
  expect(await refusedPitr({ type: "date", date: "2026-13-45 25:00:00" })).toMatch(
    /spec\.pitr\.date "2026-13-45 25:00:00".*YYYY-MM-DD HH:MM:SS.*not touched/,
  );
  expect(await refusedPitr({ type: "transaction", gtid: "<gtid>" })).toContain('spec.pitr.gtid "<gtid>" is malformed');
  expect(await refusedPitr({ type: "yesterday" })).toContain("latest, date, transaction, skip or point");
  expect(await operations.refused({})).toContain("Neither spec.backupName nor spec.backupSource");
  expect(await operations.refused({ backupName: "nope" })).toContain('Backup "nope" was not found');
  expect(await operations.refused({ backupName: backup.name, pxcCluster: "other" })).toMatch(
    /"other" was not found.*one of: db/,
  );
});

test("a target before the backup or past the archive is refused", async () => {
  expect(await refusedPitr({ type: "date", date: "2020-01-01 00:00:00" })).toContain("before the backup");
  expect(await refusedPitr({ type: "transaction", gtid: early.gtid })).toContain("before the backup");
  expect(await refusedPitr({ type: "date", date: "2099-01-01 00:00:00" })).toContain("past the archive");
  expect(await refusedPitr({ type: "skip", gtid: `${early.gtid}0000` })).toContain("holds no such transaction");
});

test("a part with one flipped bit, or a missing one, is named", async () => {
  const key = (await keysOf(world.stores.s3, `${backup.folder}/part`)).at(-1) as string;
  await withDamage(key, flipNearEnd, async () => {
    expect(await operations.refused({ backupName: backup.name })).toMatch(new RegExp(`${key}.*checksum`));
  });
  await withDamage(key, undefined, async () => {
    expect(await operations.refused({ backupName: backup.name })).toContain(key);
  });
});

test("a deleted segment shows as a gap on the backup, and a restore across it is refused", async () => {
  const number = Number(middle.gtid.split(":")[1]);
  const key = (await segments()).find((candidate) =>
    candidate.includes(`-${String(number).padStart(16, "0")}-`),
  ) as string;
  const before = (await pitrReady("True")).status?.latestRestorableTime as string;

  await withDamage(key, undefined, async () => {
    const { status } = await pitrReady("False");
    expect(findCondition(status?.conditions, "PITRReady")).toMatchObject({
      reason: "BinlogGapDetected",
      message: expect.stringContaining(`Binlog with GTID set ${middle.gtid} not found`),
    });
    expect(Date.parse(status?.latestRestorableTime ?? "1970")).toBeLessThan(Date.parse(before));
    expect(await refusedPitr({ type: "latest" })).toContain(`transactions ${middle.gtid} are missing`);
  });
  await pitrReady("True");
});

test("the loss of the newest segment is noticed too, and so is a damaged one", async () => {
  const key = (await segments()).at(-1) as string;
  await withDamage(key, undefined, async () => {
    expect(await refusedPitr({ type: "latest" })).toContain("are missing");
  });
  await withDamage(key, flipNearEnd, async () => {
    expect(await refusedPitr({ type: "latest" })).toContain(`${key} is damaged`);
  });
});

test("another database's binlogs are refused", async () => {
  await world.createMysql("stranger", archivingTo("azure"));
  await expect.poll(() => keysOf(world.stores.azure, "timelines/"), { timeout: 120_000 }).not.toEqual([]);

  expect(await refusedPitr({ type: "latest", backupSource: { storageName: "azure" } })).toMatch(
    /archive of another database.*stranger/,
  );
});

test("bad credentials and an incompatible version are refused", async () => {
  const stringData = { AWS_ACCESS_KEY_ID: "nobody", AWS_SECRET_ACCESS_KEY: "wrong-password" };
  await world.kube.create(secretKind, { metadata: world.id("wrong"), stringData });
  const { s3 } = world.storages.s3;
  const comments = await operations.refused({
    backupSource: { destination: backup.status.destination, s3: { ...s3, credentialsSecret: "wrong" } },
  });
  expect(comments).toMatch(/Secret "wrong"/);
  expect(comments).not.toContain("wrong-password");

  await putManifest(world.stores.s3, "newer", {
    ...(await readManifest(world.stores.s3, backup.folder)),
    version: "9.1.0",
  });
  expect(await operations.refused({ backupSource: { destination: `s3://${world.bucket}/newer`, s3 } })).toMatch(
    /9\.1\.0.*incompatible.*8\.4/,
  );
});
