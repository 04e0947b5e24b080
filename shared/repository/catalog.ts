import { Refusal } from "../errors.ts";
import { forkOf, type TimelineOrigin } from "../recovery/origin.ts";
import type { Catalog, Timeline } from "../recovery/timeline.ts";
import { mapAll } from "../storage/map-in-order.ts";
import type { ObjectStore } from "../storage/object-store.ts";
import { isUnreadableRecord } from "./checked-record.ts";
import type { DatabaseIdentity } from "./manifest-schema.ts";
import { listSegments, readSegmentHeader, type Segment, SegmentGone } from "./segment.ts";
import { afterReset, type Head, listChildren, readFork, readHead, TIMELINES_FOLDER, writeFork } from "./timeline.ts";

/** What one storage holds of these timelines, and of all that come before and after them. */
export async function readCatalog(store: ObjectStore, roots: Iterable<string>): Promise<Catalog> {
  const catalog = new Map<string, Timeline>();
  const ids = new Set(roots);
  for (const id of ids) {
    // The head is read before the listing, so it never promises a segment that was stored later.
    const [head, fork, children] = await Promise.all([
      readHead(store, id),
      readFork(store, id),
      listChildren(store, id),
    ]);
    const segments = await listSegments(store, id);
    if (head || fork || segments.length > 0)
      catalog.set(id, { id, head: head && (await caughtUp(store, head, segments)), fork, segments });
    for (const next of [...children, fork?.parent, head?.rewritten && afterReset(id)]) if (next) ids.add(next);
  }
  return catalog;
}

/** A head lags its segments where it is seldom rewritten, or where only a locked version of it is left. */
async function caughtUp(store: ObjectStore, head: Head, segments: readonly Segment[]): Promise<Head> {
  const newest = segments.filter(({ to }) => to > head.position.size).sort((a, b) => b.to - a.to)[0];
  if (!newest) return head;
  try {
    return { ...head, position: head.position.union((await readSegmentHeader(store, newest)).after) };
  } catch (error) {
    // Whoever needs that segment will name its fault.
    if (error instanceof Refusal || error instanceof SegmentGone) return head;
    throw error;
  }
}

/** The timelines that a database of this name wrote, from the records of every database in the storage. */
export async function findTimelines(store: ObjectStore, { namespace, name }: DatabaseIdentity): Promise<string[]> {
  const found = await mapAll(await store.folders(`${TIMELINES_FOLDER}/`), { limit: 8 }, async (id) => {
    const record = await readHead(store, id)
      .then(async (head) => head ?? (await readFork(store, id)))
      .catch((error) => {
        // A damaged record of another database must not hold this search up.
        if (!isUnreadableRecord(error)) throw error;
      });
    return record?.database.namespace === namespace && record.database.name === name ? [id] : [];
  });
  return found.flat();
}

export function recordOrigin(store: ObjectStore, database: DatabaseIdentity, origin: TimelineOrigin): Promise<void> {
  return writeFork(store, origin.timeline, forkOf(database, origin));
}

/** The name of some database whose binlogs are here, to explain why a backup's are not. */
export async function findTenant(store: ObjectStore): Promise<string | undefined> {
  for await (const { key } of store.list(`${TIMELINES_FOLDER}/`)) {
    const [, timeline, name] = key.split("/");
    const database = timeline && name === "head.json" ? (await readHead(store, timeline))?.database : undefined;
    if (database) return `${database.namespace}/${database.name}`;
  }
  return undefined;
}
