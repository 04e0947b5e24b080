import { z } from "zod";
import type { BackupStatus, PxcBackup } from "../../../shared/resources/operations/backup.ts";
import { containerOptionsSchema } from "../../../shared/resources/policy/storage-spec.ts";
import { shaped, storageShape } from "../../runtime/note-shapes.ts";
import type { OperationRun, Step } from "../../runtime/step.ts";

const seconds = z.number().optional();

export const backupNotes = z.object({
  /** Fixed at the first check, so that later edits of either object cannot move a backup midway. */
  cluster: z.string(),
  storage: storageShape,
  /** The backup's own, as they were checked. */
  containerOptions: containerOptionsSchema,
  /** The status fields that describe the storage. */
  shown: shaped<BackupStatus>({ storageName: z.string().optional() }),
  /** The cluster's deadlines, where the backup has none of its own. */
  limits: z.object({
    starting: seconds,
    running: seconds,
    active: seconds,
    suspended: seconds,
    retries: z.number().optional(),
  }),
  /** The cluster allows no parallel backups. */
  serial: z.boolean(),
  /** Since when the copy has had no member to go on with. */
  suspendedAt: z.string(),
  /** Noted before it is claimed. */
  folder: z.string(),
  claimed: z.boolean(),
  /** The ordinals of the members that a task was started on, the latest last. */
  members: z.array(z.number()),
  /** The name of the member that the latest copy was started on. */
  source: z.string(),
  /** That copy is being stopped, to start again on another member. */
  leaving: z.boolean(),
  /** The name of the one member that has the rows which Galera does not replicate. */
  holder: z.string(),
  storedBytes: z.number(),
  /** What last sent a safety backup back to its start, how often that has happened, and until when it pauses. */
  setback: z.object({ reason: z.string(), message: z.string(), count: z.number(), until: z.number() }),
  /** A safety backup's files have left the volume. */
  dropped: z.boolean(),
});

export type BackupNotes = z.infer<typeof backupNotes>;
export type BackupRun = OperationRun<PxcBackup, BackupNotes>;
export type BackupStep = Step<PxcBackup, BackupNotes>;
