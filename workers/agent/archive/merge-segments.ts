import { NOT_ENCRYPTED } from "../../../shared/crypto/plain-data.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import {
  type OpenSegment,
  openSegment,
  readSegmentHeader,
  type Segment,
  type SegmentHeader,
} from "../../../shared/repository/segment.ts";
import { mapInOrder } from "../../../shared/storage/map-in-order.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";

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

/** How one kind of log is compacted. */
export interface Merging {
  /**
   * Stores one segment with the transactions of several that follow each other. It deletes nothing.
   * Every source is checked on the way through, and a fault ends the upload before the object exists.
   */
  merge(store: ObjectStore, timeline: string, sources: Segment[], signal: AbortSignal): Promise<void>;
  /** Reads a segment to its end, and tells exactly what it holds. */
  contents(store: ObjectStore, segment: Segment, open: OpenSegment, signal: AbortSignal): Promise<GtidSet>;
}

export async function mergedHeader(
  store: ObjectStore,
  timeline: string,
  sources: Segment[],
): Promise<Omit<SegmentHeader, "format">> {
  const [first, last] = [sources[0], sources.at(-1)] as [Segment, Segment];
  const { before } = await readSegmentHeader(store, first).catch(blame(first));
  const { after } = await readSegmentHeader(store, last).catch(blame(last));
  return {
    timeline,
    before,
    after,
    lastCommitAt: new Date(Math.max(...sources.map(({ lastCommit }) => lastCommit))).toISOString(),
  };
}

export async function* copyEach(
  store: ObjectStore,
  sources: Segment[],
  signal: AbortSignal,
  copy: (source: Segment, open: OpenSegment) => AsyncIterable<Buffer>,
): AsyncGenerator<Buffer> {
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
