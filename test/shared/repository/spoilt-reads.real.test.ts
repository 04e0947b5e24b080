import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { scanSegment } from "../../../shared/engines/mysql/binlog/scan-segment.ts";
import { Refusal } from "../../../shared/errors.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { readManifest } from "../../../shared/repository/manifest.ts";
import { listSegments, openSegment, readSegmentHeader, writeSegment } from "../../../shared/repository/segment.ts";
import { readHead, writeHead } from "../../../shared/repository/timeline.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { ownerOf } from "../../../workers/operations/backup/destination.ts";
import { chunked, collect, joined, noise } from "../../support/bytes.ts";

const TIMELINE = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
const FIXTURES = "test/fixtures/format-1";
const fixture = (ending: string) => {
  const path = readdirSync(FIXTURES, { recursive: true, encoding: "utf8" }).find((name) => name.endsWith(ending));
  return readFileSync(join(FIXTURES, String(path)));
};

/** No real server flips a chosen bit. This one does so in its next `times` downloads. */
function flippingStore() {
  const objects = new Map<string, Buffer>();
  const flip = { at: 0, times: 0 };
  const store = {
    url: (key = "") => `s3://backups/${key}`,
    put: async (key: string, bytes: Buffer) => void objects.set(key, bytes),
    async get(key: string, { range = { offset: 0, length: Infinity } } = {}) {
      const bytes = Buffer.from(objects.get(key) as Buffer);
      if (flip.times-- > 0) bytes[flip.at] ^= 1 << (flip.at % 8);
      return bytes.subarray(range.offset, range.offset + range.length);
    },
    async *list() {
      for (const [key, { length }] of objects) yield { key, size: length };
    },
  } as unknown as ObjectStore;
  const size = () => [...objects.values()][0].length;
  return { store, size, spoil: (at: number, times = 1) => Object.assign(flip, { at, times }) };
}

async function smallSegment(store: ObjectStore) {
  const [before, after] = [GtidSet.parse(`${TIMELINE}:1-5`), GtidSet.parse(`${TIMELINE}:1-9`)];
  const header = { timeline: TIMELINE, before, after, lastCommitAt: new Date(0).toISOString() };
  await writeSegment(store, header, { size: 50, bytes: chunked(noise(50)) });
  return (await listSegments(store, TIMELINE))[0];
}

const READERS: Record<string, (store: ObjectStore) => Promise<() => Promise<unknown>>> = {
  async manifest(store) {
    await store.put("backup/manifest.json", fixture("manifest.json"));
    return () => readManifest(store, "backup");
  },
  async head(store) {
    const database = { namespace: "default", name: "db", uid: "uid" };
    await writeHead(store, TIMELINE, { database, position: GtidSet.parse(`${TIMELINE}:1-42`) });
    return () => readHead(store, TIMELINE);
  },
  async "segment's header"(store) {
    const segment = await smallSegment(store);
    return () => readSegmentHeader(store, segment);
  },
};

describe.each(Object.entries(READERS))("a %s with a flipped bit", (_, prepare) => {
  it("is downloaded again, and is never read as something else if the bit is stored so", async () => {
    const { store, size, spoil } = flippingStore();
    const read = await prepare(store);
    const right = JSON.stringify(await read());
    for (let at = 0; at < size(); at += size() > 1000 ? 7 : 1) {
      spoil(at);
      expect(JSON.stringify(await read()), `byte ${at}`).toBe(right);
      spoil(at, 2);
      const outcome = await read().then(JSON.stringify, (error) => error instanceof Refusal && right);
      expect(outcome, `byte ${at}, twice`).toBe(right);
    }
  });
});

it("a small segment that is spoilt on its way gives its right bytes", async () => {
  const { store, size, spoil } = flippingStore();
  const segment = await smallSegment(store);
  for (let at = size() - 70; at < size(); at += 3) {
    spoil(at);
    expect(await joined((await openSegment(store, segment)).bytes())).toEqual(noise(50));
  }
});

it("a segment that shows its damage only at its end is refused only if a second download shows it too", async () => {
  const { store, size, spoil } = flippingStore();
  await store.put("segment", fixture(".binlog.zst"));
  const segment = { key: "segment", size: size(), from: 0, to: 1, lastCommit: 0 };
  const scan = async () => collect(scanSegment(store, segment, await openSegment(store, segment)));
  for (const at of [size() - 1, size() - 40]) {
    spoil(at);
    await expect(scan()).rejects.toMatchObject({ name: "Error", message: expect.stringContaining("on its way") });
    spoil(at, 2);
    await expect(scan()).rejects.toMatchObject({ reason: "SegmentDamaged" });
  }
});

it("a folder's marker that is spoilt on its way names no other owner", async () => {
  const { store, spoil } = flippingStore();
  await store.put("backup.in-progress", Buffer.from(TIMELINE));
  spoil(3);
  await expect(ownerOf(store, "backup")).rejects.toThrow("differ");
  expect(await ownerOf(store, "backup")).toBe(TIMELINE);
});
