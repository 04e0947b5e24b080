import { execFileSync } from "node:child_process";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import fc from "fast-check";
import { describe, expect, it, vi } from "vitest";
import { objectsOf, sharedFolders } from "../../../../shared/repository/backup-objects.ts";
import { DeletionProof } from "../../../../shared/repository/deletion/proof.ts";
import { retireBackup, sweepRetired } from "../../../../shared/repository/deletion/retire.ts";
import { isIncremental, sizesOfParts } from "../../../../shared/repository/manifest-schema.ts";
import { openBackup, readThrough } from "../../../../shared/repository/open-backup.ts";
import { PART_SIZE } from "../../../../shared/repository/packs/pack.ts";
import { dataHeader, endChunk } from "../../../../shared/repository/percona/xbstream.ts";
import type { ObjectStore } from "../../../../shared/storage/object-store.ts";
import { stagePages } from "../../../../workers/agent/files/stage-pages.ts";
import { packFolder, unpackInto } from "../../../../workers/agent/files/tar.ts";
import { chunked, digest, joined, MIB, noise } from "../../../support/bytes.ts";
import { programs } from "../../../support/programs.ts";
import { backUp, folderAt, newFolder, PAGE, stage, storeIn, treeOf, writeFiles } from "./pages-rig.ts";

const [FULL, SECOND, THIRD] = [folderAt(0, "full"), folderAt(1), folderAt(2)];
const XBSTREAM = { container: "xbstream", engine: "mariadb", pageSize: 2 * PAGE } as const;
const keysOf = async (store: ObjectStore, prefix = "") =>
  (await Array.fromAsync(store.list(prefix))).map(({ key }) => key);
const streamOf = async (store: ObjectStore, folder: string) => joined((await openBackup(store, folder)).read());

function changePages(path: string, pages: number[], seed = 99) {
  const bytes = readFileSync(path);
  for (const page of pages) noise(20, seed + page).copy(bytes, page * PAGE + 100);
  writeFileSync(path, bytes);
}

/** A full backup of three parts, and an incremental with two pages of the first. */
async function twoBackups(...keys: string[]) {
  const [bucket, data] = [newFolder(), writeFiles(newFolder(), { table: noise(20 * MIB), small: noise(100, 1) })];
  const store = storeIn(bucket, ...keys);
  const { manifest: full } = await backUp(store, { folder: FULL }, packFolder(data));
  changePages(join(data, "table"), [3, 700]);
  const { manifest: second } = await backUp(store, { folder: SECOND, base: FULL }, packFolder(data));
  return { bucket, data, store, full, second };
}

