import { createHash } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { decompressLz4 } from "../../../../shared/repository/percona/lz4.ts";
import { openBackup, readThrough } from "../../../../shared/repository/stored-backup.ts";
import type { ObjectStore } from "../../../../shared/storage/object-store.ts";
import { chunked, digest, joined, noise } from "../../../support/bytes.ts";
import {
  chunk,
  chunksOf,
  compressedChunks,
  compressWith,
  filesOf,
  putAsXbcloud,
} from "../../../support/percona-layout.ts";
import { programs } from "../../../support/programs.ts";
import { newPlace } from "../../storage/places.ts";

beforeEach(() => void vi.stubEnv("PATH", programs.toolsBin));

const [UUID, OLDER] = ["3e11fa47-71ca-11e1-9e33-c80aa9429562", "0aad5904-0062-11f2-a8cd-02fc00000001"];
const NAME = "cluster1-2026-03-01-12:00:00-full";
const INFO = `server_version = 8.0.35-27.1\nend_time = 2026-03-01 12:00:09\nincremental = N
binlog_pos = filename 'binlog.000007', position '197', GTID of the last change '${OLDER}:1-5,\n${UUID}:1-42'\n`;
const SST_INFO = `[sst]\ngalera-gtid=${UUID}:57\n`;
const TABLE = "shop/café 1+1.ibd";
const FILES = {
  [TABLE]: Buffer.concat([noise(70_000), Buffer.alloc(300_000, noise(900, 1))]),
  "shop/empty.opt": Buffer.alloc(0),
  "backup-my.cnf": Buffer.from("[mysqld]\ninnodb_page_size=8192\ninnodb_data_file_path=ibdata1:12M:autoextend\n"),
  xtrabackup_checkpoints: Buffer.from("backup_type = full-backuped\n"),
  xtrabackup_info: Buffer.from(INFO),
};
const plainChunks = (files: Record<string, Buffer> = FILES) =>
  Object.entries(files).flatMap(([path, content]) => chunksOf(path, content, 100_000));
const digests = (files: Record<string, Buffer>) =>
  Object.fromEntries(Object.entries(files).map(([path, content]) => [path, digest(content)]));
const newStore = async (type: "s3" | "azure" | "filesystem" = "filesystem") => (await newPlace(type)).open();
const unpacked = async (store: ObjectStore, folder = NAME) =>
  digests(filesOf(await joined((await openBackup(store, folder)).read())));
const tableChunk = (index: number) => `${NAME}/${TABLE}.${String(index).padStart(20, "0")}`;

describe.each(["s3", "azure"] as const)("xbcloud's chunks on %s", (type) => {
  it.each(["plain", "lz4", "zst"] as const)("give back every file, %s", async (form) => {
    const store = await newStore(type);
    const options = { list: type === "s3" };
    await putAsXbcloud(store, NAME, form === "plain" ? plainChunks() : compressedChunks(FILES, form, 30_000), options);
    await putAsXbcloud(store, `${NAME}.sst_info`, chunksOf("sst_info", Buffer.from(SST_INFO)), options);

    expect(await unpacked(store)).toEqual(digests(FILES));
    expect((await openBackup(store, NAME)).facts).toEqual({
      database: { namespace: "", name: "cluster1", uid: "" },
      engine: "xtrabackup",
      version: "8.0.35-27.1",
      container: "xbstream",
      timeline: UUID,
      position: `${OLDER}:1-5,${UUID}:1-42`,
      consistentAt: "2026-03-01T12:00:10.000Z",
      settings: { innodb_page_size: "8192", innodb_data_file_path: "ibdata1:12M:autoextend" },
    });
  });
});

