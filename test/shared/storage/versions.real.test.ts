import { randomUUID } from "node:crypto";
import { CreateBucketCommand, PutBucketVersioningCommand, PutObjectLegalHoldCommand } from "@aws-sdk/client-s3";
import { ContainerClient, StorageSharedKeyCredential } from "@azure/storage-blob";
import { describe, expect, inject, it } from "vitest";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { readCatalog } from "../../../shared/repository/catalog.ts";
import { deleteMarker, discardBackup } from "../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { writeSegment } from "../../../shared/repository/segment.ts";
import { readHead, writeHead } from "../../../shared/repository/timeline.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import type { LockMode, Versions } from "../../../shared/storage/versions.ts";
import { withVersions } from "../../../shared/storage/with-versions.ts";
import { chunked, collect, joined } from "../../support/bytes.ts";
import { versionsIn } from "../../support/locked-bucket.ts";
import { database, time, upTo } from "../../support/numbered-history.ts";
import { keysOf } from "../../support/operations.ts";
import { asAdmin, createLockedBucket, userUnderPerconasPolicy } from "../../support/strict-bucket.ts";
import { inBucket, lockableAzure, lockableS3, open } from "./lockable.ts";

const { s3, azure } = inject("servers");
const inHours = (hours: number) => (Math.ceil(Date.now() / 1000) + hours * 3600) * 1000;
const put = (store: ObjectStore, key: string, text: string) => store.put(key, Buffer.from(text));
const versionsOf = (store: ObjectStore) => store.versions as Versions;

async function lockOldest(store: ObjectStore, key: string, until: number, mode: LockMode = "Compliance") {
  const [{ id }] = await versionsOf(store).of(key);
  await versionsOf(store).lock(key, id, until, mode);
  return versionsOf(store).lockOf(key, id);
}

async function copiesOf(store: ObjectStore, key: string) {
  const copies = await collect(store.copiesOf?.(key) ?? expect.fail("no copies"));
  return Promise.all(copies.map(async (copy) => `${await copy.store.get(key)}:${copy.size}`));
}

async function newBucket(Status?: "Enabled" | "Suspended") {
  const Bucket = randomUUID();
  await asAdmin(s3, async (client) => {
    await client.send(new CreateBucketCommand({ Bucket }));
    if (Status) await client.send(new PutBucketVersioningCommand({ Bucket, VersioningConfiguration: { Status } }));
  });
  return Bucket;
}

const PLACES = {
  MinIO: async () => (await lockableS3()).store,
  async "a stand-in for Azure"() {
    const { fake, store } = await lockableAzure();
    fake.settings.guardsCurrent = false;
    return store;
  },
};

