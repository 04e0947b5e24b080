import { LRUCache } from "lru-cache";
import { Refusal } from "../../errors.ts";
import type { ForeignBackup } from "../../recovery/retention/inventory.ts";
import { isNamedFor } from "../../repository/backup-folder.ts";
import { isUnreadableRecord } from "../../repository/checked-record.ts";
import { findManifest } from "../../repository/manifest.ts";
import type { BackupPoint, DatabaseIdentity } from "../../repository/manifest-schema.ts";
import { findPerconaBackup } from "../../repository/percona/percona-backup.ts";
import { mapAll } from "../../storage/map-in-order.ts";
import type { ObjectStore } from "../../storage/object-store.ts";

/** Backups' points by their URL. A manifest never changes, and may be large, so it is worth reading only once. */
export type PointCache = LRUCache<string, BackupPoint>;

const READS_AT_ONCE = 8;
const MOST_CACHED = 50_000;

export function pointCache(): PointCache {
  return new LRUCache({ max: MOST_CACHED });
}

/** The whole backups in a storage, but for those that `isKnown` by their URL. */
export async function readForeignBackups(
  store: ObjectStore,
  database: DatabaseIdentity,
  isKnown: (url: string) => boolean,
  cache: PointCache,
): Promise<ForeignBackup[]> {
  const read = async (folder: string): Promise<ForeignBackup[]> => {
    const name = store.url(folder);
    try {
      const found =
        cache.get(name) ?? (await findManifest(store, folder)) ?? (await findPerconas(store, folder, database));
      if (!found || "safety" in found) return [];
      const { timeline, position, consistentAt } = found;
      const point = { database: found.database, timeline, position, consistentAt };
      cache.set(name, point);
      return [{ name, point }];
    } catch (error) {
      if (isUnreadableRecord(error) && !isNamedFor(folder, database.name)) return [];
      throw error;
    }
  };
  const folders = (await store.folders("")).filter((folder) => !isKnown(store.url(folder)));
  return (await mapAll(folders, { limit: READS_AT_ONCE }, read)).flat();
}

/** The point of a backup by Percona's operator, if Refloat can restore it. It may need Refloat's archive too. */
async function findPerconas(
  store: ObjectStore,
  folder: string,
  { name }: DatabaseIdentity,
): Promise<BackupPoint | undefined> {
  if (!isNamedFor(folder, name)) return undefined;
  try {
    return (await findPerconaBackup(store, folder))?.facts;
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}