it("gives back each stream and its files exactly, through any edits, and whatever else is deleted", async () => {
  const name = fc.constantFrom("a", "b.ibd", "dir/c", `dir/${"long-".repeat(40)}/é d`);
  const edit = fc.record({
    kind: fc.constantFrom("write", "patch", "truncate", "rename", "remove", "chmod"),
    name,
    other: name,
    size: fc.oneof(fc.nat(600_000), fc.constantFrom(0, PAGE, 32 * PAGE, 300 * PAGE)),
  });
  const round = fc.record({
    edits: fc.array(edit, { maxLength: 5 }),
    drop: fc.option(fc.nat()),
    chunk: fc.integer({ min: 700, max: 200_000 }),
  });
  const play = async (rounds, keys: string[]) => {
    const [store, data] = [
      storeIn(newFolder(), ...keys),
      writeFiles(newFolder(), { a: noise(700_000), "dir/c": noise(9, 1) }),
    ];
    mkdirSync(join(data, "empty"));
    symlinkSync("a", join(data, "link"));
    const kept = new Map<string, { stream: string; tree: object }>();
    for (const [number, { edits, drop, chunk }] of rounds.entries()) {
      for (const { kind, name, other, size } of edits) {
        const path = join(data, name);
        if (kind === "write" || !existsSync(path)) writeFiles(data, { [name]: noise(size, number) });
        else if (kind === "patch") changePages(path, [Math.floor(size / PAGE)], number);
        else if (kind === "truncate") truncateSync(path, size);
        else if (kind === "remove") rmSync(path);
        else if (kind === "chmod") chmodSync(path, 0o640);
        else if (existsSync(join(data, other, ".."))) renameSync(path, join(data, other));
      }
      const [base, stream] = [[...kept.keys()].at(-1), await joined(packFolder(data))];
      const folder = folderAt(number, base ? "incr" : "full");
      await backUp(store, { folder, base, resumable: true }, chunked(stream, chunk));
      kept.set(folder, { stream: digest(stream), tree: treeOf(data) });
      const victim = drop !== null && [...kept.keys()][drop % kept.size];
      if (victim && kept.delete(victim)) await retireBackup(store, victim, DeletionProof.worthless(false));
      expect(await sweepRetired(store, "db")).toBe(true);
    }
    for (const [folder, { stream, tree }] of kept) {
      expect(digest(await streamOf(store, folder))).toBe(stream);
      expect(treeOf((await stage(store, folder)).dir)).toEqual(tree);
      expect(treeOf((await stage(store, folder, { liveDir: data })).dir)).toEqual(tree);
      await retireBackup(store, folder, DeletionProof.worthless(false));
      await sweepRetired(store, "db");
    }
    expect(await keysOf(store)).toEqual([]);
  };
  const rounds = fc.array(round, { minLength: 3, maxLength: 6 });
  await fc.assert(fc.asyncProperty(rounds, fc.constantFrom([], ["key"]), play), { seed: 23, numRuns: 12 });
});

