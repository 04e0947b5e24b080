import { formatTime } from "../format.ts";
import type { BackupPoint } from "../repository/manifest-schema.ts";
import type { Segment } from "../repository/segment.ts";
import type { ArchiveReader } from "./archive-reader.ts";
import { GtidSet } from "./gtid-set.ts";
import { cannotRestore, type Leg, lastLeg, type Route } from "./route.ts";
import type { Target } from "./target.ts";
import { wholeUntil } from "./timeline.ts";

/** How far a backup can be rolled forward along a route. Times are milliseconds since 1970. */
export interface Reach {
  /** The last position that is reached without a break. */
  position: GtidSet;
  /** The transactions of the first gap. */
  missing?: GtidSet;
  /** The gap lies before the route's last timeline began. */
  brokenEarly?: boolean;
  /** The latest date that can be restored to, if any. */
  until?: number;
  /** When the data last changed: the newest commit, fork or the backup itself. */
  changedAt: number;
}

/** The fewest segments that cover a leg, in order. A gap shows as one that starts past its forerunner's end. */
export function segmentsOf(leg: Leg): Segment[] {
  const end = leg.until ? ordinal(leg, leg.until) : Number.POSITIVE_INFINITY;
  return coverOf(leg.timeline.segments, ordinal(leg, leg.from), end);
}

/** The same between two places in the segments' own numbering. */
export function coverOf(segments: readonly Segment[], start: number, end: number): Segment[] {
  const chosen: Segment[] = [];
  let covered = start;
  let coveredBeforeLast = -1;
  for (const segment of segments) {
    if (segment.to <= covered || segment.from >= end) continue;
    if (segment.from <= coveredBeforeLast) chosen.pop();
    else if (covered >= end) break;
    else coveredBeforeLast = Math.max(covered, segment.from);
    chosen.push(segment);
    covered = segment.to;
  }
  return chosen;
}

/** About the segments that a replay to this target reads, and never fewer. */
export function segmentsUpTo(route: Route, target: Target): Segment[] {
  return route.flatMap((leg) => {
    const segments = segmentsOf(leg);
    const head = leg.timeline.head?.position;
    let last = -1;
    if (!leg.until && target.type === "date") last = segments.findIndex(({ lastCommit }) => lastCommit >= target.at);
    if (!leg.until && target.type === "transaction" && head) {
      const later = GtidSet.of([[target.gtid.source, [target.gtid.number, Number.MAX_SAFE_INTEGER]]]);
      const before = head.minus(later).size;
      last = segments.findIndex(({ to }) => to > before);
    }
    return last < 0 ? segments : segments.slice(0, last + 1);
  });
}

/** Finds the first gap from the listing, and reads headers only at the ends of the unbroken stretch. */
export async function surveyRoute(
  route: Route,
  backup: BackupPoint,
  archive: Pick<ArchiveReader, "readHeader">,
): Promise<Reach> {
  const consistentAt = Date.parse(backup.consistentAt);
  let position = GtidSet.EMPTY;
  let changedAt = consistentAt;
  for (const leg of route) {
    const { fork, head } = leg.timeline;
    const startedAt = fork ? Date.parse(fork.startedAt) : 0;
    const { unbroken, afterGap } = splitAtGap(leg);
    const last = unbroken.at(-1);
    const lastCommit = unbroken.reduce((newest, segment) => Math.max(newest, segment.lastCommit), startedAt);
    position = last ? leg.from.union((await archive.readHeader(last)).after) : leg.from;
    changedAt = Math.max(changedAt, lastCommit);

    const expected = afterGap ? (await archive.readHeader(afterGap)).before : (leg.until ?? head?.position ?? position);
    const missing = (leg.until ? expected.intersection(leg.until) : expected).minus(position).minus(leg.skipped);
    const usable = (time: number): number | undefined => (time >= consistentAt ? time : undefined);
    const beforeGap = usable(Math.max(lastCommit, wholeUntil(leg.timeline, position)));
    if (!missing.isEmpty)
      return { position, missing, brokenEarly: leg !== lastLeg(route), until: beforeGap, changedAt };
    if (!leg.until) {
      const completeUntil = head?.completeUntil ? Date.parse(head.completeUntil) : 0;
      return { position, until: usable(Math.max(lastCommit, completeUntil)), changedAt };
    }
  }
  return { position, changedAt };
}

/** Throws unless the target lies within reach. `archive` is the storage's URL. */
export function checkReach(reach: Reach, target: Target, archive: string, options: { crossGaps: boolean }): void {
  if (!reach.brokenEarly) {
    if (target.type === "date" && reach.until !== undefined && target.at <= reach.until) return;
    if (target.type === "transaction" && reach.position.has(target.gtid)) return;
  }
  if (reach.missing && options.crossGaps) return;
  if (reach.missing) throw gapRefusal(target, reach.missing, archive, reach.until);
  if (target.type === "latest") return;
  // A range may run past the archive's end, but one that misses it wholly is a typo.
  const ranges = target.type === "skip" ? [...GtidSet.parse(target.gtids).entries()] : [];
  const absent = GtidSet.of(ranges.filter((range) => reach.position.intersection(GtidSet.of([range])).isEmpty));
  if (target.type === "skip" && absent.isEmpty) return;

  const ends =
    reach.until === undefined ? "has not reached the backup yet" : `ends at ${formatTime(new Date(reach.until))}`;
  const why =
    target.type === "date"
      ? `that is past the archive in ${archive}, which ${ends}. Choose an earlier date, or type "latest".`
      : `the archive in ${archive} holds no such transaction${absent.isEmpty ? "" : ` (${absent})`}; it ends at ${reach.position}. Check spec.pitr.gtid.`;
  throw cannotRestore(target, "TargetPastArchive", why);
}

export function gapRefusal(target: Target, missing: GtidSet, archive: string, until: number | undefined): Error {
  const earlier = until === undefined ? "without spec.pitr" : `to ${formatTime(new Date(until))} or earlier`;
  const why = `the binlog archive has a gap: transactions ${missing} are missing from ${archive}.`;
  return cannotRestore(target, "BinlogGapDetected", `${why} Restore ${earlier}, or from a backup taken after the gap.`);
}

function splitAtGap(leg: Leg): { unbroken: Segment[]; afterGap?: Segment } {
  const segments = segmentsOf(leg);
  const start = ordinal(leg, leg.from);
  const gap = segments.findIndex((segment, at) => segment.from > (segments[at - 1]?.to ?? start));
  return gap < 0 ? { unbroken: segments } : { unbroken: segments.slice(0, gap), afterGap: segments[gap] };
}

/** A position's place among the segments' names. Transactions that the archiver never saw do not count. */
function ordinal(leg: Leg, position: GtidSet): number {
  const known = leg.timeline.head?.position;
  const headIsCurrent = known && known.size >= (leg.timeline.segments.at(-1)?.to ?? 0);
  if (!known || headIsCurrent) return (known ? position.intersection(known) : position).size;
  const sources = new Set([...known.entries()].map(([source]) => source));
  return GtidSet.of([...position.entries()].filter(([source]) => sources.has(source))).size;
}
