import type { BackupPoint } from "../../repository/manifest-schema.ts";
import type { Segment } from "../../repository/segment.ts";
import { GtidSet } from "../gtid-set.ts";
import { lastRange, routesFrom } from "../route.ts";
import { endOf, ownerOf, serverOf, type Timeline } from "../timeline.ts";
import type { ForeignBackup, RetentionInventory } from "./inventory.ts";
import type { JudgedBackup } from "./judge-backups.ts";
import type { Rules } from "./rules.ts";
import { drop, type Judged, keep, unlessLocked, type Verdict, type Why } from "./verdict.ts";

/** Some of one timeline's segments. Under a verdict of type Timeline it is all of them, and its records too. */
export interface SegmentRange {
  timeline: Timeline;
  segments: Segment[];
}

/** A backup needs every segment of a timeline that ends past `floor`. */
interface Pin {
  name: string;
  floor: number;
}

/** Binlogs this much older than a backup of unknown position are kept, for a lagging member and differing clocks. */
const UNPLACED_MARGIN_MS = 3_600_000;

/** Only the timelines that carry this very database's uid are judged, so no other database's are ever touched. */
export function judgeBinlogs(
  inventory: RetentionInventory,
  backups: JudgedBackup[],
  rules: Rules,
  now: number,
): { binlogs: Judged<SegmentRange>[]; foreignBackups: Verdict[] } {
  const { catalog, database, live, leftBehind, foreignBackupsProblem } = inventory;
  const own = [...catalog.values()].filter(
    (timeline) => ownerOf(timeline)?.uid === database.uid && (timeline.segments.length > 0 || hasOnlyRecords(timeline)),
  );
  const users = backups.flatMap(({ subject: { name, point, dataStays }, verdict, binlogsExpired }) => {
    const needs = verdict.keep ? !binlogsExpired : dataStays;
    return point && needs ? [{ name, point }] : [];
  });
  // A foreign backup names only its server, so it holds back each of that server's numberings.
  const placed = (foreignBackup: ForeignBackup): ForeignBackup[] =>
    [...catalog.values()]
      .filter((timeline) => serverOf(timeline) === foreignBackup.point.timeline)
      .map(({ id }) => ({ ...foreignBackup, point: { ...foreignBackup.point, timeline: id } }));
  const pins = [...users, ...inventory.foreignBackups.flatMap(placed)].map(({ name, point }) => ({
    name,
    floors: floorsOf(inventory, point),
  }));
  const windowStart = now - (rules.policy?.window?.ms ?? 0);
  const unplaced = backups
    .filter(
      ({ subject, verdict }) => !subject.point && subject.state !== "failed" && (verdict.keep || subject.dataStays),
    )
    .map(({ subject: { name, createdAt, at } }) => ({ name, since: Math.min(createdAt, at) - UNPLACED_MARGIN_MS }))
    .sort((a, b) => a.since - b.since)[0];

  const recent = (time: number): Why | undefined => {
    if (foreignBackupsProblem)
      return keep("StorageUnreadable", "A storage cannot be read, and a backup in it may need these.");
    if (rules.policy?.window && time >= windowStart)
      return keep("Window", `They are of the last ${rules.policy.window.text}.`);
    if (unplaced && time >= unplaced.since)
      return keep("MayBeNeeded", `The position of backup ${unplaced.name} is not known, so it may need these.`);
    return undefined;
  };

  const binlogs = own.flatMap((timeline): Judged<SegmentRange>[] => {
    const pin = pins
      .flatMap(({ name, floors }) => (floors.has(timeline.id) ? [{ name, floor: floors.get(timeline.id) ?? 0 }] : []))
      .sort((a, b) => a.floor - b.floor)[0];
    const lock = inventory.lockedSegments?.get(timeline.id);
    if (pin) return judgeSegments(timeline, pin, recent, lock);
    const end = endOf(timeline);
    // Only a later good backup on another timeline shows that the database has left this one and is safe without it.
    const isLeft = backups.some(
      ({ subject: { state, at, point }, verdict }) =>
        verdict.keep &&
        state === "good" &&
        at > end &&
        point?.database.uid === database.uid &&
        point.timeline !== timeline.id,
    );
    const why =
      timeline.id === live || leftBehind.includes(timeline.id) || !isLeft
        ? keep("MayBeInUse", "No backup leads into this timeline, but no good one has been taken since it was in use.")
        : (recent(end) ??
          drop("DeadTimeline", "The database has left this timeline, and no kept backup leads into it."));
    // A timeline ended by a reset keeps its head, which the archiver needs to find the server's present timeline.
    const type = timeline.head?.rewritten ? "Binlogs" : "Timeline";
    return [judged(type, timeline, timeline.segments, unlessLocked(why, lock?.until))];
  });

  const needsOwn = ({ point }: ForeignBackup): boolean => {
    const floors = floorsOf(inventory, point);
    return own.some(({ id }) => floors.has(id));
  };
  const foreignBackups = inventory.foreignBackups.filter(needsOwn).map(({ name, point }) => ({
    type: "StoredBackup" as const,
    name,
    at: point.consistentAt,
    ...keep("NotOwned", "It has no object among this database's backups, and holds back segments until it is removed."),
  }));
  return { binlogs, foreignBackups };
}

