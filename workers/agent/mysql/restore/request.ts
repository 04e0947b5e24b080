import type { DatabaseIdentity } from "../../../../shared/archive/manifest-schema.ts";
import type { Target } from "../../../../shared/archive/target.ts";
import type { Storage } from "../../../../shared/storage/object-store.ts";
import type { LiveArchive } from "../binlog/follow.ts";
import type { Passwords } from "./roll-forward.ts";

/** What the stage and swap tasks of one restore are both told. */
export interface RestoreInput {
  /** The uid of the Restore object. */
  owner: string;
  into: DatabaseIdentity;
  backup: { storage: Storage; folder: string };
  passwords: Passwords;
  pitr?: PitrInput;
  /** Where the target cluster archives its own binlogs, if it does. */
  ownArchive?: Storage;
  /** The timeline that another member was on, since the first may have no data to tell it by. */
  oldTimeline?: string;
  /** Running databases whose newest transactions are archived before the plan is made. */
  live: LiveArchive[];
}

/** What a copy is built from. Without `into`, it follows the history of the backup's own database. */
export type CopySource = Pick<RestoreInput, "backup" | "pitr"> & Partial<Pick<RestoreInput, "into">>;

export interface PitrInput {
  target: Target;
  timeline?: string;
  crossGaps: boolean;
  /** The places to look for the backup's binlogs. The first that has them is used. */
  archives: Storage[];
}
