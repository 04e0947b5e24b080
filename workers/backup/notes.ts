import type { BackupStatus, PxcBackup } from "../../shared/resources/pxc-backup.ts";
import type { Storage } from "../../shared/storage/object-store.ts";
import type { OperationRun, Step } from "../workflow/step.ts";

export interface BackupNotes {
  /** Fixed at the first check, so that later edits of either object cannot move a backup midway. */
  cluster: string;
  storage: Storage;
  /** The status fields that describe the storage. */
  shown: BackupStatus;
  /** The cluster's deadlines, where the backup has none of its own. */
  limits: { starting?: number; running?: number; active?: number; suspended?: number; retries?: number };
  /** The cluster allows no parallel backups. */
  serial: boolean;
  /** Since when the copy has had no member to go on with. */
  suspendedAt: string;
  /** Noted before it is claimed. */
  folder: string;
  claimed: boolean;
  /** The ordinals of the members that a task was started on, the latest last. */
  members: number[];
  /** The name of the member that the latest copy was started on. */
  source: string;
  /** That copy is being stopped, to start again on another member. */
  leaving: boolean;
  /** The name of the one member that has the rows which Galera does not replicate. */
  holder: string;
  storedBytes: number;
  /** What last sent a safety backup back to its start, how often that has happened, and until when it pauses. */
  setback: { reason: string; message: string; count: number; until: number };
  /** A safety backup's files have left the volume. */
  dropped: boolean;
}

export type BackupRun = OperationRun<PxcBackup, BackupNotes>;
export type BackupStep = Step<PxcBackup, BackupNotes>;
