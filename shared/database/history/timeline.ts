import { z } from "zod";
import { messageOf } from "../../errors.ts";
import type { KubeClient } from "../../kube/kube-client.ts";
import type { ArchiveReader } from "../../recovery/archive-reader.ts";
import { basesOf, type History, type KnownBackup } from "../../recovery/history.ts";
import { routeTo } from "../../recovery/route.ts";
import { msOf, type Timeline } from "../../recovery/timeline.ts";
import { recoveryWindow } from "../../recovery/window.ts";
import { HOLD } from "../../resources/annotations.ts";
import type { Backup } from "../../resources/operations/backup.ts";
import { proofSchema } from "../../resources/policy/protection.ts";
import type { Database } from "../database.ts";
import { isGood, pointOf, proofsOf, timeOfBackup } from "../operations/backups.ts";
import { isStored, safetyOf } from "../operations/safety-backups.ts";
import { readCoverage } from "./coverage.ts";
import { historyOfObjects, listRecordsAnywhere, ownBackups, type Records, withHistory } from "./load-history.ts";

const moment = z.iso.datetime();

const backupSchema = z.object({
  kind: z.string(),
  name: z.string(),
  state: z.string(),
  at: moment.describe("The moment that it holds. Until it has succeeded, when it was asked for."),
  good: z
    .boolean()
    .describe(
      "It succeeded, is not being deleted, failed neither its last drill nor verify, and was not found damaged.",
    ),
  problem: z.string().optional(),
  abandoned: z
    .boolean()
    .optional()
    .describe("The database has left its timeline, so it does not lead to the live data."),
  held: z.boolean().describe("Retention keeps it."),
  incremental: z.boolean().optional().describe("It may share parts with earlier backups."),
  safety: z
    .object({ restore: z.string(), stored: z.boolean().describe("Otherwise it is on its member's volume.") })
    .optional()
    .describe("It holds the data that this restore replaced, and is never rolled forward."),
  storageName: z.string().optional(),
  timeline: z.string().optional(),
  drill: proofSchema.optional(),
  verify: proofSchema.optional(),
});

const rangeSchema = z.object({ from: moment, until: moment });

const gapSchema = z.object({
  from: moment,
  until: moment.optional().describe("Where the next range begins. Missing until a backup is taken after the gap."),
  missing: z.string().describe("The transactions that the archive lacks."),
});

const timelineSchema = z.object({
  id: z.string(),
  current: z.boolean().describe("The database is on it now."),
  began: z.enum(["Initialized", "Restored", "Promoted", "Upgraded", "Reset", "Unknown"]),
  leftBehind: z.boolean().describe("The database left it by no restore, so it is kept until a person releases it."),
  startedAt: moment.describe("When a restore began it, or else its oldest backup."),
  seenAt: moment.describe("The last moment at which it is known to have been live."),
  fork: z
    .object({
      parent: z.string(),
      position: z.string(),
      parentTime: moment.optional().describe("About where in the parent's time the restore went back to."),
      skipped: z.string(),
    })
    .optional(),
  ranges: z.array(rangeSchema).describe("Every moment in these can be restored to."),
  gaps: z.array(gapSchema),
});

export const historySchema = z.object({
  archiving: z.boolean(),
  archiveProblem: z.string().optional().describe("Why the archive could not be read. Only backups are listed then."),
  backups: z.array(backupSchema).describe("Newest first."),
  timelines: z.array(timelineSchema).describe("Oldest first."),
});

export type HistoryView = z.infer<typeof historySchema>;
export type HistoryBackup = z.infer<typeof backupSchema>;
export type HistoryTimeline = z.infer<typeof timelineSchema>;

/** A database's backups, and the ranges of time that it can be restored to. */
export async function readHistory(kube: KubeClient, database: Database): Promise<HistoryView> {
  const records = await listRecordsAnywhere(kube, database);
  try {
    return await withHistory(kube, records, {}, ({ history, archives }) => describeHistory(records, history, archives));
  } catch (error) {
    return { ...(await describeHistory(records, historyOfObjects(records))), archiveProblem: messageOf(error) };
  }
}

