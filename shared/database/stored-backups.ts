import type { Refusal } from "../errors.ts";
import { isUnreadableRecord } from "../repository/checked-record.ts";
import { findManifest, manifestKey } from "../repository/manifest.ts";
import type { DatabaseIdentity, Manifest } from "../repository/manifest-schema.ts";
import { mapAll } from "../storage/map-in-order.ts";
import type { ObjectStore, StoredObject } from "../storage/object-store.ts";

export interface ListedBackup {
  folder: string;
  manifest: Manifest;
}

/** One store's manifests by folder, with the size and time that each was listed with. Another database's is left out. */
export type ManifestCache = Map<string, { stamp: string; manifest?: Manifest }>;

const READS_AT_ONCE = 8;

/**
 * One database's backups and safety backups, from storage alone and oldest first. It takes a request for each folder
 * of that name, and downloads only new manifests. One that cannot be read is left out, and given to `onUnreadable`.
 */
export async function listStoredBackups(
  store: ObjectStore,
  { namespace, name }: Pick<DatabaseIdentity, "namespace" | "name">,
  cache: ManifestCache = new Map(),
  onUnreadable?: (folder: string, fault: Refusal) => void,
): Promise<ListedBackup[]> {
  const folders = (await store.folders("")).filter((folder) => isFolderOf(folder, name));
  const present = new Set(folders);
  for (const folder of cache.keys()) if (!present.has(folder)) cache.delete(folder);
  const found = await mapAll(folders, { limit: READS_AT_ONCE }, async (folder): Promise<ListedBackup[]> => {
    // A folder outlives its manifest while other backups share its parts.
    const listed = await findObject(store, manifestKey(folder));
    if (!listed) return [];
    const stamp = `${listed.size}/${listed.modifiedAt}`;
    try {
      if (cache.get(folder)?.stamp !== stamp) {
        const read = await findManifest(store, folder);
        if (!read) return [];
        const isOwn = read.database.namespace === namespace && read.database.name === name;
        cache.set(folder, { stamp, manifest: isOwn ? read : undefined });
      }
    } catch (error) {
      if (!isUnreadableRecord(error)) throw error;
      onUnreadable?.(folder, error);
      return [];
    }
    const manifest = cache.get(folder)?.manifest;
    return manifest ? [{ folder, manifest }] : [];
  });
  return found.flat().sort((a, b) => Date.parse(a.manifest.consistentAt) - Date.parse(b.manifest.consistentAt));
}

/** Whether a folder's name is the database's and a date. Those of `db-10` are not of `db`. */
export function isFolderOf(folder: string, database: string): boolean {
  return folder.startsWith(database) && /^-\d{4}-\d{2}-\d{2}-\d{2}:/.test(folder.slice(database.length));
}

export async function findObject(store: ObjectStore, key: string): Promise<StoredObject | undefined> {
  for await (const object of store.list(key)) if (object.key === key) return object;
  return undefined;
}
