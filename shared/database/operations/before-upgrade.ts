import { msOf } from "../../recovery/timeline.ts";
import type { Backup } from "../../resources/operations/backup.ts";
import { isOf } from "../../resources/operations/operation-kinds.ts";
import type { Database } from "../database.ts";
import { refOf } from "../kinds.ts";
import { originsOf } from "../lineage.ts";
import { timeOfBackup } from "./backups.ts";

/** Whether the database has moved to another major version since one of its own backups, by an upgrade or its undo. */
export function isBeforeUpgrade(database: Database, backup: Backup): boolean {
  const changedAt = originsOf(database).find(({ upgraded, downgraded }) => upgraded ?? downgraded)?.startedAt;
  return isOf(backup, refOf(database)) && timeOfBackup(backup) < msOf(changedAt);
}

/** The image that opens such a backup. It is from its status, which only Refloat writes. Undefined stands for the database's own. */
export function imageForBackup(database: Database, backup: Backup | undefined): string | undefined {
  return backup && isBeforeUpgrade(database, backup) ? backup.status?.image : undefined;
}
