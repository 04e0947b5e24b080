import { coverOf } from "../recovery/survey-route.ts";
import type { Archives } from "./archives.ts";
import { type OpenSegment, openSegment, type Segment, SegmentGone } from "./segment.ts";

const SEGMENTS_AHEAD = 8;
/** More attempts than the number of times that compaction can merge a segment. */
const MOST_ATTEMPTS = 10;

/**
 * Opens one timeline's segments in order, a few ahead of their use. Where one has gone, it goes on with those
 * that hold its transactions now. These may also hold earlier and later ones, so a reader takes each once.
 */
export async function* openSegments(archives: Archives, planned: Segment[]): AsyncGenerator<[Segment, OpenSegment]> {
  const end = planned.at(-1)?.to ?? 0;
  const opening = new Map<Segment, Promise<OpenSegment>>();
  let reached = planned[0]?.from ?? 0;
  let segments = planned;
  for (let index = 0, attempts = 1; index < segments.length; ) {
    const segment = segments[index] as Segment;
    for (const next of segments.slice(index, index + SEGMENTS_AHEAD)) {
      if (opening.has(next)) continue;
      const open = openSegment(archives.storeOf(next), next);
      // A segment that lies past the target may fail unnoticed.
      open.catch(() => {});
      opening.set(next, open);
    }
    let open: Begun;
    try {
      open = await begin(await (opening.get(segment) as Promise<OpenSegment>));
    } catch (error) {
      if (!(error instanceof SegmentGone) || attempts++ === MOST_ATTEMPTS) throw error;
      segments = coverOf(await archives.relist(segments, segment), reached, end);
      opening.clear();
      index = 0;
      continue;
    }
    try {
      yield [segment, open];
    } finally {
      await open.close();
    }
    opening.delete(segment);
    reached = segment.to;
    attempts = 1;
    index++;
  }
}

/** Runs something that lists segments and then reads their headers, and again if one went in between. */
export async function despiteCompaction<T>(read: () => Promise<T>): Promise<T> {
  for (let attempts = 1; ; attempts++) {
    try {
      return await read();
    } catch (error) {
      if (!(error instanceof SegmentGone) || attempts === MOST_ATTEMPTS) throw error;
    }
  }
}

type Begun = OpenSegment & { close(): Promise<unknown> };

/** Compaction deletes only segments that arrive in one request, so one that has begun to arrive is safe. */
async function begin({ header, bytes }: OpenSegment): Promise<Begun> {
  const chunks = bytes()[Symbol.asyncIterator]();
  const first = await chunks.next();
  return {
    header,
    async *bytes() {
      for (let next = first; !next.done; next = await chunks.next()) yield next.value;
    },
    close: async () => chunks.return?.(),
  };
}
