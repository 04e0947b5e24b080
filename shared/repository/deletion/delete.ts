import { rm } from "node:fs/promises";
import type { Kind, KubeClient, KubeObject } from "../../kube/kube-client.ts";
import type { ObjectStore } from "../../storage/object-store.ts";
import { isLocked } from "../../storage/versions.ts";
import { findManifest, manifestKey } from "../manifest.ts";
import { DeletionProof } from "./proof.ts";

/* Whatever deletes stored data or a database's files does so here. Scratch files and markers are neither. */

/** Keeps a worker's run short, however large the backup is. */
export const MOST_DELETES = 500;

export async function firstKeys(store: ObjectStore, prefixes: string[], most = MOST_DELETES): Promise<string[]> {
  const keys: string[] = [];
  for (const prefix of prefixes) {
    for await (const { key } of store.list(prefix)) if (keys.push(key) === most) return keys;
  }
  return keys;
}

export function deleteObjects(store: ObjectStore, keys: readonly string[], _proof: DeletionProof): Promise<void> {
  return store.delete(keys);
}

export function deleteFiles(path: string, _proof: DeletionProof): Promise<void> {
  return rm(path, { recursive: true, force: true });
}

/** Deletes an object that takes data with it, such as a claim or a backup, unless it changed since it was judged. */
export function deleteHolder(
  kube: KubeClient,
  kind: Kind,
  { metadata }: KubeObject,
  _proof: DeletionProof,
): Promise<void> {
  return kube.delete(kind, metadata, {
    preconditions: { uid: metadata.uid, resourceVersion: metadata.resourceVersion },
  });
}

/**
 * Deletes a copy that has not succeeded. The manifest goes first, so that half of one never passes for a whole one.
 * What Azure holds immutable stays.
 */
export async function discardBackup(
  store: ObjectStore,
  folder: string,
  proof: DeletionProof,
  isKept?: (name: string) => boolean,
): Promise<void> {
  try {
    await deleteObjects(store, [manifestKey(folder)], proof);
    const keys: string[] = [];
    for await (const { key } of (store.current ?? store).list(`${folder}/`)) {
      if (!isKept?.(key.slice(folder.length + 1))) keys.push(key);
      if (keys.length === MOST_DELETES) await deleteObjects(store, keys.splice(0), proof);
    }
    await deleteObjects(store, keys, proof);
  } catch (error) {
    unlessLocked(error);
  }
  await store.abortUploads(`${folder}/`);
}

/** Deletes what a killed attempt left in a folder, but for what `isKept`. One with a manifest is a backup, and stays. */
export async function discardUnfinished(
  store: ObjectStore,
  folder: string,
  isKept?: (name: string) => boolean,
): Promise<void> {
  await discardBackup(
    store,
    folder,
    DeletionProof.worthless((await findManifest(store, folder)) !== undefined),
    isKept,
  );
}

/** Deletes an object that only holds a name or a place, and no data. One that is immutable stays. */
export function deleteMarker(store: ObjectStore, key: string): Promise<void> {
  return store.delete([key]).catch(unlessLocked);
}

function unlessLocked(error: unknown): void {
  if (!isLocked(error)) throw error;
}
