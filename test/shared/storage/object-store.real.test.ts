import { describe, expect, it, vi } from "vitest";
import { mapAll } from "../../../shared/storage/map-in-order.ts";
import { ObjectExists, ObjectMissing } from "../../../shared/storage/object-store.ts";
import { chunked, collect, digest, joined, MIB, noise } from "../../support/bytes.ts";
import { newPlace, type Place } from "./places.ts";

const LARGE = noise(20 * MIB + 17);
const text = (value: string) => Buffer.from(value);
const waitForUploads = (place: Place, count: number) =>
  vi.waitFor(async () => expect(await place.countOpenUploads()).toBe(count), { timeout: 60_000, interval: 100 });

/** Enough bytes to open an upload, and then whatever `next` does. */
async function* startThen(next: () => Promise<unknown>) {
  yield LARGE.subarray(0, 9 * MIB);
  await next();
}

describe.each(["s3", "azure", "filesystem"] as const)("a store on %s", (type) => {
  it("gives back what was put, whole or by range, and replaces and deletes it", async () => {
    const store = await (await newPlace(type)).open();
    await store.put("a/b", text("old"));
    await store.put("a/b", new Uint8Array(text("--0123456789--")).subarray(2, 12));
    const read = async (offset: number, length: number) => {
      const range = { offset, length };
      const bytes = await store.get("a/b", { range });
      expect(await joined(await store.getStream("a/b", { range }))).toEqual(bytes);
      return bytes.toString();
    };
    expect(String(await store.get("a/b"))).toBe("0123456789");
    expect(await Promise.all([read(0, 1), read(3, 4), read(8, 50), read(4, 0), read(10, 5), read(99, 5)])).toEqual([
      "0",
      "3456",
      "89",
      "",
      "",
      "",
    ]);
    await expect(store.get("a")).rejects.toThrow(ObjectMissing);

    await store.delete(["a/b", "never/there"]);
    await expect(store.get("a/b")).rejects.toThrow(ObjectMissing);
    await expect(store.getStream("a/b")).rejects.toThrow(`${store.url("a/b")} does not exist`);
  });

  it("streams objects of any size both ways", async () => {
    const store = await (await newPlace(type)).open();
    for (const size of [0, 5, 8 * MIB, LARGE.length]) {
      await store.putStream("object", chunked(LARGE.subarray(0, size)));
      expect(digest(await joined(await store.getStream("object")))).toBe(digest(LARGE.subarray(0, size)));
      expect(await collect(store.list(""))).toMatchObject([{ key: "object", size }]);
    }
    const range = { offset: MIB + 1, length: 17 * MIB };
    expect(digest(await joined(await store.getStream("object", { range })))).toBe(
      digest(LARGE.subarray(MIB + 1, 18 * MIB + 1)),
    );
  });

  it("lists and deletes more keys than a page holds, in order", async () => {
    const store = await (await newPlace(type)).open({ prefix: "paged" });
    const keys = Array.from({ length: 1005 }, (_, index) => `many/${String(index).padStart(4, "0")}`);
    await mapAll([...keys, "many-more", "other"], { limit: 8 }, (key) => store.put(key, text(key)));
    expect(await collect(store.list("many/"))).toMatchObject(keys.map((key) => ({ key, size: 9 })));
    expect(await collect(store.list("many/100"))).toHaveLength(5);
    expect(await Promise.all(["", "many/", "none/"].map((parent) => store.folders(parent)))).toEqual([
      ["many"],
      [],
      [],
    ]);
    expect((await collect(store.list("man"))).map(({ key }) => key)).toEqual(["many-more", ...keys]);
    await store.delete(keys);
    expect((await collect(store.list(""))).map(({ key }) => key)).toEqual(["many-more", "other"]);
  });

  it("keeps odd keys as they are", async () => {
    const place = await newPlace(type);
    const store = await place.open({ prefix: "odd +%2F" });
    const keys = ["100%", "a b", "a%20b", "a+b", "c1-2026-03-01-12:00:00-full/x", "q?x=1&y#z", "x<'\">", "é/数据🙂"];
    for (const key of keys) await store.put(key, text(key), { createOnly: true });
    expect(await place.storedKeys()).toEqual(keys.map((key) => `odd +%2F/${key}`));
    for (const key of keys) {
      expect(await collect(store.list(key))).toMatchObject([{ key, size: text(key).length }]);
      expect(String(await store.get(key))).toBe(key);
    }
    await store.delete(keys);
    expect(await place.storedKeys()).toEqual([]);
  });

  it("stays inside its prefix", async () => {
    const place = await newPlace(type);
    const [store, neighbour] = [await place.open({ prefix: "team/db" }), await place.open({ prefix: "team/db2" })];
    await store.put("key", text("ours"));
    await neighbour.put("key", text("theirs"));
    expect(await collect(store.list(""))).toMatchObject([{ key: "key", size: 4 }]);
    for (const key of ["../db2/key", "..\\db2\\key", "/key", ""]) {
      await expect(store.delete([key])).rejects.toMatchObject({ reason: "InvalidKey" });
      await expect(store.put(key, text("x"))).rejects.toMatchObject({ reason: "InvalidKey" });
    }
    await store.delete(["key"]);
    expect(await place.storedKeys()).toEqual(["team/db2/key"]);
    expect(String(await neighbour.get("key"))).toBe("theirs");
  });

  it("lets exactly one of several create-only writes win", async () => {
    const store = await (await newPlace(type)).open();
    const results = await Promise.allSettled(
      [0, 1, 2, 3].map((n) => store.put("once", text(`${n}`), { createOnly: true })),
    );
    const winner = Number(await store.get("once"));
    expect(results.map((result) => (result.status === "rejected" ? result.reason.name : "won"))).toEqual(
      [0, 1, 2, 3].map((n) => (n === winner ? "won" : "ObjectExists")),
    );
    await expect(store.put("once", text(`${winner}`), { createOnly: true })).rejects.toThrow(ObjectExists);
  });

  it("refuses a create-only stream whose key was taken while it ran", async () => {
    const place = await newPlace(type);
    const store = await place.open();
    const overtaken = startThen(async () => {
      await waitForUploads(place, 1);
      await store.put("once", text("rival"));
    });
    await expect(store.putStream("once", overtaken, { createOnly: true })).rejects.toThrow(ObjectExists);
    await expect(store.putStream("once", chunked(text("small")), { createOnly: true })).rejects.toThrow(ObjectExists);
    expect(String(await store.get("once"))).toBe("rival");
    expect(await place.countOpenUploads()).toBe(0);
  });

  it("leaves nothing of a stream that fails or is aborted, and keeps the object it would have replaced", async () => {
    const place = await newPlace(type);
    const store = await place.open();
    const failing = startThen(() => waitForUploads(place, 1).then(() => Promise.reject(new Error("source broke"))));
    await expect(store.putStream("new", failing)).rejects.toThrow("source broke");

    const stop = new AbortController();
    const blocked = startThen(() =>
      waitForUploads(place, 1).then(() => new Promise(() => stop.abort(new Error("stopped")))),
    );
    await expect(store.putStream("new", blocked, { signal: stop.signal })).rejects.toThrow("stopped");

    await store.put("kept", text("old"));
    await expect(
      store.putStream(
        "kept",
        startThen(() => Promise.reject(new Error("source broke"))),
      ),
    ).rejects.toThrow("source broke");
    expect(String(await store.get("kept"))).toBe("old");
    expect(await place.storedKeys()).toEqual(["kept"]);
    expect(await place.countOpenUploads()).toBe(0);
  });

  it("discards the open uploads under a prefix, and nothing else", async () => {
    const place = await newPlace(type);
    const store = await place.open({ prefix: "p" });
    await store.put("dead/whole", text("whole"));
    let resume = () => {};
    const paused = new Promise<void>((resolve) => {
      resume = resolve;
    });
    // As if its writer had been killed.
    const killed = startThen(() => paused.then(() => Promise.reject(new Error("killed"))));
    const writes = Promise.allSettled([
      store.putStream("dead/a", killed),
      store.putStream(
        "dead2/a",
        startThen(() => paused),
      ),
    ]);
    await waitForUploads(place, 2);
    expect(await collect(store.list(""))).toMatchObject([{ key: "dead/whole", size: 5 }]);

    await store.abortUploads("dead/");
    expect(await place.countOpenUploads()).toBe(1);
    resume();
    expect((await writes).map(({ status }) => status)).toEqual(["rejected", "fulfilled"]);
    expect((await place.storedKeys()).sort()).toEqual(["p/dead/whole", "p/dead2/a"]);
  });
});
