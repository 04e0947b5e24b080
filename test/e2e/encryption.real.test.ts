import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { poll } from "../../infra/stack/poll.ts";
import { parseKey } from "../../shared/crypto/keyring.ts";
import { withKeys } from "../../shared/database/encryption/encryption.ts";
import { readEncryptionRecord } from "../../shared/database/encryption/encryption-record.ts";
import { pointOf } from "../../shared/database/operations/backups.ts";
import { listSegments, readSegmentHeader } from "../../shared/repository/segment.ts";
import { secretKind } from "../../shared/resources/core.ts";
import { pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import type { ObjectStore } from "../../shared/storage/object-store.ts";
import { openStore } from "../../shared/storage/open-store.ts";
import { storageFromSpec } from "../../shared/storage/storage-from-spec.ts";
import { type Ledger, openLedger } from "../support/ledger.ts";
import { archivingTo, keysOf, operationsOn } from "../support/operations.ts";
import { replaceBackup, replaceSegment } from "../support/plain-forgeries.ts";
import { programs } from "../support/programs.ts";
import { story } from "../support/story.ts";
import { startWorld, type World } from "../support/world.ts";

const [FIRST, SECOND] = [0, 1].map(() => randomBytes(32).toString("base64"));
const NOTES = [
  [1, "private-in-the-backup"],
  [2, "private-under-the-first-key"],
  [3, "private-under-the-second-key"],
];

const targetRef = { kind: pxcClusterKind.kind, name: "db" };

let world: World;
let ledger: Ledger;
let operations: ReturnType<typeof operationsOn>;
let backupName: string;
let folder: string;
let beforeDrop: Awaited<ReturnType<Ledger["markSecond"]>>;

const note = (index: number) => ledger.sql(`INSERT INTO shop.notes VALUES (${index + 1}, '${NOTES[index][1]}')`);
const setKeys = (keys: Record<string, string | null>) => {
  const data = Object.fromEntries(Object.entries(keys).map(([name, key]) => [name, key && btoa(key)]));
  return world.patch(secretKind, "keys", { data });
};

async function archivedUnder(key: string) {
  const timeline = pointOf(await world.get(pxcBackupKind, backupName))?.timeline ?? "";
  await poll("a segment under that key", async () => {
    const newest = (await listSegments(world.stores.s3, timeline)).at(-1);
    return newest && (await readSegmentHeader(world.stores.s3, newest)).encryption?.keyId === parseKey(key)?.id;
  });
}

/** The objects in which a row's text shows, as they are or after stock zstd. */
async function revealing(store: ObjectStore) {
  const found = [];
  for (const key of await keysOf(store)) {
    const input = await store.get(key);
    const { stdout } = spawnSync(join(programs.toolsBin, "zstd"), ["-dc"], { input, maxBuffer: 2 ** 26 });
    if (input.includes("private-") || stdout.includes("private-")) found.push(key);
  }
  return found;
}

beforeAll(async () => {
  world = await startWorld();
  await world.kube.create(secretKind, { metadata: world.id("keys"), stringData: { first: FIRST } });
  await world.create(backupPolicyKind, "db", { targetRef, encryption: { secretName: "keys" } });
  await world.createMysql("db", archivingTo("s3"));
  operations = operationsOn(world, "db");
  ledger = await openLedger(() => world.mysql("db"));
  await ledger.sql("CREATE TABLE shop.notes (id INT PRIMARY KEY, note TEXT)");
  await note(0);
  ledger.start();
  ({ name: backupName, folder } = await operations.backUp("s3"));
  await note(1);
  await operations.restorableTo(backupName, Date.now());

  await setKeys({ second: SECOND });
  await world.patch(backupPolicyKind, "db", { spec: { encryption: { key: "second" } } });
  await archivedUnder(SECOND);
  await note(2);
  beforeDrop = await ledger.markSecond();
  await ledger.grow();
  await ledger.sql("DROP TABLE shop.notes");
  await ledger.stop();
  await operations.restorableTo(backupName, Date.now());
}, 600_000);

afterAll(async () => {
  await ledger?.stop();
  await world?.stop();
});

const step = story("encrypted backups and binlogs reveal nothing, and restore across a change of key");

step("no row's text is in the bucket", async () => {
  const keys = await keysOf(world.stores.s3);
  expect(keys.filter((key) => /part-.*\.enc$|\.binlog\.zst$/.test(key)).length).toBeGreaterThan(10);
  expect(await revealing(world.stores.s3)).toEqual([]);
});

step("a plain copy in the place of the backup, or of a segment, is refused", async () => {
  const database = { ...targetRef, namespace: world.namespace };
  const timeline = pointOf(await world.get(pxcBackupKind, backupName))?.timeline ?? "";
  expect((await readEncryptionRecord(world.kube, database))?.timelines).toEqual({ [timeline]: 0 });
  const storage = await withKeys(world.kube, database, storageFromSpec(world.storages.s3, "s3"));
  const keyed = await openStore(storage, world.readSecret);

  const putBackupBack = await replaceBackup(keyed, world.stores.s3, folder);
  expect(await operations.refused({ backupName })).toMatch(/-full is not encrypted.*was not touched/s);
  await putBackupBack();

  // Readers take the longest segment, and compaction may have merged some by now.
  const [last] = (await listSegments(keyed, timeline)).sort((a, b) => b.to - a.to || a.from - b.from);
  const putSegmentBack = await replaceSegment(keyed, world.stores.s3, last);
  const comments = await operations.refused({ backupName, pitr: { type: "latest" } });
  expect(comments).toMatch(/\.binlog\.zst is not encrypted.*was not touched/s);
  await putSegmentBack();
  keyed.close();
});

step("without its key, a backup is refused by the key's id and the database is not touched", async () => {
  const [[, started]] = (await ledger.sql("SELECT 1, @@server_uuid")) as unknown[][];
  await setKeys({ first: randomBytes(32).toString("base64") });

  const comments = await operations.refused({ backupName });

  expect(comments).toContain(`the key whose id is ${parseKey(FIRST)?.id}`);
  expect(comments).toContain("The database was not touched.");
  expect(await ledger.sql("SELECT @@server_uuid")).toEqual([[started]]);
});

step("after a rotation, and with the policy gone, it restores to a point in time across both keys", async () => {
  await setKeys({ first: null, renamed: FIRST });
  await world.kube.delete(backupPolicyKind, world.id("db"));

  await operations.restore({ backupName, pitr: { type: "date", date: beforeDrop.date } });

  await ledger.expectRewoundTo(beforeDrop.entries);
  expect(await ledger.sql("SELECT * FROM shop.notes ORDER BY id")).toEqual(NOTES);
});

step("with the policy gone, the safety backup and the new timeline are encrypted too", async () => {
  const [[timeline]] = await ledger.sql("SELECT @@server_uuid");
  await ledger.sql("INSERT INTO shop.notes VALUES (4, 'private-without-a-policy')");
  await poll("both to be stored", async () => {
    const keys = await keysOf(world.stores.s3);
    return [`${timeline}/segments/`, "-safety/manifest.json"].every((part) => keys.some((key) => key.includes(part)));
  });
  expect(await revealing(world.stores.s3)).toEqual([]);
});

step("the same search finds the text in a backup taken once encryption is turned off", async () => {
  await world.create(backupPolicyKind, "db", { targetRef, encryption: { enabled: false } });
  await operations.backUp("azure");
  expect(await revealing(world.stores.azure)).not.toEqual([]);
});
