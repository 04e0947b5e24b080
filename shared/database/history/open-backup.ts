import { Refusal } from "../../errors.ts";
import { isForbidden, type KubeClient, type ObjectName } from "../../kube/kube-client.ts";
import { secretReader } from "../../kube/secrets.ts";
import { type Inventory, readInventory } from "../../repository/inventory.ts";
import { findManifest, manifestMissing } from "../../repository/manifest.ts";
import { type Manifest, sizesOfParts } from "../../repository/manifest-schema.ts";
import { checkPartsPresent } from "../../repository/open-backup.ts";
import { findSnapshotFacts, piecesOf, sizesOfPieces } from "../../repository/open-snapshot.ts";
import { findPerconaBackup } from "../../repository/percona/percona-backup.ts";
import { claimKind } from "../../resources/core.ts";
import type { Backup } from "../../resources/operations/backup.ts";
import type { ObjectStore } from "../../storage/object-store.ts";
import { withStore } from "../../storage/open-store.ts";
import type { Database } from "../database.ts";
import { readingKeys } from "../encryption/encryption.ts";
import { locateBackup } from "../operations/locate.ts";
import { isSafetyBackup, isStored } from "../operations/safety-backups.ts";
import { isOnClaim } from "../retention/object-facts.ts";
import type { Fallback } from "./load-history.ts";

/** Opens a backup's storage with the keys that may read it. */
export async function withStoredBackup<T>(
  kube: KubeClient,
  database: Database,
  backup: Backup,
  use: (store: ObjectStore, folder: string) => Promise<T>,
  fallback?: Fallback,
): Promise<T> {
  const { storage, folder } = locateBackup(backup.status ?? {}, database, `${backup.metadata.name}'s status`);
  const keys = await readingKeys(kube, [backup, database]);
  const readSecret = secretReader(kube, database.metadata.namespace);
  const options = { impatient: true, sites: fallback?.log };
  return withStore({ ...storage, ...keys, ...fallback?.sites }, readSecret, options, (store) => use(store, folder));
}

/** Checks only that a backup's claim exists, since only a task can mount it. */
export async function requireClaim(kube: KubeClient, id: ObjectName): Promise<void> {
  const claim = await kube.get(claimKind, id);
  if (claim && !claim.metadata.deletionTimestamp) return;
  throw new Refusal("ManifestMissing", `The backup's PersistentVolumeClaim ${id.name} has been deleted.`);
}

/** Unknown for a backup that only a task can open. */
export interface Sizes {
  storedBytes?: number;
  rawBytes?: number;
}

interface Recorded extends Sizes {
  /** Of the server that was backed up. */
  version?: string;
}

/** What a backup holds. Throws a Refusal if its manifest or a part is missing. */
export async function readStored(
  kube: KubeClient,
  database: Database,
  backup: Backup,
  fallback?: Fallback,
): Promise<Recorded & { inventory?: Inventory; locked?: string }> {
  return readRecord(kube, database, backup, fallback, async (store, folder, manifest) => {
    await checkPartsPresent(store, folder, manifest);
    return readInventory(store, folder, manifest).then(
      (inventory) => ({ inventory }),
      // Whoever plans may have no right to the key, which the restore's task has.
      (error) =>
        error instanceof Refusal && error.reason === "EncryptionKeyNotFound" ? { locked: error.message } : {},
    );
  });
}

export function readSizes(kube: KubeClient, database: Database, backup: Backup, fallback?: Fallback): Promise<Sizes> {
  return readRecord(kube, database, backup, fallback, async () => ({}));
}

async function readRecord<More extends object>(
  kube: KubeClient,
  database: Database,
  backup: Backup,
  fallback: Fallback | undefined,
  readMore: (store: ObjectStore, folder: string, manifest: Manifest) => Promise<More>,
): Promise<Recorded | (Recorded & More)> {
  if (isSafetyBackup(backup) && !isStored(backup)) return {};
  if (isOnClaim(backup)) {
    const name = backup.status?.destination?.split("/")[1] ?? "";
    await requireClaim(kube, { namespace: database.metadata.namespace, name }).catch((error) => {
      // Whoever plans need not have the right to see claims.
      if (!isForbidden(error)) throw error;
    });
    return {};
  }
  const read = async (store: ObjectStore, folder: string): Promise<Recorded | (Recorded & More)> => {
    const manifest = await findManifest(store, folder);
    if (manifest)
      return { ...sizesOfParts(manifest), version: manifest.version, ...(await readMore(store, folder, manifest)) };
    const snapshot = await findSnapshotFacts(store, folder);
    if (snapshot) {
      const pieces = await piecesOf(store, folder, snapshot);
      for (const piece of pieces) await readMore(store, piece.folder, piece.manifest);
      return { ...sizesOfPieces(pieces), version: snapshot.version };
    }
    const theirs = await findPerconaBackup(store, folder);
    if (!theirs) throw manifestMissing(store, folder);
    return { storedBytes: theirs.storedBytes, rawBytes: theirs.rawBytes };
  };
  return withStoredBackup(kube, database, backup, read, fallback);
}
