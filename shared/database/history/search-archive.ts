import { BinlogDamaged } from "../../engines/mysql/binlog/scanner.ts";
import { isLsn, parseLsn } from "../../engines/postgres/lsn.ts";
import { Refusal } from "../../errors.ts";
import { type Gtid, GtidSet } from "../../recovery/gtid-set.ts";
import { type History, isInEffect } from "../../recovery/history.ts";
import { segmentsOf } from "../../recovery/survey-route.ts";
import { segmentAt, type Timeline } from "../../recovery/timeline.ts";
import type { Archives } from "../../repository/archives.ts";
import { isWalSegment, openSegment, readColumnNotes, type Segment, segmentDamaged } from "../../repository/segment.ts";
import { mapInOrder } from "../../storage/map-in-order.ts";
import type { Change, FoundChanges } from "./changes.ts";
import { type Criteria, type SegmentFindings, searchBinlog } from "./search-binlog.ts";
import { searchWal } from "./search-wal.ts";

type Gap = FoundChanges["gaps"][number];

/** A segment, and the one before it on its timeline. */
interface SearchUnit {
  timeline: Timeline;
  segment: Segment;
  previous?: Segment;
}

export interface SearchOptions {
  timeLimitMs?: number;
  signal?: AbortSignal;
  onProgress?(done: number, total: number): void;
}

const SEGMENTS_AT_ONCE = 4;
const MOST_GAPS = 100;
const DAMAGE = ["SegmentDamaged", "ArchiveDamaged"];

/** Reads the timelines' segments, newest first, until the window, the limit or the time is used up. */
export async function searchArchive(
  archives: Archives,
  history: Pick<History, "catalog" | "live"> & { timelines: readonly Timeline[] },
  criteria: Criteria,
  { timeLimitMs = Number.POSITIVE_INFINITY, signal, onProgress }: SearchOptions = {},
): Promise<FoundChanges> {
  const deadline = Date.now() + timeLimitMs;
  const changes = new Map<string, Change>();
  const damage: Gap[] = [];
  /** For each timeline, the ordinal from which on all has been read. */
  const readFrom = new Map<string, number>();
  const firstCommits = new Map<string, number | undefined>();
  let listed = history.timelines;
  let done = 0;
  let stoppedAt: number | undefined;

  const unread = (): SearchUnit[] =>
    unitsOf(listed, criteria).filter(
      ({ timeline, segment }) => segment.from < (readFrom.get(timeline.id) ?? Number.POSITIVE_INFINITY),
    );

  for (let left = unread(); left.length > 0 && stoppedAt === undefined; left = unread()) {
    const total = done + left.length;
    const results = mapInOrder(left, { limit: SEGMENTS_AT_ONCE, signal }, async (unit, stop) => ({
      ...unit,
      outcome: await searchUnit(archives, unit, criteria, stop),
    }));
    let next = 0;
    for await (const { timeline, segment, previous, outcome } of results) {
      if ("relisted" in outcome) {
        listed = listed.map((one) => (one.id === timeline.id ? { ...one, segments: outcome.relisted } : one));
        break;
      }
      if ("damage" in outcome) damage.push(gap(previous?.lastCommit, segment.lastCommit, outcome.damage));
      else {
        if (outcome.unkeyed) {
          const why = `The archive does not know the key of ${outcome.unkeyed.join(", ")} there. Search without a key.`;
          damage.push(gap(previous?.lastCommit, segment.lastCommit, why));
        }
        if (!previous) firstCommits.set(timeline.id, outcome.firstCommit);
        for (const { transaction, change } of outcome.hits.toReversed()) {
          const undone = !isInEffect(history, timeline.id, transaction.gtid);
          const repeated = listed.some((one) => one.id !== timeline.id && hasOwn(one, change.gtid, transaction.gtid));
          changes.set(`${timeline.id}/${change.gtid}`, {
            ...change,
            timeline: timeline.id,
            ...(undone && { undone }),
            ...(repeated && { repeated }),
          });
        }
      }
      readFrom.set(timeline.id, segment.from);
      onProgress?.(++done, total);
      const following = left[++next];
      if (following && (changes.size >= criteria.limit || Date.now() > deadline)) {
        stoppedAt = Math.min(following.segment.lastCommit, criteria.until);
        break;
      }
    }
  }

  const newestFirst = [...changes.values()].sort((a, b) => Date.parse(b.at) - Date.parse(a.at));
  const firstLeftOut = newestFirst[criteria.limit];
  if (firstLeftOut) stoppedAt = Date.parse(firstLeftOut.at);
  const reason = newestFirst.length >= criteria.limit ? "limit" : "time";
  const searched = { ...criteria, since: stoppedAt ?? criteria.since };
  const oldest = listed.find(({ segments }) => segments.length > 0);
  return {
    since: iso(criteria.since),
    until: iso(criteria.until),
    minRows: criteria.minRows,
    changes: newestFirst.slice(0, criteria.limit),
    stoppedEarly: stoppedAt === undefined ? undefined : { reason, searchedBackTo: iso(stoppedAt) },
    gaps: [...listed.flatMap((timeline) => gapsOf(timeline, searched, archives.url)), ...damage].slice(0, MOST_GAPS),
    archivedFrom: isoIfKnown(oldest && firstCommits.get(oldest.id)),
    archivedTo: isoIfKnown(Math.max(0, ...listed.map(archivedUntil))),
  };
}

