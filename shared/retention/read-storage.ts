import { LRUCache } from "lru-cache";
import type { Catalog, Timeline } from "../archive/catalog.ts";
import { findManifest } from "../archive/manifest.ts";
import type { DatabaseIdentity } from "../archive/manifest-schema.ts";
import type { BackupPoint } from "../archive/plan-restore.ts";
import { listSegments } from "../archive/segment.ts";
import { readFork, readHead, TIMELINES_FOLDER } from "../archive/timeline.ts";
import { Refusal } from "../errors.ts";
import { findPerconaBackup } from "../percona/percona-backup.ts";
import { mapAll } from "../storage/map-in-order.ts";
import type { ObjectStore } from "../storage/object-store.ts";
import { timelinesOf } from "./history.ts";
import type { Stranger } from "./holdings.ts";

/** Backups' points by their URL. A manifest never changes, and may be large, so it is worth reading only once. */
export type PointCache = LRUCache<string, BackupPoint>;

const READS_AT_ONCE = 8;
const MOST_CACHED = 50_000;
const UNREADABLE_RECORD = ["ArchiveDamaged", "NewerFormat", "ManifestDamaged", "ManifestTooNew"];

export function pointCache(): PointCache {
  return new LRUCache({ max: MOST_CACHED });
}

/**
 * Every timeline in the storage, with the segments of this database's. `backedUp` are those that its backups are on.
 * A damaged record throws if it may bear on this database, and is passed over if it is another's.
 */
export async function readTimelines(
  store: ObjectStore,
  database: DatabaseIdentity,
  backedUp: readonly string[],
): Promise<Catalog> {
  const damage = new Map<string, Refusal>();
  const read = async (id: string): Promise<[string, Timeline]> => {
    const note = (error: unknown): undefined => {
      if (!isUnreadableRecord(error)) throw error;
      damage.set(id, error);
    };
    const [head, fork] = await Promise.all([readHead(store, id).catch(note), readFork(store, id).catch(note)]);
    return [id, { id, head, fork, segments: [] }];
  };
  const catalog = new Map(await mapAll(await store.folders(`${TIMELINES_FOLDER}/`), { limit: READS_AT_ONCE }, read));
  const own = timelinesOf(catalog, database);
  const related = new Set([...backedUp, ...own.map(({ id }) => id)]);
  for (const id of related) {
    if (damage.has(id)) throw damage.get(id);
    const parent = catalog.get(id)?.fork?.parent;
    if (parent) related.add(parent);
  }
  for (const timeline of own) timeline.segments = await listSegments(store, timeline.id);
  return catalog;
}

/** The whole backups in a storage, but for those that `isKnown` by their URL. */
export async function readStrangers(
  store: ObjectStore,
  database: DatabaseIdentity,
  isKnown: (url: string) => boolean,
  cache: PointCache,
): Promise<Stranger[]> {
  const read = async (folder: string): Promise<Stranger[]> => {
    const name = store.url(folder);
    try {
      const found =
        cache.get(name) ?? (await findManifest(store, folder)) ?? (await findPerconas(store, folder, database));
      if (!found || ("engine" in found && found.engine === "postgres")) return [];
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

/** One that Percona's operator took rolls forward into Refloat's archive too, if Refloat can restore it at all. */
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

/** Whether a folder is named as that cluster's backups are. Those of `db-10` are not named for `db`. */
export function isNamedFor(folder: string, cluster: string): boolean {
  const dated = /^-\d{4}-\d{2}-\d{2}-\d{2}:\d{2}:\d{2}(-[0-9a-f]{8})?-full$/;
  return folder.startsWith(cluster) && dated.test(folder.slice(cluster.length));
}

export function isUnreadableRecord(error: unknown): error is Refusal {
  return error instanceof Refusal && UNREADABLE_RECORD.includes(error.reason);
}
