import type { Redundancy } from "../../../shared/database/retention/plan-compaction.ts";
import type { GtidSet, Interval } from "../../../shared/recovery/gtid-set.ts";
import { coverOf } from "../../../shared/recovery/survey-route.ts";
import { deleteObjects } from "../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { listSegments, type Segment, type SegmentHeader, segmentDamaged } from "../../../shared/repository/segment.ts";
import { mapInOrder } from "../../../shared/storage/map-in-order.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { blame, type Merging, openToCompact, SEGMENTS_AT_ONCE, SegmentUnusable } from "./merge-segments.ts";

/** What a segment was found to hold when it was read to its end. */
interface Contents {
  header: SegmentHeader;
  /** Exactly its transactions. MariaDB's headers cannot tell that, since its numbers may leap. */
  gtids: GtidSet;
}

const DELETES_AT_ONCE = 64;

/**
 * Deletes segments once the one that holds them has been read back from storage, whole, and every one of their
 * transactions has been found in it. It trusts nothing that an earlier round or process did.
 */
export async function retireSegments(
  store: ObjectStore,
  timeline: string,
  { holder, redundant }: Redundancy,
  signal: AbortSignal,
  merging: Merging,
): Promise<void> {
  const held = await readContents(store, timeline, holder, signal, merging).catch(async (error) => {
    if (error instanceof SegmentUnusable && ["SegmentDamaged", "ArchiveDamaged"].includes(error.reason))
      await withdraw(store, timeline, holder);
    throw error;
  });
  const holds = lookUpIn(held.gtids);
  const proved = mapInOrder(redundant, { limit: SEGMENTS_AT_ONCE, signal }, async (segment, stop) => {
    const { header, gtids } = await readContents(store, timeline, segment, stop, merging);
    if (!header.before.contains(held.header.before) || ![...gtids.entries()].every(holds))
      blame(segment)(segmentDamaged(store, segment, `its name places it within ${holder.key}, which does not hold it`));
    return segment.key;
  });
  const keys: string[] = [];
  for await (const key of proved) keys.push(key);
  const proof = DeletionProof.held(redundant.length - keys.length);
  for (let at = 0; at < keys.length; at += DELETES_AT_ONCE) {
    signal.throwIfAborted();
    await deleteObjects(store, keys.slice(at, at + DELETES_AT_ONCE), proof);
  }
}

/** Deletes a damaged merged segment, which readers would prefer, unless it holds transactions that no other does. */
async function withdraw(store: ObjectStore, timeline: string, damaged: Segment): Promise<void> {
  const others = (await listSegments(store, timeline)).filter(({ key }) => key !== damaged.key);
  let reached = damaged.from;
  for (const { from, to } of coverOf(others, damaged.from, damaged.to)) if (from <= reached) reached = to;
  if (reached >= damaged.to) await deleteObjects(store, [damaged.key], DeletionProof.held(damaged.to - reached));
}

async function readContents(
  store: ObjectStore,
  timeline: string,
  segment: Segment,
  signal: AbortSignal,
  merging: Merging,
): Promise<Contents> {
  try {
    const open = await openToCompact(store, segment);
    const { header } = open;
    if (header.timeline !== timeline || header.before.size !== segment.from || header.after.size !== segment.to)
      throw segmentDamaged(store, segment, "its header does not match its name");
    return { header, gtids: await merging.contents(store, segment, open, signal) };
  } catch (error) {
    return blame(segment)(error);
  }
}

/** Looks up by bisection, as a set whose numbers leap has about as many intervals as transactions. */
function lookUpIn(gtids: GtidSet): (entry: [string, Interval]) => boolean {
  const bySource = new Map<string, Interval[]>();
  for (const [source, interval] of gtids.entries()) {
    if (!bySource.has(source)) bySource.set(source, []);
    bySource.get(source)?.push(interval);
  }
  return ([source, [first, last]]) => {
    const intervals = bySource.get(source) ?? [];
    for (let low = 0, high = intervals.length; low < high; ) {
      const middle = (low + high) >> 1;
      const [from, to] = intervals[middle] as Interval;
      if (to < first) low = middle + 1;
      else if (from > first) high = middle;
      else return last <= to;
    }
    return false;
  };
}