describe("an incremental", () => {
  it("stores the changed pages and an index, while its full backup opens with stock tools", async () => {
    const { bucket, store, full, second, data } = await twoBackups();
    expect(sizesOfParts(second).storedBytes).toBeLessThan(2 * PAGE + 20 * 2560 + 2000);
    expect([isIncremental(full), isIncremental(second), sharedFolders(second)]).toEqual([false, true, [FULL]]);
    const out = newFolder();
    const script = 'cat "$1"/part-*.zst | "$2" -d | tar -x -C "$3"';
    execFileSync("bash", [
      "-o",
      "pipefail",
      "-c",
      script,
      "-",
      join(bucket, FULL),
      join(programs.toolsBin, "zstd"),
      out,
    ]);
    expect(digest(readFileSync(join(out, "table")))).toBe(digest(noise(20 * MIB)));
    // The stock recipe must find nothing here, rather than a stream with holes.
    expect(await keysOf(store, `${SECOND}/part-`)).toEqual([]);
    expect(treeOf((await stage(store, SECOND)).dir)).toEqual(treeOf(data));
  });

  it("shows neither a name nor a hash without the key, and after a rotation needs only the new key", async () => {
    const { bucket, data } = await twoBackups("old");
    const store = storeIn(bucket, "new", "old");
    const { manifest } = await backUp(store, { folder: THIRD, base: SECOND }, packFolder(data));
    expect(sharedFolders(manifest).sort()).toEqual([FULL, SECOND]);
    const pageHash = Buffer.from(digest(noise(20 * MIB).subarray(0, PAGE)), "hex").subarray(0, 8);
    const holds = (bytes: Buffer) => bytes.includes(pageHash) || bytes.includes("small");
    const plain = await twoBackups();
    expect(holds(await plain.store.get(`${SECOND}/index-000001.zst`))).toBe(true);
    for (const key of await keysOf(store)) expect(holds(await store.get(key)), key).toBe(false);
    expect(treeOf((await stage(storeIn(bucket, "new"), THIRD)).dir)).toEqual(treeOf(data));
    await expect(openBackup(storeIn(bucket, "old"), THIRD)).rejects.toMatchObject({ reason: "EncryptionKeyNotFound" });
  });

  it.each([
    ["lacks a part", /part-000002.* is missing/, (folder: string) => rmSync(join(folder, "part-000002.zst"))],
    [
      "has a damaged index",
      /index-000001.* is damaged/,
      (folder: string) => changePages(join(folder, "index-000001.zst"), [0]),
    ],
    ["has lost its manifest", /does not exist/, (folder: string) => rmSync(join(folder, "manifest.json"))],
    [
      "has a part that was written again",
      /written again/,
      (folder: string) => utimesSync(join(folder, "part-000001.zst"), 2e9, 2e9),
    ],
  ])("is full when its base %s", async (_, why, spoil) => {
    const { bucket, store, data } = await twoBackups();
    spoil(join(bucket, FULL));
    const { manifest, baseUnfit } = await backUp(store, { folder: THIRD, base: FULL }, packFolder(data));
    expect([isIncremental(manifest), baseUnfit]).toEqual([false, expect.stringMatching(why)]);
  });

  it.each([
    [[], ["key"]],
    [["key"], []],
    [["lost"], ["new"]],
  ])("is full when the keys were %j and are %j", async (before, after) => {
    const { bucket, data } = await twoBackups(...before);
    const { manifest } = await backUp(storeIn(bucket, ...after), { folder: THIRD, base: SECOND }, packFolder(data));
    expect([isIncremental(manifest), !!manifest.encryption]).toEqual([false, after.length > 0]);
  });

  it("is not committed if its base is deleted meanwhile", async () => {
    const { store, data } = await twoBackups();
    async function* source() {
      yield* packFolder(data);
      await retireBackup(store, SECOND, DeletionProof.worthless(false));
    }
    await expect(backUp(store, { folder: THIRD, base: SECOND }, source())).rejects.toThrow("was deleted meanwhile");
    expect(await keysOf(store, `${THIRD}/manifest`)).toEqual([]);
  });

  it("names a shared part that is damaged or missing, and does without one that it does not need", async () => {
    const { bucket, store, data } = await twoBackups();
    truncateSync(join(data, "table"), 10 * MIB);
    const { manifest } = await backUp(store, { folder: THIRD, base: SECOND }, packFolder(data));
    rmSync(join(bucket, FULL, "part-000003.zst"));
    await expect(openBackup(store, SECOND)).rejects.toThrow(`${FULL}/part-000003.zst is missing`);
    expect(treeOf((await stage(store, THIRD)).dir)).toEqual(treeOf(data));
    for await (const { key, sha256 } of objectsOf(store, THIRD, manifest))
      expect(digest(await store.get(key))).toBe(sha256);

    changePages(join(bucket, FULL, "part-000002.zst"), [5]);
    const damage = { reason: "PartDamaged", message: expect.stringContaining(`${FULL}/part-000002.zst is damaged`) };
    await expect(readThrough(await openBackup(store, THIRD))).rejects.toMatchObject(damage);
    await expect(stage(store, THIRD)).rejects.toMatchObject(damage);
  });

  it("keeps what it shares while its own manifest cannot be read, or its folder has another name", async () => {
    const { bucket, store, data } = await twoBackups();
    const manifest = await store.get(`${SECOND}/manifest.json`);
    await store.put(`${SECOND}/manifest.json`, manifest.subarray(9));
    await retireBackup(store, FULL, DeletionProof.worthless(false));
    await sweepRetired(store, "db");
    await store.put(`${SECOND}/manifest.json`, manifest);
    renameSync(join(bucket, SECOND), join(bucket, "before-the-migration"));
    await sweepRetired(store, "db");
    expect(treeOf((await stage(store, "before-the-migration")).dir)).toEqual(treeOf(data));
  });
});

