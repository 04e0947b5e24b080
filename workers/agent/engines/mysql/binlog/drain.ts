import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { BinlogDamaged } from "../../../../../shared/engines/mysql/binlog/scanner.ts";
import { codeOf, messageOf, Refusal } from "../../../../../shared/errors.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import type { DatabaseIdentity } from "../../../../../shared/repository/manifest-schema.ts";
import { timelineFolder } from "../../../../../shared/repository/timeline.ts";
import type { ObjectStore } from "../../../../../shared/storage/object-store.ts";
import { acrossReset } from "../../../archive/timeline-end.ts";
import type { LiveEnd } from "../../../restore/workspace.ts";
import { readStoredMark } from "../server/mark.ts";
import { readStoredTimeline } from "../server/server-state.ts";
import { ArchiveWriter } from "./archive-writer.ts";
import { isGaleraFolder, listBinlogs, readBinlogEnd, scanFile } from "./stored-binlogs.ts";

/**
 * Archives the last transactions of a stopped database from its files, which works even if it cannot start.
 * Returns how far the archive then reaches, and throws unless everything in the files is now stored.
 */
export async function drainBinlogs(
  store: ObjectStore,
  database: DatabaseIdentity,
  dataDir: string,
  { stoppedAt = 0, drained }: { stoppedAt?: number; drained?: string },
): Promise<LiveEnd> {
  const timeline = await readStoredTimeline(dataDir);
  const files = await listBinlogs(dataDir);
  if (!timeline || files.length === 0)
    throw unreadable("the data folder has no binlogs, or does not name its timeline");
  // Only MariaDB has that file. It committed nothing after its last write to a binlog.
  const timedSince = existsSync(join(dataDir, "aria_log_control"))
    ? (await stat(files.at(-1) ?? "")).mtimeMs
    : undefined;
  const replicated = (await readStoredMark(dataDir)) !== undefined;
  const server = {
    database,
    timeline,
    galera: isGaleraFolder(dataDir),
    replicated,
    timedSince,
    now: stoppedAt || Date.now(),
  };
  return acrossReset(async () => {
    const writer = await ArchiveWriter.resume(store, server);
    if (writer.stored.isEmpty && writer.completeUntil === 0 && !writer.marks.reset)
      throw unreadable(`timeline ${timeline} has never been archived`);
    if (replicated) await refuseDiverged(writer, dataDir);
    // No archiver will start on this timeline again, to discard what a killed one left.
    await store.abortUploads(`${timelineFolder(writer.timeline)}/`);
    await archiveFiles(writer, files);
    writer.marks.drained = drained;
    await writer.storeHead(stoppedAt);
    return { server: timeline, position: `${writer.stored}` };
  });
}

/** The files of a replica that was promoted without the archive's last transactions do not continue it. */
async function refuseDiverged({ position }: ArchiveWriter, dataDir: string): Promise<void> {
  const end = (await readBinlogEnd(dataDir))?.position ?? GtidSet.EMPTY;
  const sources = new Set([...end.entries()].map(([source]) => source));
  // What a restored server began with is in no file, so only a source's last number counts.
  const lastOf = (set: GtidSet, source: string): number =>
    Math.max(0, ...[...set.entries()].map(([one, [, last]]) => (one === source ? last : 0)));
  if (!position.contains(end) && [...sources].some((source) => lastOf(position, source) > lastOf(end, source)))
    throw unreadable("the server was promoted without the archive's last transactions, and no archiver has seen that");
}

async function archiveFiles(writer: ArchiveWriter, files: string[]): Promise<void> {
  try {
    let first = files.length - 1;
    while (first > 0 && !(await startsWithin(files[first] ?? "", writer.stored))) first--;
    for (const file of files.slice(first)) {
      writer.beginFile(file);
      for await (const pieces of scanFile(file)) await writer.accept(pieces);
    }
  } catch (error) {
    throw error instanceof BinlogDamaged || codeOf(error) === "ENOENT"
      ? unreadable(`a binlog file is unusable: ${messageOf(error)}`)
      : error;
  } finally {
    await writer.storeSegment();
  }
}

async function startsWithin(file: string, archived: GtidSet): Promise<boolean> {
  for await (const pieces of scanFile(file)) {
    for (const piece of pieces) if (piece.kind === "previous") return archived.contains(piece.position);
  }
  return false;
}

function unreadable(why: string): Refusal {
  return new Refusal("BinlogsUnreadable", why);
}
