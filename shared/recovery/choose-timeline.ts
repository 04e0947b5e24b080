import { Refusal } from "../errors.ts";
import { formatTime } from "../format.ts";
import { isOfServer } from "../repository/timeline.ts";
import { GtidSet } from "./gtid-set.ts";
import { basesOf, type History, isEmpty, type OwnTimeline } from "./history.ts";
import { cannotRestore } from "./route.ts";
import type { RecoveryTarget } from "./target.ts";
import { resolveTimeline, serverOf, type Timeline } from "./timeline.ts";

/** The timelines on which a target can be meant, the likeliest first. */
export function timelinesHolding(history: History, target: RecoveryTarget): OwnTimeline[] {
  const newestFirst = history.timelines.toReversed();
  if (target.type === "latest") return [latestTimeline(history)].filter((timeline) => timeline !== undefined);
  if (target.type === "date") {
    const wasLive = newestFirst.find(({ startedAt }) => startedAt < target.at) ?? history.timelines[0];
    // A new, empty database may have been created before the imported backups that it is to be restored from.
    return wasLive ? [isVacant(history, wasLive) ? (history.lost ?? wasLive) : wasLive] : [];
  }
  if (target.type === "mark") return [];
  const positionOf = ({ head }: Timeline): GtidSet => head?.position ?? GtidSet.EMPTY;
  if (target.type === "skip") {
    const gtids = GtidSet.parse(target.gtids);
    return newestFirst.filter((timeline) => !positionOf(timeline).intersection(gtids).isEmpty).slice(0, 1);
  }
  // GTID numbers repeat after a reset, and on MariaDB after a restore, so several timelines may each have this one.
  const hadBegun = ({ fork, segments }: Timeline): boolean =>
    fork?.upgraded ? (segments[0]?.from ?? 0) < target.gtid.number : !fork?.forkedAt.has(target.gtid);
  return newestFirst.filter((one) => positionOf(one).has(target.gtid) && hadBegun(one));
}

/** The live timeline, unless the database has lost its data and has nothing restorable in its place. */
export function latestTimeline(history: History): OwnTimeline | undefined {
  const { live, lost } = history;
  if (!live || !lost || wasOnlyReset(history)) return live;
  if (isVacant(history, live)) return lost;
  if (!history.observed) return live;
  throw new Refusal(
    "AmbiguousTimeline",
    `The database has two histories. No restore took it from timeline ${lost.id}, last seen at ${formatTime(new Date(lost.seenAt))}, to timeline ${live.id}, which holds data too. Name the one that you mean as the timeline.`,
  );
}

/** The timeline that a user named. It may be another database's, since a person can tell a copy from a successor. */
export function namedTimeline({ catalog, timelines }: History, id: string, target: RecoveryTarget): Timeline {
  const timeline = catalog.get(id);
  if (timeline) return timeline;
  const known = timelines.map((one) => one.id).join(", ");
  throw cannotRestore(target, "UnknownTimeline", `the database has no timeline "${id}". Choose one of: ${known}.`);
}

/** Whether the live timeline began with a GTID reset, which keeps the data, and any lost one was of the same server. */
export function wasOnlyReset({ live, lost }: History): boolean {
  return live?.began === "Reset" && (!lost || serverOf(lost) === serverOf(live));
}

/** Whether a timeline is the live one, and has nothing that could be restored in place of what was lost. */
export function isVacant(history: History, timeline: OwnTimeline): boolean {
  if (timeline !== history.live || wasOnlyReset(history)) return false;
  // The timeline's archive began with data that the server already had.
  if (timeline.began === "Unknown" && timeline.head && !isEmpty(history, timeline)) return false;
  return basesOf(history, timeline).length === 0 || isEmpty(history, timeline);
}

export function planOutdated(plannedOn: string, live: string): Refusal {
  const why = `The restore was planned while the database was on timeline ${plannedOn}, and it is now on ${live}`;
  return new Refusal("PlanOutdated", `${why}: it has been restored, reset or replaced since. Plan the restore again.`);
}

/**
 * Whether the database has left the timeline that a plan saw it on. A task reads only one backup, so it may not know
 * that timeline's id. An unknown id that belongs to the live server counts as not left.
 */
export function hasLeft({ catalog, live }: History, plannedOn: string): boolean {
  if (!live) return false;
  const id = resolveTimeline(catalog, plannedOn);
  return catalog.has(id) ? id !== live.id : !isOfServer(id, serverOf(live));
}
