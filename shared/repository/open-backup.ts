import { refusePlainBackup } from "../crypto/plain-data.ts";
import type { ObjectStore } from "../storage/object-store.ts";
import { readInventory } from "./inventory.ts";
import { borrow, lend } from "./lent-bytes.ts";
import { findManifest, manifestDamaged, manifestKey, manifestMissing, openPacks } from "./manifest.ts";
import { isIncremental, type Manifest, packsOf, sizesOfParts } from "./manifest-schema.ts";
import { findSnapshotFacts, openSnapshot } from "./open-snapshot.ts";
import { checkPacksPresent } from "./packs/check-packs.ts";
import { PackReader } from "./packs/pack-reader.ts";
import { checkPages, readPages } from "./pages/read-pages.ts";
import { readParts, type TransferOptions } from "./parts.ts";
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
  const inventory = await readInventory(store, folder, manifest);
  await checkPartsPresent(store, folder, manifest);
  const { packs, index } = await openPacks(store, folder, manifest);
  const paged = index && { reader: new PackReader(store, folder), packs, index };
  const sizes = sizesOfParts(manifest);
  const backup = {
    facts: manifest,
    layout: "refloat",
    inventory,
    objects: packs.reduce((sum, { count }) => sum + count, 0),
    ...sizes,
    paged: manifest.irregular ? undefined : paged,
  } as const;
  if (!isIncremental(manifest)) return { ...backup, read: (options) => readParts(store, folder, manifest, options) };
  if (!paged) throw manifestDamaged(store.url(manifestKey(folder)), "its field index is missing");
  return {
    ...backup,
    isIncremental: true,
    check: (options) => checkPages(paged, sizes.rawBytes, options),
    read: (options = {}) => lend(readPages(paged, sizes.rawBytes, options)),
  };
}

/** The quick check, which takes no key. A full backup restores without its index, so that is not asked for. */
export async function checkPartsPresent(store: ObjectStore, folder: string, manifest: Manifest): Promise<void> {
  await checkPacksPresent(store, folder, packsOf(manifest, { withIndex: isIncremental(manifest) }));
}

/** All that a restore does to a backup, with the bytes thrown away. Returns how many it unpacks to. */
export async function readThrough(backup: StoredBackup, options: TransferOptions = {}): Promise<number> {
  let rawBytes = 0;
  const onProgress = (done: number): void => {
    rawBytes = done;
    options.onProgress?.(done);
  };
  if (backup.check) await backup.check({ ...options, onProgress });
  else for await (const _ of borrow(backup.read({ ...options, onProgress })));
  return rawBytes;
}
