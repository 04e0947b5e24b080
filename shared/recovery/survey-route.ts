import { formatTime } from "../format.ts";
import type { BackupPoint } from "../repository/manifest-schema.ts";
import type { Segment } from "../repository/segment.ts";
import type { ArchiveReader } from "./archive-reader.ts";
import { GtidSet } from "./gtid-set.ts";
import { cannotRestore, lastRange, type ReplayRange, type Route } from "./route.ts";
import type { RecoveryTarget } from "./target.ts";
import { wholeUntil } from "./timeline.ts";

/** How far a backup can be rolled forward along a route. Times are milliseconds since 1970. */
export interface ReplayLimit {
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

/** The fewest segments that cover a range, in order. A gap shows as one that starts past its forerunner's end. */
export function segmentsOf(range: ReplayRange): Segment[] {
  const end = range.until ? ordinal(range, range.until) : Number.POSITIVE_INFINITY;
  return coverOf(range.timeline.segments, ordinal(range, range.from), end);
}

/** The fewest segments that cover `start` to `end`, in the segments' own numbering. */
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

/** The segments that a replay to this target reads. It may list too many, but never too few. */
export function segmentsUpTo(route: Route, target: RecoveryTarget): Segment[] {
  return route.flatMap((range) => {
    const segments = segmentsOf(range);
    const head = range.timeline.head?.position;
    let last = -1;
    if (!range.until && target.type === "date") last = segments.findIndex(({ lastCommit }) => lastCommit >= target.at);
    if (!range.until && target.type === "transaction" && head) {
      const later = GtidSet.of([[target.gtid.source, [target.gtid.number, Number.MAX_SAFE_INTEGER]]]);
      const before = head.minus(later).size;
      last = segments.findIndex(({ to }) => to > before);
    }
    return last < 0 ? segments : segments.slice(0, last + 1);
  });
}

/** Finds the first gap from the listing, and reads headers only at the ends of the unbroken range. */
export async function surveyRoute(
  route: Route,
  backup: BackupPoint,
  archive: Pick<ArchiveReader, "readHeader">,
): Promise<ReplayLimit> {
  const consistentAt = Date.parse(backup.consistentAt);
  let position = GtidSet.EMPTY;
  let changedAt = consistentAt;
  for (const range of route) {
    const { fork, head } = range.timeline;
    const startedAt = fork ? Date.parse(fork.startedAt) : 0;
    const { unbroken, afterGap } = splitAtGap(range);
    const last = unbroken.at(-1);
    const lastCommit = unbroken.reduce((newest, segment) => Math.max(newest, segment.lastCommit), startedAt);
    position = last ? range.from.union((await archive.readHeader(last)).after) : range.from;
    changedAt = Math.max(changedAt, lastCommit);

    const expected = afterGap
      ? (await archive.readHeader(afterGap)).before
      : (range.until ?? head?.position ?? position);
    const missing = (range.until ? expected.intersection(range.until) : expected).minus(position).minus(range.skipped);
    const usable = (time: number): number | undefined => (time >= consistentAt ? time : undefined);
    const beforeGap = usable(Math.max(lastCommit, wholeUntil(range.timeline, position)));
    if (!missing.isEmpty)
      return { position, missing, brokenEarly: range !== lastRange(route), until: beforeGap, changedAt };
    if (!range.until) {
      const completeUntil = head?.completeUntil ? Date.parse(head.completeUntil) : 0;
      return { position, until: usable(Math.max(lastCommit, completeUntil)), changedAt };
    }
  }
  return { position, changedAt };
}

/** Throws unless the target lies within the replay limit. `archive` is the storage's URL. */
export function checkLimit(
  replayLimit: ReplayLimit,
  target: RecoveryTarget,
  archive: string,
  options: { crossGaps: boolean },
): void {
  if (!replayLimit.brokenEarly) {
    if (target.type === "date" && replayLimit.until !== undefined && target.at <= replayLimit.until) return;
    if (target.type === "transaction" && replayLimit.position.has(target.gtid)) return;
  }
  if (replayLimit.missing && options.crossGaps) return;
  if (replayLimit.missing) throw gapRefusal(target, replayLimit.missing, archive, replayLimit.until);
  if (target.type === "latest") return;
  // A range may run past the archive's end, but one that misses it wholly is a typo.
  const ranges = target.type === "skip" ? [...GtidSet.parse(target.gtids).entries()] : [];
  const absent = GtidSet.of(ranges.filter((range) => replayLimit.position.intersection(GtidSet.of([range])).isEmpty));
  if (target.type === "skip" && absent.isEmpty) return;

  const ends =
    replayLimit.until === undefined
      ? "has not reached the backup yet"
      : `ends at ${formatTime(new Date(replayLimit.until))}`;
  const why =
    target.type === "date"
      ? `that is past the archive in ${archive}, which ${ends}. Choose an earlier date or type "latest", or try again once the archive has passed it.`
      : `the archive in ${archive} holds no such transaction${absent.isEmpty ? "" : ` (${absent})`}; it ends at ${replayLimit.position}. Check spec.pitr.gtid.`;
  throw cannotRestore(target, "TargetPastArchive", why);
}

export function gapRefusal(
  target: RecoveryTarget,
  missing: GtidSet,
  archive: string,
  until: number | undefined,
): Error {
  const earlier = until === undefined ? "without spec.pitr" : `to ${formatTime(new Date(until))} or earlier`;
  const what = missing.isWal
    ? `the archive has a gap: WAL ${missing} is`
    : `the binlog archive has a gap: transactions ${missing} are`;
  const why = `${what} missing from ${archive}.`;
  return cannotRestore(target, "BinlogGapDetected", `${why} Restore ${earlier}, or from a backup taken after the gap.`);
}

function splitAtGap(range: ReplayRange): { unbroken: Segment[]; afterGap?: Segment } {
  const segments = segmentsOf(range);
  const start = ordinal(range, range.from);
  const gap = segments.findIndex((segment, at) => segment.from > (segments[at - 1]?.to ?? start));
  return gap < 0 ? { unbroken: segments } : { unbroken: segments.slice(0, gap), afterGap: segments[gap] };
}

/** A position's place among the segments' names. Transactions that the archiver never saw do not count. */
function ordinal(range: ReplayRange, position: GtidSet): number {
  const known = range.timeline.head?.position;
  const headIsCurrent = known && known.size >= (range.timeline.segments.at(-1)?.to ?? 0);
  if (!known || headIsCurrent) return (known ? position.intersection(known) : position).size;
  const sources = new Set([...known.entries()].map(([source]) => source));
  return GtidSet.of([...position.entries()].filter(([source]) => sources.has(source))).size;
}
