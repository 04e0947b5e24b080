import { createReadStream } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import type { GtidSet } from "../../../../shared/archive/gtid-set.ts";
import type { DatabaseIdentity } from "../../../../shared/archive/manifest-schema.ts";
import { timelineFolder } from "../../../../shared/archive/timeline.ts";
import { BinlogDamaged, BinlogScanner, type Piece } from "../../../../shared/binlog/scanner.ts";
import { codeOf, messageOf, Refusal } from "../../../../shared/errors.ts";
import type { ObjectStore } from "../../../../shared/storage/object-store.ts";
import { readStoredTimeline } from "../server-state.ts";
import { START_MARKER } from "../timeline-start.ts";
import { ArchiveWriter } from "./archive-writer.ts";

/**
 * Archives the last transactions of a stopped database from its files, which works even if it cannot start.
 * Returns its timeline, and throws unless everything in the files is now stored.
 */
export async function drainBinlogs(
  store: ObjectStore,
  database: DatabaseIdentity,
  dataDir: string,
  stoppedAt: number,
): Promise<string> {
  const timeline = await readStoredTimeline(dataDir);
  const files = await listBinlogs(dataDir);
  if (!timeline || files.length === 0)
    throw unreadable("the data folder has no binlogs, or does not name its timeline");
  const writer = await ArchiveWriter.resume(store, database, timeline);
  if (writer.stored.isEmpty && writer.completeUntil === 0)
    throw unreadable(`timeline ${timeline} has never been archived`);

  // No archiver will start on this timeline again, to discard what a killed one left.
  await store.abortUploads(`${timelineFolder(timeline)}/`);
  let first = files.length - 1;
  while (first > 0 && !(await startsWithin(files[first] ?? "", writer.stored))) first--;
  try {
    for (const file of files.slice(first)) for await (const pieces of scanFile(file)) await writer.accept(pieces);
  } catch (error) {
    throw error instanceof BinlogDamaged || codeOf(error) === "ENOENT"
      ? unreadable(`a binlog file is unusable: ${messageOf(error)}`)
      : error;
  } finally {
    await writer.storeSegment();
  }
  await writer.storeHead(stoppedAt);
  return timeline;
}

/** Whether a client has committed anything since a server started on this folder with fresh binlogs. */
export async function hasCommits(dataDir: string): Promise<boolean> {
  let isMarker = false;
  for (const file of await listBinlogs(dataDir)) {
    for await (const pieces of scanFile(file)) {
      for (const piece of pieces) {
        if (piece.kind === "begin") isMarker = false;
        if (piece.kind === "statement") isMarker = piece.sql.includes(START_MARKER);
        if (piece.kind === "commit" && !isMarker) return true;
      }
    }
  }
  return false;
}

/** The binlog index and the files that it lists, oldest first. */
export async function findBinlogs(dataDir: string): Promise<{ index?: string; files: string[] }> {
  const index = (await readdir(dataDir)).find((name) => name.endsWith(".index") && !name.includes("relay"));
  if (!index) return { files: [] };
  const lines = (await readFile(join(dataDir, index), "utf8")).split("\n").filter(Boolean);
  return { index: join(dataDir, index), files: lines.map((line) => join(dataDir, basename(line))) };
}

async function listBinlogs(dataDir: string): Promise<string[]> {
  return (await findBinlogs(dataDir)).files;
}

async function startsWithin(file: string, archived: GtidSet): Promise<boolean> {
  for await (const pieces of scanFile(file)) {
    for (const piece of pieces) if (piece.kind === "previous") return archived.contains(piece.position);
  }
  return false;
}

async function* scanFile(file: string): AsyncGenerator<Iterable<Piece>> {
  const scanner = new BinlogScanner("file");
  for await (const chunk of createReadStream(file, { highWaterMark: 1024 * 1024 })) yield scanner.push(chunk);
}

function unreadable(why: string): Refusal {
  return new Refusal("BinlogsUnreadable", why);
}
