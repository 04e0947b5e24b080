import { Refusal } from "../errors.ts";
import { formatTime } from "../format.ts";
import type { BackupPoint, DatabaseIdentity } from "../repository/manifest-schema.ts";
import { TIMELINE } from "../resources/annotations.ts";
import { type Gtid, GtidSet } from "./gtid-set.ts";
import { describeTarget, type RecoveryTarget } from "./target.ts";
import { type Catalog, haveOneName, type Timeline } from "./timeline.ts";

/** The range of one timeline that a restore replays. */
export interface ReplayRange {
  timeline: Timeline;
  from: GtidSet;
  /** Where the next range's timeline forks off. The last range runs to the target. */
  until?: GtidSet;
  /** What the restores further along this route left out. */
  skipped: GtidSet;
}

/** The ranges from a backup to the timeline of a target, oldest first. Never empty. */
export type Route = readonly ReplayRange[];

export interface RouteRequest {
  backup: BackupPoint;
  target: RecoveryTarget;
  /** The database that is restored into. */
  into: DatabaseIdentity;
  /** The timeline that the user chose, if any. */
  timeline?: string;
}

/** Chooses the history that a target lies on. Whether the archive holds all of it is `surveyRoute`'s question. */
export function chooseRoute(catalog: Catalog, request: RouteRequest): Route {
  refuseTargetInBackup(request);
  const { backup, target } = request;
  const routes = routesFrom(catalog, backup).sort((a, b) => startOf(b) - startOf(a));
  const candidates = request.timeline
    ? [chosenRoute(routes, request)]
    : routes.filter((route) => isOwn(route, request));
  // Where numbers repeat, the newest history wins: it is the one that the user sees on the server.
  const holds =
    (gtids: GtidSet) =>
    (range: ReplayRange): boolean =>
      !gtids.intersection(range.until ?? range.timeline.head?.position ?? GtidSet.EMPTY).isEmpty;

  if (target.type === "transaction") {
    const holdsTarget = holds(GtidSet.of([[target.gtid.source, [target.gtid.number, target.gtid.number]]]));
    const route = (request.timeline ? candidates : [...candidates, ...routes]).find((ranges) =>
      ranges.some(holdsTarget),
    );
    if (route) return cutAfter(route, route.findIndex(holdsTarget));
    const end = lastRange(candidates[0] ?? []).timeline.head?.position ?? backup.position;
    throw cannotRestore(
      target,
      "TargetPastArchive",
      `it is not in the archive, which ends at ${end}. Check spec.pitr.gtid.`,
    );
  }
  const wasLive = (route: Route): boolean => target.type !== "date" || startOf(route) < target.at;
  const skipping =
    target.type === "skip" ? candidates.find((ranges) => ranges.some(holds(GtidSet.parse(target.gtids)))) : undefined;
  const route = skipping ?? candidates.find(wasLive);
  if (!route) {
    const why = `timeline ${request.timeline} began later. Choose a later date, or remove the annotation ${TIMELINE}.`;
    throw cannotRestore(target, "TargetBeforeTimeline", why);
  }
  if (!request.timeline) refuseNamesake(route, routes.filter(wasLive), request);
  return route;
}

/** Whether an archiver has ever reached the route. */
export function isArchived(route: Route): boolean {
  return route.some(({ timeline }) => timeline.head || timeline.segments.length > 0);
}

/** The route from a backup into one timeline, if that descends from it. */
export function routeTo(catalog: Catalog, backup: BackupPoint, timeline: string): Route | undefined {
  return routesFrom(catalog, backup).find((route) => lastRange(route).timeline.id === timeline);
}

export function lastRange(route: Route): ReplayRange {
  const range = route.at(-1);
  if (!range) throw new Error("A route has at least one range");
  return range;
}

export function cannotRestore(target: RecoveryTarget, reason: string, why: string): Refusal {
  return new Refusal(reason, `Cannot restore to ${describeTarget(target)}: ${why}`);
}

/** Another database restored from this backup has a history of its own, unless it took the name over. */
function isOwn(route: Route, { backup, into }: RouteRequest): boolean {
  const uid = lastRange(route).timeline.fork?.database.uid;
  return route.length === 1 || uid === backup.database.uid || (haveOneName(into, backup.database) && uid === into.uid);
}

