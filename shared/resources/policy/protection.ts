import { z } from "zod";
import type { KubeObject } from "../../kube/kube-client.ts";
import { readAnnotation } from "../../kube/read-annotation.ts";
import { PROTECTION } from "../annotations.ts";
import { flag, text, time } from "../fields.ts";
import { lockStateSchema, mirrorStateSchema } from "./mirrors.ts";

/** The type of the condition that sums a Protection up. */
export const PROTECTED = "Protected";

/** What a drill or a verify found. */
export const proofSchema = z.object({
  passed: flag,
  at: time,
  drill: text.describe("The Drill's name."),
  backup: text,
  reason: text,
  message: text,
  recoverySeconds: z.number().optional(),
});

export const scheduleStateSchema = z.object({
  name: text,
  action: z.enum(["Backup", "Drill", "Verify"]),
  schedule: text,
  nextRun: time.optional(),
  lastRun: time.optional(),
  missedAt: time.optional().describe("When its next run counts as missed, unless it has started."),
  problem: text.optional().describe("Why it cannot run, with the mend."),
  waiting: text.optional().describe("Why a run that is due has not started."),
});

/** One thing that is wrong. Its type and subject stay the same for as long as it lasts. */
export const problemSchema = z.object({
  type: text.describe("Such as BackupFailed, ScheduleMissed, ArchiveStalled, ArchiveGap or DrillFailed."),
  subject: text.optional().describe("The schedule or the storage, where several may have this problem."),
  object: text.optional().describe("The backup, drill, restore or upgrade that failed."),
  reason: text,
  message: text,
  since: time,
});

/** How well one database is protected. It holds times, never ages, so that an idle database causes no writes. */
export const protectionSchema = z.object({
  status: z.enum(["True", "False", "Unknown"]),
  reason: text,
  message: text,
  timeline: text.optional().describe("The timeline that the database's server is on."),
  restorableFrom: time.optional(),
  restorableUntil: time.optional(),
  lastBackup: z.object({ kind: text, name: text, at: time }).optional().describe("The newest good backup."),
  lastArchivedAt: time.optional().describe("The commit time of the newest archived transaction."),
  archiveStalledSince: time.optional().describe("Commits after this may be missing from the archive."),
  archiveRead: flag.optional().describe("The archive was read and has no gap, so its lag is known."),
  lastDrill: proofSchema.optional(),
  lastVerify: proofSchema.optional(),
  schedules: z.array(scheduleStateSchema),
  mirrors: z.array(mirrorStateSchema).optional(),
  locks: z.array(lockStateSchema).optional(),
  problems: z.array(problemSchema).optional().describe("Each cause of a False status, the gravest first."),
  installation: text.optional().describe("The namespace whose Lease refloat-watcher tells whether this is kept up."),
});

export type Proof = z.infer<typeof proofSchema>;
export type ScheduleState = z.infer<typeof scheduleStateSchema>;
export type Problem = z.infer<typeof problemSchema>;
export type Protection = z.infer<typeof protectionSchema>;

/** Missing until a worker has looked at the database. */
export function readProtection(
  database: KubeObject,
  policy?: { status?: { protection?: Protection } },
): Protection | undefined {
  return policy?.status?.protection ?? readAnnotation(database, PROTECTION, protectionSchema);
}
