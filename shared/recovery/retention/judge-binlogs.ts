import type { BackupPoint } from "../../repository/manifest-schema.ts";
import type { Segment } from "../../repository/segment.ts";
import { GtidSet } from "../gtid-set.ts";
import { lastLeg, routesFrom } from "../route.ts";
import type { Timeline } from "../timeline.ts";
import { endOf, ownerOf, serverOf } from "../timeline.ts";
import type { Holdings, Stranger } from "./facts.ts";
import type { JudgedBackup } from "./judge-backups.ts";
import type { Rules } from "./rules.ts";
import { drop, type Judged, keep, type Verdict, type Why } from "./verdict.ts";

/** Some of one timeline's segments. Under a verdict of type Timeline it is all of them, and its records too. */
export interface Stretch {
  timeline: Timeline;
  segments: Segment[];
}

/** A backup needs every segment of a timeline that ends past `floor`. */
interface Pin {
  name: string;
  floor: number;
}

/** For a backup that is unfinished, or that Percona's operator took. It allows for a member that lags, and for clocks. */
const UNPLACED_MARGIN_MS = 3_600_000;

/** Only the timelines that carry this very cluster's uid are judged, so no other database's are ever touched. */
export function judgeBinlogs(
  holdings: Holdings,
  backups: JudgedBackup[],
  rules: Rules,
  now: number,
): { binlogs: Judged<Stretch>[]; strangers: Verdict[] } {
  const { catalog, database, live, leftBehind, strangersProblem } = holdings;
  const own = [...catalog.values()].filter(
    (timeline) => ownerOf(timeline)?.uid === database.uid && (timeline.segments.length > 0 || hasOnlyRecords(timeline)),
  );
  const users = backups.flatMap(({ subject: { name, point, dataStays }, verdict, binlogsExpired }) => {
    const needs = verdict.keep ? !binlogsExpired : dataStays;
    return point && needs ? [{ name, point }] : [];
  });
  // A stranger names only its server, so it holds back each of that server's numberings.
  const placed = (stranger: Stranger): Stranger[] =>
    [...catalog.values()]
      .filter((timeline) => serverOf(timeline) === stranger.point.timeline)
      .map(({ id }) => ({ ...stranger, point: { ...stranger.point, timeline: id } }));
  const pins = [...users, ...holdings.strangers.flatMap(placed)].map(({ name, point }) => ({
    name,
    floors: floorsOf(holdings, point),
  }));
  const windowStart = now - (rules.policy?.window?.ms ?? 0);
  const unplaced = backups
    .filter(
      ({ subject, verdict }) => !subject.point && subject.state !== "failed" && (verdict.keep || subject.dataStays),
    )
    .map(({ subject: { name, createdAt, at } }) => ({ name, since: Math.min(createdAt, at) - UNPLACED_MARGIN_MS }))
    .sort((a, b) => a.since - b.since)[0];

  const recent = (time: number): Why | undefined => {
    if (strangersProblem)
      return keep("StorageUnreadable", "A storage cannot be read, and a backup in it may need these.");
    if (rules.policy?.window && time >= windowStart)
      return keep("Window", `They are of the last ${rules.policy.window.text}.`);
    if (unplaced && time >= unplaced.since)
      return keep("MayBeNeeded", `The position of backup ${unplaced.name} is not known, so it may need these.`);
    return undefined;
  };

  const binlogs = own.flatMap((timeline): Judged<Stretch>[] => {
    const pin = pins
      .flatMap(({ name, floors }) => (floors.has(timeline.id) ? [{ name, floor: floors.get(timeline.id) ?? 0 }] : []))
      .sort((a, b) => a.floor - b.floor)[0];
    if (pin) return judgeSegments(timeline, pin, recent);
    const end = endOf(timeline);
    // Only a good backup from elsewhere, taken since, shows that the database has left it and is safe without it.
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
    // The archiver finds a server's present timeline by the heads of those that resets have ended.
    return [judged(timeline.head?.rewritten ? "Binlogs" : "Timeline", timeline, timeline.segments, why)];
  });

  const needsOwn = ({ point }: Stranger): boolean => {
    const floors = floorsOf(holdings, point);
    return own.some(({ id }) => floors.has(id));
  };
  const strangers = holdings.strangers.filter(needsOwn).map(({ name, point }) => ({
    type: "StoredBackup" as const,
    name,
    at: point.consistentAt,
    ...keep("NotOwned", "It has no object among this database's backups, and holds back binlogs until it is removed."),
  }));
  return { binlogs, strangers };
}

function hasOnlyRecords({ copies = [], head }: Timeline): boolean {
  return copies.length > 0 && !head?.rewritten;
}

/** For each timeline that a backup can be rolled forward into, how much of it the backup holds already. */
function floorsOf({ catalog }: Holdings, point: BackupPoint): Map<string, number> {
  return new Map(
    routesFrom(catalog, point).map((route) => {
      const { timeline, from } = lastLeg(route);
      // Transactions that the archiver never saw have no place in the segments' numbering.
      return [timeline.id, from.intersection(timeline.head?.position ?? GtidSet.EMPTY).size];
    }),
  );
}

/** What goes is always the oldest stretch, so pruning never opens a gap. */
function judgeSegments(timeline: Timeline, pin: Pin, recent: (time: number) => Why | undefined): Judged<Stretch>[] {
  const { segments } = timeline;
  const end = segments.reduce((furthest, { to }) => Math.max(furthest, to), 0);
  const whyKept = ({ to, lastCommit }: Segment): Why | undefined => {
    if (to > pin.floor) return keep("Needed", `Backup ${pin.name} is rolled forward through these.`);
    if (to === end) return keep("Newest", "The archiver goes on from this segment.");
    return recent(lastCommit);
  };
  const stretches = new Map<string, { why: Why; segments: Segment[] }>();
  let why = drop("Superseded", `They are from before ${pin.name}, the oldest backup that needs this timeline.`);
  for (const segment of segments) {
    why = whyKept(segment) ?? why;
    const stretch = stretches.get(why.reason) ?? { why, segments: [] };
    stretch.segments.push(segment);
    stretches.set(why.reason, stretch);
  }
  return [...stretches.values()].reverse().map((stretch) => judged("Binlogs", timeline, stretch.segments, stretch.why));
}

function judged(type: "Binlogs" | "Timeline", timeline: Timeline, segments: Segment[], why: Why): Judged<Stretch> {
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
