import { mapInOrder } from "../../storage/map-in-order.ts";
import type { ObjectStore } from "../../storage/object-store.ts";
import { isBackupFolder, isNamedFor } from "../backup-folder.ts";
import { sharedFolders } from "../backup-objects.ts";
import { isUnreadableRecord } from "../checked-record.ts";
import { findManifest, manifestKey } from "../manifest.ts";
import { TIMELINES_FOLDER } from "../timeline.ts";
import { deleteMarker, deleteObjects, firstKeys, MOST_DELETES } from "./delete.ts";
import { DeletionProof } from "./proof.ts";

/* A backup ends when its manifest goes. Its parts stay for as long as another backup's manifest lists them. */

/** Holds an empty marker for each folder that has outlived its backup. */
export const RETIRED_FOLDER = "retired";
/** In a mirror, holds a marker for each folder that a copy is writing to. */
export const MIRRORING_FOLDER = "mirroring";
const READS_AT_ONCE = 8;

/** Ends a backup. Its manifest goes now, and its other objects in a sweep, once no other backup needs them. */
export async function retireBackup(store: ObjectStore, folder: string, proof: DeletionProof): Promise<void> {
  await markRetired(store, folder);
  await deleteObjects(store, [manifestKey(folder)], proof);
}

/** Lets a sweep take a folder that has no manifest, and holds only what other backups share. */
export function markRetired(store: ObjectStore, folder: string): Promise<void> {
  return store.put(`${RETIRED_FOLDER}/${folder}`, Buffer.alloc(0));
}

/** Deletes some of what a database's retired backups have left and no backup needs. False while more is to do. */
export async function sweepRetired(store: ObjectStore, database: string): Promise<boolean> {
  const retired: string[] = [];
  for await (const { key } of store.list(`${RETIRED_FOLDER}/${database}-`))
    retired.push(key.slice(RETIRED_FOLDER.length + 1));
  const own = retired.filter((folder) => isNamedFor(folder, database));
  const users = await findUsers(store, database, own);
  let left = MOST_DELETES;
  for (const folder of own.filter((one) => !users.has(one))) {
    // Keys are listed before the manifest is looked for, so a backup that takes the folder meanwhile is left alone.
    const keys = await firstKeys(store, [`${folder}/`], left);
    if ((await firstKeys(store, [manifestKey(folder)])).length > 0) continue;
    await deleteObjects(store, keys, DeletionProof.unshared(users.get(folder)));
    left -= keys.length;
    if (left === 0) return false;
    await deleteMarker(store, `${RETIRED_FOLDER}/${folder}`);
  }
  return true;
}

/**
 * For each of these folders whose parts are needed, one backup that needs them. It is read from the manifests, since a
 * backup may outlive its object. A later backup whose manifest cannot be read counts as needing all.
 */
export async function findUsers(
  store: ObjectStore,
  database: string,
  folders: readonly string[],
): Promise<Map<string, string>> {
  const users = new Map<string, string>();
  const read = new Set<string>();
  const needsOf = async (folder: string): Promise<{ folder: string; needs?: readonly string[] }> => {
    try {
      const manifest = await findManifest(store, folder);
      return { folder, needs: manifest && sharedFolders(manifest) };
    } catch (error) {
      if (!isUnreadableRecord(error)) throw error;
      return { folder, needs: isNamedFor(folder, database) ? folders.filter((one) => one < folder) : [] };
    }
  };
  // A backup hands its needs on to the next before it goes. One that did so during a pass shows in the pass after it.
  for (let passes = 0, isNew = true; users.size < folders.length && (isNew || passes < 2); passes++) {
    const unread = (await store.folders("")).filter((folder) => mayShare(folder, database) && !read.has(folder));
    isNew = false;
    for await (const { folder, needs } of mapInOrder(unread.sort(), { limit: READS_AT_ONCE }, needsOf)) {
      if (!needs) continue;
      read.add(folder);
      isNew = true;
      for (const needed of needs) if (folders.includes(needed) && !users.has(needed)) users.set(needed, folder);
      if (users.size === folders.length) break;
    }
  }
  return users;
}

/** A folder of no backup's name may be one that somebody has renamed or copied. */
function mayShare(folder: string, database: string): boolean {
  if (isBackupFolder(folder)) return isNamedFor(folder, database) && !folder.endsWith("-full");
  return folder !== RETIRED_FOLDER && folder !== TIMELINES_FOLDER && !folder.endsWith(".sst_info");
}
