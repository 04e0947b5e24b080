import { Refusal } from "../errors.ts";
import { abridged } from "../format.ts";
import type { Segment } from "../repository/segment.ts";
import type { ArchiveReader } from "./archive-reader.ts";
import { GtidSet } from "./gtid-set.ts";
import type { History } from "./history.ts";
import { coverOf } from "./survey-route.ts";
import { ancestryOf, resolveTimeline, type Timeline } from "./timeline.ts";

/** The segment that holds the first of some transactions. */
export interface Located {
  timeline: Timeline;
  segment: Segment;
  /** The position at which that segment begins. */
  before: GtidSet;
}

/** The reason for transactions that the archive may yet get. */
export const NOT_ARCHIVED = "TransactionNotFound";

type Headers = Pick<ArchiveReader, "readHeader" | "url">;

/** A number that was given again after a restore or a reset is refused, unless `named` says which history is meant. */
export async function locateTransactions(
  { catalog, timelines, live }: History,
  archive: Headers,
  gtids: GtidSet,
  named?: string,
): Promise<Located> {
  const chosen = named ? catalog.get(resolveTimeline(catalog, named)) : undefined;
  if (named && !chosen) {
    const known = timelines.map(({ id }) => id).join(", ");
    throw new Refusal("UnknownTimeline", `The database has no timeline "${abridged(named)}". Choose one of: ${known}.`);
  }
  const inherited = (chosen ?? live) ? ancestryOf(catalog, (chosen ?? live) as Timeline) : [];
  const searched = chosen
    ? inherited
    : [...inherited, ...timelines.filter(({ id }) => !inherited.some((it) => it.id === id))];
  let found = GtidSet.EMPTY;
  let first: { timeline: Timeline; own: GtidSet } | undefined;
  for (const timeline of searched) {
    const last = segmentsIn(timeline).at(-1);
    const held = last ? (await archive.readHeader(last)).after.intersection(gtids) : GtidSet.EMPTY;
    const own = held.minus(timeline.fork?.forkedAt ?? GtidSet.EMPTY).minus(chosen ? found : GtidSet.EMPTY);
    if (own.isEmpty) continue;
    const twice = own.intersection(found);
    if (first && !twice.isEmpty) {
      throw new Refusal(
        "AmbiguousTimeline",
        `${abridged(`${twice}`)} means one transaction on timeline ${first.timeline.id}, and another on ${timeline.id}. Name the timeline, as \`refloat find\` gives it.`,
      );
    }
    [found, first] = [found.union(own), { timeline, own }];
  }
  if (first && found.contains(gtids)) return firstHolding(first.timeline, first.own, archive);
  throw new Refusal(
    NOT_ARCHIVED,
    `The archive in ${archive.url} holds no transaction ${abridged(`${gtids.minus(found)}`)}. Take the GTID from \`refloat find\`.`,
  );
}

function segmentsIn({ segments }: Timeline): Segment[] {
  return coverOf(segments, 0, Number.POSITIVE_INFINITY);
}

/** A timeline's position only grows, so a few headers are enough. */
async function firstHolding(timeline: Timeline, gtids: GtidSet, archive: Headers): Promise<Located> {
  const segments = segmentsIn(timeline);
  let [low, high] = [0, segments.length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    const { after } = await archive.readHeader(segments[middle] as Segment);
    if (after.intersection(gtids).isEmpty) low = middle + 1;
    else high = middle;
  }
  const segment = segments[low] as Segment;
  const { before } = await archive.readHeader(segment);
  const gone = before.intersection(gtids);
  if (gone.isEmpty) return { timeline, segment, before };
  throw new Refusal(
    "TransactionNotKept",
    `Transaction ${abridged(`${gone}`)} is older than the archive in ${archive.url}, or lies in a gap of it. Bring its tables back from a backup instead.`,
  );
}
