import type { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { listSegments, type Segment } from "../../../shared/repository/segment.ts";
import { afterReset, type Head, readHead } from "../../../shared/repository/timeline.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";

/** Bounds the head's size. Before an older gap, a restore reaches only the time of the last commit. */
const MOST_GAPS = 16;

/** Runs something that opens a writer, and once more if that finds the server on another timeline. */
export function acrossReset<T>(archive: () => Promise<T>): Promise<T> {
  return archive().catch((error) => {
    if (error instanceof NewTimeline) return archive();
    throw error;
  });
}

/** The server has left the timeline that was being archived. A new writer finds the one that it is on now. */
export class NewTimeline extends Error {}

/** Where the stored archive ends, on the last of a server's numberings. */
export async function readTimelineEnd(
  store: ObjectStore,
  server: string,
): Promise<{ timeline: string; head?: Head; segments: Segment[]; newest?: Segment }> {
  let timeline = server;
  let head = await readHead(store, timeline);
  while (head?.rewritten) {
    timeline = afterReset(timeline);
    head = await readHead(store, timeline);
  }
  const segments = await listSegments(store, timeline);
  return { timeline, head, segments, newest: segments.toSorted((a, b) => a.to - b.to).at(-1) };
}

/** A head's gaps, with one that begins at the archive's present end. */
export function withGap(gaps: Head["gaps"], stored: GtidSet, completeUntil: number): Head["gaps"] {
  if (completeUntil === 0) return gaps;
  return [...(gaps ?? []), { after: stored.size, completeUntil: new Date(completeUntil).toISOString() }].slice(
    -MOST_GAPS,
  );
}
