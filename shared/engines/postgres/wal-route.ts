import type { Commit } from "../../recovery/archive-reader.ts";
import { GtidSet } from "../../recovery/gtid-set.ts";
import { lastRange, type Route } from "../../recovery/route.ts";
import { gapRefusal, segmentsOf } from "../../recovery/survey-route.ts";
import { beforeLsn, type RecoveryTarget } from "../../recovery/target.ts";
import { wholeUntil } from "../../recovery/timeline.ts";
import type { Archives } from "../../repository/archives.ts";
import { openSegments } from "../../repository/open-segments.ts";
import { type OpenSegment, type Segment, segmentDamaged } from "../../repository/segment.ts";
import { timelineFolder } from "../../repository/timeline.ts";
import { formatLsn } from "./lsn.ts";
import { findWalCommit, type ScannedChunk, scanWal, visitWal, walFactsOf } from "./scan-wal.ts";
import { readLsn, WalDamaged, type WalRecord } from "./wal-scanner.ts";

/** A piece of the WAL between a backup and a target. */
export interface WalChunk extends ScannedChunk {
  /** PostgreSQL's number of its timeline. */
  timeline: number;
  /** Every record before this LSN has been visited. */
  visited: number;
}

/** Where a replay ends: the end of a record. `last` is that record's start, if this is the archive's end. */
export interface WalEnd {
  lsn: number;
  last?: number;
}

type Source = { archives: Archives; route: Route; target: RecoveryTarget };

/** As `openSegments`, but refuses where some of their WAL has gone since they were listed. */
export async function* openListedWal(
  { archives, target }: Source,
  listed: Segment[],
): AsyncGenerator<[Segment, OpenSegment]> {
  let at = listed[0]?.from ?? 0;
  const requireUpTo = (lsn: number): void => {
    if (at < lsn) throw gapRefusal(target, between(at, lsn), archives.url, undefined);
  };
  for await (const [segment, open] of openSegments(archives, listed)) {
    requireUpTo(segment.from);
    yield [segment, open];
    at = segment.to;
  }
  requireUpTo(listed.at(-1)?.to ?? 0);
}

/** Finds the LSN that a target means. It reads only the segments around it. */
export async function findWalEnd(source: Source): Promise<WalEnd> {
  const { archives, route, target } = source;
  const range = lastRange(route);
  const start = range.from.size;
  const segments = segmentsOf(range);
  const gap = segments.findIndex(({ from }, at) => from > (segments[at - 1]?.to ?? start));
  const unbroken = gap < 0 ? segments : segments.slice(0, gap);
  if (target.type === "transaction")
    return { lsn: await endBefore(archives, unbroken, Math.max(start, target.gtid.number), start) };
  if (target.type === "date") {
    const first = unbroken.findIndex(({ lastCommit }) => lastCommit >= target.at);
    for await (const [segment, open] of openListedWal(source, first < 0 ? [] : unbroken.slice(first))) {
      const isStop = ({ gtid, committedAt }: Commit): boolean => gtid.number > start && committedAt >= target.at;
      const found = await findWalCommit(archives.storeOf(segment), segment, open, isStop);
      if (found) return { lsn: Math.max(start, found.before.size) };
    }
  }
  const newest = unbroken.at(-1);
  const end = newest?.to ?? start;
  const known = Math.max(range.timeline.head?.position.size ?? 0, segments.at(-1)?.to ?? 0);
  // No WAL can be replayed past a gap, whatever the request accepts.
  if (
    known > end &&
    (target.type !== "date" ||
      target.at > Math.max(newest?.lastCommit ?? 0, wholeUntil(range.timeline, GtidSet.upToLsn(end))))
  )
    throw gapRefusal(target, between(end, segments[gap]?.from ?? known), archives.url, newest?.lastCommit);
  // A segment that has taken the newest one's place may go on past the date.
  if (target.type === "date") return { lsn: end };
  for await (const [segment, { header }] of openListedWal(source, unbroken.slice(-1)))
    if (segment.to >= end) return { lsn: segment.to, last: header.wal?.last.start };
  return { lsn: end, last: await lastBeforeFork(source, end) };
}

/** For a timeline that has no WAL of its own yet: the start of the last record before it began. */
async function lastBeforeFork(source: Source, lsn: number): Promise<number | undefined> {
  const { archives, route } = source;
  const earlier = route.slice(0, -1).flatMap(segmentsOf);
  let last: number | undefined;
  for await (const [segment, open] of openListedWal(source, earlier.filter(({ from }) => from < lsn).slice(-1))) {
    await visitWal(archives.storeOf(segment), segment, open, (record) => {
      if (record.end <= lsn) last = record.start;
    });
  }
  return last;
}

/** The end of the last record that begins before an LSN. */
async function endBefore(archives: Archives, segments: Segment[], lsn: number, start: number): Promise<number> {
  if (lsn === start) return start;
  for await (const [segment, open] of openSegments(
    archives,
    segments.filter(({ from, to }) => from < lsn && lsn <= to),
  )) {
    if (segment.to < lsn) continue;
    let end = segment.from;
    await visitWal(archives.storeOf(segment), segment, open, (record) => {
      if (record.start < lsn) end = record.end;
    });
    return Math.max(start, end);
  }
  throw gapRefusal(
    beforeLsn(lsn),
    between(segments.at(-1)?.to ?? start, lsn),
    archives.url,
    segments.at(-1)?.lastCommit,
  );
}

/**
 * Yields exactly the WAL from a route's start to `end`, and visits its records. This is the proof of continuity: each
 * segment must be of the same system and go on where the last one ended, and each record must point to the one before.
 */
export async function* readWalRoute(
  { archives, route, target }: Source,
  end: number,
  visit: (record: WalRecord) => void = () => {},
): AsyncGenerator<WalChunk> {
  let at = route[0]?.from.size ?? 0;
  let [visited, previous] = [at, 0];
  let systemId: string | undefined;
  for (const range of route) {
    const until = range.until?.size ?? end;
    const segments = at < until ? segmentsOf({ ...range, until: GtidSet.upToLsn(until) }) : [];
    for await (const [segment, open] of openSegments(archives, segments)) {
      const store = archives.storeOf(segment);
      const facts = walFactsOf(store, segment, open.header);
      systemId ??= facts.systemId;
      if (facts.systemId !== systemId || !segment.key.startsWith(`${timelineFolder(open.header.timeline)}/`))
        throw segmentDamaged(store, segment, "it belongs to another database");
      if (segment.from > at) throw gapRefusal(target, between(at, segment.from), archives.url, undefined);
      const visitOwn = (record: WalRecord): void => {
        if (record.end <= visited || record.end > until) return;
        if (previous && readLsn(record.bytes, 8) !== previous)
          throw new WalDamaged(`its record at ${formatLsn(record.start)} does not follow the WAL before it`);
        [visited, previous] = [record.end, record.start];
        visit(record);
      };
      for await (const chunk of scanWal(store, segment, open, visitOwn)) {
        const bytes = chunk.bytes.subarray(at - chunk.at, Math.max(0, until - chunk.at));
        if (bytes.length === 0) continue;
        yield { bytes, at, timeline: facts.timeline, visited };
        at += bytes.length;
      }
    }
    if (at < until) throw gapRefusal(target, between(at, until), archives.url, undefined);
  }
}

function between(from: number, to: number): GtidSet {
  return GtidSet.upToLsn(to).minus(GtidSet.upToLsn(from));
}
