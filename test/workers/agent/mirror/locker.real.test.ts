import { readFileSync } from "node:fs";
import { expect, inject, it, onTestFinished } from "vitest";
import { poll } from "../../../../infra/stack/poll.ts";
import { horizonOf } from "../../../../shared/recovery/retention/plan-locks.ts";
import { writeSegment } from "../../../../shared/repository/segment.ts";
import { readHead, writeHead } from "../../../../shared/repository/timeline.ts";
import type { ObjectStore } from "../../../../shared/storage/object-store.ts";
import type { Versions } from "../../../../shared/storage/versions.ts";
import { withVersions } from "../../../../shared/storage/with-versions.ts";
import { Compactor } from "../../../../workers/agent/archive/compact.ts";
import type { Merging } from "../../../../workers/agent/archive/merge-segments.ts";
import { Locker } from "../../../../workers/agent/mirror/locker.ts";
import { startFaultProxy } from "../../../shared/storage/fault-proxy.ts";
import { inBucket, lockableAzure, lockableS3, open } from "../../../shared/storage/lockable.ts";
import { chunked, noise } from "../../../support/bytes.ts";
import { database, upTo } from "../../../support/numbered-history.ts";
import { keysOf } from "../../../support/operations.ts";
import { HOUR, history, START, timeOf } from "../../../support/stored-history.ts";
import { temporaryUser } from "../../../support/strict-bucket.ts";

const LOCK = { mode: "Compliance", windowMs: 40 * HOUR } as const;
const { signal } = new AbortController();
const leaves = (time: number) => horizonOf(LOCK.windowMs, time);

/** Rounds until the locks reach as far as that time asks. */
const settle = (locker: Locker, now = START) =>
  poll(
    "the locks",
    async () => {
      const outcome = await locker.round(now, signal);
      expect(Date.parse(outcome.lockedUntil ?? "")).toBe(leaves(now));
      return outcome;
    },
    { timeoutMs: 30_000 },
  );

const locksOf = (store: ObjectStore, keys: string[]) => Promise.all(keys.map((key) => store.lockedUntil?.(key)));

it.each([
  ["MinIO", lockableS3],
  ["a stand-in for Azure", lockableAzure],
])(
  "on %s, it locks what the window needs, then what is new, and extends only what is still needed",
  async (_, place) => {
    const { store } = await place();
    const { backUp, archive, headKey } = history(store);
    const [old, base, newest] = [await backUp(10), await backUp(40), await backUp(80)];
    const segments = [await archive(10, 40), await archive(40, 45), await archive(45, 90)];
    const locker = new Locker(store, database, LOCK);

    await settle(locker);

    const each = (keys: string[], until?: number) => keys.map(() => until);
    expect(await locksOf(store, old.keys)).toEqual(each(old.keys));
    expect(await locksOf(store, base.keys)).toEqual(each(base.keys, leaves(timeOf(80))));
    expect(await locksOf(store, [...newest.keys, headKey])).toEqual(each([...newest.keys, headKey], leaves(START)));
    expect(await locksOf(store, segments)).toEqual([undefined, leaves(timeOf(80)), leaves(START)]);

    const fresh = await archive(90, 99);
    await locker.round(START, signal);
    expect(await store.lockedUntil?.(fresh)).toBe(leaves(START));

    const later = START + 35 * HOUR;
    await settle(locker, later);
    expect(await locksOf(store, [...base.keys, segments[1]])).toEqual(each([...base.keys, ""], leaves(timeOf(80))));
    const extended = [...newest.keys, segments[2], fresh, headKey];
    expect(await locksOf(store, extended)).toEqual(each(extended, leaves(later)));
  },
);

