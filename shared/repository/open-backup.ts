import { refusePlainBackup } from "../crypto/plain-data.ts";
import type { ObjectStore } from "../storage/object-store.ts";
import { readInventory } from "./inventory.ts";
import { borrow } from "./lent-bytes.ts";
import { findManifest, manifestMissing } from "./manifest.ts";
import { sizesOfParts } from "./manifest-schema.ts";
import { findSnapshotFacts, openSnapshot } from "./open-snapshot.ts";
import { checkPartsPresent, readParts, type TransferOptions } from "./parts.ts";
import { findPerconaBackup } from "./percona/percona-backup.ts";
import type { BackupFacts, StoredBackup } from "./stored-backup.ts";

/**
 * Makes every check that needs no download: the key is at hand, and each object is there.
 * `admit` may refuse the backup first, so that nobody mends a backup that is of no use anyway.
 */
export async function openBackup(
  store: ObjectStore,
  folder: string,
  admit?: (facts: BackupFacts) => void,
): Promise<StoredBackup> {
  const manifest = await findManifest(store, folder);
  const snapshot = manifest ? undefined : await findSnapshotFacts(store, folder);
  if (snapshot) {
    admit?.(snapshot);
    return openSnapshot(store, folder, snapshot);
  }
  if (!manifest) {
    const theirs = await findPerconaBackup(store, folder);
    if (!theirs) throw manifestMissing(store, folder);
    refusePlainBackup(store, folder);
    admit?.(theirs.facts);
    return theirs;
  }
  admit?.(manifest);
  const { parts } = manifest;
  const inventory = await readInventory(store, folder, manifest);
  await checkPartsPresent(store, folder, parts);
  return {
    facts: manifest,
    layout: "refloat",
    inventory,
    objects: parts.length,
    ...sizesOfParts(manifest),
    read: (options) => readParts(store, folder, manifest, options),
  };
}

/** All that a restore does to a backup, with the bytes thrown away. Returns how many it unpacks to. */
export async function readThrough(backup: StoredBackup, options: TransferOptions = {}): Promise<number> {
  let rawBytes = 0;
  const onProgress = (done: number): void => {
    rawBytes = done;
    options.onProgress?.(done);
  };
  for await (const _ of borrow(backup.read({ ...options, onProgress })));
  return rawBytes;
}
