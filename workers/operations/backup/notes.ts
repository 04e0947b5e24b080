import { z } from "zod";
import { type DatabaseRef, namedDatabase } from "../../../shared/database/kinds.ts";
import { chainSchema } from "../../../shared/database/operations/incrementals.ts";
import { BACKUP_TYPES, type Backup, type BackupStatus } from "../../../shared/resources/operations/backup.ts";
import { containerOptionsSchema } from "../../../shared/resources/policy/storage-spec.ts";
import type { StoredResult } from "../../agent/protocol/findings.ts";
import { shaped, storageShape } from "../../runtime/note-shapes.ts";
import type { OperationRun, Step } from "../../runtime/step.ts";

const seconds = z.number().optional();

export const backupNotes = z.object({
  /** The database's name, kind and storage, fixed at the first check so that later edits cannot move a backup midway. */
  cluster: z.string(),
  kind: z.string(),
  storage: storageShape,
  /** The backup's own `spec.containerOptions`, as they were checked. */
  containerOptions: containerOptionsSchema,
  /** The status fields that describe the storage. */
  shown: shaped<BackupStatus>({ storageName: z.string().optional() }),
  /** The backup's deadlines, with the database's as defaults. */
  limits: z.object({
    starting: seconds,
    running: seconds,
    active: seconds,
    suspended: seconds,
    retries: z.number().optional(),
  }),
  /** The database allows no parallel backups. */
  serial: z.boolean(),
  /** It was asked to be incremental. It then has a base, or a reason to be full. */
  incremental: z.boolean(),
  base: z.object({ name: z.string(), folder: z.string(), chain: chainSchema }),
  whyFull: z.string(),
  /** What it turned out to be. */
  type: z.enum(BACKUP_TYPES),
  /** Since when the copy has had no member to go on with. */
  suspendedAt: z.string(),
  /** The backup's folder in the storage. It is noted before it is claimed. */
  folder: z.string(),
  claimed: z.boolean(),
  /** The ordinals of the members that a task was started on, the latest last. */
  members: z.array(z.number()),
  /** Their names, where ordinals change with the members' roles. */
  instances: z.array(z.string()),
  /** The name of the member that the latest copy was started on. */
  source: z.string(),
  /** The copy on `source` is being stopped, to start again on another member. */
  leaving: z.boolean(),
  /** The name of the one member that has all the rows. */
  holder: z.string(),
  storedBytes: z.number(),
  /** What the copy found wrong with the database. */
  warning: z.string(),
  /** What last sent a safety backup back to its start, how often that has happened, and until when it pauses. */
  setback: z.object({ reason: z.string(), message: z.string(), count: z.number(), until: z.number() }),
  /** A safety backup's files have left the volume. */
  dropped: z.boolean(),
});

export type BackupNotes = z.infer<typeof backupNotes>;
export type BackupRun = OperationRun<Backup, BackupNotes>;
export type BackupStep = Step<Backup, BackupNotes>;

export function notedDatabase(run: BackupRun): DatabaseRef {
  return namedDatabase({ namespace: run.object.metadata.namespace, name: run.noted("cluster") }, run.notes.kind);
}

/** What a task needs to know of the backup's folder. */
export function destinationFor(run: BackupRun): { folder: string; base?: string; resumable?: boolean } {
  return { folder: run.noted("folder"), base: run.notes.base?.folder, resumable: run.notes.incremental };
}

/** The notes that follow from what a task has stored. */
export function storedNotes({ notes }: BackupRun, stored: StoredResult): Partial<BackupNotes> {
  const { storedBytes, type, shares, baseUnfit } = stored;
  // What follows the first sentence tells how to mend that base, which this backup has done without.
  const whyFull = type === "Full" ? (baseUnfit?.split(/(?<=\.) /)[0] ?? notes.whyFull) : undefined;
  return { storedBytes, type, whyFull, base: shares ? notes.base : undefined };
}