describe("a backup in xbcloud's layout is refused", () => {
  it.each([
    ["a middle chunk", [1], false, tableChunk(1)],
    ["a file's end", [4], false, tableChunk(4)],
    ["a whole file that its list names", [0, 1, 2, 3, 4], true, tableChunk(0)],
    ["the record that is written last", [-1, -2], false, "xtrabackup_info"],
  ])("without %s, before any download", async (_, lost, list, words) => {
    const store = await newStore();
    const keys = await putAsXbcloud(store, NAME, plainChunks(), { list });
    await store.delete(lost.map((index) => keys.at(index) ?? ""));
    await expect(openBackup(store, NAME)).rejects.toMatchObject({
      reason: "PartMissing",
      message: expect.stringContaining(words),
    });
  });

  it.each([
    ["fails its CRC", false, Buffer.from(plainChunks()[1].bytes).fill(1, 200, 204)],
    ["MD5 is not the one", true, chunk(TABLE, 100_000, noise(100_000, 9)).bytes],
    ["does not continue", false, plainChunks()[2].bytes],
    ["does not continue", false, chunk("other.ibd", 100_000, noise(100_000)).bytes],
    ["leaves the data folder", false, chunk("../../etc/passwd", 100_000, noise(100_000)).bytes],
    ["leaves the data folder", false, chunk("/etc/passwd", 100_000, noise(100_000)).bytes],
  ])("when a chunk %s", async (words, list, bytes) => {
    const store = await newStore();
    await putAsXbcloud(store, NAME, plainChunks(), { list });
    await store.put(tableChunk(1), bytes);
    await expect(unpacked(store)).rejects.toMatchObject({
      reason: "PartDamaged",
      message: expect.stringContaining(words),
    });
  });

  it.each([
    ["EncryptedData", { ...FILES, "ibdata1.xbcrypt": noise(9) }],
    ["NotAFullBackup", { ...FILES, xtrabackup_info: Buffer.from(INFO.replace("= N", "= Y")) }],
  ])("as %s", async (reason, files) => {
    const store = await newStore();
    await putAsXbcloud(store, NAME, plainChunks(files));
    await expect(openBackup(store, NAME)).rejects.toMatchObject({ reason });
  });
});

it("qpress is refused by name, unless a program of that name is on PATH", async () => {
  const store = await newStore();
  await putAsXbcloud(
    store,
    NAME,
    Object.entries(FILES).flatMap(([path, content]) => chunksOf(`${path}.qp`, content)),
  );
  await expect(openBackup(store, NAME)).rejects.toThrow("compressed with qpress, and that program is not on PATH");

  // No package has the real one. This stand-in takes its arguments, and passes the bytes through.
  const folder = mkdtempSync(join(tmpdir(), "qpress-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "qpress"), '#!/bin/sh\n[ "$*" = -dio ] && exec /bin/cat\n', { mode: 0o755 });
  vi.stubEnv("PATH", folder);
  expect(await unpacked(store)).toEqual(digests(FILES));
});

it("a sparse file's holes count towards its offsets and its size", async () => {
  const store = await newStore();
  const sparse = [chunk("s.ibd", 0, noise(30), [0, 10, 100, 20, 70, 0]), chunk("s.ibd", 200, noise(5)), chunk("s.ibd")];
  await putAsXbcloud(store, NAME, [...sparse, ...plainChunks()]);
  const others = Object.values(FILES).reduce((sum, { length }) => sum + length, 0);
  expect(await readThrough(await openBackup(store, NAME))).toBe(others + 205);
});

it("a claim's one stream gives back files that interleave, and is checked against md5sum.txt", async () => {
  const store = await newStore();
  const [first, ...rest] = compressedChunks(FILES, "lz4", 30_000);
  const others = rest.filter(({ path }) => path !== first.path);
  const stream = Buffer.concat(
    [first, ...others, ...rest.filter((one) => !others.includes(one))].map(({ bytes }) => bytes),
  );
  await store.put("xtrabackup.stream", stream);
  await store.put("sst_info", Buffer.from(SST_INFO));
  await store.put("md5sum.txt", Buffer.from(`${createHash("md5").update(stream).digest("hex")}  xtrabackup.stream\n`));

  expect(await unpacked(store, "backup")).toEqual(digests(FILES));
  expect((await openBackup(store, "backup")).facts.timeline).toBe(UUID);
  await store.put("md5sum.txt", Buffer.from("0".repeat(32)));
  await expect(unpacked(store, "backup")).rejects.toThrow("not the one in md5sum.txt");
  await store.put("xtrabackup.stream", stream.subarray(0, -100));
  await expect(openBackup(store, "backup")).rejects.toThrow("cut short");
});

it.each([
  ["-B4", "-BD"],
  ["-B7", "-BX"],
  ["-9", "--no-frame-crc"],
])("LZ4 frames from the stock program with %s %s come back as they were", async (...args) => {
  const data = Buffer.concat([
    Buffer.alloc(5_000_000, noise(40_000)),
    noise(200_000, 1),
    Buffer.alloc(99_000),
    Buffer.from(INFO.repeat(99)),
  ]);
  expect(digest(await joined(decompressLz4(chunked(compressWith("lz4", data, ...args), 7001))))).toBe(digest(data));
});
