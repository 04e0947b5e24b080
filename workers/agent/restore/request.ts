import type { SecretRef } from "../../../shared/kube/secret-ref.ts";
import type { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import type { Lineage } from "../../../shared/recovery/history.ts";
import type { Route } from "../../../shared/recovery/route.ts";
import type { RecoveryTarget } from "../../../shared/recovery/target.ts";
import type { ArchivePlaces, Archives } from "../../../shared/repository/archives.ts";
import type { DatabaseIdentity } from "../../../shared/repository/manifest-schema.ts";
import type { StoredBackup } from "../../../shared/repository/stored-backup.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";
import type { Access, LiveArchive } from "../engines/access.ts";
import type { LiveEnd } from "./workspace.ts";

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
  /** Given for a replicated database: Refloat's account, and the timeline that the restored data begins. */
  replicated?: { user: string; timeline: string; version?: number };
  /** The data becomes a clone's. */
  clone?: boolean;
  pitr?: PitrInput;
  /** Where the target cluster archives its own binlogs, if it does. */
  ownArchive?: Storage;
  /** `ownArchive` is turned off, and gets the last transactions only if the restore needs them. */
  archiveOff?: boolean;
  /** The timeline that another member was on, since the first may have no data to tell it by. */
  oldTimeline?: string;
  /** How far the archive reached once each of the other members had been drained. */
  drained?: LiveEnd[];
  /** The old data can be stored as a safety backup, should it have to make room. */
  canStore?: boolean;
  /** The bucket that it would be stored in. */
  safetyUrl?: string;
  /** The members of the cluster that is restored into, as far as they are ready. */
  target?: Access;
  /** Running databases whose newest transactions are archived before the plan is made. */
  live: LiveArchive[];
  /** For `latest` and `skip`: the running databases that the copy must catch up with, even those without an archive. */
  serving?: Access[];
  /** Also for those: another database that the copy is of, while it serves. Nothing will stop it and read its files. */
  source?: Access;
}

/** What a copy is built from. */
export type CopySource = Pick<RestoreInput, "backup" | "pitr"> & { live?: LiveArchive[] };

export interface PitrInput {
  target: RecoveryTarget;
  timeline?: string;
  crossGaps: boolean;
  archives: ArchivePlaces;
  /** The lineage of the database that is restored into. Without it, that of the backup's own database is followed. */
  lineage?: Lineage;
  /** The timeline that the database was on when the request was planned. */
  plannedOn?: string;
  /** What the clusters' configuration says of the settings that a replay runs under. */
  settings?: Record<string, string>;
}

export type Passwords = Partial<Record<string, SecretRef>>;

/** What a copy is made ready for. */
export interface Purpose extends Pick<RestoreInput, "passwords" | "replicated" | "clone" | "archiveOff"> {
  replica?: boolean;
  /** The data folder may hold an earlier or later state of the same files, whose pages spare a download. */
  besideLive?: boolean;
  /** More may be replayed into the copy later. */
  mayFollow?: boolean;
}

export interface Replay {
  archives: Archives;
  route: Route;
  /** How far the archive holds the route without a gap. */
  reaches?: GtidSet;
  /** The replay settings that the clusters' configuration gives, in place of the backup's. */
  settings?: Record<string, string>;
  /** The binlogs are those of Percona's collector. */
  collected?: boolean;
  target: RecoveryTarget;
  crossGaps: boolean;
}

/** A backup and a route that have passed every check that needs no download. */
export interface Checked {
  backup: StoredBackup;
  replay?: Replay;
}
