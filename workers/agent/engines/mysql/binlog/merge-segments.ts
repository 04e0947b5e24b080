import { NOT_ENCRYPTED } from "../../../../../shared/crypto/plain-data.ts";
import { BINLOG_MAGIC } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import { scanSegment } from "../../../../../shared/engines/mysql/binlog/scan-segment.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import type { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import {
  type OpenSegment,
  openSegment,
  readSegmentHeader,
  type Segment,
  segmentDamaged,
  writeSegment,
} from "../../../../../shared/repository/segment.ts";
import { mapInOrder } from "../../../../../shared/storage/map-in-order.ts";
import type { ObjectStore } from "../../../../../shared/storage/object-store.ts";

export const SEGMENTS_AT_ONCE = 8;

/** One segment cannot be used, and trying again will not help. Others can. */
export class SegmentUnusable extends Error {
  readonly segment: Segment;
  readonly reason: string;

  constructor(segment: Segment, cause: Refusal) {
    super(cause.message, { cause });
    this.name = "SegmentUnusable";
    this.segment = segment;
    this.reason = cause.reason;
  }
}

const FAULTS_OF_A_SEGMENT = ["SegmentDamaged", "ArchiveDamaged", "NewerFormat", "EncryptionKeyNotFound", NOT_ENCRYPTED];

/** For a `catch`: tells a fault of this segment from one of the storage. */
export function blame(segment: Segment): (error: unknown) => never {
  return (error) => {
    const isOwn = error instanceof Refusal && FAULTS_OF_A_SEGMENT.includes(error.reason);
    throw isOwn ? new SegmentUnusable(segment, error) : error;
  };
}

/** Anyone may have stored a plain segment, so compaction must neither encrypt it nor let it replace encrypted ones. */
export async function openToCompact(store: ObjectStore, segment: Segment): Promise<OpenSegment> {
  const open = await openSegment(store, segment);
  if (open.header.encryption || !store.keys?.encrypts) return open;
  throw new Refusal(NOT_ENCRYPTED, `${store.url(segment.key)} is not encrypted, and stays as it is.`);
}

/**
 * Stores one segment with the transactions of several that follow each other. It deletes nothing.
 * Every source is checked on the way through, and a fault ends the upload before the object exists.
 */
export async function mergeSegments(
  store: ObjectStore,
  timeline: string,
  sources: Segment[],
  signal: AbortSignal,
): Promise<void> {
  const [first, last] = [sources[0], sources.at(-1)];
  if (!first || !last) return;
  const { before } = await readSegmentHeader(store, first).catch(blame(first));
  const { after } = await readSegmentHeader(store, last).catch(blame(last));
  const lastCommitAt = new Date(Math.max(...sources.map(({ lastCommit }) => lastCommit))).toISOString();
  let position: GtidSet = before;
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
    const opened = mapInOrder(sources, { limit: SEGMENTS_AT_ONCE, signal }, async (source) => ({
      source,
      open: await openToCompact(store, source).catch(blame(source)),
    }));
    for await (const { source, open } of opened) {
      try {
        yield* copy(source, open);
      } catch (error) {
        blame(source)(error);
      }
    }
  }

  const size = sources.reduce((sum, source) => sum + source.size, 0);
  await writeSegment(store, { timeline, before, after, lastCommitAt }, { size, bytes: binlog() });
}
