import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { GtidSet } from "../../../../shared/recovery/gtid-set.ts";
import { listSegments, openSegment, writeSegment } from "../../../../shared/repository/segment.ts";
import { readFork, readHead, writeFork, writeHead } from "../../../../shared/repository/timeline.ts";
import type { ObjectStore } from "../../../../shared/storage/object-store.ts";
import { openStore } from "../../../../shared/storage/open-store.ts";
import { SiteLog } from "../../../../shared/storage/site-log.ts";
import { storageFromSpec } from "../../../../shared/storage/storage-from-spec.ts";
import { ArchiveMirror } from "../../../../workers/agent/mirror/mirror-archive.ts";
import { NOTHING } from "../../../../workers/agent/mirror/mirror-retention.ts";
import { OwnTimelines } from "../../../../workers/agent/mirror/own-timelines.ts";
import { chunked, digest, joined, MIB, noise } from "../../../support/bytes.ts";
import { type Sandbox, startSandbox } from "../../../support/sandbox.ts";

let sandbox: Sandbox;
beforeAll(async () => {
  sandbox = await startSandbox();
});
afterAll(() => sandbox?.stop());

const database = { namespace: "shop", name: "db", uid: "1" };
const upTo = (count: number) => GtidSet.parse(count > 0 ? `0:1-${count}` : "");

/** S3 is the first site and Azure its mirror, under a prefix that no other test has. */
async function twoSites() {
  const id = randomUUID();
  const [first, far] = (["s3", "azure"] as const).map((type) => ({
    ...storageFromSpec(sandbox.storages[type], type),
    prefix: id,
  }));
  async function open(storage: typeof first, sites?: SiteLog) {
    const store = await openStore(storage, sandbox.readSecret, { sites });
    onTestFinished(() => store.close());
    return store;
  }
  const [own, mirror] = [await open(first), await open(far)];
  const merging = {
    async contents(_store, _segment, { header, bytes }) {
      await joined(bytes());
      return header.after.minus(header.before);
    },
  };
  const link = {
    lineage: { database },
    sources: [own],
    archive: own,
    mirror,
    merging,
    signal: new AbortController().signal,
  };
  const start = () => new ArchiveMirror(link as never, new OwnTimelines(database, []));
  return {
    id,
    own,
    mirror,
    start,
    /** The first round of a task that has just started. */
    pass: () => start().round(NOTHING),
    both: (sites?: SiteLog, more = {}) => open({ ...first, ...more, spares: [{ name: "far", storage: far }] }, sites),
    /** Stores the transactions after `from` up to `to`, as an archiver does. */
    async archive(store: ObjectStore, from: number, to: number, { size = 100, timeline = id, owner = database } = {}) {
      const header = { timeline, before: upTo(from), after: upTo(to), lastCommitAt: new Date(to * 1000).toISOString() };
      await writeSegment(store, header, { size, bytes: chunked(noise(size, to)) });
      await writeHead(store, timeline, { database: owner, position: upTo(to) });
    },
    ranges: async (store: ObjectStore, timeline = id) =>
      (await listSegments(store, timeline)).map(({ from, to }) => `${from}-${to}`),
  };
}

async function spoil(store: ObjectStore, key: string) {
  const bytes = await store.get(key);
  bytes[bytes.length - 30] ^= 1;
  await store.put(key, bytes);
}

test("segments of any size arrive byte for byte, and a reader takes the whole copy of each", async () => {
  const { id, own, mirror, archive, pass, both } = await twoSites();
  const sizes = [100, 3 * MIB, 17 * MIB];
  for (const [at, size] of sizes.entries()) await archive(own, at, at + 1, { size });
  expect(await pass()).toEqual([]);
  const log = new SiteLog();
  const store = await both(log);
  for (const [at, segment] of (await listSegments(own, id)).entries()) {
    expect(digest(await mirror.get(segment.key))).toBe(digest(await own.get(segment.key)));
    await spoil(own, segment.key);
    expect(digest(await joined((await openSegment(store, segment)).bytes()))).toBe(digest(noise(sizes[at], at + 1)));
  }
  expect(log.remarks()).toEqual([expect.stringContaining("were taken from mirror far")]);
});

