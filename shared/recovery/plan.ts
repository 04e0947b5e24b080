import { Refusal } from "../errors.ts";
import { formatTime } from "../format.ts";
import type { BackupPoint } from "../repository/manifest-schema.ts";
import { UNSAFE_PITR } from "../resources/annotations.ts";
import type { ArchiveReader } from "./archive-reader.ts";
import { latestTimeline, namedTimeline, timelinesHolding } from "./choose-timeline.ts";
import { basesOf, type History, type KnownBackup, timelineAfter } from "./history.ts";
import { locateMark } from "./locate-mark.ts";
import { cannotRestore, chooseRoute, isArchived, lastRange, type Route, routesFrom, routeTo } from "./route.ts";
import { checkLimit, type ReplayLimit, surveyRoute } from "./survey-route.ts";
import { isToTheEnd, type RecoveryTarget } from "./target.ts";
import { haveOneName, msOf, resolveTimeline, serverOf, type Timeline } from "./timeline.ts";

export interface RecoveryRequest {
  target: RecoveryTarget;
  /** One of the history's backups. Without it, the newest good one that leads to the target. */
  backup?: KnownBackup;
  /** The timeline that the user chose, if any. */
  timeline?: string;
  crossGaps?: boolean;
}

/** A backup, and the replay that leads from it to a target. */
export interface RecoveryPlan {
  /** The request's, or for a mark, the LSN that it was found at. */
  target: RecoveryTarget;
  backup: KnownBackup;
  route: Route;
  replayLimit: ReplayLimit;
  /** The timeline that was followed. The route stops short of it if the target lies before its fork. */
  timeline: string;
  /** The timelines on which the target means another transaction. */
  otherTimelines: string[];
  /** The binlogs are those of Percona's collector. */
  collected?: boolean;
}

/** These refusals say only that a backup does not lead to the target, so any other is the better one to report. */
const NOT_ON_ROUTE = ["UnknownTimeline", "TargetBeforeBackup"];

/**
 * The one planner of a point-in-time restore. Without a named backup, the timeline is settled first: after a restore
 * the newest backup may lie on the history that was left, and `latest` from there would bring the accident back.
 */
export async function planRecovery(
  history: History,
  archive: ArchiveReader,
  asked: RecoveryRequest,
): Promise<RecoveryPlan> {
  const resolved = { ...asked, timeline: asked.timeline && resolveTimeline(history.catalog, asked.timeline) };
  const request = { ...resolved, ...(await locateMark(history, archive, resolved)) };
  const { target, backup, timeline: named } = request;
  const others = (id: string): string[] =>
    (asked.target.type === "transaction" ? timelinesHolding(history, target) : []).flatMap((it) =>
      it.id === id ? [] : it.id,
    );
  if (backup) {
    const plan = await planFrom(history, archive, backup, request);
    return { ...plan, otherTimelines: others(plan.timeline) };
  }
  const timeline = named
    ? namedTimeline(history, named, target)
    : (timelinesHolding(history, target)[0] ?? history.lost ?? history.live);
  const refusals: Refusal[] = [];
  const usable = goodFirst(history.backups);
  const logged = usable.filter(({ point }) => !point.unlogged);
  for (const candidate of timeline ? (logged.length > 0 ? logged : usable) : []) {
    try {
      const plan = await planFrom(history, archive, candidate, { ...request, timeline: timeline?.id });
      return { ...plan, otherTimelines: others(plan.timeline) };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      refusals.push(error);
    }
  }
  throw refusals.find(({ reason }) => !NOT_ON_ROUTE.includes(reason)) ?? noBackupBefore(history, target, timeline);
}

/** The backup to restore as it is, where the user names none. */
export function newestBackup(history: History): KnownBackup | undefined {
  const timeline = latestTimeline(history);
  const bases = timeline ? basesOf(history, timeline) : [];
  return goodFirst(history.backups.filter((backup) => bases.includes(backup)))[0];
}

/** Where `latest` leads from one backup, and how far the archive holds that. Nothing if none of it is archived. */
export async function surveyBackup(
  history: History,
  archive: ArchiveReader,
  { point }: KnownBackup,
): Promise<ReplayLimit | undefined> {
  const route = ownRoute(history, point, { target: { type: "latest" } });
  return route && surveyRoute(route, point, archive);
}

/** Refloat's own archive comes first. Where that does not lead to the target, Percona's collector may have a route. */
async function planFrom(
  history: History,
  archive: ArchiveReader,
  backup: KnownBackup,
  request: RecoveryRequest,
): Promise<Omit<RecoveryPlan, "otherTimelines">> {
  const { target, timeline, crossGaps = false } = request;
  const { point } = backup;
  if (point.unlogged) {
    const why = `${backup.name || "the backup"} was taken while the server lacked GTIDs or row logging, so no binlog follows it.`;
    throw cannotRestore(target, "BackupNotLogged", `${why} Restore it as it is, with --backup.`);
  }
  const checked = async (route: Route, collected?: boolean): Promise<Omit<RecoveryPlan, "otherTimelines">> => {
    const replayLimit = await surveyRoute(route, point, archive);
    refuseBetweenTimelines(history, route, replayLimit, target);
    checkLimit(replayLimit, target, archive.url, { crossGaps });
    if (!crossGaps) refuseUntimed(lastRange(route).timeline, point, target);
    const id = timeline ?? lastRange(route).timeline.id;
    return { target, backup, route, replayLimit, timeline: id, collected };
  };
  const fromCollector = async (): Promise<Omit<RecoveryPlan, "otherTimelines"> | undefined> => {
    const isOnRoute = !timeline || timeline === point.timeline;
    const route = isOnRoute ? await archive.collected?.(point, target, crossGaps) : undefined;
    return route && checked(route, true);
  };
  try {
    const route = ownRoute(history, point, request);
    if (route && isToTheEnd(target)) refuseShortEnd(history, archive, route, request);
    if (route) return await checked(route);
  } catch (error) {
    // The collector's files stop where Refloat took over, so they cannot stand in for the end of history.
    const mayHelp = error instanceof Refusal && !isToTheEnd(target) && !error.reason.includes("Timeline");
    const plan = mayHelp && (await fromCollector().catch(() => undefined));
    if (plan) return plan;
    throw error;
  }
  const plan = await fromCollector();
  if (plan) return plan;
  const why = `${archive.url} holds nothing of the backup's timeline, ${point.timeline}.`;
  throw cannotRestore(target, "BinlogsNotFound", `${why} Restore a backup as it is.`);
}