it("an idle round takes a few requests and writes nothing, and a head is locked again only for a new mark", async () => {
  const proxy = await startFaultProxy(inject("servers").s3.endpointUrl);
  onTestFinished(proxy.close);
  const { store, bucket, name } = await lockableS3();
  const { backUp, archive, headKey } = history(store);
  for (const n of [70, 75, 80, 85, 90]) await backUp(n);
  await archive(70, 91);
  const locker = new Locker(await open(inBucket(`${name}/prod`, { endpointUrl: proxy.endpointUrl })), database, LOCK);
  for (let round = 0; round < 2; round++) await settle(locker);

  proxy.requests.length = 0;
  await locker.round(START, signal);
  expect(proxy.requests.map(({ method }) => method)).toEqual(Array(5).fill("GET"));

  for (const to of [92, 93, 94]) {
    await archive(to - 1, to);
    await locker.round(START, signal);
  }
  expect(await bucket.locksOf(`prod/${headKey}`)).toEqual([leaves(START), 0]);
  await archive(94, 95, { rewritten: true });
  await locker.round(START, signal);
  expect(await bucket.locksOf(`prod/${headKey}`)).toEqual([leaves(START), leaves(START)]);
});

it("after all was overwritten and deleted, it extends the genuine versions and no other, and says so", async () => {
  const { store, bucket } = await lockableS3();
  const { backUp, archive, headKey, timeline } = history(store);
  const { keys, folder } = await backUp(80);
  const all = [...keys, await archive(80, 90), headKey];
  expect((await settle(new Locker(store, database, LOCK))).displaced).toBeUndefined();

  await bucket.overwriteEverything();
  await bucket.overwriteEverything();
  const { displaced } = await settle(new Locker(store, database, LOCK), START + 15 * HOUR);
  for (const key of all) expect(await bucket.locksOf(`prod/${key}`), key).toEqual([leaves(START + 15 * HOUR), 0, 0]);
  expect(displaced).toBe(store.url(`${folder}/manifest.json`));

  await bucket.deleteEverything();
  await settle(new Locker(store, database, LOCK), START + 30 * HOUR);
  for (const key of all) expect(await bucket.locksOf(`prod/${key}`), key).toEqual([leaves(START + 30 * HOUR)]);
  expect([await keysOf(store), `${(await readHead(withVersions(store), timeline))?.position}`]).toEqual([[], "0:1-90"]);
});

it("of a part that a failed attempt wrote too, it locks the version that the manifest means", async () => {
  const { store, bucket } = await lockableS3();
  const { keys } = await history((await lockableS3()).store).backUp(80);
  const part = keys.find((key) => key.includes("/part-")) as string;
  const { backUp } = history({
    ...store,
    async put(key, body, options) {
      if (key === part) await store.put(key, noise(body.length, 1));
      await store.put(key, body, { ...options, createOnly: false });
    },
  });
  await backUp(80);

  await settle(new Locker(store, database, LOCK));

  expect(await bucket.locksOf(`prod/${part}`)).toEqual([0, leaves(START)]);
});

it("a backup that lacks a part is reported, and does not end the locks of the one before it", async () => {
  const { store } = await lockableS3();
  const { backUp } = history(store);
  const [good, broken] = [await backUp(10), await backUp(70)];
  await store.delete(broken.keys.filter((key) => key.includes("/part-")));
  const locker = new Locker(store, database, LOCK);

  for (let round = 0; round < 2; round++)
    await expect(settleOrThrow(locker)).rejects.toThrow(`${store.url(broken.folder)} is not whole`);

  expect(await locksOf(store, [...good.keys, `${broken.folder}/manifest.json`])).toEqual([
    ...good.keys.map(() => leaves(START)),
    undefined,
  ]);
});

it("a new segment is locked while a backup is still being locked", async () => {
  const { store } = await lockableS3();
  const { backUp, archive } = history(store);
  const { keys } = await backUp(80);
  await archive(80, 90);
  let release = () => {};
  const gate = new Promise<void>((resolve) => {
    release = resolve;
  });
  const versions = store.versions as Versions;
  const lock: Versions["lock"] = async (key, ...rest) => {
    if (key.includes("/part-")) await gate;
    await versions.lock(key, ...rest);
  };
  const locker = new Locker({ ...store, versions: { ...versions, lock } }, database, LOCK);

  expect((await locker.round(START, signal)).lockedUntil).toBeUndefined();
  const fresh = await archive(90, 91);
  await locker.round(START, signal);

  const manifest = keys.filter((key) => key.endsWith("/manifest.json"));
  expect(await locksOf(store, [fresh, ...manifest])).toEqual([leaves(START), undefined]);
  release();
  await settle(locker);
  expect(await locksOf(store, manifest)).toEqual([leaves(START)]);
});

