import type { BackupPoint, DatabaseIdentity } from "../../repository/manifest-schema.ts";
import type { Catalog } from "../timeline.ts";

/** All that retention decides over, as plain data. Times are milliseconds since 1970. */
export interface RetentionInventory {
  database: DatabaseIdentity;
  backups: BackupFacts[];
  /** Backups that are not in `backups`, but may still need this database's binlogs. */
  foreignBackups: ForeignBackup[];
  safetyBackups: SafetyFacts[];
  catalog: Catalog;
  /** The timeline that the database is on. */
  live?: string;
  /** The timelines that the database left other than by a restore, and that nobody has released. */
  leftBehind: readonly string[];
  drills: DrillFacts[];
  snapshots: SnapshotFacts[];
  /** By timeline: of the segments that no rule keeps, those that end past `from` are locked. */
  lockedSegments?: ReadonlyMap<string, { from: number; until: number }>;
  /** Why the archive could not be read. */
  archiveProblem?: string;
  /** Why `foreignBackups` may be incomplete. */
  foreignBackupsProblem?: string;
}

interface ObjectFacts {
  kind: string;
  name: string;
  held: boolean;
}

export interface BackupFacts extends ObjectFacts {
  /** A bad one succeeded, and then failed a drill or a verify, or its manifest cannot be read. */
  state: "unfinished" | "good" | "bad" | "failed" | "deleting";
  createdAt: number;
  /** The moment that the backup holds. */
  at: number;
  /** Missing unless Refloat took it, and it succeeded. */
  point?: BackupPoint;
  /** Set if a schedule made the backup. `name` is set only for a schedule in the database's own spec. */
  schedule?: { name?: string };
  /** The restore or drill that reads it. */
  reader?: string;
  /** Its objects stay in the bucket when it is deleted. */
  dataStays: boolean;
  /** The name of another database that was restored from this backup, and has no backup of its own yet. */
  dependent?: string;
  /** Its kind is left to another controller. */
  unserved?: boolean;
  /** Read only of a backup that no rule keeps. */
  lockedUntil?: number;
}

export interface SafetyFacts extends BackupFacts {
  /** Its files are in a storage. Otherwise they are on a member's volume. */
  stored: boolean;
}

export interface ForeignBackup {
  /** Its destination. */
  name: string;
  point: BackupPoint;
}

export interface DrillFacts extends ObjectFacts {
  mode: string;
  finished: boolean;
  at: number;
}

/** An upgrade's whole snapshot. */
export interface SnapshotFacts {
  /** Its URL. */
  name: string;
  folder: string;
  at: number;
  database: DatabaseIdentity;
  held: boolean;
  /** The Backup that stands for it. */
  backup?: string;
  /** Its deletion has begun. */
  deleting?: boolean;
  /** The upgrade that may need it. */
  reader?: string;
}
