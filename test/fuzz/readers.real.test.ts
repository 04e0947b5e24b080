import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import fc from "fast-check";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { searchBinlog } from "../../shared/database/history/search-binlog.ts";
import { BinlogDamaged } from "../../shared/engines/mysql/binlog/scanner.ts";
import { codeOf, Refusal } from "../../shared/errors.ts";
import { GtidSet } from "../../shared/recovery/gtid-set.ts";
import { findManifest } from "../../shared/repository/manifest.ts";
import { decompressLz4 } from "../../shared/repository/percona/lz4.ts";
import { readSegmentHeader } from "../../shared/repository/segment.ts";
import { openBackup } from "../../shared/repository/stored-backup.ts";
import { DamagedData } from "../../shared/repository/zstd.ts";
import { ObjectMissing, type ObjectStore } from "../../shared/storage/object-store.ts";
import { packFolder, unpackInto } from "../../workers/agent/files/tar.ts";
import { chunked, collect, joined, MIB, noise } from "../support/bytes.ts";
import { chunk, chunksOf, compressWith } from "../support/percona-layout.ts";
import { programs } from "../support/programs.ts";
import { campaign, capAllocations, mutation, unlessRefused } from "./mutations.ts";

beforeEach(() => {
  capAllocations(16 * MIB);
});

const FORMAT_1 = "test/fixtures/format-1";
const SEGMENTS = readdirSync(FORMAT_1, { recursive: true, encoding: "utf8" })
  .filter((path) => path.endsWith(".binlog.zst"))
  .map((path) => join(FORMAT_1, path));

/** Only what a reader calls. */
function storeOf(objects: Record<string, Buffer>) {
  const get = async (key: string, { range = { offset: 0, length: Infinity } } = {}) => {
    if (!objects[key]) throw new ObjectMissing(key);
    return objects[key].subarray(range.offset, range.offset + range.length);
  };
  async function* list(prefix: string) {
    for (const [key, { length }] of Object.entries(objects)) if (key.startsWith(prefix)) yield { key, size: length };
  }
  return { url: (key = "") => `pvc/${key}`, get, list } as unknown as ObjectStore;
}

function eventsOf(binlog: Buffer) {
  const events = [];
  for (let at = 4; at < binlog.length; at += binlog.readUInt32LE(at + 9))
    events.push(binlog.subarray(at, at + binlog.readUInt32LE(at + 9)));
  return events;
}

test("a spoilt binlog is read or refused, also where the spoilt event has a good length and checksum", async () => {
  const mysql = SEGMENTS.map((path) => execFileSync(join(programs.toolsBin, "zstd"), ["-dc", path]));
  const binlogs = [...mysql, readFileSync("test/fixtures/changes/mariadb.binlog")];
  const outcomes = new Set();
  const check = async (binlog: Buffer, place: number, { apply }: { apply(bytes: Buffer): Buffer }, mend: boolean) => {
    const events = eventsOf(binlog);
    const spoilt = apply(events[place % events.length]);
    if (mend && spoilt.length >= 23) {
      spoilt.writeUInt32LE(spoilt.length, 9);
      spoilt.writeUInt32LE(crc32(spoilt.subarray(0, -4)), spoilt.length - 4);
    }
    events[place % events.length] = spoilt;
    const bytes = chunked(Buffer.concat([binlog.subarray(0, 4), ...events]), 4099) as AsyncIterable<Buffer>;
    const criteria = { since: 0, until: Infinity, minRows: 1, limit: 99 };
    outcomes.add(Boolean(await unlessRefused(() => searchBinlog(bytes, criteria), BinlogDamaged, Refusal)));
  };
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...binlogs), fc.nat(999), mutation, fc.boolean(), check),
    campaign(1000),
  );
  expect(outcomes.size).toBe(2);
});

test("a spoilt xbstream is refused, or names only files inside the folder", async () => {
  const chunks = [
    ...chunksOf("shop/t.ibd.lz4", compressWith("lz4", Buffer.alloc(9000, "rows")), 40),
    ...[chunk("s.ibd", 0, noise(30), [0, 10, 100, 20]), chunk("s.ibd")],
    ...chunksOf("xtrabackup_checkpoints", Buffer.from("x")),
    ...chunksOf("xtrabackup_info", Buffer.from("server_version = 8.0.35\nend_time = 2026-03-01 12:00:09\n")),
  ].map(({ bytes }) => bytes);
  const outcomes = new Set();
  const check = async (place: number, { apply }: { apply(bytes: Buffer): Buffer }) => {
    const stream = Buffer.concat(chunks.map((bytes, index) => (index === place ? apply(bytes) : bytes)));
    const read = async () => collect((await openBackup(storeOf({ "xtrabackup.stream": stream }), "backup")).read());
    const pieces = await unlessRefused(read, Refusal);
    outcomes.add(Boolean(pieces));
    for (const piece of pieces?.filter((bytes) => bytes.toString("latin1", 0, 8) === "XBSTCK01") ?? [])
      expect(piece.toString("latin1", 14, 14 + piece.readUInt32LE(10))).not.toMatch(/^\/|(^|\/)\.\.(\/|$)/);
  };
  await fc.assert(fc.asyncProperty(fc.nat(chunks.length - 1), mutation, check), campaign(1000));
  expect(outcomes.size).toBe(2);
});