/** A third database of the backup's name may be its successor, or a copy elsewhere. Only a person knows which. */
function refuseNamesake(chosen: Route, routes: Route[], request: RouteRequest): void {
  const { backup, into, target } = request;
  if (into.uid === backup.database.uid) return;
  const rival = routes.find((route) => {
    const database = lastRange(route).timeline.fork?.database;
    return (
      database && haveOneName(database, backup.database) && !isOwn(route, request) && startOf(route) > startOf(chosen)
    );
  });
  if (!rival) return;
  const [newer, older] = [rival, chosen].map((route) => lastRange(route).timeline.id);
  const why = `another cluster named ${backup.database.name} went on from this backup at ${formatTime(new Date(startOf(rival)))}.`;
  throw cannotRestore(
    target,
    "AmbiguousTimeline",
    `${why} Set the annotation ${TIMELINE} to ${newer} to follow it, or to ${older} to leave it out.`,
  );
}

function refuseTargetInBackup({ backup, target }: RouteRequest): void {
  const position = GtidSet.parse(backup.position);
  const consistentAt = Date.parse(backup.consistentAt);
  const refuse = (why: string): Refusal =>
    cannotRestore(target, "TargetBeforeBackup", `${why} Restore from an earlier backup.`);
  if (target.type === "date" && target.at < consistentAt) {
    throw refuse(
      `that is before the backup, which restores to ${formatTime(new Date(Math.ceil(consistentAt / 1000) * 1000))} or later.`,
    );
  }
  // An LSN is the end of what is kept, so the backup's own can be restored to.
  const firstLeftOut = (gtid: Gtid): Gtid => (position.isWal ? { ...gtid, number: gtid.number + 1 } : gtid);
  if (target.type === "transaction" && position.has(firstLeftOut(target.gtid))) {
    throw refuse(`it came before the backup, which already holds ${position}.`);
  }
  const held = target.type === "skip" ? position.intersection(GtidSet.parse(target.gtids)) : GtidSet.EMPTY;
  if (!held.isEmpty) throw refuse(`${held} came before the backup, which already holds those changes.`);
}

/** One route to each timeline whose history includes the backup. */
export function routesFrom(catalog: Catalog, backup: BackupPoint): Route[] {
  const position = GtidSet.parse(backup.position);
  const root = catalog.get(backup.timeline) ?? { id: backup.timeline, segments: [] };
  const routes: Route[] = [[{ timeline: root, from: position, skipped: GtidSet.EMPTY }]];
  for (const route of routes) {
    const last = lastRange(route);
    for (const timeline of catalog.values()) {
      const { fork } = timeline;
      if (fork?.parent !== last.timeline.id || fork.upgraded || route.some((range) => range.timeline === timeline))
        continue;
      if (!fork.forkedAt.contains(last.from) || !fork.skipped.intersection(position).isEmpty) continue;
      // Its position does not tell a backup without GTIDs from any other of its server.
      if (backup.unlogged && route.length === 1 && fork.base?.consistentAt !== backup.consistentAt) continue;
      const next = { timeline, from: fork.forkedAt, skipped: GtidSet.EMPTY };
      routes.push(withSkips([...route.slice(0, -1), { ...last, until: fork.forkedAt }, next]));
    }
  }
  return routes;
}

function chosenRoute(routes: Route[], { target, timeline }: RouteRequest): Route {
  const route = routes.find((candidate) => lastRange(candidate).timeline.id === timeline);
  if (route) return route;
  const known = routes.map((candidate) => lastRange(candidate).timeline.id).join(", ");
  throw cannotRestore(
    target,
    "UnknownTimeline",
    `timeline "${timeline}" does not descend from this backup. Set the annotation ${TIMELINE} to one of: ${known}.`,
  );
}

function cutAfter(route: Route, index: number): Route {
  return withSkips(
    route.slice(0, index + 1).map((range, at) => (at === index ? { ...range, until: undefined } : range)),
  );
}

function withSkips(ranges: ReplayRange[]): Route {
  return ranges.map((range, at) => {
    const laterSkips = ranges.slice(at + 1).flatMap(({ timeline }) => [...(timeline.fork?.skipped.entries() ?? [])]);
    return { ...range, skipped: GtidSet.of(laterSkips) };
  });
}

/** When the route's last timeline began, or 0 if that is the backup's own. */
function startOf(route: Route): number {
  const startedAt = route.length > 1 ? lastRange(route).timeline.fork?.startedAt : undefined;
  return startedAt ? Date.parse(startedAt) : 0;
}
