import { createHash, randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, it, onTestFinished } from "vitest";
import { parseKey } from "../../../shared/crypto/keyring.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { readManifest, writeManifest } from "../../../shared/repository/manifest.ts";
import type { Manifest } from "../../../shared/repository/manifest-schema.ts";
import { PART_SIZE } from "../../../shared/repository/packs/pack.ts";
import { readParts, writeParts } from "../../../shared/repository/parts.ts";
import { listSegments, openSegment, readSegmentHeader, writeSegment } from "../../../shared/repository/segment.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { openStore } from "../../../shared/storage/open-store.ts";
import { chunked, digest, joined, noise } from "../../support/bytes.ts";

const TIMELINE = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
const KEYS = { old: randomBytes(32).toString("base64"), new: `${randomBytes(32).toString("hex")}\n` };
const DATA = Buffer.concat([0, 1, 2].map((n) => Buffer.alloc(PART_SIZE, noise(5000, n))));
const FIELDS: Omit<Manifest, "parts"> = {
  format: 1,
  owner: "owner",
  database: { namespace: "default", name: "db", uid: "uid" },
  engine: "mysql",
  version: "8.4.2",
  container: "tar",
  timeline: TIMELINE,
  position: `${TIMELINE}:1-7`,
  consistentAt: "2026-03-01T12:00:00.000Z",
  settings: { b: "2", a: "1" },
};

/** The first key encrypts. */
function storeIn(claimDir: string, ...keys: string[]) {
  const [current, ...others] = keys.map((_, index) => ({ secretName: "keys", secretKey: String(index) }));
  const storage = { type: "filesystem" as const, claimName: "c", prefix: "", encryption: { current, others } };
  return openStore(storage, async ({ secretKey }) => keys[Number(secretKey)], { claimDir });
}

function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), "refloat-claim-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

async function backUp(store: ObjectStore, folder: string, data = DATA) {
  await writeManifest(store, folder, { ...FIELDS, ...(await writeParts(store, folder, chunked(data))) });
  return readManifest(store, folder);
}

async function archive(store: ObjectStore, bytes: Buffer, last = 9) {
  const [before, after] = [7, last].map((end) => GtidSet.parse(`${TIMELINE}:1-${end}`));
  const header = { timeline: TIMELINE, before, after, lastCommitAt: "2026-03-01T12:00:01.000Z" };
  await writeSegment(store, header, { size: bytes.length, bytes: chunked(bytes) });
}

async function readBack(store: ObjectStore) {
  const [segment] = await listSegments(store, TIMELINE);
  return joined((await openSegment(store, segment)).bytes());
}

describe("an encrypted backup", () => {
  it("opens with its key among others, and is refused by the key's id without it", async () => {
    const folder = newFolder();
    const manifest = await backUp(await storeIn(folder, KEYS.old), "b");

    const rotated = await storeIn(folder, KEYS.new, "not a key", KEYS.old);
    expect(digest(await joined(readParts(rotated, "b", manifest)))).toBe(digest(DATA));
    const [old, wrong] = [parseKey(KEYS.old)?.id, parseKey(KEYS.new)?.id];
    await expect(joined(readParts(await storeIn(folder, KEYS.new), "b", manifest))).rejects.toMatchObject({
      reason: "EncryptionKeyNotFound",
      message: expect.stringMatching(`id is ${old}.* ids ${wrong}`),
    });
    await expect(joined(readParts(await storeIn(folder), "b", manifest))).rejects.toThrow("no key was given");
  });

  it("is refused once its parts are reordered, cut or swapped, even under a manifest rewritten to match", async () => {
    const store = await storeIn(newFolder(), KEYS.old);
    const [manifest, other] = [await backUp(store, "b"), await backUp(store, "other")];
    const [first, second, third] = manifest.packs[0].parts;
    const listing = (parts: object[]) => ({ packs: [{ ...manifest.packs[0], count: parts.length, parts }] });
    const cut = (await store.get(`b/${third.name}`)).subarray(0, -1);
    await store.put("b/cut.enc", cut);
    await store.put("b/foreign.enc", await store.get(`other/${second.name}`));
    const cutPart = { name: "cut.enc", size: cut.length, sha256: createHash("sha256").update(cut).digest("hex") };
    expect(other.encryption?.dataKey).not.toBe(manifest.encryption?.dataKey);

    const forgeries: Partial<Manifest>[] = [
      listing([second, first, third]),
      listing([first, second]),
      listing([first, second, { ...third, ...cutPart }]),
      listing([first, { ...other.packs[0].parts[1], name: "foreign.enc" }, third]),
      { position: `${TIMELINE}:1-8` },
      { encryption: other.encryption },
      { encryption: undefined },
    ];
    for (const forged of forgeries)
      await expect(joined(readParts(store, "b", { ...manifest, ...forged }))).rejects.toMatchObject({
        reason: "ManifestDamaged",
      });
    await store.put(`b/${first.name}`, await store.get(`b/${second.name}`));
    await expect(joined(readParts(store, "b", manifest))).rejects.toMatchObject({ reason: "PartDamaged" });
  });

  it("is never stored in the clear for want of a usable key, nor committed without its data key", async () => {
    const folder = newFolder();
    await expect(backUp(await storeIn(folder, "hunter2"), "b")).rejects.toMatchObject({
      reason: "InvalidEncryptionKey",
    });
    const store = await storeIn(folder, KEYS.old);
    const { packs } = await writeParts(store, "b", chunked(Buffer.from("x")));
    await expect(writeManifest(store, "b", { ...FIELDS, packs })).rejects.toThrow("came together");
  });
});

describe("an encrypted segment", () => {
  it.each([100, 3_000_000])("of %i bytes opens after a rotation, and shows its header without a key", async (size) => {
    const folder = newFolder();
    await archive(await storeIn(folder, KEYS.old), noise(size, 1));

    expect(digest(await readBack(await storeIn(folder, KEYS.new, KEYS.old)))).toBe(digest(noise(size, 1)));
    const keyless = await storeIn(folder);
    const [segment] = await listSegments(keyless, TIMELINE);
    expect(String((await readSegmentHeader(keyless, segment)).after)).toBe(`${TIMELINE}:1-9`);
    await expect(readBack(keyless)).rejects.toMatchObject({ reason: "EncryptionKeyNotFound" });
  });

  it("is refused once its header is changed, or its body cut or taken from another", async () => {
    const [store, elsewhere] = [await storeIn(newFolder(), KEYS.old), await storeIn(newFolder(), KEYS.old)];
    for (const place of [store, elsewhere]) await archive(place, noise(1000, 1));
    const [{ key }] = await listSegments(store, TIMELINE);
    const [good, foreign] = [await store.get(key), await elsewhere.get(key)];
    const body = 8 + good.readUInt32LE(4);

    for (const forged of [
      Buffer.from(good.toString("latin1").replace(":1-9", ":1-8"), "latin1"),
      good.subarray(0, -1),
      good.subarray(0, body),
      Buffer.concat([good.subarray(0, body), foreign.subarray(body)]),
    ]) {
      await store.put(key, forged);
      await expect(readBack(store)).rejects.toMatchObject({ reason: "SegmentDamaged" });
    }
  });
});

// What a release once stored. Never regenerate it.
it("opens a stored backup and segment of format 2", async () => {
  const fixture = fileURLToPath(new URL("../../fixtures/format-2", import.meta.url));
  const store = await storeIn(fixture, "01".repeat(32));

  expect(String(await joined(readParts(store, "backup", await readManifest(store, "backup"))))).toBe("in the backup");
  expect(String(await readBack(store))).toBe("in the segment");
});
