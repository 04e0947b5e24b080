import type { TableCopy } from "../../shared/database/table-name.ts";
import type { TimelineOrigin } from "../../shared/recovery/origin.ts";
import type { PxcRestore } from "../../shared/resources/pxc-restore.ts";
import type { BackupPlace, RestoreInput } from "../agent/mysql/restore/request.ts";
import type { SwapResult, UndoResult } from "../agent/mysql/restore/swap.ts";
import type { KeptData } from "../agent/mysql/safety/old-data.ts";
import type { CopiedTables } from "../agent/mysql/tables/holding-schema.ts";
import type { OperationRun, Step } from "../workflow/step.ts";

/** The request as it was checked. Later edits of the object do not change a restore under way. */
export interface CheckedRequest extends Pick<RestoreInput, "into" | "backup" | "pitr"> {
  /** The timeline that the database was on when the request was planned. */
  plannedOn?: string;
  /** The cluster that the backup was taken from, where that is known and is another one. */
  sourceCluster?: string;
  /** The target cluster's storage whose pod options apply. */
  storageName?: string;
  /** Only these come back, and the database is never stopped. */
  tables?: TableCopy[];
}

export interface RestoreNotes {
  request: CheckedRequest;
  /** A task may have written to the volume. */
  staging: boolean;
  inPlace: boolean;
  /** Noted before the cluster is paused. `drain` lists members that may hold more than the first does. */
  stopping: { wasPaused: boolean; wasAlone?: boolean; drain: number[] };
  /** The steps whose one change to the cluster has been made. A user's later edit is not overruled. */
  patched: string[];
  swap: SwapResult;
  undone: UndoResult;
  /** Why members other than the first could not be drained. */
  undrained: Record<string, string>;
  oldTimeline: string;
  origin: TimelineOrigin;
  /** By ordinal, each member whose old data has been looked at, with that data if it needs a safety backup. */
  kept: Record<string, KeptData | null>;
  /** Where the safety backup of a restore in place is. */
  safety: BackupPlace;
  /** What became of the safety backups. */
  safetyReport: string[];
  /** A task may have made its working database on the live server. */
  holding: boolean;
  copied: CopiedTables;
  tidied: { published: boolean };
}

export type RestoreRun = OperationRun<PxcRestore, RestoreNotes>;
export type RestoreStep = Step<PxcRestore, RestoreNotes>;

export const HOUR = 3600;
