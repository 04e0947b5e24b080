import type { DatabaseIdentity } from "../repository/manifest-schema.ts";
import type { Segment } from "../repository/segment.ts";
import type { Fork, Head } from "../repository/timeline.ts";
import type { GtidSet } from "./gtid-set.ts";

/** One unbroken numbering of a database's transactions. */
export interface Timeline {
  id: string;
  /** The UUID that its server gives, where a reset has made that differ from the id. */
  server?: string;
  /** The timeline's other id, used by a reader that knows more, or fewer, of that server's numberings. */
  alias?: string;
  /** Missing until an archiver has reached this timeline. */
  head?: Head;
  fork?: Fork;
  segments: Segment[];
  /** The archives that hold records of it, each with the id that it has there. */
  copies?: { archive: number; id: string }[];
}

/** Timelines by id. */
export type Catalog = ReadonlyMap<string, Timeline>;

/** The id of the timeline that a person or a plan has named, or else the name as it is. */
export function resolveTimeline(catalog: Catalog, name: string): string {
  const id = name.trim().toLowerCase();
  return catalog.has(id) ? id : ([...catalog.values()].find(({ alias }) => alias === id)?.id ?? id);
}

export function serverOf({ id, server = id }: Timeline): string {
  return server;
}

/** The database that writes a timeline, or wrote it last. */
export function ownerOf({ head, fork }: Timeline): DatabaseIdentity | undefined {
  return head?.database ?? fork?.database;
}

export function haveOneName(a: DatabaseIdentity, b: DatabaseIdentity): boolean {
  return a.namespace === b.namespace && a.name === b.name;
}

/** Milliseconds since 1970, or 0 for no time. */
export function msOf(time: string | undefined): number {
  return time ? Date.parse(time) : 0;
}

/** For a position that a gap follows: the moment before which no commit is missing from it, or 0. */
export function wholeUntil({ head }: Timeline, position: GtidSet): number {
  return msOf(head?.gaps?.find(({ after }) => after === position.size)?.completeUntil);
}

/** The segment of WAL that leads up to an LSN. */
export function segmentAt({ segments }: Timeline, lsn: number): Segment | undefined {
  return segments.find(({ from, to }) => from < lsn && lsn <= to);
}

export function lastCommitOf({ segments }: Timeline): number {
  return segments.reduce((newest, { lastCommit }) => Math.max(newest, lastCommit), 0);
}

/** The last moment at which a timeline is known to have been in use. */
export function endOf(timeline: Timeline): number {
  return Math.max(msOf(timeline.fork?.startedAt), msOf(timeline.head?.completeUntil), lastCommitOf(timeline));
}

/** A timeline and those that it was restored from, the nearest first. */
export function ancestryOf(catalog: Catalog, timeline: Timeline): Timeline[] {
  const ancestry = new Set([timeline]);
  for (const { fork } of ancestry) {
    const parent = fork && catalog.get(fork.parent);
    if (parent) ancestry.add(parent);
  }
  return [...ancestry];
}

export function inOrder(segments: Segment[]): Segment[] {
  return segments.sort((a, b) => a.from - b.from || a.to - b.to);
}
