import { cpSync, mkdtempSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { readingKeys, recordSnapshot, settleEncryption } from "../../../shared/database/encryption/encryption.ts";
import {
  readEncryptionRecord,
  recordName,
  writeEncryptionRecord,
} from "../../../shared/database/encryption/encryption-record.ts";
import { writeManifest } from "../../../shared/repository/manifest.ts";
import { openBackup } from "../../../shared/repository/open-backup.ts";
import { writeParts } from "../../../shared/repository/parts.ts";
import { listSegments, openSegment } from "../../../shared/repository/segment.ts";
import { ALLOW_UNENCRYPTED, ENCRYPTION_SECRET, IMPORTED } from "../../../shared/resources/annotations.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import { pxcBackupKind } from "../../../shared/resources/operations/backup.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import { openStore } from "../../../shared/storage/open-store.ts";
import { retireSegments } from "../../../workers/agent/archive/retire-segments.ts";
import { binlogMerging } from "../../../workers/agent/engines/mysql/binlog/merge-binlogs.ts";
import { chunked } from "../../support/bytes.ts";
import { type Sandbox, startSandbox } from "../../support/sandbox.ts";

const kind = "PerconaXtraDBCluster";
/** Of the fixture, whose two plain segments end at 3 and at 6. */
const TIMELINE = "0aad5904-0062-11f2-a8cd-02fc00000001";
const KEY = { secretName: "keys", secretKey: "a" };
let sandbox: Sandbox;
let count = 0;

beforeAll(async () => {
  sandbox = await startSandbox();
  await sandbox.kube.create(secretKind, { metadata: sandbox.id("keys"), stringData: { a: "aa".repeat(32) } });
});
afterAll(() => sandbox?.stop());

function newDatabase() {
  const ref = { kind, ...sandbox.id(`db${++count}`) };
  const policy = (name: string) => `${ref.name}-${name}`;
  return {
    ref,
    object: { apiVersion: "pxc.percona.com/v1", kind, metadata: sandbox.id(ref.name) } as never,
    addPolicy: (name: string, encryption?: object) =>
      sandbox.create(backupPolicyKind, policy(name), { targetRef: { kind, name: ref.name }, encryption }),
    editPolicy: (name: string, spec: object) => sandbox.patch(backupPolicyKind, policy(name), { spec }),
    deletePolicy: (name: string) => sandbox.kube.delete(backupPolicyKind, sandbox.id(policy(name))),
    currentKey: async () => (await settleEncryption(sandbox.kube, ref))?.current,
  };
}
type Database = ReturnType<typeof newDatabase>;

async function encryptedDatabase(secretName = "keys") {
  const db = newDatabase();
  await db.addPolicy("m", { secretName });
  expect(await db.currentKey()).toEqual({ ...KEY, secretName });
  return db;
}

function copyOfFixture(keys: object) {
  const claimDir = mkdtempSync(join(sandbox.home, "claim-"));
  cpSync(new URL("../../fixtures/format-1/timelines", import.meta.url), join(claimDir, "timelines"), {
    recursive: true,
  });
  return openStore({ type: "filesystem", claimName: "c", prefix: "", ...keys }, sandbox.readSecret, { claimDir });
}

describe("an encrypted database", () => {
  it.each<[string, (db: Database) => Promise<unknown>]>([
    ["its policy is deleted", (db) => db.deletePolicy("m")],
    ["its policy loses the block", (db) => db.editPolicy("m", { encryption: null })],
    ["its policy names another database", (db) => db.editPolicy("m", { targetRef: { name: "other" } })],
    ["a second policy says nothing of it", (db) => db.addPolicy("a")],
    ["only a second policy turns it off", (db) => db.addPolicy("a", { enabled: false })],
  ])("stays so when %s", async (_, change) => {
    const db = await encryptedDatabase();
    await change(db);
    expect(await db.currentKey()).toEqual(KEY);
    expect((await readingKeys(sandbox.kube, [db.object])).encryption?.others).toMatchObject([KEY]);
  });

  it.each(["encrytion", "Encryption", "encrypt"])("stores nothing under a policy with spec.%s", async (field) => {
    const db = newDatabase();
    await db.addPolicy("m");
    await db.editPolicy("m", { [field]: { secretName: "keys" } });
    await expect(db.currentKey()).rejects.toThrow(`spec.${field}, which is no field`);
  });

  it("is so by a younger policy too", async () => {
    const db = newDatabase();
    await db.addPolicy("a");
    expect(await db.currentKey()).toBeUndefined();
    await db.addPolicy("z", { secretName: "keys" });
    expect(await db.currentKey()).toEqual(KEY);
  });

  it("stores nothing once its key has gone with its policy, until encryption is turned off", async () => {
    await sandbox.kube.create(secretKind, { metadata: sandbox.id("lost"), stringData: { a: "bb".repeat(32) } });
    const db = await encryptedDatabase("lost");
    await db.deletePolicy("m");
    await sandbox.kube.delete(secretKind, sandbox.id("lost"));
    await expect(db.currentKey()).rejects.toThrow(/Secret "lost", is missing.*spec\.encryption\.enabled to false/);
    await db.addPolicy("m", {});
    await expect(db.currentKey()).rejects.toThrow("has no secretName");

    await db.editPolicy("m", { encryption: { enabled: false } });
    expect(await db.currentKey()).toBeUndefined();
    await db.deletePolicy("m");
    expect(await db.currentKey()).toBeUndefined();
  });

  it("stores nothing while its record is damaged", async () => {
    const db = await encryptedDatabase();
    await db.deletePolicy("m");
    await sandbox.kube.patch(secretKind, recordName(db.ref), { stringData: { "record.json": "{" } });
    await expect(db.currentKey()).rejects.toMatchObject({ reason: "EncryptionRecordDamaged" });
  });
});

describe("plain data", () => {
  const [BEFORE, AFTER] = ["2020-01-01-00:00:00", "2100-01-01-00:00:00"];
  const restoreOf = (destination?: string, annotations = {}) =>
    ({
      kind: "Restore",
      metadata: { ...sandbox.id("r"), annotations },
      spec: { backupSource: { destination } },
    }) as never;

  /** Whether a plain backup in this folder opens with what these objects lead to. */
  async function opens(folder: string, objects: never[]) {
    const keyless = await copyOfFixture({});
    const database = { namespace: "n", name: "db", uid: "u" };
    const facts = { owner: "o", database, engine: "mysql", version: "8.4.2", container: "tar", settings: {} };
    const point = { timeline: TIMELINE, position: "", consistentAt: "2020-01-01T00:00:00.000Z" };
    const stored = await writeParts(keyless, folder, chunked(Buffer.from("plain")));
    await writeManifest(keyless, folder, { ...facts, ...point, ...stored });
    const { keys } = await copyOfFixture(await readingKeys(sandbox.kube, objects));
    return openBackup(Object.assign(keyless, { keys }), folder).then(
      () => true,
      (error) => (error.reason === "NotEncrypted" ? false : Promise.reject(error)),
    );
  }

  it.each([
    ["taken with a key", BEFORE, { [ENCRYPTION_SECRET]: "keys" }, false],
    ["taken without one, as by Percona's operator", AFTER, {}, true],
    ["imported, from before encryption", BEFORE, { [ENCRYPTION_SECRET]: "keys", [IMPORTED]: "x" }, true],
    ["imported, from after", AFTER, { [ENCRYPTION_SECRET]: "keys", [IMPORTED]: "x" }, false],
  ])("as a backup that was %s", async (_, time, annotations, isOpened) => {
    const db = await encryptedDatabase();
    const folder = `${db.ref.name}-${time}-full`;
    const status = { destination: `s3://b/${folder}` };
    const created = await sandbox.create(pxcBackupKind, db.ref.name, { pxcCluster: db.ref.name }, { annotations });
    const backup = await sandbox.kube.replaceStatus(pxcBackupKind, { ...created, status });
    expect(await opens(folder, [backup])).toBe(isOpened);
    expect(await opens(folder, [restoreOf(status.destination)])).toBe(isOpened);
  });

  it("as a backup that has no object goes by its folder's name, unless the restore allows it", async () => {
    const db = await encryptedDatabase();
    const [old, young] = [BEFORE, AFTER].map((time) => `${db.ref.name}-${time}-full`);
    expect(await opens(old, [restoreOf(`s3://b/${old}`)])).toBe(true);
    expect(await opens(young, [restoreOf(`s3://b/${young}/`)])).toBe(false);
    expect(await opens(young, [restoreOf(`s3://b/${young}`, { [ALLOW_UNENCRYPTED]: "true" })])).toBe(true);
  });

  it("is refused in the place of an encrypted snapshot only", async () => {
    const db = await encryptedDatabase();
    await recordSnapshot(sandbox.kube, db.ref, "snapshots/up");
    expect(await opens("snapshots/up/tail", [db.object])).toBe(false);
    expect(await opens("snapshots/up-before/tail", [db.object])).toBe(true);
  });

  it("is refused as a segment past the last plain one, also as a file of Percona's collector", async () => {
    const db = await encryptedDatabase();
    const record = await readEncryptionRecord(sandbox.kube, db.ref);
    await writeEncryptionRecord(sandbox.kube, db.ref, { ...record, timelines: { [TIMELINE]: 3 } });
    const store = await copyOfFixture(await readingKeys(sandbox.kube, [db.object]));
    const [old, young] = await listSegments(store, TIMELINE);
    const read = async (segment: typeof old) => Array.fromAsync((await openSegment(store, segment)).bytes());

    expect(await read(old)).not.toEqual([]);
    const plain = (await openSegment(store, young)).header;
    for (const segment of [young, { ...young, to: 3 }, { ...young, key: "binlog_1", plain }])
      await expect(read(segment)).rejects.toMatchObject({ reason: "NotEncrypted" });
  });

  it("is neither sealed by compaction, nor trusted to hold what compaction would delete", async () => {
    const { signal } = new AbortController();
    const { keys } = await copyOfFixture({ encryption: { current: KEY, others: [] } });
    const store = await copyOfFixture({});
    const sources = await listSegments(store, TIMELINE);
    await binlogMerging.merge(store, TIMELINE, sources, signal);
    const all = await listSegments(store, TIMELINE);
    const holder = all.find(({ from, to }) => from === 0 && to === 6);
    Object.assign(store, { keys });

    const refusal = { name: "SegmentUnusable", reason: "NotEncrypted" };
    await expect(binlogMerging.merge(store, TIMELINE, sources, signal)).rejects.toMatchObject(refusal);
    await expect(
      retireSegments(store, TIMELINE, { holder, redundant: sources }, signal, binlogMerging),
    ).rejects.toMatchObject(refusal);
    expect(await listSegments(store, TIMELINE)).toEqual(all);
  });
});
