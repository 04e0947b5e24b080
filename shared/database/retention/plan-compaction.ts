import { coverOf } from "../../recovery/survey-route.ts";
import type { Segment } from "../../repository/segment.ts";

/** Segments whose transactions are all in `holder` too, going by their names. */
export interface Redundancy {
  holder: Segment;
  redundant: Segment[];
}

/** One round of compaction. The sources of its merges are deleted in the next round, as redundancies. */
export interface CompactionPlan {
  redundancies: Redundancy[];
  merges: Segment[][];
}

const MINUTE_MS = 60_000;
const MEBIBYTE = 1024 * 1024;

/** The time between rounds while the database is written to. A reader has this long to fetch a merge's sources. */
export const ROUND_MS = 15_000;
/** Longest first. A finished period's segments are merged, so a transaction is rewritten at most four times. */
const PERIODS_MS = [1440, 60, 10, 1].map((minutes) => minutes * MINUTE_MS);
const SETTLE_MS = MINUTE_MS;
/** Below this a segment is fetched in one request, so deleting it never cuts a reader off midway. */
const SMALL_BYTES = 8 * MEBIBYTE;
const MOST_MERGED_BYTES = 64 * MEBIBYTE;
const MOST_MERGED = 1000;
const FEWEST_MERGED = 4;

/** `segments` are one timeline's, as listed. Those whose keys are in `avoided` are left as they are. */
export function planCompaction(
  segments: readonly Segment[],
  now: number,
  avoided: ReadonlySet<string> = new Set(),
): CompactionPlan {
  const cover = coverOf(segments, 0, Number.POSITIVE_INFINITY);
  const mayGo = ({ key, size }: Segment): boolean => size < SMALL_BYTES && !avoided.has(key);
  const redundancies = findRedundancies(cover, segments.filter(mayGo)).filter(({ holder }) => !avoided.has(holder.key));
  const unproved = new Set(redundancies.map(({ holder }) => holder));

  const runs: { segments: Segment[]; period: string; bytes: number }[] = [];
  let previous: Segment | undefined;
  for (const segment of cover) {
    const period = mayGo(segment) && !unproved.has(segment) ? passedPeriod(segment.lastCommit, now) : undefined;
    const run = runs.at(-1);
    const follows = previous && run?.segments.at(-1) === previous && segment.from <= previous.to;
    const fits = run && run.segments.length < MOST_MERGED && run.bytes + segment.size <= MOST_MERGED_BYTES;
    if (follows && fits && run.period === period) {
      run.segments.push(segment);
      run.bytes += segment.size;
    } else if (period) runs.push({ segments: [segment], period, bytes: segment.size });
    previous = segment;
  }
  return { redundancies, merges: runs.map((run) => run.segments).filter(({ length }) => length >= FEWEST_MERGED) };
}

function findRedundancies(cover: Segment[], candidates: Segment[]): Redundancy[] {
  const needed = new Set(cover);
  const byHolder = new Map<Segment, Segment[]>();
  let at = 0;
  for (const segment of candidates) {
    while ((cover[at + 1]?.from ?? Number.POSITIVE_INFINITY) <= segment.from) at++;
    const holder = cover[at];
    if (needed.has(segment) || !holder || holder.from > segment.from || holder.to < segment.to) continue;
    if (!byHolder.has(holder)) byHolder.set(holder, []);
    byHolder.get(holder)?.push(segment);
  }
  return [...byHolder].map(([holder, redundant]) => ({ holder, redundant }));
}

/** Names the longest period around `time` that is over. */
function passedPeriod(time: number, now: number): string | undefined {
  const length = PERIODS_MS.find((ms) => (Math.floor(time / ms) + 1) * ms <= now - SETTLE_MS);
  return length === undefined ? undefined : `${length}/${Math.floor(time / length)}`;
}
