import { z } from "zod";
import type { KubeObject } from "../kube/kube-client.ts";
import { readAnnotation } from "../kube/read-annotation.ts";
import { PROTECTION } from "./annotations.ts";
import { flag, text, time } from "./fields.ts";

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
  problem: text.optional().describe("Why it cannot run, with the mend."),
});

/** How well one database is protected. It holds times, never ages, so that an idle database causes no writes. */
export const protectionSchema = z.object({
  status: z.enum(["True", "False", "Unknown"]),
  reason: text,
  message: text,
  restorableFrom: time.optional(),
  restorableUntil: time.optional(),
  lastBackup: z.object({ kind: text, name: text, at: time }).optional().describe("The newest good backup."),
  lastArchivedAt: time.optional().describe("The commit time of the newest archived transaction."),
  archiveStalledSince: time.optional().describe("Commits after this may be missing from the archive."),
  lastDrill: proofSchema.optional(),
  lastVerify: proofSchema.optional(),
  schedules: z.array(scheduleStateSchema),
});

export type Proof = z.infer<typeof proofSchema>;
export type ScheduleState = z.infer<typeof scheduleStateSchema>;
export type Protection = z.infer<typeof protectionSchema>;

/** Missing until a worker has looked at the database. */
export function readProtection(
  database: KubeObject,
  policy?: { status?: { protection?: Protection } },
): Protection | undefined {
  return policy?.status?.protection ?? readAnnotation(database, PROTECTION, protectionSchema);
}
