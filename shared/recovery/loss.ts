import { WAL } from "../engines/postgres/lsn.ts";
import type { ArchiveReader, Commit } from "./archive-reader.ts";
import { formatGtid, type Gtid, GtidSet, type Interval } from "./gtid-set.ts";
import type { History } from "./history.ts";
import type { RecoveryPlan } from "./plan.ts";
import { lastRange } from "./route.ts";
import { segmentsUpTo } from "./survey-route.ts";
import { ancestryOf, type Catalog, type Timeline } from "./timeline.ts";

/** Where a restore ends. */
export interface Landing {
  timeline: string;
  position: GtidSet;
  /** The transactions that the restore skips. */
  skipped?: GtidSet;
}

/** The archived transactions that the database has now, and will not have after a restore. */
export interface Loss {
  /** For PostgreSQL, this counts bytes of WAL. */
  transactions: number;
  /** The commit times of the first and the last, in milliseconds since 1970, where the archive has them. */
  from?: number;
  until?: number;
}

export async function landingOf(
  { route, replayLimit, target }: RecoveryPlan,
  archive: ArchiveReader,
): Promise<Landing> {
  const range = lastRange(route);
  const end = { timeline: range.timeline.id, position: replayLimit.position };
  if (target.type === "latest") return end;
  if (target.type === "skip") return { ...end, skipped: GtidSet.parse(target.gtids) };
  if (target.type === "transaction" && range.from.isWal)
    return { ...end, position: GtidSet.upToLsn(target.gtid.number) };
  const stop = segmentsUpTo([range], target).at(-1);
  if (!stop) return end;
  const isStop = ({ gtid, committedAt }: Commit): boolean =>
    target.type === "transaction"
      ? formatGtid(gtid) === formatGtid(target.gtid)
      : target.type === "date" && committedAt >= target.at;
  const found = await archive.findCommit(stop, (commit) => !range.from.has(commit.gtid) && isStop(commit));
  return found ? { ...end, position: found.before.union(range.from) } : end;
}

/** Without a landing, the restore is of another database, and leaves all behind. Numbers count only within a timeline. */
export async function lossOf(history: History, archive: ArchiveReader, landing?: Landing): Promise<Loss> {
  const { catalog, live } = history;
  const landed = landing && catalog.get(landing.timeline);
  const kept = landed ? positionsAlong(catalog, landed, landing.position) : new Map<string, GtidSet>();
  const lost: { timeline: Timeline; gtids: GtidSet }[] = [];
  for (const [id, position] of live ? positionsAlong(catalog, live, live.head?.position ?? GtidSet.EMPTY) : []) {
    const timeline = catalog.get(id) as Timeline;
    const stays = kept.get(id)?.minus(landing?.skipped ?? GtidSet.EMPTY) ?? GtidSet.EMPTY;
    const gtids = position.minus(stays).minus(timeline.fork?.forkedAt ?? GtidSet.EMPTY);
    if (!gtids.isEmpty) lost.unshift({ timeline, gtids });
  }
  const [first, last] = [lost[0], lost.at(-1)];
  return {
    transactions: lost.reduce((sum, { gtids }) => sum + gtids.size, 0),
    from: first && (await commitTime(archive, first.timeline, firstOf(first.gtids))),
    until: last && (await commitTime(archive, last.timeline, lastOf(last.gtids))),
  };
}

/** How far a timeline's data goes in itself and in each of its ancestors. */
function positionsAlong(catalog: Catalog, timeline: Timeline, position: GtidSet): Map<string, GtidSet> {
  const ancestry = ancestryOf(catalog, timeline);
  return new Map(ancestry.map(({ id }, at) => [id, ancestry[at - 1]?.fork?.forkedAt ?? position]));
}

async function commitTime(
  archive: ArchiveReader,
  { head, segments }: Timeline,
  gtid: Gtid,
): Promise<number | undefined> {
  const later = GtidSet.of([[gtid.source, [gtid.number + 1, Number.MAX_SAFE_INTEGER]]]);
  const ordinal = head?.position.minus(later).size ?? 0;
  const segment = segments.find(({ from, to }) => from < ordinal && ordinal <= to);
  if (gtid.source === WAL && segment && segment.to > ordinal) {
    // An LSN is seldom a commit's, so the next commit stands for it.
    const next = segments.find(({ to, lastCommit }) => to > segment.to && lastCommit > segment.lastCommit);
    const isLater = (commit: Commit): boolean => commit.gtid.number >= gtid.number;
    return ((await archive.findCommit(segment, isLater)) ?? (next && (await archive.findCommit(next, isLater))))
      ?.committedAt;
  }
  if (!segment || segment.to === ordinal) return segment?.lastCommit;
  return (await archive.findCommit(segment, (commit) => formatGtid(commit.gtid) === formatGtid(gtid)))?.committedAt;
}

function firstOf(gtids: GtidSet): Gtid {
  const [[source, [number]]] = [...gtids.entries()] as [[string, Interval]];
  return { source, number };
}

function lastOf(gtids: GtidSet): Gtid {
  const [source, [, number]] = [...gtids.entries()].at(-1) as [string, Interval];
  return { source, number };
}