it("the rights that the manual lists are enough, and the lack of the one to read locks is named", async () => {
  const { name, bucket } = await lockableS3();
  const manual = ["storage", "object-lock"].map((page) => readFileSync(`docs/${page}.md`, "utf8"));
  const rows = manual.flatMap((text) => text.match(/^\| (The bucket|Its objects|Rights, beside).*/gm) ?? []);
  const rights = rows.flatMap((row) => row.match(/s3:\w+/g) ?? []);
  const openWith = async (Action: string[]) => {
    const Resource = [`arn:aws:s3:::${name}`, `arn:aws:s3:::${name}/*`];
    return open(inBucket(name), await temporaryUser(inject("servers").s3, [{ Effect: "Allow", Action, Resource }]));
  };
  const store = await openWith(rights);
  const [old, needed] = [await history(store).backUp(10), await history(store).backUp(20)];

  await settle(new Locker(store, database, LOCK));
  await store.delete(old.keys);

  expect(await locksOf(store, needed.keys)).toEqual(needed.keys.map(() => leaves(START)));
  expect(await bucket.listed(old.folder)).toEqual({ versions: [], markers: [] });
  const blind = await openWith(rights.filter((right) => right !== "s3:GetObjectRetention"));
  await expect(settleOrThrow(new Locker(blind, database, LOCK))).rejects.toThrow("s3:GetObjectRetention");
});

async function settleOrThrow(locker: Locker) {
  while (!(await locker.round(START, signal)).lockedUntil);
}

it("compaction leaves locked segments as they are, and merges those that are free", async () => {
  const { store } = await lockableS3();
  const { timeline } = history(store);
  const day = Math.floor(START / (24 * HOUR)) * 24 * HOUR;
  for (let n = 1; n <= 8; n++) {
    const lastCommitAt = new Date(day - (n <= 4 ? 100 : 10) * HOUR + n).toISOString();
    const header = { timeline, before: upTo(n), after: upTo(n + 1), lastCommitAt };
    await writeSegment(store, header, { size: 1, bytes: chunked(Buffer.from("x")) });
  }
  await writeHead(store, timeline, { database, position: upTo(9) });
  await new Locker(store, database, LOCK).round(START, signal).then(() => poll("the locks", isLocked));
  async function isLocked() {
    return (await locksOf(store, (await keysOf(store, `timelines/${timeline}/segments/`)).slice(4))).every(Boolean);
  }
  const merged: number[][] = [];
  const merging: Merging = {
    merge: async (_store, _timeline, sources) => void merged.push(sources.map(({ to }) => to)),
    contents: () => expect.fail("nothing is redundant"),
  };

  await new Compactor(withVersions(store), timeline, signal, expect.fail, merging).round(day + 1 * HOUR);

  expect(merged).toEqual([[2, 3, 4, 5]]);
});

it("where Azure refuses to delete merged segments, compaction neither fails nor merges more", async () => {
  const { store } = await lockableAzure();
  const { archive, timeline } = history(store);
  const versions = store.versions as Versions;
  const source = await archive(1, 2);
  await archive(2, 3);
  await archive(1, 3);
  for (let n = 10; n < 18; n++) await archive(n, n + 1);
  await versions.lock(source, (await versions.of(source))[0].id, leaves(START), "Compliance");
  const merging: Merging = {
    merge: () => expect.fail("nothing may be merged"),
    contents: async (_store, _segment, { header }) => header.after.minus(header.before),
  };

  expect(await new Compactor(store, timeline, signal, expect.fail, merging).round(START)).toBe(false);

  expect(await keysOf(store)).toContain(source);
});
