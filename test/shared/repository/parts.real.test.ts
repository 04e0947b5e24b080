import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { join } from "node:path";
import { describe, expect, it, vi } from "vitest";
import { discardBackup } from "../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { borrow } from "../../../shared/repository/lent-bytes.ts";
import { findManifest, readManifest, writeManifest } from "../../../shared/repository/manifest.ts";
import { type Manifest, sizesOfParts } from "../../../shared/repository/manifest-schema.ts";
import { checkPartsPresent } from "../../../shared/repository/open-backup.ts";
import { PART_SIZE, partName } from "../../../shared/repository/packs/pack.ts";
import { readParts, writeParts } from "../../../shared/repository/parts.ts";
import { ObjectExists } from "../../../shared/storage/object-store.ts";
import { paceAt } from "../../../shared/storage/pace.ts";
import { chunked, digest, joined, MIB, noise } from "../../support/bytes.ts";
import { programs } from "../../support/programs.ts";
import { newPlace } from "../storage/places.ts";

/** Five parts that differ from each other and compress well. */
const DATA = Buffer.concat([0, 1, 2, 3, 4].map((n) => Buffer.alloc(n < 4 ? PART_SIZE : 99, noise(50_000, n))));
const SECOND = "b/part-000002.zst";

const MANIFEST: Manifest = {
  format: 3,
  owner: "owner",
  database: { namespace: "default", name: "cluster1", uid: "uid" },
  engine: "mysql",
  version: "8.4.2",
  container: "tar",
  timeline: "timeline",
  position: "3e11fa47-71ca-11e1-9e33-c80aa9429562:1-1042",
  consistentAt: "2026-03-01T12:00:00.000Z",
  settings: { innodb_page_size: "16384" },
  packs: [{ name: "part", count: 0, storedBytes: 0, rawBytes: 0, tables: [], parts: [] }],
};

const verifyParts = (...args: Parameters<typeof readParts>) => joined(readParts(...args));

async function storedParts() {
  const store = await (await newPlace("filesystem")).open();
  return { store, ...(await writeParts(store, "b", chunked(DATA))) };
}

it.each(["s3", "azure", "filesystem"] as const)(
  "stores a backup on %s that stock zstd opens, and discards only it",
  async (type) => {
    const place = await newPlace(type);
    const store = await place.open();
    const progress = { written: 0, read: 0 };
    const { packs } = await writeParts(store, "b", chunked(DATA), {
      onProgress: (written) => Object.assign(progress, { written }),
    });
    const input = Buffer.concat(await Promise.all((await place.storedKeys()).map((key) => store.get(key))));
    expect(digest(execFileSync(join(programs.toolsBin, "zstd"), ["-dc"], { input, maxBuffer: 64 * MIB }))).toBe(
      digest(DATA),
    );

    await writeManifest(store, "b", { ...MANIFEST, packs });
    await expect(writeManifest(store, "b", MANIFEST)).rejects.toThrow(ObjectExists);
    expect(await readManifest(store, "b")).toEqual({ ...MANIFEST, packs });
    await checkPartsPresent(store, "b", { ...MANIFEST, packs });
    const read = await joined(
      readParts(store, "b", { ...MANIFEST, packs }, { onProgress: (read) => Object.assign(progress, { read }) }),
    );
    expect(digest(read)).toBe(digest(DATA));
    expect(progress).toEqual({ written: DATA.length, read: DATA.length });

    await writeManifest(store, "b2", MANIFEST);
    const deletes = vi.spyOn(store, "delete");
    await discardBackup(store, "b", DeletionProof.worthless(false));
    expect(deletes.mock.calls[0]).toEqual([["b/manifest.json"]]);
    expect(await place.storedKeys()).toEqual(["b2/manifest.json"]);
    expect(await findManifest(store, "b")).toBeUndefined();
    await expect(readManifest(store, "b")).rejects.toMatchObject({ reason: "ManifestMissing" });
  },
);

