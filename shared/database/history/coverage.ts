import { z } from "zod";
import { formatTime, kubeTime } from "../../format.ts";
import { readAnnotation } from "../../kube/read-annotation.ts";
import type { ArchiveReader } from "../../recovery/archive-reader.ts";
import { isVacant, wasOnlyReset } from "../../recovery/choose-timeline.ts";
import { basesOf, type History } from "../../recovery/history.ts";
import type { ReplayLimit } from "../../recovery/survey-route.ts";
import { lastCommitOf, msOf, type Timeline } from "../../recovery/timeline.ts";
import { type Range, recoveryWindow, type Span, unbrokenSince } from "../../recovery/window.ts";
import { COVERAGE, RELEASE } from "../../resources/annotations.ts";
import { conditionSchema } from "../../resources/fields.ts";
import type { Backup } from "../../resources/operations/backup.ts";
import { protectionSchema } from "../../resources/policy/protection.ts";
import type { Database } from "../database.ts";
import { serverTimelineOf } from "../lineage.ts";
import { isGood, pointOf, timeOfBackup } from "../operations/backups.ts";
import { isSafetyBackup } from "../operations/safety-backups.ts";
import { objectOf, ownBackups, type Records } from "./load-history.ts";

const backupFaultSchema = z.object({
  kind: z.string(),
  name: z.string(),
  reason: z.string(),
  message: z.string(),
  /** Mirrors or locked versions make up for the fault. */
  elsewhere: z.literal(true).optional(),
});

export type BackupFault = z.infer<typeof backupFaultSchema>;

export function wouldNotRestore({ name, message, elsewhere }: Omit<BackupFault, "kind" | "reason">): string {
  if (elsewhere) return `Backup ${name} would restore only through a mirror or a locked version: ${message}`;
  return `Backup ${name} would not restore: ${message}`;
}

/** What can be restored of a database's live data. It holds times, never ages, so an idle database causes no writes. */
export const coverageSchema = protectionSchema
  .pick({ timeline: true, restorableFrom: true, restorableUntil: true, lastBackup: true, lastArchivedAt: true })
  .extend({
    /** What the coverage is valid for: the database's uid, its server's UUID, archive on or off, released timelines. */
    basis: z.string(),
    /** Whether the binlogs lead from the backup that reaches furthest to the present. */
    archive: conditionSchema.pick({ status: true, reason: true, message: true }).optional(),
    /** Set if the database left a timeline other than by a restore: how, and what to do. */
    alarm: z.string().optional(),
    /** The newest backups, which are passed over because they are damaged in their storage. */
    damaged: z.array(backupFaultSchema).optional(),
    /** The oldest backups would not restore, up to the one of this time. */
    lostUpTo: z.object({ at: z.iso.datetime(), message: z.string() }).optional(),
    /** The backups up to the one of this time are followed by binlogs that cannot be read, such as for a lost key. */
    unreplayableUpTo: z.object({ at: z.iso.datetime(), message: z.string() }).optional(),
    /** What a restore would fail for, such as a Secret that is gone. */
    blocked: backupFaultSchema.optional(),
    /** Why the backup's storage could not be checked. */
    unchecked: z.object({ reason: z.string(), message: z.string() }).optional(),
    /** Set while the archive lags by more than its upload interval: the time up to which it is complete. */
    behindSince: z.iso.datetime().optional(),
  });

export type Coverage = z.infer<typeof coverageSchema>;

export function basisOf(database: Database): string {
  const { uid, annotations } = database.metadata;
  return [uid, serverTimelineOf(database)?.timeline, database.archive.enabled, annotations?.[RELEASE]].join("/");
}

/** The last published coverage, unless the server or the database's settings have changed since. */
export function readCoverage(database: Database): Coverage | undefined {
  const coverage = readAnnotation(database, COVERAGE, coverageSchema);
  return coverage?.basis === basisOf(database) ? coverage : undefined;
}

/** Sums the live timeline's recovery window up. Only good backups count. */
export async function coverageOf(records: Records, history: History, archive?: ArchiveReader): Promise<Coverage> {
  const { live } = history;
  const window = live && (await recoveryWindow(history, live, archive));
  const spans = (window?.spans ?? []).filter(({ backup }) => !backup.doubted);
  const all = [
    ...spans.map((span) => ({ ...shownRange(span), object: objectOf(records, span.backup) })),
    ...unplacedBackups(records, history)
      .filter(isGood)
      .map((object) => ({ ...asTaken(timeOfBackup(object)), object })),
  ].sort((a, b) => b.until - a.until || b.from - a.from);
  const [furthest] = all;
  const [newest] = all.toSorted((a, b) => timeOfBackup(b.object) - timeOfBackup(a.object));
  const common = { basis: basisOf(records.database), timeline: live?.id, alarm: alarmOf(records.database, history) };
  if (!furthest || !newest) return common;

  const oldest = all.reduce((start, span) => (span.until >= start ? Math.min(start, span.from) : start), furthest.from);
  const isAcrossFork = live?.fork && live.startedAt <= furthest.until;
  const { from } = asTaken(isAcrossFork ? await unbrokenSince(history, oldest, archive) : oldest);
  const { kind, metadata, status } = newest.object;
  const lastCommit = Math.max(0, ...history.timelines.map(lastCommitOf));
  return {
    ...common,
    restorableFrom: kubeTime(new Date(from)),
    restorableUntil: kubeTime(new Date(furthest.until)),
    lastBackup: { kind, name: metadata.name, at: status?.completed ?? metadata.creationTimestamp },
    lastArchivedAt: lastCommit > 0 ? kubeTime(new Date(lastCommit)) : undefined,
    archive: archive && spans[0] && archiveCondition(spans[0], live, archive.url),
  };
}

