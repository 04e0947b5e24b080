import { BINLOG_MAGIC } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import { scanSegment } from "../../../../../shared/engines/mysql/binlog/scan-segment.ts";
import { type ColumnNotes, MergedNotes } from "../../../../../shared/engines/mysql/rows/column-notes.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import {
  type OpenSegment,
  readColumnNotes,
  readSegmentHeader,
  type Segment,
  segmentDamaged,
  writeSegment,
} from "../../../../../shared/repository/segment.ts";
import { mapInOrder } from "../../../../../shared/storage/map-in-order.ts";
import type { ObjectStore } from "../../../../../shared/storage/object-store.ts";
import { blame, copyEach, type Merging, mergedHeader, SEGMENTS_AT_ONCE } from "../../../archive/merge-segments.ts";

export const binlogMerging: Merging = { merge: mergeBinlogs, contents: readGtids };

async function mergeBinlogs(
  store: ObjectStore,
  timeline: string,
  sources: Segment[],
  signal: AbortSignal,
): Promise<void> {
  const header = await mergedHeader(store, timeline, sources);
  let position: GtidSet = header.before;
  let format: Buffer | undefined;

  async function* copy(source: Segment, open: OpenSegment): AsyncGenerator<Buffer> {
    const { header } = open;
    if (header.timeline !== timeline || !position.contains(header.before) || !header.after.contains(position))
      throw segmentDamaged(store, source, `it does not go on from ${position} of timeline ${timeline}`);
    let wanted = false;
    for await (const pieces of scanSegment(store, source, open)) {
      signal.throwIfAborted();
      const bytes: Buffer[] = [];
      for (const piece of pieces) {
        if (piece.kind === "begin") wanted = !position.has(piece.transaction.gtid);
        if (piece.kind === "bytes" && wanted) bytes.push(piece.bytes);
        // As in a relay log, each of the server's files brings its own format description.
        if (piece.kind === "format" && !format?.equals(piece.event)) {
          format = piece.event;
          bytes.push(format);
        }
      }
      if (bytes.length > 0) yield Buffer.concat(bytes);
    }
    position = header.after;
  }

  async function* binlog(): AsyncGenerator<Buffer> {
    yield BINLOG_MAGIC;
    yield* copyEach(store, sources, signal, copy);
  }

  const size = sources.reduce((sum, source) => sum + source.size, 0);
  await writeSegment(store, header, { size, notes: await mergeNotes(store, sources, signal), bytes: binlog() });
}

async function mergeNotes(
  store: ObjectStore,
  sources: Segment[],
  signal: AbortSignal,
): Promise<ColumnNotes | undefined> {
  const read = async (source: Segment): Promise<ColumnNotes> =>
    readColumnNotes(store, source, await readSegmentHeader(store, source));
  const merged = new MergedNotes();
  const all = mapInOrder(sources, { limit: SEGMENTS_AT_ONCE, signal }, (source) => read(source).catch(blame(source)));
  for await (const notes of all) merged.add(notes);
  return merged.notes.length > 0 ? merged.notes : undefined;
}

async function readGtids(
  store: ObjectStore,
  segment: Segment,
  open: OpenSegment,
  signal: AbortSignal,
): Promise<GtidSet> {
  const runs: [string, [number, number]][] = [];
  for await (const pieces of scanSegment(store, segment, open)) {
    signal.throwIfAborted();
    for (const piece of pieces) {
      if (piece.kind !== "commit") continue;
      const { source, number } = piece.transaction.gtid;
      const run = runs.at(-1);
      if (run?.[0] === source && run[1][1] === number - 1) run[1][1] = number;
      else runs.push([source, [number, number]]);
    }
  }
  return GtidSet.of(runs);
}