describe("parts", () => {
  it("have names that sort in their order", () => {
    const names = [1, 2, 10, 999_999, 1_000_000, 10_000_000].map((number) => partName("part", number));
    expect(names.toSorted()).toEqual(names);
  });

  it("give no byte of a damaged part, and name it", async () => {
    const { store, packs } = await storedParts();
    const good = await store.get(SECOND);
    const refusal = (reason: string) => ({
      reason,
      message: expect.stringMatching(/pvc\/claim\/b\/part-000002.zst.*checksum.*another backup/),
    });
    const flipped = good.map((byte, at) => (at === 500 ? byte ^ 1 : byte));
    for (const bad of [flipped, good.subarray(1), Buffer.concat([good, Buffer.alloc(1)])]) {
      await store.put(SECOND, bad);
      let delivered = 0;
      const reading = async () => {
        for await (const chunk of readParts(store, "b", { ...MANIFEST, packs })) delivered += chunk.length;
      };
      await expect(reading()).rejects.toMatchObject(refusal("PartDamaged"));
      expect(delivered).toBeLessThanOrEqual(PART_SIZE);
    }
    await expect(checkPartsPresent(store, "b", { ...MANIFEST, packs })).rejects.toMatchObject(refusal("PartDamaged"));
    await store.delete([SECOND]);
    await expect(checkPartsPresent(store, "b", { ...MANIFEST, packs })).rejects.toMatchObject(refusal("PartMissing"));
    await expect(verifyParts(store, "b", { ...MANIFEST, packs })).rejects.toMatchObject(refusal("PartMissing"));
  });

  it("hold bytes that do not compress, and are checked against their unpacked size", async () => {
    const store = await (await newPlace("filesystem")).open();
    const bytes = noise(5 * PART_SIZE);
    const { packs } = await writeParts(store, "b", chunked(bytes));
    expect(digest(await joined(readParts(store, "b", { ...MANIFEST, packs })))).toBe(digest(bytes));
    const misstated = [{ ...packs[0], rawBytes: 5 }];
    await expect(verifyParts(store, "b", { ...MANIFEST, packs: misstated })).rejects.toThrow(
      `unpack to ${bytes.length} bytes, not 5`,
    );
  });

  it("reuse their memory only for a reader that borrows", async () => {
    const { store, packs } = await storedParts();
    const hash = createHash("sha256");
    const memories = new Set<ArrayBufferLike>();
    for await (const chunk of borrow(readParts(store, "b", { ...MANIFEST, packs }))) {
      await new Promise(setImmediate);
      hash.update(chunk);
      memories.add(chunk.buffer);
    }
    expect(hash.digest("hex")).toBe(digest(DATA));
    expect(memories.size).toBe(1);
  });

  it.each([
    ["is cut short", (frame: Buffer) => frame.subarray(0, -1), "truncated"],
    [
      "has a wrong checksum of its own",
      (frame: Buffer) => Buffer.concat([frame.subarray(0, -4), Buffer.alloc(4)]),
      "checksum",
    ],
    [
      "unpacks to more than a part holds",
      (frame: Buffer) => Buffer.concat([frame, frame]),
      "(larger than a part|unpack to)",
    ],
  ])("are refused when one that matches the manifest %s", async (_, spoil, words) => {
    const { store, packs } = await storedParts();
    const bytes = spoil(await store.get(SECOND));
    await store.put(SECOND, bytes);
    const { parts } = packs[0];
    const matching = parts.with(1, { ...parts[1], size: bytes.length, sha256: digest(bytes) });
    await expect(
      verifyParts(store, "b", { ...MANIFEST, packs: [{ ...packs[0], parts: matching }] }),
    ).rejects.toMatchObject({
      reason: "PartDamaged",
      message: expect.stringMatching(`written wrongly.*${words}`),
    });
  });

  it("go no faster than the storage's cap, either way", async () => {
    const store = Object.assign(await (await newPlace("filesystem")).open(), { pace: paceAt(25_000_000) });
    const startedAt = performance.now();
    const { packs } = await writeParts(store, "b", chunked(DATA));
    await verifyParts(store, "b", { ...MANIFEST, packs });
    expect(performance.now() - startedAt).toBeGreaterThan((2 * sizesOfParts({ packs }).storedBytes) / 25_000 - 20);
  });

  it("are checked by S3 against the checksum that goes into the manifest", async () => {
    const store = await (await newPlace("s3")).open({ patience: "impatient" });
    await expect(store.put("part", DATA.subarray(0, 99), { sha256: digest(DATA) })).rejects.toThrow(/sha256/i);
  });

  it("are fetched again when a download was spoilt on the way", async () => {
    const { store, packs } = await storedParts();
    vi.spyOn(store, "get").mockResolvedValueOnce(Buffer.alloc(packs[0].parts[0].size ?? 0));
    expect(digest(await joined(readParts(store, "b", { ...MANIFEST, packs })))).toBe(digest(DATA));
  });

  it.each(["source", "upload", "signal"])("have no upload in flight when writing fails by the %s", async (cause) => {
    const store = await (await newPlace("filesystem")).open();
    const stop = new AbortController();
    let inFlight = 0;
    let failUpload = (_: Error) => {};
    // Each upload lasts until it is told to stop, and a little longer.
    vi.spyOn(store, "put").mockImplementation((_key, _body, options) =>
      new Promise<void>((_, reject) => {
        inFlight++;
        failUpload = reject;
        options?.signal?.addEventListener("abort", () => setImmediate(reject, new Error("cut off")));
      }).finally(() => inFlight--),
    );
    async function* source() {
      yield DATA.subarray(0, 2 * PART_SIZE);
      await vi.waitFor(() => expect(inFlight).toBe(2), 60_000);
      const error = new Error("first failure");
      if (cause === "source") throw error;
      await new Promise(() => (cause === "upload" ? failUpload(error) : stop.abort(error)));
    }
    await expect(writeParts(store, "b", source(), { signal: stop.signal })).rejects.toThrow("first failure");
    expect(inFlight).toBe(0);
  });
});

it.each([
  [":1-1042", ":1-1043", "ManifestDamaged", "checksum does not match"],
  ['"engine"', '"engin"', "ManifestDamaged", "field engine"],
  [/}\s*$/, "", "ManifestDamaged", "not JSON"],
  [/.*/s, "null", "ManifestDamaged", "field format"],
  ['"format": 3', '"format": 4', "ManifestTooNew", "Upgrade Refloat"],
])("refuses a manifest in which %s became %j", async (before, after, reason, words) => {
  const store = await (await newPlace("filesystem")).open();
  await writeManifest(store, "b", MANIFEST);
  await store.put("b/manifest.json", Buffer.from(String(await store.get("b/manifest.json")).replace(before, after)));
  await expect(findManifest(store, "b")).rejects.toMatchObject({ reason, message: expect.stringContaining(words) });
});
