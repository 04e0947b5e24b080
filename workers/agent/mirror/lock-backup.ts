import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { ListedBackup } from "../../../shared/database/stored-backups.ts";
import { Refusal } from "../../../shared/errors.ts";
import { type BackupObject, objectsOf } from "../../../shared/repository/backup-objects.ts";
import { isUnreadableRecord } from "../../../shared/repository/checked-record.ts";
import { findManifest, manifestKey } from "../../../shared/repository/manifest.ts";
import { mapInOrder } from "../../../shared/storage/map-in-order.ts";
import { ObjectMissing } from "../../../shared/storage/object-store.ts";
import { VERSIONS_REFUSED, type Version } from "../../../shared/storage/versions.ts";
import { atVersion } from "../../../shared/storage/with-versions.ts";
import { LOCKS_AT_ONCE, type Locking } from "./locking.ts";

/** A backup, with the version of its manifest that Refloat wrote. */
export interface GenuineBackup extends ListedBackup {
  version: Version;
}

const LISTINGS_KEPT = 100;
/** A lock that would end sooner may not have been set. */
const READ_BACK_MS = 60_000;

/** Undefined for a backup that was deleted while no lock held it. Half of such a one may have expired already. */
export async function findGenuine(
  { store, versions }: Locking,
  backup: ListedBackup,
): Promise<GenuineBackup | undefined> {
  const key = manifestKey(backup.folder);
  const all = await versions.of(key);
  for (const version of all) {
    try {
      if (all.length > 1 && !(await findManifest(atVersion(store, key, version.id), backup.folder))) continue;
      const isDeleted = !all.some(({ isCurrent }) => isCurrent);
      if (isDeleted && (await versions.lockOf(key, version.id)).until <= Date.now()) return undefined;
      return { ...backup, version };
    } catch (error) {
      if (!isUnreadableRecord(error) && !(error instanceof ObjectMissing)) throw error;
    }
  }
  return undefined;
}

/**
 * Locks all that a backup needs, and then its manifest, whose lock therefore stands for the whole.
 * Throws ObjectMissing if no version of some object is the genuine one.
 */
export async function lockBackup(
  locking: Locking,
  backup: GenuineBackup,
  until: number,
  signal: AbortSignal,
): Promise<void> {
  const { store, versions } = locking;
  const { folder, manifest, version } = backup;
  const key = manifestKey(folder);
  const versionsOf = numberedListings(locking);
  const locked = mapInOrder(
    objectsOf(store, folder, manifest),
    { limit: LOCKS_AT_ONCE, signal },
    async (object, stop) => {
      const genuine = await chooseVersion(locking, object, await versionsOf(object.key), version.modifiedAt, stop);
      await locking.lock(object.key, genuine, until, stop);
    },
  );
  for await (const _ of locked);
  await locking.lock(key, version, until, signal);
  // Retention would not wait for a lock that it cannot see.
  if (until > Date.now() + READ_BACK_MS && (await versions.lockOf(key, version.id)).until < until)
    throw new Refusal(
      VERSIONS_REFUSED,
      `${store.url(key)} shows no lock, although one was set. Allow the storage's credentials s3:GetObjectRetention.`,
    );
}

/** An attempt that failed may have left an earlier version, and anyone with the key may have added a later one. */
async function chooseVersion(
  { store }: Locking,
  { key, size, sha256 }: BackupObject,
  all: Version[],
  finishedAt: number,
  signal: AbortSignal,
): Promise<Version> {
  const fitting = all.filter((version) => version.size === size);
  const [only, another] = fitting.filter(({ modifiedAt }) => modifiedAt <= finishedAt);
  if (only && !another) return only;
  for (const version of fitting) {
    const bytes = await store.get(key, { version: version.id, signal });
    if (createHash("sha256").update(bytes).digest("hex") === sha256) return version;
  }
  throw new ObjectMissing(store.url(key));
}

/** Lists a hundred numbered objects in one request, and keeps only the latest listings. */
function numberedListings({ versions }: Locking): (key: string) => Promise<Version[]> {
  const listings = new LRUCache<string, Promise<Map<string, Version[]>>>({ max: LISTINGS_KEPT });
  const list = async (prefix: string): Promise<Map<string, Version[]>> => {
    const found = new Map<string, Version[]>();
    for await (const object of versions.list(prefix)) found.set(object.key, object.versions);
    return found;
  };
  return async (key) => {
    const prefix = key.replace(/(-\d{4,})\d\d(\.[^/]*)?$/, "$1");
    const listing = listings.get(prefix) ?? list(prefix);
    listings.set(prefix, listing);
    return (await listing).get(key) ?? [];
  };
}
