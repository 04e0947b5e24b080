import { z } from "zod";
import { fields, text, time } from "../fields.ts";
import { lockSchema } from "./lock.ts";
import { retentionSchema } from "./retention.ts";
import { storageSchema } from "./storage-spec.ts";

export const mirrorRetentionSchema = retentionSchema
  .omit({ includeManual: true, dryRun: true, compact: true })
  .describe("What this mirror keeps, manual backups included. Without it, it keeps everything.");

export const mirrorSchema = fields({
  name: text,
  storage: storageSchema.describe("An s3 or azure storage, with credentials of its own."),
  retention: mirrorRetentionSchema,
  lock: lockSchema,
});

/** How one mirror stands. It holds times, never ages, so that an idle database causes no writes. */
export const mirrorStateSchema = z.object({
  name: text,
  url: text.optional(),
  lastBackup: z.object({ folder: text, at: time }).optional().describe("The newest backup that it holds."),
  lastCommitAt: time.optional().describe("The newest commit that it holds."),
  behindSince: time.optional().describe("What was stored after this may be missing from it. Absent while it keeps up."),
  lockedUntil: time.optional(),
});

/** How the lock on one of the database's own storages stands. */
export const lockStateSchema = z.object({ storage: text, lockedUntil: time.optional() });

export type MirrorSpec = z.infer<typeof mirrorSchema>;
export type MirrorState = z.infer<typeof mirrorStateSchema>;
export type LockState = z.infer<typeof lockStateSchema>;
