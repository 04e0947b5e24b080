import type { Catalog } from "../archive/catalog.ts";
import type { DatabaseIdentity } from "../archive/manifest-schema.ts";
import type { BackupPoint } from "../archive/plan-restore.ts";

/** All that retention decides over, as plain data. Times are milliseconds since 1970. */
export interface Holdings {
  database: DatabaseIdentity;
  backups: BackupFacts[];
  /** Backups that are not among those, and may need this database's binlogs all the same. */
  strangers: Stranger[];
  /** The timelines of the binlog archive. Only this database's have their segments listed. */
  catalog: Catalog;
  drills: DrillFacts[];
  snapshots: SnapshotFacts[];
  /** Why the archive could not be read. */
  archiveProblem?: string;
  /** Why there may be more strangers than these. */
  strangersProblem?: string;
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
  /** The moment that it holds. */
  at: number;
  /** Missing unless Refloat took it, and it succeeded. */
  point?: BackupPoint;
  /** The name is that of one of the cluster's own schedules, if one of those made it. */
  schedule?: { name?: string };
  /** The restore or drill that reads it. */
  reader?: string;
  /** Its objects stay in the bucket when it is deleted. */
  dataStays: boolean;
  /** Its kind is left to another controller. */
  unserved?: boolean;
}

export interface Stranger {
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
  /** Its deletion has begun. */
  deleting?: boolean;
  /** The upgrade that may need it. */
  reader?: string;
}
