import { z } from "zod";
import { type BackupPoint, isArchived, planRestore } from "../archive/plan-restore.ts";
import { type Reach, surveyRoute } from "../archive/survey-route.ts";
import { isGood, listBackups, pointOf, proofsOf } from "../database/backups.ts";
import { identityOf, isArchiving } from "../database/lookup.ts";
import { messageOf, Refusal } from "../errors.ts";
import type { KubeClient } from "../kube/kube-client.ts";
import { BINLOGS_EXPIRED, HOLD } from "../resources/annotations.ts";
import { proofSchema } from "../resources/protection.ts";
import type { PxcBackup } from "../resources/pxc-backup.ts";
import type { PxcCluster } from "../resources/pxc-cluster.ts";
import { type Era, erasOf, type Records, usableBackups, withArchive } from "./records.ts";

const moment = z.iso.datetime();

const backupSchema = z.object({
  kind: z.string(),
  name: z.string(),
  state: z.string(),
  at: moment.describe("The moment that it holds. Until it has succeeded, when it was asked for."),
  good: z.boolean().describe("It succeeded, is not being deleted, and failed neither its last drill nor verify."),
  problem: z.string().optional(),
  held: z.boolean().describe("Retention keeps it."),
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
  current: z.boolean().describe("The database is on it now. A restore has left each of the others."),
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

export type History = z.infer<typeof historySchema>;
export type HistoryBackup = z.infer<typeof backupSchema>;
export type HistoryTimeline = z.infer<typeof timelineSchema>;

/** A cluster's backups, and the stretches of time that it can be restored to. */
export async function readHistory(kube: KubeClient, cluster: PxcCluster): Promise<History> {
  const records = { database: identityOf(cluster), backups: await listBackups(kube, cluster.metadata) };
  const archiving = isArchiving(cluster);
  try {
    const past = await withArchive(kube, cluster, records.backups, (archive) => tellHistory({ ...records, archive }));
    return { archiving, ...past };
  } catch (error) {
    return { archiving, archiveProblem: messageOf(error), ...(await tellHistory(records)) };
  }
}

export async function tellHistory(records: Records): Promise<Pick<History, "backups" | "timelines">> {
  const eras = erasOf(records);
  const timelines: HistoryTimeline[] = [];
  for (const era of eras) {
    timelines.push({
      id: era.timeline.id,
      current: era === eras.at(-1),
      startedAt: iso(era.startedAt),
      seenAt: iso(era.seenAt),
      fork: forkOf(era, records),
      ...(await coverageOf(era, records)),
    });
  }
  const backups = records.backups.map(describeBackup).sort((a, b) => Date.parse(b.at) - Date.parse(a.at));
  return { backups, timelines };
}

function describeBackup(backup: PxcBackup): HistoryBackup {
  const { kind, metadata, spec, status } = backup;
  const point = pointOf(backup);
  const proofs = proofsOf(backup);
  const failedProof = [proofs.drill, proofs.verify].find((proof) => proof?.passed === false);
  return {
    kind,
    name: metadata.name,
    state: status?.state || "Starting",
    at: iso(Date.parse(point?.consistentAt ?? status?.completed ?? metadata.creationTimestamp)),
    good: isGood(backup),
    problem: metadata.deletionTimestamp ? "It is being deleted." : (failedProof?.message ?? status?.error),
    held: HOLD in (metadata.annotations ?? {}),
    storageName: status?.storageName ?? spec?.storageName,
    timeline: point?.timeline,
    ...proofs,
  };
}

function forkOf({ timeline: { fork } }: Era, { archive, backups }: Records): HistoryTimeline["fork"] {
  if (!fork) return undefined;
  const { parent, forkedAt, skipped } = fork;
  const size = forkedAt.size;
  const segment = archive?.catalog.get(parent)?.segments.find(({ from, to }) => from < size && size <= to);
  const backup = backups.map(pointOf).find((point) => point?.timeline === parent && point.position === `${forkedAt}`);
  const parentTime = backup?.consistentAt ?? (segment && iso(segment.lastCommit));
  return { parent, position: `${forkedAt}`, parentTime, skipped: `${skipped}` };
}

/** A range is what some backup rolls forward over. A gap is where all that came so far stop short. */
async function coverageOf(era: Era, records: Records): Promise<Pick<HistoryTimeline, "ranges" | "gaps">> {
  const ranges: { from: number; until: number }[] = [];
  const stops = new Map<number, string>();
  for (const { backup, point } of usableBackups(records.backups).reverse()) {
    // Retention let its binlogs go, which is no gap.
    if (BINLOGS_EXPIRED in (backup.metadata.annotations ?? {})) continue;
    const reach = await reachOn(era, point, records);
    if (!reach) continue;
    const from = Math.max(era.startedAt, Date.parse(point.consistentAt));
    const until = reach.brokenEarly ? from : Math.max(from, reach.until ?? from);
    if (reach.missing) stops.set(until, `${reach.missing}`);
    if (until === from) continue;
    const last = ranges.at(-1);
    if (last && from <= last.until) last.until = Math.max(last.until, until);
    else ranges.push({ from, until });
  }
  const nextRange = (time: number): number | undefined => ranges.find(({ from }) => from > time)?.from;
  const gaps = [...stops]
    .filter(([time]) => !ranges.some(({ from, until }) => from <= time && time < until))
    .sort(([a], [b]) => a - b)
    .map(([from, missing]) => ({ from, until: nextRange(from), missing }))
    .filter(({ until }, index, all) => index === 0 || all[index - 1]?.until !== until);
  return {
    ranges: ranges.map(({ from, until }) => ({ from: iso(from), until: iso(until) })),
    gaps: gaps.map(({ from, until, missing }) => ({ from: iso(from), until: until ? iso(until) : undefined, missing })),
  };
}

/** Nothing where the timeline does not descend from the backup. */
async function reachOn(era: Era, backup: BackupPoint, { archive, database }: Records): Promise<Reach | undefined> {
  if (!archive) return undefined;
  try {
    const request = { backup, into: database, target: { type: "latest" } as const, timeline: era.timeline.id };
    const route = planRestore(archive.catalog, request);
    return isArchived(route) ? await surveyRoute(route, backup, archive.readHeader) : undefined;
  } catch (error) {
    if (error instanceof Refusal && ["UnknownTimeline", "HistoryRewritten"].includes(error.reason)) return undefined;
    throw error;
  }
}

function iso(time: number): string {
  return new Date(time).toISOString();
}
