import type { PgUpgrade } from "../../shared/resources/pg-upgrade.ts";
import type { Connection } from "../../shared/resources/policy/connection.ts";
import type { Finding } from "../../shared/resources/rehearsal.ts";
import type { WayBack } from "../agent/postgres/roll-back.ts";
import type { TransferMethod } from "../agent/postgres/site.ts";
import type { SnapshotPlace } from "../agent/postgres/snapshot.ts";
import type { OperationRun, Step } from "../workflow/step.ts";

/** Fixed when the upgrade begins. Later edits of its spec do not change it. */
export interface Plan {
  /** A PostgresCluster, unless `kind` says otherwise. */
  cluster: { kind?: string; name: string; uid: string };
  from: number;
  to: number;
  method: TransferMethod;
  jobs: number;
  /** Refloat sets the cluster's version itself. */
  driven: boolean;
  /** The cluster was serving, so Refloat stops it and starts it again. */
  online: boolean;
  /** Only the online checks are run. */
  dryRun?: boolean;
  /** The upgrade whose snapshot, of version `to`, takes the place of the data. */
  undoes?: string;
  pods?: PodPlan;
}

/** The part of a plan for PostgreSQL in pods. */
export interface PodPlan {
  /** The instance whose data is upgraded. */
  primary: string;
  replicas: string[];
  connection?: Connection;
  /** Absent if tasks run in the cluster's own. */
  taskImage?: string;
  /** By version, where Refloat changes the image. Null leaves the choice to Crunchy's operator. */
  images?: Record<number, string | null>;
  /** Only for a plain StatefulSet: how many pods it had, and those of its replicas. */
  sizes?: Record<string, number>;
}

export interface UpgradeNotes {
  plan: Plan;
  /** Set while tasks may keep the data where no pod can start on it: when none was seen to run, in ms. */
  stoppedAt: number;
  /** After an upgrade that left its cluster shut down: nothing more is to be done for the replicas. */
  replicasSettled: boolean;
  snapshot: SnapshotPlace;
  /** In a dry run: why there could be no snapshot. In an undo: that its snapshot is another database's. */
  storageFinding: Finding;
  /** In an undo: the snapshot that is restored, and when it ended. */
  source: SnapshotPlace;
  sourceTime: string;
  /** The version that the volume of a deleted cluster was left at. */
  leftAt: number;
  /** The last thing that was begun. */
  reached: Milestone;
  /** What was compared. */
  tally: string;
  /** The system identifier of the data that the upgrade made. */
  systemId: string;
  wayBack: WayBack;
  /** After a failure: the old version serves again if it did before, or the new one stays. */
  recovered: boolean;
  /** The snapshot is whole, and so is kept. */
  snapshotWhole: boolean;
  refreshed: boolean;
}

const MILESTONES = ["rehearsal", "snapshot", "stop", "upgrade"] as const;
type Milestone = (typeof MILESTONES)[number];

export type UpgradeRun = OperationRun<PgUpgrade, UpgradeNotes>;
export type UpgradeStep = Step<PgUpgrade, UpgradeNotes>;

export function hasReached({ notes }: UpgradeRun, milestone: Milestone): boolean {
  return notes.reached !== undefined && MILESTONES.indexOf(notes.reached) >= MILESTONES.indexOf(milestone);
}

/** For steps whose time grows with the database. */
export const LONG_DEADLINE_SECONDS = 48 * 3600;
export const SHORT_DEADLINE_SECONDS = 900;
