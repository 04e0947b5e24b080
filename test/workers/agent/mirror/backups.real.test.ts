import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { rulesOf } from "../../../../shared/database/mirrors.ts";
import { listStoredBackups } from "../../../../shared/database/stored-backups.ts";
import { objectsOf, sharedFolders } from "../../../../shared/repository/backup-objects.ts";
import { manifestKey, readManifest } from "../../../../shared/repository/manifest.ts";
import { openBackup } from "../../../../shared/repository/open-backup.ts";
import type { ObjectStore } from "../../../../shared/storage/object-store.ts";
import { openStore } from "../../../../shared/storage/open-store.ts";
import { storageFromSpec } from "../../../../shared/storage/storage-from-spec.ts";
import { commitBackup } from "../../../../workers/agent/backup/store-backup.ts";
import { StreamUpload, shapeOf } from "../../../../workers/agent/backup/store-stream.ts";
import { BackupMirror } from "../../../../workers/agent/mirror/mirror-backups.ts";
import { OwnTimelines } from "../../../../workers/agent/mirror/own-timelines.ts";
import { chunked, digest, MIB, noise } from "../../../support/bytes.ts";
import { type Sandbox, startSandbox } from "../../../support/sandbox.ts";

let sandbox: Sandbox;
beforeAll(async () => {
  sandbox = await startSandbox();
});
afterAll(() => sandbox?.stop());

const database = { namespace: "shop", name: "db", uid: "1" };
const { signal } = new AbortController();
const keysOf = async (store: ObjectStore) => (await Array.fromAsync(store.list(""))).map(({ key }) => key);

/** Azure is the first site and S3 its mirror, under a prefix that no other test has. */
async function twoSites() {
  const timeline = randomUUID();
  const [own, mirror] = await Promise.all(
    (["azure", "s3"] as const).map((type) =>
      openStore({ ...storageFromSpec(sandbox.storages[type], type), prefix: timeline }, sandbox.readSecret),
    ),
  );
  onTestFinished(() => [own, mirror].forEach((store) => void store.close()));
  const dir = mkdtempSync(join(sandbox.home, "files-"));
  writeFileSync(join(dir, "table"), noise(MIB));
  const streams = new Map<string, string>();
  const start = (retention?: object, more: object = {}) => {
    const link = { lineage: { database }, sources: [own], mirror, mirrors: [], signal, ...more };
    return new BackupMirror(link as never, new OwnTimelines(database, []), rulesOf(retention));
  };
  return {
    own,
    mirror,
    start,
    /** The first round of a task that has just started. */
    pass: (retention?: object, more?: object) => start(retention, more).round(),
    held: async () => (await listStoredBackups(mirror, database)).map(({ folder }) => folder),

    async backUp(day: string, base?: string) {
      const folder = `db-${day}-00:00:00-${base ? "incr" : "full"}`;
      writeFileSync(join(dir, day), noise(40_000, streams.size + 1));
      const tar = execFileSync("tar", ["-c", "--format=ustar", "--sort=name", "-C", dir, "."], { maxBuffer: 8 * MIB });
      const facts = { engine: "mysql", container: "tar", version: "8.4.2", timeline, settings: {} } as const;
      const point = { position: `${timeline}:1-${streams.size + 1}`, consistentAt: `${day}T00:00:00.000Z` };
      const input = { folder, base, owner: randomUUID(), database };
      const stored = await (await StreamUpload.open(own, input, signal)).store(chunked(tar), shapeOf(facts));
      await commitBackup(own, input as never, { ...facts, ...point, ...stored }, signal);
      streams.set(folder, await readFrom(own, folder));
      return folder;
    },
    expectWhole: async (folder: string) => expect(await readFrom(mirror, folder)).toBe(streams.get(folder)),
  };
}

async function readFrom(store: ObjectStore, folder: string) {
  const chunks = [];
  for await (const chunk of (await openBackup(store, folder)).read()) chunks.push(Buffer.from(chunk));
  return digest(Buffer.concat(chunks));
}

async function partOf(store: ObjectStore, folder: string) {
  const objects = await Array.fromAsync(objectsOf(store, folder, await readManifest(store, folder)));
  return objects.find(({ key, isPart }) => isPart && key.startsWith(folder)).key;
}

async function spoil(store: ObjectStore, key: string) {
  await store.put(key, (await store.get(key)).fill(7, 100, 110));
}

test("an incremental brings the parts that it shares, which stay until no kept backup needs them", async () => {
  const { own, mirror, backUp, pass, held, expectWhole } = await twoSites();
  const full = await backUp("2026-03-01");
  const incremental = await backUp("2026-03-02", full);
  expect(sharedFolders(await readManifest(own, incremental))).toEqual([full]);
  expect(await pass({ keep: 1 })).toEqual([]);
  expect(await held()).toEqual([incremental]);
  await expectWhole(incremental);

  const next = await backUp("2026-03-03");
  for (const _ of [1, 2]) expect(await pass({ keep: 1 })).toEqual([]);
  await expectWhole(next);
  expect((await keysOf(mirror)).filter((key) => !key.startsWith(`${next}/`))).toEqual([]);
});

