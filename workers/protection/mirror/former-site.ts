import { isGood, isStoredAt } from "../../../shared/database/operations/backups.ts";
import { folderIn } from "../../../shared/database/operations/incrementals.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import type { Spare } from "../../../shared/storage/object-store.ts";
import { storageUrl } from "../../../shared/storage/storage-from-spec.ts";

/**
 * Whether a mirror may be where a good backup was stored before a move. Only that backup's object knows of its holds.
 * An endpoint has many spellings, so it rules out only the database's present buckets, which the task tells from the mirror.
 */
export function isFormerSite({ storage }: Spare, buckets: readonly Spare[], backups: readonly Backup[]): boolean {
  return backups.filter(isGood).some((backup) => {
    const folder = backup.status?.destination?.split("/").findLast(Boolean);
    return isStoredAt(backup, storageUrl(storage, folder)) && !buckets.some((own) => folderIn(own.storage, backup));
  });
}
