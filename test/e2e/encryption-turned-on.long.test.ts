import { afterAll, beforeAll, expect } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { withKeys } from "../../shared/database/encryption/encryption.ts";
import { readEncryptionRecord } from "../../shared/database/encryption/encryption-record.ts";
import { pointOf } from "../../shared/database/operations/backups.ts";
import { listSegments, readSegmentHeader } from "../../shared/repository/segment.ts";
import { ALLOW_UNENCRYPTED } from "../../shared/resources/annotations.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { openStore } from "../../shared/storage/open-store.ts";
import { storageFromSpec } from "../../shared/storage/storage-from-spec.ts";
import { type Ledger, openLedger } from "../support/ledger.ts";
import { archivingTo, operationsOn } from "../support/operations.ts";
import { replaceSegment } from "../support/plain-forgeries.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

const targetRef = { kind: pxcClusterKind.kind, name: "db" };
let world: World;
let ledger: Ledger;
let operations: ReturnType<typeof operationsOn>;
let backupName: string;
let timeline: string;
let point: Awaited<ReturnType<Ledger["markSecond"]>>;

const database = () => ({ ...targetRef, namespace: world.namespace });
const request = () => ({ backupName, pitr: { type: "date", date: point.date } });

beforeAll(async () => {
  world = await startWorld();
  await world.create(backupPolicyKind, "db", { targetRef, retention: { compact: false } });
  await world.createMysql("db", archivingTo("s3"));
  operations = operationsOn(world, "db");
  ledger = await openLedger(() => world.mysql("db"));
  backupName = (await operations.backUp("s3")).name;
  timeline = pointOf(await world.get(pxcBackupKind, backupName))?.timeline ?? "";
}, 600_000);

afterAll(async () => {
  await ledger?.stop();
  await world?.stop();
});

const step = story("a database that is encrypted under writes keeps its plain past, and takes no plain data after it");

step("the record ends the plain segments where they do end", async () => {
  ledger.start();
  await operations.restorableTo(backupName, (await ledger.markSecond()).at);
  await world.kube.create(secretKind, { metadata: world.id("keys"), stringData: { a: "ab".repeat(32) } });
  await world.create(backupPolicyKind, "second", { targetRef, encryption: { secretName: "keys" } });
  const { timelines } = await poll("the timeline to be recorded", async () => {
    const record = await readEncryptionRecord(world.kube, database());
    return record && timeline in record.timelines && record;
  });
  await ledger.grow();
  point = await ledger.markSecond();
  await ledger.grow();
  await ledger.stop();
  await operations.restorableTo(backupName, Date.now());

  const segments = await listSegments(world.stores.s3, timeline);
  const headers = await Promise.all(segments.map((segment) => readSegmentHeader(world.stores.s3, segment)));
  expect(headers.map(({ encryption }) => !encryption)).toEqual(segments.map(({ to }) => to <= timelines[timeline]));
  expect([headers[0].encryption, headers.at(-1)?.encryption]).toEqual([undefined, expect.anything()]);
});

step("a plain backup rolls forward through plain and encrypted segments", async () => {
  await operations.restore(request());
  await ledger.expectRewoundTo(point.entries);
});

step("a plain copy of the first encrypted segment is refused, until the restore vouches for it", async () => {
  const { timelines } = await readEncryptionRecord(world.kube, database());
  const first = (await listSegments(world.stores.s3, timeline)).find(({ to }) => to > timelines[timeline]);
  const storage = await withKeys(world.kube, database(), storageFromSpec(world.storages.s3, "s3"));
  const keyed = await openStore(storage, world.readSecret);
  await replaceSegment(keyed, world.stores.s3, first).finally(() => keyed.close());
  await ledger.add();

  expect(await operations.refused(request())).toContain(`${first.key} is not encrypted`);
  await ledger.expectEveryCommit();
  await operations.restore(request(), { [ALLOW_UNENCRYPTED]: "true" });
  await ledger.expectRewoundTo(point.entries);
});
