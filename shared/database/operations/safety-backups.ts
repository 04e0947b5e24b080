import { z } from "zod";
import { Refusal } from "../../errors.ts";
import { formatTime } from "../../format.ts";
import type { KubeClient, KubeObject } from "../../kube/kube-client.ts";
import { readAnnotation } from "../../kube/read-annotation.ts";
import { GtidSet } from "../../recovery/gtid-set.ts";
import { causeOf } from "../../recovery/origin.ts";
import { msOf } from "../../recovery/timeline.ts";
import { pointSchema } from "../../repository/manifest-schema.ts";
import { SAFETY_BACKUP } from "../../resources/annotations.ts";
import type { Backup } from "../../resources/operations/backup.ts";
import { hasEnded } from "../../resources/operations/operation-kinds.ts";
import { readProgress } from "../../resources/operations/progress.ts";
import type { Database } from "../database.ts";
import { refOf } from "../kinds.ts";
import { originsOf } from "../lineage.ts";
import { listRestores } from "./restores.ts";

export const safetySchema = z.object({
  /** `KIND/NAME` and uid of the restore that replaced the data. An imported backup has no uid. */
  restore: z.string(),
  owner: z.guid().optional(),
  member: z.number().int().nonnegative(),
  /** That member's pod, where the primary is member 0 whichever pod it is. */
  instance: z.string().optional(),
  /** Where the files wait on that member's volume. */
  folder: z.string().optional(),
  /** The database is down until the files are stored. */
  urgent: z.boolean().optional(),
  point: pointSchema,
});

/** What a safety backup holds. */
export type Safety = z.infer<typeof safetySchema>;

/** The prefix of a safety backup's destination while its files are only on their member's volume. */
export const ON_VOLUME = "volume/";

/** A restore's last step. It has released the database by then, and only waits for its safety backups. */
export const AWAIT_SAFETY = "await-safety";

export function isSafetyBackup({ metadata }: Backup): boolean {
  return metadata.annotations?.[SAFETY_BACKUP] !== undefined;
}

export function safetyOf(backup: Backup): Safety | undefined {
  return readAnnotation(backup, SAFETY_BACKUP, safetySchema);
}

/** The name is fixed by the restore and the member, so no second Backup can claim the same files. */
export function safetyBackupName(database: string, restoreUid: string, member: number): string {
  const tail = `-safety-${restoreUid.slice(0, 8)}${member > 0 ? `-${member}` : ""}`;
  return database.slice(0, 63 - tail.length).replace(/[.-]+$/, "") + tail;
}

/** Whether a safety backup's files are in a storage, and have been read back from there. */
export function isStored(backup: Backup): boolean {
  const { state, destination = ON_VOLUME } = backup.status ?? {};
  if (destination.startsWith(ON_VOLUME) || state === "Failed") return false;
  return state === "Succeeded" || readProgress(backup)?.notes.storedBytes !== undefined;
}

/** The safety backup that undoes a database's last restore: that of the member which held the most. */
export function undoingBackup(database: KubeObject, backups: readonly Backup[]): Backup {
  const { name, uid } = database.metadata;
  const restoredAt = msOf(originsOf(database).find((origin) => causeOf(origin) === "restore")?.startedAt);
  const own = backups.flatMap((backup) => {
    const safety = safetyOf(backup);
    // A database that was made anew during its last restore has another uid than the data that this replaced.
    const isOwn =
      safety &&
      (safety.point.database.uid === uid || (restoredAt > 0 && msOf(safety.point.consistentAt) === restoredAt));
    return isOwn && !backup.metadata.deletionTimestamp
      ? [{ backup, ...safety, size: GtidSet.parse(safety.point.position).size }]
      : [];
  });
  // A member may have held data of an earlier timeline, whose GTID count cannot be compared with member 0's.
  const isLive = ({ owner, point }: Safety): number =>
    Number(point.timeline === own.find((one) => one.owner === owner && one.member === 0)?.point.timeline);
  const [newest] = own.toSorted(
    (a, b) =>
      msOf(b.point.consistentAt) - msOf(a.point.consistentAt) ||
      isLive(b) - isLive(a) ||
      // What a replica holds beyond its primary was never the database's.
      (a.instance ? a.member - b.member : 0) ||
      b.size - a.size ||
      a.member - b.member,
  );

  if (newest && msOf(newest.point.consistentAt) >= restoredAt) return newest.backup;
  const timeOf = (backup: Backup): number => msOf(safetyOf(backup)?.point.consistentAt);
  const [inherited] = backups
    .filter(safetyOf)
    .sort((a, b) => timeOf(b) - timeOf(a) || (a.metadata.name < b.metadata.name ? -1 : 1));
  const why = restoredAt
    ? `The last restore of ${name}, at ${formatTime(new Date(restoredAt))}, has no safety backup: the database had no data of its own then, or the safety backup has expired or was deleted.`
    : `${name} has not been restored${inherited ? ` since it was created. To go back to a safety backup from before, name it as the backup: ${inherited.metadata.name} is the newest` : ""}.`;
  const earlier =
    newest && `${newest.backup.metadata.name}, of ${formatTime(new Date(newest.point.consistentAt))}, is the newest`;
  const mend = earlier ? ` To go back to an earlier safety backup, name it as the backup: ${earlier}.` : "";
  throw new Refusal("NothingToUndo", why + mend);
}

/** A restore that is under way has no safety backup yet, so an undo would take that of the one before. */
export async function refuseUndoMidway(kube: KubeClient, database: Database): Promise<void> {
  const restores = await listRestores(kube, refOf(database));
  const running = restores.find((restore) => !hasEnded(restore) && readProgress(restore)?.step !== AWAIT_SAFETY);
  if (!running) return;
  const mend = "Delete it, which cancels it unless it has stopped the database, or let it end. Then undo, if need be.";
  throw new Refusal("RestoreUnderWay", `${running.kind} ${running.metadata.name} has not ended. ${mend}`);
}

export function noSafetyReplay(name: string): Refusal {
  const mend = "Restore it as it is, or use another backup.";
  return new Refusal("InvalidTarget", `${name} is a safety backup, which is never rolled forward. ${mend}`);
}