function hasOnlyRecords({ copies = [], head }: Timeline): boolean {
  return copies.length > 0 && !head?.rewritten;
}

/** For each timeline that a backup can be rolled forward into, how much of it the backup holds already. */
export function floorsOf({ catalog }: Pick<RetentionInventory, "catalog">, point: BackupPoint): Map<string, number> {
  return new Map(
    routesFrom(catalog, point).map((route) => {
      const { timeline, from } = lastRange(route);
      // Transactions that the archiver never saw have no place in the segments' numbering.
      return [timeline.id, from.intersection(timeline.head?.position ?? GtidSet.EMPTY).size];
    }),
  );
}

/** What goes is always the oldest range, so pruning never opens a gap. */
function judgeSegments(
  timeline: Timeline,
  pin: Pin,
  recent: (time: number) => Why | undefined,
  lock: { from: number; until: number } | undefined,
): Judged<SegmentRange>[] {
  const { segments } = timeline;
  const end = segments.reduce((furthest, { to }) => Math.max(furthest, to), 0);
  const whyKept = ({ to, lastCommit }: Segment): Why | undefined => {
    if (to > pin.floor) return keep("Needed", `Backup ${pin.name} is rolled forward through these.`);
    if (to === end) return keep("Newest", "The archiver goes on from this segment.");
    return recent(lastCommit);
  };
  const ranges = new Map<string, { why: Why; segments: Segment[] }>();
  let why = drop("Superseded", `They are from before ${pin.name}, the oldest backup that needs this timeline.`);
  for (const segment of segments) {
    why = whyKept(segment) ?? unlessLocked(why, lock && segment.to > lock.from ? lock.until : 0, "The oldest is");
    const range = ranges.get(why.reason) ?? { why, segments: [] };
    range.segments.push(segment);
    ranges.set(why.reason, range);
  }
  return [...ranges.values()].reverse().map((range) => judged("Binlogs", timeline, range.segments, range.why));
}

function judged(type: "Binlogs" | "Timeline", timeline: Timeline, segments: Segment[], why: Why): Judged<SegmentRange> {
  const newest = segments.at(-1);
  const range = type === "Binlogs" && newest ? `, transactions ${(segments[0]?.from ?? 0) + 1} to ${newest.to}` : "";
  return {
    subject: { timeline, segments },
    verdict: {
      type,
      name: timeline.id + range,
      ...why,
      at: newest && new Date(newest.lastCommit).toISOString(),
      objects: segments.length,
      bytes: segments.reduce((sum, { size }) => sum + size, 0),
    },
  };
}