function archiveCondition({ backup, replayLimit }: Span, live: Timeline | undefined, url: string): Coverage["archive"] {
  if (backup.point.unlogged && live?.head) return UNLOGGED;
  return continuityOf(live?.head || replayLimit?.missing ? replayLimit : undefined, url);
}

/** The `PITRReady` of a backup that no binlog can follow. */
export const UNLOGGED = {
  status: "False",
  reason: "BackupNotLogged",
  message:
    "The backup was taken while the server lacked GTIDs or row logging, so it restores only as it was taken. Take another once the server has them.",
} as const;

/** On a quiet database the time stops this long after the last change, so that an idle fleet causes no writes. */
export const SETTLE_MS = 30_000;

/** The latest whole second that a backup rolls forward to. It is rounded down, since the next may not be covered. */
export function settledUntil({ until = 0, changedAt }: ReplayLimit): number {
  return Math.floor(Math.min(until, changedAt + SETTLE_MS) / 1000) * 1000;
}

/** A backup's `PITRReady`. */
export function continuityOf(replayLimit: ReplayLimit | undefined, archive: string): NonNullable<Coverage["archive"]> {
  if (!replayLimit)
    return {
      status: "Unknown",
      reason: "NotArchived",
      message: `${archive} holds nothing of this backup's timeline.`,
    };
  if (!replayLimit.missing) {
    const message = `The ${replayLimit.position.isWal ? `WAL in ${archive} follows` : `binlogs in ${archive} follow`} this backup without a gap.`;
    return { status: "True", reason: "ArchiveContinuous", message };
  }
  const mend = "This backup cannot be rolled forward past that. Take a new backup.";
  const { missing } = replayLimit;
  const message = `${missing.isWal ? `WAL ${missing} is missing from` : `Binlog with GTID set ${missing} not found in`} ${archive}. ${mend}`;
  return { status: "False", reason: "BinlogGapDetected", message };
}

/** Backups by Percona's operator, which record no timeline. They count if the server's data may descend from them. */
export function unplacedBackups(records: Records, { live }: History): Backup[] {
  const { database } = records;
  const since = msOf(serverTimelineOf(database)?.since ?? database.metadata.creationTimestamp);
  return ownBackups(records).filter(
    (backup) =>
      backup.status?.state === "Succeeded" &&
      !pointOf(backup) &&
      !isSafetyBackup(backup) &&
      (live?.fork || msOf(backup.metadata.creationTimestamp) >= since),
  );
}

function shownRange({ from, replayLimit }: Span): Range {
  const taken = asTaken(from);
  return { ...taken, until: Math.max(taken.until, replayLimit ? settledUntil(replayLimit) : 0) };
}

function asTaken(at: number): Range {
  const second = Math.ceil(at / 1000) * 1000;
  return { from: second, until: second };
}

function alarmOf({ metadata: { namespace, name }, terms, family }: Database, history: History): string | undefined {
  const { live, lost, leftBehind, released, observed, timelines } = history;
  if (!live || !lost || !observed) return undefined;
  const base = basesOf(history, lost)[0]?.name;
  const cause = wasOnlyReset(history)
    ? `The server's ${family === "mysql" ? "GTIDs were reset, or its " : ""}files were replaced by older ones, which ended timeline ${lost.id}. Take a backup of the present data.`
    : `The server is on timeline ${live.id}, which no restore began, so it does not have the data of timeline ${lost.id}.`;
  const pin = !isVacant(history, live) ? ` --timeline ${lost.id}` : "";
  const point = lost.head || lost.segments.length > 0 ? `--to latest${pin}` : `--backup ${base}`;
  const ids = timelines.filter((one) => leftBehind.includes(one) || released.includes(one.id)).map(({ id }) => id);
  return [
    cause,
    `That data was last seen at ${formatTime(new Date(lost.seenAt))}, and backup ${base} is kept for it.`,
    `To bring it back, run \`refloat restore ${name} -n ${namespace} ${point}\`.`,
    `To give it up, run \`kubectl -n ${namespace} annotate --overwrite ${terms.resource}  ${name} ${RELEASE}=${ids.join(",")}\`.`,
  ].join(" ");
}