describe.each(Object.entries(PLACES))("on %s", (_, place) => {
  it.each(["Compliance", "Governance"] as const)("a lock of mode %s grows, and keeps its mode", async (mode) => {
    const store = await place();
    const [soon, later, last] = [1, 2, 3].map(inHours);
    await put(store, "key", "text");
    await versionsOf(store).requireLocking();
    expect(await store.lockedUntil?.("key")).toBeUndefined();

    expect(await lockOldest(store, "key", later, mode)).toMatchObject({ until: later, mode });
    expect(await lockOldest(store, "key", soon, mode)).toMatchObject({ until: later, mode });
    const other = mode === "Compliance" ? "Governance" : "Compliance";
    expect(await lockOldest(store, "key", last, other)).toMatchObject({ until: last, mode });
    expect([await store.lockedUntil?.("key"), await store.lockedUntil?.("ke")]).toEqual([last, undefined]);
  });

  it("a deletion frees every version but a locked one, which can still be listed and read", async () => {
    const store = await place();
    const until = inHours(1);
    for (const key of ["free/part", "kept/part"]) for (const text of ["first", "garbage"]) await put(store, key, text);
    await lockOldest(store, "kept/part", until);

    await store.delete(["free/part", "kept/part", "never"]);

    const all = withVersions(store);
    expect(await keysOf(store)).toEqual([]);
    expect([await keysOf(all), await all.folders("")]).toEqual([["kept/part"], ["kept"]]);
    expect(`${await all.get("kept/part")} ${await joined(await all.getStream("kept/part"))}`).toBe("first first");
    expect(await copiesOf(all, "kept/part")).toEqual(["first:5"]);
    await expect(all.get("free/part")).rejects.toThrow("does not exist");
    expect(await store.lockedUntil?.("kept/part")).toBe(until);
  });

  it("copies come oldest first, but a head's newest first, and none from after a given time", async () => {
    const store = await place();
    for (const key of ["t/head.json", "t/part", "t/part2"]) for (const text of ["a", "bb"]) await put(store, key, text);
    const before = (await versionsOf(store).of("t/part2"))[1].modifiedAt + 1;
    await expect.poll(Date.now).toBeGreaterThan(before);
    for (const key of ["t/head.json", "t/new", "t/part"]) await put(store, key, "ccc");

    expect(await copiesOf(withVersions(store), "t/part")).toEqual(["a:1", "bb:2", "ccc:3"]);
    expect(await copiesOf(withVersions(store), "t/head.json")).toEqual(["ccc:3", "bb:2", "a:1"]);
    const earlier = withVersions(store, before);
    expect(await keysOf(earlier)).toEqual(["t/head.json", "t/part", "t/part2"]);
    expect(`${await earlier.get("t/head.json")} ${await earlier.get("t/part")}`).toBe("bb a");
    expect((await collect(versionsOf(store).list("t/", "t/new"))).map(({ key }) => key)).toEqual(["t/part", "t/part2"]);
  });

  it("a head that is rewritten leaves one version, and those that are locked", async () => {
    const store = await place();
    const [timeline, written] = [randomUUID(), [] as boolean[]];
    const key = `timelines/${timeline}/head.json`;
    for (let last = 1; last <= 10; last++) {
      written.push(await writeHead(store, timeline, { database, position: upTo(last) }, { routine: true }));
      if (last === 3) await lockOldest(store, key, inHours(1));
    }
    expect(written).toEqual(Array(10).fill(true));
    expect((await copiesOf(withVersions(store), key)).map((text) => /0:1-\d+/.exec(text)?.[0])).toEqual([
      "0:1-10",
      "0:1-3",
    ]);
  });
});

it("Azure's versions of one millisecond keep their order", async () => {
  const { fake, store } = await lockableAzure();
  for (const text of ["a", "bb", "ccc"]) await put(store, "part", text);
  for (const [at, blob] of fake.blobs.entries()) blob.id = `2027-01-01T00:00:00.000000${at}Z`;
  expect(await copiesOf(withVersions(store), "part")).toEqual(["a:1", "bb:2", "ccc:3"]);
});

it("a listing of versions keeps an object's together across pages", async () => {
  const { store } = await lockableS3();
  const keys = Array.from({ length: 335 }, (_, at) => `part-${1000 + at}`);
  await mapAll(keys, { limit: 8 }, async (key) => {
    for (const text of ["a", "bb", "ccc"]) await put(store, key, text);
  });
  const listed = await collect(versionsOf(store).list(""));
  expect(listed.map(({ key, versions }) => `${key} ${versions.map(({ size }) => size)}`)).toEqual(
    keys.map((key) => `${key} 1,2,3`),
  );
});

it("a deletion leaves no marker in a bucket that locks, and every version in one that only keeps them", async () => {
  const { store, bucket } = await lockableS3();
  const versioned = await newBucket("Enabled");
  for (const one of [store, await open(inBucket(versioned))]) {
    await put(one, "key", "text");
    await one.delete(["key"]);
  }
  expect(await bucket.listed()).toEqual({ versions: [], markers: [] });
  expect(await versionsIn(s3, versioned)).toMatchObject({ versions: [{ Key: "key" }], markers: [{ Key: "key" }] });
});

it("a legal hold is a lock without end", async () => {
  const { store, name } = await lockableS3();
  await put(store, "key", "text");
  const hold = new PutObjectLegalHoldCommand({ Bucket: name, Key: "prod/key", LegalHold: { Status: "ON" } });
  await asAdmin(s3, (client) => client.send(hold));
  expect(await store.lockedUntil?.("key")).toBe(Number.POSITIVE_INFINITY);
});