test("damage is not copied, it is reported until a later backup, and the mirror's head shows the gap", async () => {
  const { id, own, mirror, archive, pass, start, ranges } = await twoSites();
  for (const to of [1, 2]) await archive(own, to - 1, to);
  await spoil(own, (await listSegments(own, id))[1].key);
  expect(await pass()).toMatchObject([{ reason: "SegmentDamaged" }]);
  expect(await ranges(mirror)).toEqual(["0-1"]);
  expect((await readHead(mirror, id))?.position.size).toBe(2);
  expect(await start().round(NOTHING, 2001)).toEqual([]);
});

test("a merged segment replaces its sources, unless it is damaged", async () => {
  const { id, own, mirror, archive, start, ranges } = await twoSites();
  const task = start();
  for (const to of [1, 2, 3, 4]) await archive(own, to - 1, to);
  await task.round(NOTHING);
  await archive(own, 0, 2);
  await archive(own, 2, 4);
  await spoil(own, (await listSegments(own, id)).find(({ from, to }) => from === 2 && to === 4).key);
  expect(await task.round(NOTHING)).toEqual([]);
  expect(await ranges(mirror)).toEqual(["0-2", "2-3", "3-4"]);
});

test("another database's timelines stay behind, and a head that is damaged or goes back leaves the mirror's alone", async () => {
  const { id, own, mirror, archive, start } = await twoSites();
  await archive(own, 0, 1, { timeline: randomUUID(), owner: { ...database, namespace: "other" } });
  await archive(own, 0, 5);
  const task = start();
  await task.round(NOTHING);
  expect(await mirror.folders("timelines/")).toEqual([id]);
  await writeHead(own, id, { database, position: upTo(2) });
  await task.round(NOTHING);
  await own.put(`timelines/${id}/head.json`, Buffer.from("junk"));
  expect(await task.round(NOTHING)).toMatchObject([{ reason: "ArchiveDamaged" }]);
  expect((await readHead(mirror, id))?.position.size).toBe(5);
});

test("a pass that is cut short leaves no gap in the mirror", async () => {
  const { id, own, mirror, archive, pass, ranges } = await twoSites();
  for (const to of [1, 2, 3, 4]) await archive(own, to - 1, to);
  const { key: second } = (await listSegments(own, id))[1];
  const { get } = own;
  own.get = (key, options) =>
    key === second ? sleep(500).then(() => Promise.reject(new Error("down"))) : get(key, options);
  expect(await pass()).toMatchObject([{ message: "down" }]);
  expect(await ranges(mirror)).toEqual(["0-1"]);
});

test("the first site gets back what was written in its place, and a hole, but nothing that retention took", async () => {
  const { id, own, mirror, archive, pass, both, ranges } = await twoSites();
  const [dead, child] = [randomUUID(), randomUUID()];
  await archive(own, 0, 1, { timeline: dead });
  for (const to of [1, 2, 3, 4]) await archive(own, to - 1, to);
  await pass();
  await archive(own, 4, 5);

  const log = new SiteLog();
  const without = await both(log, { bucket: "no-such-bucket" });
  await archive(without, 4, 7);
  const fork = { database, parent: id, forkedAt: upTo(6), skipped: upTo(0), startedAt: new Date().toISOString() };
  await writeFork(without, child, fork);
  expect(log.outage?.error).toMatchObject({ reason: "BucketMissing" });
  expect((await readHead(await both(), id))?.position.size).toBe(7);

  const [oldest, , middle] = await listSegments(own, id);
  const ofDead = await Array.fromAsync(own.list(`timelines/${dead}/`));
  await own.delete([oldest, middle, ...ofDead].map(({ key }) => key));
  expect(await pass()).toEqual([]);
  expect(await ranges(own)).toEqual(["1-2", "2-3", "3-4", "4-5", "4-7"]);
  expect((await readHead(own, id))?.position.size).toBe(7);
  expect((await readFork(own, child))?.parent).toBe(id);
  expect((await own.folders("timelines/")).sort()).toEqual([id, child].sort());
  expect(await ranges(mirror, dead)).toEqual(["0-1"]);
});
