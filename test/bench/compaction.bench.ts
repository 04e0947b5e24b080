import { createHash } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { crc32 } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { RouteReader } from "../../shared/database/history/route-reader.ts";
import { BINLOG_MAGIC, CHECKSUM_SIZE, HEADER_SIZE } from "../../shared/engines/mysql/binlog/event-fields.ts";
import { BinlogScanner } from "../../shared/engines/mysql/binlog/scanner.ts";
import { GtidSet } from "../../shared/recovery/gtid-set.ts";
import { Archives } from "../../shared/repository/archives.ts";
import { listSegments, openSegment, type Segment, writeSegment } from "../../shared/repository/segment.ts";
import { streamOf } from "../../shared/repository/zstd.ts";
import { FilesystemStore } from "../../shared/storage/filesystem-store.ts";
import { mapAll } from "../../shared/storage/map-in-order.ts";
import { Compactor } from "../../workers/agent/archive/compact.ts";
import { binlogMerging } from "../../workers/agent/engines/mysql/binlog/merge-binlogs.ts";
import { figure, publish } from "./figures.ts";

const SECONDS = 86_400;
const START = Date.parse("2026-03-01T00:00:00Z");
const FIXTURE = fileURLToPath(new URL("../fixtures/format-1", import.meta.url));
const storeIn = (folder: string) => new FilesystemStore({ type: "filesystem", claimName: "bench", prefix: "" }, folder);

/** A transaction that MySQL once wrote, and a way to give it another number and time. */
async function realTransaction() {
  const fixture = storeIn(FIXTURE);
  const [timeline = ""] = await fixture.folders("timelines/");
  const segment = (await listSegments(fixture, timeline)).at(-1) as Segment;
  const pieces = [...new BinlogScanner("file").push(await buffer((await openSegment(fixture, segment)).bytes()))];
  const last = pieces.slice(pieces.findLastIndex(({ kind }) => kind === "begin"));
  const events = Buffer.concat(last.flatMap((piece) => (piece.kind === "bytes" ? [piece.bytes] : [])));
  const opening = Buffer.concat([
    BINLOG_MAGIC,
    ...pieces.flatMap((piece) => (piece.kind === "format" ? [piece.event] : [])),
  ]);
  function at(second: number) {
    const bytes = Buffer.from(events);
    const checked = bytes.readUInt32LE(9) - CHECKSUM_SIZE;
    const stamp = Buffer.alloc(8);
    stamp.writeBigUInt64LE(BigInt(START + second * 1000) * 1000n);
    bytes.writeBigUInt64LE(BigInt(second + 1), HEADER_SIZE + 17);
    stamp.copy(bytes, HEADER_SIZE + 42, 0, 7);
    bytes.writeUInt32LE(crc32(bytes.subarray(0, checked)), checked);
    return bytes;
  }
  return { timeline, opening, at };
}

test("a day of one-second segments", async () => {
  const folder = mkdtempSync(join(tmpdir(), "compaction-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const store = storeIn(folder);
  const { timeline, opening, at } = await realTransaction();
  const upTo = (last: number) => GtidSet.of([[timeline, [1, last]]]);
  const seconds = Array.from({ length: SECONDS }, (_, second) => second);
  await mapAll(seconds, { limit: 16 }, (second) => {
    const lastCommitAt = new Date(START + second * 1000).toISOString();
    const header = { timeline, before: upTo(second), after: upTo(second + 1), lastCommitAt };
    return writeSegment(store, header, { size: 0, bytes: streamOf(Buffer.concat([opening, at(second)])) });
  });

  const startedAt = Date.now();
  const compactor = new Compactor(store, timeline, new AbortController().signal, expect.fail, binlogMerging);
  while (await compactor.round(START + SECONDS * 1000));
  const elapsed = (Date.now() - startedAt) / 1000;

  const segments = await listSegments(store, timeline);
  const route = [{ timeline: { id: timeline, segments }, from: GtidSet.EMPTY, skipped: GtidSet.EMPTY }];
  for (const end of [45_678, SECONDS]) {
    const [replayed, expected] = [createHash("sha256"), createHash("sha256")];
    const reader = new RouteReader(
      new Archives([store]),
      { type: "date", at: START + end * 1000 },
      { crossGaps: false },
    );
    for await (const pieces of reader.read(route))
      for (const piece of pieces) if (piece.kind === "bytes") replayed.update(piece.bytes);
    for (const second of seconds.slice(0, end)) expected.update(at(second));
    expect(replayed.digest("hex")).toBe(expected.digest("hex"));
  }
  publish([
    figure("objects left of 86,400 segments", segments.length, "objects", 200),
    figure("compacting 86,400 segments", elapsed, "s"),
  ]);
});