it.each(["Enabled", "Suspended"] as const)("with versioning %s, the newest head is the only one", async (status) => {
  const [bucket, timeline] = [await newBucket(status), randomUUID()];
  const store = await open(inBucket(bucket));
  for (let last = 1; last <= 5; last++) await writeHead(store, timeline, { database, position: upTo(last) });
  expect((await readHead(store, timeline))?.position.size).toBe(5);
  expect((await versionsIn(s3, bucket)).versions).toHaveLength(1);
});

it("under default retention a head is seldom written, but at once for a new mark, and readers see past it", async () => {
  const [bucket, timeline] = [randomUUID(), randomUUID()];
  await createLockedBucket(s3, bucket);
  const store = await open(inBucket(bucket));
  const write = (last: number, marks = {}, routine = true) =>
    writeHead(store, timeline, { database, position: upTo(last), completeUntil: time(last), ...marks }, { routine });
  for (let last = 1; last <= 20; last++) {
    const header = { timeline, before: last > 1 ? upTo(last - 1) : GtidSet.EMPTY, after: upTo(last) };
    await writeSegment(store, { ...header, lastCommitAt: time(last) }, { size: 1, bytes: chunked(Buffer.from("x")) });
    await write(last);
  }

  expect((await versionsIn(s3, bucket, `timelines/${timeline}/head`)).versions).toHaveLength(5);
  const { head } = (await readCatalog(store, [timeline])).get(timeline) ?? {};
  expect([`${head?.position}`, head?.completeUntil, head?.seldom]).toEqual(["0:1-20", time(5), true]);
  const gaps = [{ after: 20, completeUntil: time(20) }];
  expect([await write(21, { gaps }), await write(22, { gaps }), await write(23, { gaps }, false)]).toEqual([
    true,
    false,
    true,
  ]);
});

it("credentials without rights on versions still read and delete, and locking names the rights", async () => {
  const { name, store: admin } = await lockableS3();
  const store = await open(inBucket(`${name}/prod`), await userUnderPerconasPolicy(s3, name));
  for (const key of ["a/kept", "a/gone"]) await put(admin, key, "text");

  await store.delete(["a/gone"]);

  expect(await keysOf(store)).toEqual(["a/kept"]);
  expect(`${await withVersions(store).get("a/kept")}`).toBe("text");
  await expect(versionsOf(store).requireLocking()).rejects.toThrow(/s3:GetBucketObjectLockConfiguration/);
  await expect(lockOldest(store, "a/kept", inHours(1))).rejects.toThrow(/s3:PutObjectRetention/);
});

it("a bucket without Object Lock, and Azurite's container, are refused with the mend and stay readable", async () => {
  const container = randomUUID();
  const key = new StorageSharedKeyCredential(azure.accountName, azure.accountKey);
  await new ContainerClient(`${azure.endpointUrl}/${container}`, key).create();
  const blocks = [
    [inBucket(await newBucket()), /has no Object Lock. Enable/],
    [{ azure: { container, endpointUrl: azure.endpointUrl, credentialsSecret: "keys" } }, /version-level immutability/],
  ] as const;
  for (const [block, mend] of blocks) {
    const store = withVersions(await open(block));
    await put(store, "a/key", "text");
    await expect(versionsOf(store).requireLocking()).rejects.toThrow(mend);
    expect([await keysOf(store), await store.folders(""), await copiesOf(store, "a/key")]).toEqual([
      ["a/key"],
      ["a"],
      ["text:4"],
    ]);
    expect(await store.lockedUntil?.("a/key")).toBeUndefined();
  }
});

it("where Azure refuses to delete an immutable blob, that is a wait, and a failed backup's remains stay", async () => {
  const { store } = await lockableAzure();
  for (const key of ["b.in-progress", "b/manifest.json", "b/part"]) await put(store, key, "text");
  for (const key of ["b.in-progress", "b/manifest.json"]) await lockOldest(store, key, inHours(1));

  await expect(store.delete(["b/manifest.json"])).rejects.toMatchObject({ reason: "Locked" });
  await discardBackup(store, "b", DeletionProof.worthless(false));
  await deleteMarker(store, "b.in-progress");

  expect(await keysOf(store)).toEqual(["b.in-progress", "b/manifest.json", "b/part"]);
});