function ownRoute(
  { catalog, database, live }: History,
  point: BackupPoint,
  { target, timeline }: RecoveryRequest,
): Route | undefined {
  // Percona's backups know their database by its name alone.
  const backup = !point.database.uid && point.database.name === database.name ? { ...point, database } : point;
  const routes = routesFrom(catalog, backup);
  const isElsewhere = timeline && !routeTo(catalog, backup, timeline);
  if (!isElsewhere && !routes.some(isArchived)) return undefined;
  const endsLive =
    target.type === "latest" && haveOneName(database, backup.database) && live && routeTo(catalog, backup, live.id);
  const route = chooseRoute(catalog, {
    backup,
    target,
    into: database,
    timeline: timeline ?? (endsLive ? live.id : undefined),
  });
  return isArchived(route) ? route : undefined;
}

/** Refuses a route that stops short of the live data, so that `latest` never passes off an earlier end as the last. */
function refuseShortEnd({ live }: History, archive: ArchiveReader, route: Route, request: RecoveryRequest): void {
  const { timeline } = lastRange(route);
  if (timeline.id === live?.id) return;
  // The timeline may go on in the storage that could not be read.
  if (archive.problems?.length) throw archive.problems[0];
  if (request.timeline || !live || serverOf(live) !== serverOf(timeline)) return;
  const why = "the server's GTIDs were reset after this backup, so it does not lead to the present data.";
  const mend = `Take a new backup. To go to the last transaction before the reset, name ${timeline.id} as the timeline.`;
  throw cannotRestore(request.target, "HistoryRewritten", `${why} ${mend}`);
}

/** The archive of a timeline that the database has left never reaches a later date, so waiting is no mend. */
function refuseBetweenTimelines(
  history: History,
  route: Route,
  { until, missing }: ReplayLimit,
  target: RecoveryTarget,
): void {
  if (target.type !== "date" || missing || until === undefined || target.at <= until) return;
  const next = timelineAfter(history, lastRange(route).timeline.id);
  if (!next?.fork || next.startedAt < target.at) return;
  const [ended, began] = [until, next.startedAt].map((time) => formatTime(new Date(time)));
  const why = `that is past the archive of its timeline, which ends at ${ended}. The database began another at ${began}.`;
  throw cannotRestore(target, "TargetPastArchive", `${why} Choose a date before or after those.`);
}

/** Where commit times are not known, a date could take in a transaction that committed after it. */
function refuseUntimed({ head }: Timeline, { consistentAt }: BackupPoint, target: RecoveryTarget): void {
  if (target.type !== "date" || target.at <= msOf(consistentAt)) return;
  const range = head?.untimed?.find(({ from, until }) => msOf(from) < target.at && target.at < msOf(until));
  if (!range) return;
  const [from, until] = [range.from, range.until].map((time) => formatTime(new Date(time)));
  const why = `no archiver ran from ${from} to ${until}, and MariaDB's binlog says only when those transactions began.`;
  const mend = `Restore to before a transaction, which \`refloat find\` lists. To go by when they began, set the annotation ${UNSAFE_PITR}.`;
  throw cannotRestore(target, "CommitTimesUnknown", `${why} ${mend}`);
}

/** The usable backups. One that only failed a SQL check still restores, but comes last. */
function goodFirst(backups: readonly KnownBackup[]): KnownBackup[] {
  return backups.filter(({ unusable }) => !unusable).sort((a, b) => Number(!!a.doubted) - Number(!!b.doubted));
}

function noBackupBefore(history: History, target: RecoveryTarget, timeline: Timeline | undefined): Refusal {
  const oldest = timeline && basesOf(history, timeline).at(-1);
  const since = oldest && formatTime(new Date(Math.ceil(msOf(oldest.point.consistentAt) / 1000) * 1000));
  const place = history.timelines.findIndex(({ id }) => id === timeline?.id);
  const earlier = history.timelines
    .slice(0, place < 0 ? undefined : place)
    .findLast((other) => basesOf(history, other).length > 0);
  const another = earlier ? ` For the history before it, name ${earlier.id} as the timeline.` : "";
  const mend = oldest ? `The oldest, ${oldest.name}, restores to ${since} or later.` : `Take a backup.${another}`;
  return cannotRestore(target, "TargetBeforeBackup", `no usable backup comes before it on its timeline. ${mend}`);
}
