import { Refusal } from "../../errors.ts";
import type { KubeClient } from "../../kube/kube-client.ts";
import { secretReader } from "../../kube/secrets.ts";
import type { RetentionInventory } from "../../recovery/retention/inventory.ts";
import type { SegmentRange } from "../../recovery/retention/judge-binlogs.ts";
import { manifestKey } from "../../repository/manifest.ts";
import type { Segment } from "../../repository/segment.ts";
import { timelineFolder } from "../../repository/timeline.ts";
import type { Backup } from "../../resources/operations/backup.ts";
import { mapAll } from "../../storage/map-in-order.ts";
import type { ObjectStore, Storage } from "../../storage/object-store.ts";
import { withStore } from "../../storage/open-store.ts";
import type { Database } from "../database.ts";
import { locateBackup } from "../operations/locate.ts";
import { isOnClaim } from "./object-facts.ts";

const READS_AT_ONCE = 8;

/** The backups that are locked, and until when. A storage that cannot be read is passed over: a deletion asks again. */
export async function readBackupLocks(
  kube: KubeClient,
  database: Database,
  backups: readonly Backup[],
): Promise<Map<Backup, number>> {
  const places = new Map<string, { storage: Storage; folders: [Backup, string][] }>();
  for (const backup of backups) {
    if (backup.status?.state !== "Succeeded" || isOnClaim(backup)) continue;
    try {
      const { storage, folder } = locateBackup(backup.status, database, "status");
      const place = places.get(JSON.stringify(storage)) ?? { storage, folders: [] };
      place.folders.push([backup, folder]);
      places.set(JSON.stringify(storage), place);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
  }
  const locks = new Map<Backup, number>();
  for (const { storage, folders } of places.values()) {
    await withStore(storage, secretReader(kube, database.metadata.namespace), { impatient: true }, (store) =>
      mapAll(folders, { limit: READS_AT_ONCE }, async ([backup, folder]) => {
        const until = await store.lockedUntil?.(manifestKey(folder));
        if (until) locks.set(backup, until);
      }),
    ).catch(() => {});
  }
  return locks;
}

/** Where the locks begin in each of these ranges. A timeline that would go whole waits for its head too. */
export async function readSegmentLocks(
  kube: KubeClient,
  namespace: string,
  archives: readonly Storage[],
  ranges: readonly SegmentRange[],
): Promise<RetentionInventory["lockedSegments"]> {
  const locks = new Map<string, { from: number; until: number }>();
  for (const { timeline, segments } of ranges) {
    for (const { archive, id } of timeline.copies ?? []) {
      const own = segments.filter((segment) => segment.archive === archive);
      const head = segments.length === timeline.segments.length ? `${timelineFolder(id)}/head.json` : undefined;
      const read = async (store: ObjectStore): Promise<{ from: number; until: number } | undefined> => {
        const until = head && (await store.lockedUntil?.(head));
        return until ? { from: 0, until } : findFirstLocked(store, own);
      };
      const found = await withStore(
        archives[archive] as Storage,
        secretReader(kube, namespace),
        { impatient: true },
        read,
      );
      if (found && found.from < (locks.get(timeline.id)?.from ?? Number.POSITIVE_INFINITY))
        locks.set(timeline.id, found);
    }
  }
  return locks;
}

/** Locks run out from a timeline's old end, so the first that holds is found by bisection. */
async function findFirstLocked(
  store: ObjectStore,
  segments: readonly Segment[],
): Promise<{ from: number; until: number } | undefined> {
  let found: { from: number; until: number } | undefined;
  // The oldest is tried first, since a merged segment may have a later lock than those after it.
  for (let low = 0, high = segments.length, at = 0; low < high; at = (low + high) >> 1) {
    const { key, from } = segments[at] as Segment;
    const until = await store.lockedUntil?.(key);
    if (until) [found, high] = [{ from, until }, at];
    else low = at + 1;
  }
  return found;
}
