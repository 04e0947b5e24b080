import { isNamedFor } from "../../../shared/repository/backup-folder.ts";
import { isUnreadableRecord } from "../../../shared/repository/checked-record.ts";
import { deleteObjects, firstKeys, MOST_DELETES } from "../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { findUsers, markRetired, sweepRetired } from "../../../shared/repository/deletion/retire.ts";
import { findManifest, manifestKey } from "../../../shared/repository/manifest.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { databaseNamedBy } from "../../../shared/resources/operations/operation-kinds.ts";
import { readProgress } from "../../../shared/resources/operations/progress.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { markerOf, ownerOf } from "./destination.ts";

export type Erasure =
  | { state: "gone" | "partly" | "releasing" }
  | { state: "spared"; why: string }
  /** Its parts stay for the backup in that folder. */
  | { state: "shared"; user: string };

/** What Percona's operator stores beside a backup's folder. */
const SIDE_FOLDER = ".sst_info/";
const SIDE_OBJECTS = [".md5", ".sst_info.md5", ".pitr-not-ready"];

/** Percona's backups have no manifest, and count as complete as long as they have one of these files. */
const END_RECORDS = ["xtrabackup_checkpoints", "mariadb_backup_checkpoints"];

/** Deletes the manifest and then some of the other objects, unless the folder is another backup's, or others need its parts. */
export async function eraseSome(store: ObjectStore, folder: string, backup: Backup): Promise<Erasure> {
  const { uid } = backup.metadata;
  const proof = DeletionProof.requested(backup);
  const erase = (keys: string[]): Promise<void> => deleteObjects(store, keys, proof);
  // Keys are listed before the owner is read, so a backup that takes the folder meanwhile is seen or has no key listed.
  const keys = await firstKeys(store, [`${folder}/`, folder + SIDE_FOLDER]);
  const writer = await ownerOf(store, folder);
  const owner = await manifestOwner(store, folder, backup);
  if ((owner ?? writer ?? uid) !== uid)
    return { state: "spared", why: `it was written for another object, whose uid is ${owner ?? writer}.` };
  const database = databaseNamedBy(backup)?.name ?? "";
  if (!isNamedFor(folder, database) && readProgress(backup)?.notes.folder !== folder)
    return { state: "spared", why: "it is not named as this cluster's backups are." };

  if (owner) await erase([manifestKey(folder)]);
  else
    await erase(
      await firstKeys(
        store,
        END_RECORDS.map((name) => `${folder}/${name}`),
      ),
    );
  const user = keys.length > 0 ? (await findUsers(store, database, [folder])).get(folder) : undefined;
  if (user) await markRetired(store, folder);
  else await erase(keys);
  // It may have been the last to need what earlier backups have left.
  if ((!user && keys.length === MOST_DELETES) || !(await sweepRetired(store, database))) return { state: "partly" };
  await store.abortUploads(`${folder}/`);
  await erase([...SIDE_OBJECTS.map((ending) => folder + ending), ...(writer === uid ? [markerOf(folder)] : [])]);
  return user ? { state: "shared", user } : { state: "gone" };
}

async function manifestOwner(store: ObjectStore, folder: string, backup: Backup): Promise<string | undefined> {
  try {
    return (await findManifest(store, folder))?.owner;
  } catch (error) {
    // The backup's notes show that it wrote this manifest, even if the manifest is unreadable now.
    const wroteIt = backup.status?.state === "Succeeded" && readProgress(backup)?.notes.folder === folder;
    if (isUnreadableRecord(error) && wroteIt) return backup.metadata.uid;
    throw error;
  }
}