async function describeHistory(records: Records, history: History, archive?: ArchiveReader): Promise<HistoryView> {
  const { catalog, live } = history;
  const { damaged = [], blocked, lostUpTo, unreplayableUpTo } = readCoverage(records.database) ?? {};
  const isIt =
    (backup: HistoryBackup | KnownBackup) =>
    ({ kind, name }: { kind: string; name: string }): boolean =>
      kind === backup.kind && name === backup.name;
  const upTo = (limit?: { at: string }): KnownBackup[] =>
    live && limit ? basesOf(history, live).filter(({ point }) => msOf(point.consistentAt) <= msOf(limit.at)) : [];
  const lost = upTo(lostUpTo);
  for (const known of upTo(unreplayableUpTo)) known.binlogsExpired = true;
  for (const known of history.backups) known.unusable ||= damaged.some(isIt(known)) || lost.includes(known);
  const backups = describeBackups(ownBackups(records)).map((backup) => {
    const fault =
      [...damaged, ...(blocked ? [blocked] : [])].find(isIt(backup)) ??
      (lost.some(isIt(backup)) ? lostUpTo : undefined);
    const point = history.backups.find(isIt(backup))?.point;
    const abandoned = point && live && !routeTo(catalog, point, live.id);
    return { ...backup, ...(fault && { good: false, problem: fault.message }), ...(abandoned && { abandoned }) };
  });
  return { archiving: records.database.archive.enabled, backups, timelines: await describeTimelines(history, archive) };
}

export function describeBackups(backups: readonly Backup[]): HistoryBackup[] {
  return backups.map(describeBackup).sort((a, b) => Date.parse(b.at) - Date.parse(a.at));
}

export async function describeTimelines(history: History, archive?: ArchiveReader): Promise<HistoryTimeline[]> {
  const timelines: HistoryTimeline[] = [];
  for (const timeline of history.timelines) {
    const { ranges, gaps } = await recoveryWindow(history, timeline, archive);
    timelines.push({
      id: timeline.id,
      current: timeline === history.live,
      began: timeline.began,
      leftBehind: history.leftBehind.includes(timeline),
      startedAt: iso(timeline.startedAt),
      seenAt: iso(timeline.seenAt),
      fork: describeFork(timeline, history),
      ranges: ranges.map(({ from, until }) => ({ from: iso(from), until: iso(until) })),
      gaps: gaps.map(({ from, until, missing }) => ({
        from: iso(from),
        until: until ? iso(until) : undefined,
        missing,
      })),
    });
  }
  return timelines;
}

function describeBackup(backup: Backup): HistoryBackup {
  const { kind, metadata, spec, status } = backup;
  const safety = safetyOf(backup);
  const point = pointOf(backup) ?? safety?.point;
  const proofs = proofsOf(backup);
  const failedProof = [proofs.drill, proofs.verify].find((proof) => proof?.passed === false);
  return {
    kind,
    name: metadata.name,
    state: status?.state || "Starting",
    at: iso(timeOfBackup(backup)),
    good: isGood(backup),
    problem: metadata.deletionTimestamp ? "It is being deleted." : (failedProof?.message ?? status?.error),
    held: HOLD in (metadata.annotations ?? {}),
    incremental: backup.status?.type === "Incremental" || undefined,
    safety: safety && { restore: safety.restore, stored: isStored(backup) },
    storageName: status?.storageName ?? spec?.storageName,
    timeline: point?.timeline,
    ...proofs,
  };
}

function describeFork({ fork }: Timeline, { catalog, backups }: History): HistoryTimeline["fork"] {
  if (!fork) return undefined;
  const { parent, forkedAt, skipped } = fork;
  const size = forkedAt.size;
  const segment = catalog.get(parent)?.segments.find(({ from, to }) => from < size && size <= to);
  const backup = backups
    .map(({ point }) => point)
    .find((point) => point.timeline === parent && point.position === `${forkedAt}`);
  const parentTime = backup?.consistentAt ?? (segment && iso(segment.lastCommit));
  return { parent, position: `${forkedAt}`, parentTime, skipped: `${skipped}` };
}

function iso(time: number): string {
  return new Date(time).toISOString();
}
