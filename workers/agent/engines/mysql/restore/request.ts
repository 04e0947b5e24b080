import type { Lineage } from "../../../../../shared/recovery/history.ts";
import type { Target } from "../../../../../shared/recovery/target.ts";
import type { ArchivePlaces } from "../../../../../shared/repository/archives.ts";
import type { DatabaseIdentity } from "../../../../../shared/repository/manifest-schema.ts";
import type { Storage } from "../../../../../shared/storage/object-store.ts";
import type { LiveArchive } from "../binlog/follow.ts";
import type { Access } from "../server/session.ts";
import type { Passwords } from "./roll-forward.ts";

export interface BackupPlace {
  storage: Storage;
  folder: string;
}

/** A safety backup that is only on this member's volume, by the uid of the restore that left it there. */
export interface KeptFiles {
  keptBy: string;
}

/** What the stage and swap tasks of one restore are both told. */
export interface RestoreInput {
  /** The uid of the Restore object. */
  owner: string;
  into: DatabaseIdentity;
  backup: BackupPlace | KeptFiles;
  passwords: Passwords;
  pitr?: PitrInput;
  /** Where the target cluster archives its own binlogs, if it does. */
  ownArchive?: Storage;
  /** That archive is turned off, and gets the last transactions only if the restore needs them. */
  archiveOff?: boolean;
  /** The timeline that another member was on, since the first may have no data to tell it by. */
  oldTimeline?: string;
  /** The old data can be stored as a safety backup, should it have to make room. */
  canStore?: boolean;
  /** The members of the cluster that is restored into, as far as they are ready. */
  target?: Access;
  /** Running databases whose newest transactions are archived before the plan is made. */
  live: LiveArchive[];
  /** For a restore to the end, which must not fall short of them: the same, with those that have no archive of Refloat's. */
  serving?: Access[];
}

/** What a copy is built from. */
export type CopySource = Pick<RestoreInput, "backup" | "pitr">;

export interface PitrInput {
  target: Target;
  timeline?: string;
  crossGaps: boolean;
  archives: ArchivePlaces;
  /** Of the database that is restored into. Without it, the history of the backup's own is followed. */
  lineage?: Lineage;
  /** The timeline that the database was on when the request was planned. */
  plannedOn?: string;
  /** What the clusters' configuration says of the settings that a replay runs under. */
  settings?: Record<string, string>;
}