test("a spoilt LZ4 frame is read or refused", async () => {
  const frame = compressWith("lz4", Buffer.concat([Buffer.alloc(70_000, noise(90)), noise(99, 1)]), "-B4", "-BD");
  const check = async ({ apply }: { apply(bytes: Buffer): Buffer }) => {
    const bytes = await unlessRefused(() => joined(decompressLz4(chunked(apply(frame), 101))), DamagedData);
    expect(bytes?.length ?? 0).toBeLessThan(256 * (frame.length + 40));
  };
  await fc.assert(fc.asyncProperty(mutation, check), campaign(1000));
});

test("a spoilt tar archive writes nothing outside its folder", async () => {
  const root = mkdtempSync(join(tmpdir(), "refloat-fuzz-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const [source, around] = [join(root, "source"), join(root, "a", "b", "c")];
  mkdirSync(join(source, "dir"), { recursive: true });
  writeFileSync(join(source, "dir", "file"), "text");
  symlinkSync("file", join(source, "dir", "link"));
  const archive = await joined(packFolder(source));
  rmSync(source, { recursive: true });
  const check = async (block: number, { apply }: { apply(bytes: Buffer): Buffer }) => {
    const spoilt = Buffer.from(archive);
    const header = spoilt.subarray(512 * block, 512 * (block + 1));
    apply(header).copy(header);
    header.write(
      `${header
        .fill(32, 148, 156)
        .reduce((sum, byte) => sum + byte, 0)
        .toString(8)
        .padStart(6, "0")}\0`,
      148,
    );
    // The filesystem may turn a name down itself.
    await unpackInto(join(around, "target"), chunked(spoilt)).catch((error) => {
      if (!(error instanceof Refusal || codeOf(error)?.startsWith("E"))) throw error;
    });
    rmSync(join(around, "target"), { recursive: true });
    expect(readdirSync(root, { recursive: true }).sort()).toEqual(["a", "a/b", "a/b/c"]);
  };
  await fc.assert(fc.asyncProperty(fc.nat(4), mutation, check), campaign(200));
});

test("spoilt GTID text is refused, or is a set that reads back as itself", async () => {
  const uuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
  const word = fc.constantFrom(
    uuid,
    uuid,
    ":",
    ":",
    "-",
    ",",
    " ",
    "\n",
    "0",
    "7",
    "42",
    "9007199254740991",
    "tag",
    "é",
    "1e3",
  );
  const check = async (words: string[], { apply }: { apply(bytes: Buffer): Buffer }) => {
    for (const text of [`${uuid}:1${words.join("")}`, String(apply(Buffer.from(`${uuid}:1-5:tag:9,\n0-1-42`)))]) {
      const set = await unlessRefused(() => GtidSet.parse(text), SyntaxError);
      if (set) expect(String(GtidSet.parse(String(set)))).toBe(String(set));
    }
  };
  await fc.assert(fc.asyncProperty(fc.array(word, { maxLength: 8 }), mutation, check), campaign(2000));
});

test("a spoilt manifest or segment header is refused, or names only parts inside its folder", async () => {
  const { checksum: _, ...fields } = JSON.parse(readFileSync(join(FORMAT_1, "backup/manifest.json"), "utf8"));
  const manifest = Buffer.from(JSON.stringify({ ...fields, parts: fields.parts.slice(0, 2) }));
  const segment = readFileSync(SEGMENTS[0]);
  const check = async ({ apply }: { apply(bytes: Buffer): Buffer }) => {
    const objects = { "b/manifest.json": apply(manifest), segment: apply(segment) };
    const read = await unlessRefused(() => findManifest(storeOf(objects), "b"), Refusal);
    for (const { name } of read?.parts ?? []) expect(name).not.toMatch(/\/|^\./);
    const listed = { key: "segment", size: objects.segment.length, from: 0, to: 1, lastCommit: 0 };
    await unlessRefused(() => readSegmentHeader(storeOf(objects), listed), Refusal);
  };
  await fc.assert(fc.asyncProperty(mutation, check), campaign(2000));
});
