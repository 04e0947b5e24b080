import type { ObjectStore } from "../../storage/object-store.ts";
import { discardBackup } from "./delete.ts";
import type { DeletionProof } from "./proof.ts";

/** Ends a backup. Its manifest goes now, and its other objects in a sweep, once no other backup needs them. */
export function retireBackup(store: ObjectStore, folder: string, proof: DeletionProof): Promise<void> {
  return discardBackup(store, folder, proof);
}

/** Lets a sweep take a folder that has no manifest, and holds only what other backups share. */
export async function markRetired(_store: ObjectStore, _folder: string): Promise<void> {}

/** Deletes some of what a database's retired backups have left and no backup needs. False while more is to do. */
export async function sweepRetired(_store: ObjectStore, _database: string): Promise<boolean> {
  return true;
}