describe("an xbstream", () => {
  const tablespace = (space: number, pages: number) => {
    const bytes = noise(pages * 2 * PAGE, space);
    bytes.writeUInt32BE(space, 34);
    return bytes;
  };
  /** The files' chunks in turn, as two threads write them. */
  function interleaved(files: Record<string, Buffer>, chunk: number) {
    const pieces: Buffer[] = [];
    for (let at = 0, more = true; more; at += chunk) {
      more = false;
      for (const [name, bytes] of Object.entries(files)) {
        const payload = bytes.subarray(at, at + chunk);
        if (payload.length > 0) pieces.push(dataHeader(name, at, payload), payload);
        if (at <= bytes.length && bytes.length < at + chunk) pieces.push(endChunk(name));
        more ||= at + chunk <= bytes.length;
      }
    }
    return Buffer.concat(pieces);
  }

  it("shares the pages of tables that have swapped their names, in chunks of another size and order", async () => {
    const [store, one, two] = [storeIn(newFolder()), tablespace(7, 200), tablespace(8, 150)];
    await backUp(store, { folder: FULL }, chunked(interleaved({ "s/a.ibd": one, "s/b.ibd": two }, MIB)), XBSTREAM);
    const files = { "s/a.ibd": two, "s/b.ibd": one, "s/empty": Buffer.alloc(0) };
    const stream = interleaved(files, MIB / 4);
    const { manifest } = await backUp(store, { folder: SECOND, base: FULL }, chunked(stream), XBSTREAM);
    expect(manifest.packs?.[0].rawBytes).toBeLessThan(PAGE);
    expect(digest(await streamOf(store, SECOND))).toBe(digest(stream));
    const plain = { withModes: false };
    expect(treeOf((await stage(store, SECOND)).dir, plain)).toEqual(treeOf(writeFiles(newFolder(), files), plain));
  });

  const ofType = (letter: string, ...rest: Buffer[]) => Buffer.concat([endChunk("a").fill(letter, 9, 10), ...rest]);
  const u32 = (...numbers: number[]) => Buffer.from(new Uint32Array(numbers).buffer);
  it.each([
    ["mariadb", "seek", [ofType("S", Buffer.alloc(8)), endChunk("a")]],
    ["mariadb", "rename", [endChunk("a"), ofType("R", u32(1), Buffer.from("b"))]],
    ["mariadb", "deletion", [endChunk("a"), ofType("D")]],
    ["xtrabackup", "sparse chunk", [ofType("S", u32(1, 3, 0, 9, 0, 0, 5, 3), Buffer.from("abc")), endChunk("a")]],
  ])("of %s with a %s is kept exactly, and left to the stock program to unpack", async (engine, _, rest) => {
    const [store, shape] = [storeIn(newFolder()), { ...XBSTREAM, engine }];
    const stream = Buffer.concat([dataHeader("a", 0, noise(9)), noise(9), ...rest]);
    await backUp(store, { folder: FULL }, chunked(stream), shape);
    await backUp(store, { folder: SECOND, base: FULL }, chunked(stream), shape);
    expect((await openBackup(store, SECOND)).paged).toBeUndefined();
    expect(await streamOf(store, SECOND)).toEqual(stream);
  });

  it.each([
    ["is cut inside a chunk", (stream: Buffer) => stream.subarray(0, 5000), "ended early"],
    ["leaves a file open", (stream: Buffer) => stream.subarray(0, -endChunk("a").length), "ended early"],
    ["has a garbled header", (stream: Buffer) => stream.fill(1, 2, 4), "not an xbstream"],
    ["is empty", () => Buffer.alloc(0), "ended early"],
  ])("that %s is no backup", async (_, spoil, words) => {
    const stream = spoil(interleaved({ a: noise(50_000) }, MIB));
    await expect(backUp(storeIn(newFolder()), { folder: FULL }, Readable.from([stream]), XBSTREAM)).rejects.toThrow(
      words,
    );
  });
});