/** Whether a timeline has given this number to a transaction of its own. */
function hasOwn(timeline: Timeline, text: string, gtid: Gtid): boolean {
  if (isLsn(text)) return segmentAt(timeline, parseLsn(text)) !== undefined;
  return Boolean(timeline.head?.position.has(gtid) && !timeline.fork?.forkedAt.has(gtid));
}

async function searchUnit(
  archives: Archives,
  { timeline, segment }: SearchUnit,
  criteria: Criteria,
  signal: AbortSignal,
): Promise<SegmentFindings | { damage: string } | { relisted: Segment[] }> {
  const store = archives.storeOf(segment);
  try {
    const open = await openSegment(store, segment);
    const notes = criteria.key === undefined ? [] : await readColumnNotes(store, segment, open.header);
    return await (open.header.wal
      ? searchWal(store, segment, open, criteria, signal)
      : searchBinlog(open.bytes(), criteria, signal, notes));
  } catch (thrown) {
    signal.throwIfAborted();
    const error = thrown instanceof BinlogDamaged ? segmentDamaged(store, segment, thrown.message) : thrown;
    if (error instanceof Refusal && DAMAGE.includes(error.reason)) return { damage: error.message };
    if (error instanceof Refusal) throw error;
    // Compaction puts a longer segment in the place of several, and then deletes them.
    const relisted = await archives.relist(timeline.segments, segment);
    if (relisted.some(({ key, archive }) => key === segment.key && archive === segment.archive)) throw error;
    return { relisted };
  }
}

/** The segments that may hold a commit of the window, newest first. */
function unitsOf(timelines: readonly Timeline[], { since, until }: Criteria): SearchUnit[] {
  return timelines.toReversed().flatMap((timeline) => {
    const began = Date.parse(timeline.fork?.startedAt ?? "") || 0;
    return chainOf(timeline)
      .filter(({ segment, previous }) => segment.lastCommit >= since && (previous?.lastCommit ?? began) <= until)
      .reverse();
  });
}

function chainOf(timeline: Timeline): SearchUnit[] {
  const segments = segmentsOf({ timeline, from: GtidSet.EMPTY, skipped: GtidSet.EMPTY });
  return segments.map((segment, at) => ({ timeline, segment, previous: segments[at - 1] }));
}

/** What lies before a timeline's first segment is no gap: retention trims that end. */
function gapsOf(timeline: Timeline, { since, until }: Criteria, archive: string): Gap[] {
  const chain = chainOf(timeline);
  const last = chain.at(-1)?.segment;
  const end = { from: timeline.head?.position.size ?? 0, lastCommit: archivedUntil(timeline) };
  return [...chain, { segment: end, previous: last }].flatMap(({ segment, previous }) => {
    if (!previous || segment.from <= previous.to || segment.lastCommit < since || previous.lastCommit > until)
      return [];
    const message = `${segment.from - previous.to} ${isWalSegment(previous) ? "bytes of WAL" : "transactions"} of timeline ${timeline.id} are missing from ${archive}.`;
    return [gap(previous.lastCommit, segment.lastCommit, message)];
  });
}

function archivedUntil({ head, segments }: Timeline): number {
  return Math.max(Date.parse(head?.completeUntil ?? "") || 0, segments.at(-1)?.lastCommit ?? 0);
}

function gap(from: number | undefined, to: number, message: string): Gap {
  return { from: isoIfKnown(from), to: iso(to), message };
}

function iso(time: number): string {
  return new Date(time).toISOString();
}

function isoIfKnown(time: number | undefined): string | undefined {
  return time ? iso(time) : undefined;
}