test("a mirror that is the first site, or another mirror, under a second address is refused and prunes nothing", async () => {
  const { own, mirror, backUp, pass, held } = await twoSites();
  const folders = [await backUp("2026-03-01"), await backUp("2026-03-02")];
  await pass();
  const before = await keysOf(own);
  const alias = (store: ObjectStore) =>
    new Proxy(store, { get: (_, name) => store[name]?.bind?.(store) ?? store[name] });
  const refused = [{ reason: "InvalidMirror", message: expect.stringContaining("they are one place") }];
  expect(await pass({ keep: 1 }, { mirror: alias(own) })).toMatchObject(refused);
  expect(await keysOf(own)).toEqual(before);
  expect(await pass({ keep: 1 }, { mirrors: [mirror, alias(mirror)] })).toMatchObject(refused);
  expect(await held()).toEqual(folders);
  const silent = new Proxy(mirror, { get: () => () => expect.fail("It is down.") });
  expect(await pass({ keep: 1 }, { mirrors: [mirror, silent] })).toEqual([]);
  expect(await held()).toEqual(folders);
});

test("retention leaves the backups of another database of that name", async () => {
  const { backUp, pass, held } = await twoSites();
  const folders = [await backUp("2026-03-01"), await backUp("2026-03-02")];
  await pass();
  expect(await pass({ keep: 1 }, { lineage: { database: { ...database, uid: "2" } } })).toEqual([]);
  expect(await held()).toEqual(folders);
  await pass({ keep: 1 });
  expect(await held()).toEqual(folders.slice(1));
});

test("a damaged backup gets no manifest, and pushes no whole one out", async () => {
  const { own, mirror, backUp, pass, held, expectWhole } = await twoSites();
  const good = await backUp("2026-03-01");
  await pass({ keep: 1 });
  const bad = await backUp("2026-03-02");
  for (const folder of [good, bad]) await spoil(own, await partOf(own, folder));
  expect(await pass({ keep: 1 })).toMatchObject([{ reason: "PartDamaged" }]);
  expect(await held()).toEqual([good]);
  await expectWhole(good);

  await own.delete((await keysOf(own)).filter((key) => key.startsWith(bad)));
  expect(await pass({ keep: 1 })).toEqual([]);
  expect((await keysOf(mirror)).filter((key) => !key.startsWith(`${good}/`))).toEqual([]);
});

test("a damaged backup is no longer reported once a later one is in the mirror", async () => {
  const { own, backUp, pass, held } = await twoSites();
  await spoil(own, await partOf(own, await backUp("2026-03-01")));
  const later = await backUp("2026-03-02");
  expect(await pass()).toEqual([]);
  expect(await held()).toEqual([later]);
});

test("the older backup stays while the newer one is not whole in the mirror, or a source cannot be read", async () => {
  const { own, mirror, backUp, pass, held } = await twoSites();
  const folders = [await backUp("2026-03-01"), await backUp("2026-03-02")];
  await pass();
  expect(await pass({ keep: 1 }, { lacksSource: true })).toEqual([]);
  await mirror.delete([await partOf(mirror, folders[1])]);
  await own.delete(await keysOf(own));
  expect(await pass({ keep: 1 })).toMatchObject([{ reason: "MirrorDamaged" }]);
  expect(await held()).toEqual(folders);
});

test("a backup that is dated ahead is refused, and a plain one of an encrypted database counts for no rule", async () => {
  const { backUp, pass, held } = await twoSites();
  const folders = [await backUp("2026-03-01"), await backUp("2026-03-03")];
  await pass();
  await pass({ keep: 1 }, { encryptedSince: "2026-03-02T00:00:00Z" });
  expect(await held()).toEqual(folders);
  await backUp("2999-01-01");
  expect(await pass()).toMatchObject([{ reason: "BackupFromFuture" }]);
  expect(await held()).toEqual(folders);
});

test("a copy goes on from what is there, and a lost part or a damaged manifest is put back", async () => {
  const { mirror, backUp, pass, expectWhole } = await twoSites();
  const folder = await backUp("2026-03-01");
  await pass();
  const part = await partOf(mirror, folder);
  const written: string[] = [];
  const watched = { ...mirror, put: (key, ...rest) => written.push(key) && mirror.put(key, ...rest) };
  const writes = async () => {
    expect(await pass(undefined, { mirror: watched })).toEqual([]);
    await expectWhole(folder);
    return written.splice(0).filter((key) => key.startsWith(folder));
  };
  await mirror.delete([part, manifestKey(folder)]);
  expect(await writes()).toEqual([part, manifestKey(folder)]);
  await mirror.put(part, Buffer.from("short"));
  expect(await writes()).toEqual([part]);
  await mirror.put(manifestKey(folder), Buffer.from("junk"));
  expect(await writes()).toEqual([manifestKey(folder)]);
});

test("an idle round lists the source once, and leaves the mirror alone", async () => {
  const { own, mirror, backUp, start } = await twoSites();
  await backUp("2026-03-01");
  const calls: string[] = [];
  const counted = (store: ObjectStore, site: string) =>
    new Proxy(store, { get: (_, method) => calls.push(`${site} ${String(method)}`) && store[method] });
  const task = start({ keep: 3 }, { sources: [counted(own, "own")], mirror: counted(mirror, "mirror") });
  await task.round();
  calls.length = 0;
  await task.round();
  expect(calls).toEqual(["own folders"]);
});