describe("staging", () => {
  it("downloads only what the live files lack, and leaves them as they are", async () => {
    const { store, data } = await twoBackups();
    const wanted = treeOf(data);
    changePages(join(data, "table"), [9, 2000], 5);
    writeFileSync(join(data, "small"), noise(5000, 3));
    const live = treeOf(data);
    const { dir, downloaded, fromLive } = await stage(store, SECOND, { liveDir: data });
    expect([treeOf(dir), treeOf(data), fromLive]).toEqual([wanted, live, 20 * MIB - 2 * PAGE]);
    expect(downloaded).toBeLessThan(MIB);
  });

  it("goes on with a download that was cut off, and mends what that left wrong", async () => {
    const { store, data } = await twoBackups();
    const dir = newFolder();
    const { paged } = await openBackup(store, SECOND);
    const get = store.get.bind(store);
    const failing = vi.spyOn(store, "get").mockImplementation(async (key, options) => {
      if (!key.endsWith("part-000003.zst")) return get(key, options);
      const half = () => digest(readFileSync(join(dir, "table")).subarray(6 * MIB, 15 * MIB));
      await vi.waitFor(() => expect(half()).toBe(digest(noise(20 * MIB).subarray(6 * MIB, 15 * MIB))), 60_000);
      throw new Error("the storage went away");
    });
    await expect(stagePages(dir, paged, {})).rejects.toThrow("went away");
    failing.mockRestore();
    changePages(join(dir, "table"), [1000]);
    truncateSync(join(dir, "small"), 9999);
    const { downloaded } = await stage(store, SECOND, { dir });
    expect(treeOf(dir)).toEqual(treeOf(data));
    expect(downloaded).toBeLessThan(12 * MIB);
  });

  it("is left to tar where a later entry replaces an earlier one", async () => {
    const [store, data, out] = [storeIn(newFolder()), writeFiles(newFolder(), { a: noise(9000) }), newFolder()];
    const archive = execFileSync("tar", ["-c", "--format=ustar", "--hard-dereference", "-C", data, "a", "a"]);
    await backUp(store, { folder: FULL }, chunked(archive));
    const backup = await openBackup(store, FULL);
    expect(backup.paged).toBeUndefined();
    await unpackInto(out, backup.read());
    expect(treeOf(out)).toEqual(treeOf(data));
  });
});

it.each([[[]], [["key"]]])(
  "a backup that was cut off goes on from what it had stored, with the keys %j",
  async (keys) => {
    const [store, data] = [storeIn(newFolder(), ...keys), writeFiles(newFolder(), { table: noise(20 * PART_SIZE) })];
    const destination = { folder: FULL, resumable: true };
    async function* cutOff() {
      let sent = 0;
      for await (const chunk of packFolder(data)) {
        yield chunk;
        sent += chunk.length;
        if (sent > 9 * PART_SIZE)
          await vi.waitFor(
            async () => expect((await keysOf(store, `${FULL}/part-`)).length).toBeGreaterThan(7),
            60_000,
          );
        if (sent > 9 * PART_SIZE && (await keysOf(store, `${FULL}/attempt-`)).length > 0) throw new Error("killed");
      }
    }
    await expect(backUp(store, destination, cutOff())).rejects.toThrow("killed");
    changePages(join(data, "table"), [1, 2000]);
    const { manifest } = await backUp(store, destination, packFolder(data));
    expect(manifest.packs?.[0].rawBytes).toBeLessThan(12.1 * PART_SIZE);
    expect(sharedFolders(manifest)).toEqual([]);
    const needed = (await Array.fromAsync(objectsOf(store, FULL, manifest))).map(({ key }) => key);
    expect(await keysOf(store)).toEqual([...needed, `${FULL}/manifest.json`].sort());

    const next = await backUp(store, { folder: SECOND, base: FULL }, packFolder(data));
    expect(next.manifest.packs?.[0].rawBytes).toBeLessThan(PAGE);
    expect(treeOf((await stage(store, SECOND)).dir)).toEqual(treeOf(data));
  },
);
