import { readCatalog, type Timeline } from "../archive/catalog.ts";
import type { Gtid } from "../archive/gtid-set.ts";
import type { DatabaseIdentity } from "../archive/manifest-schema.ts";
import { readHead, TIMELINES_FOLDER } from "../archive/timeline.ts";
import type { ObjectStore } from "../storage/object-store.ts";

/**
 * The timelines of a database, and of those that had its name before, oldest first.
 * Only if its backups do not lead to its present timeline are the heads of all databases read.
 */
export async function readOwnTimelines(
  store: ObjectStore,
  database: DatabaseIdentity,
  backups: readonly { timeline: string; database?: DatabaseIdentity }[],
): Promise<Timeline[]> {
  const known = backups.map(({ timeline }) => timeline);
  const names = [database, ...backups.flatMap((backup) => backup.database ?? [])];
  const isNamesake = (other?: DatabaseIdentity): boolean =>
    names.some(({ namespace, name }) => other?.namespace === namespace && other.name === name);
  const isOwn = ({ id, head, fork }: Timeline): boolean =>
    known.includes(id) || isNamesake(head?.database ?? fork?.database);
  const catalog = new Map<string, Timeline>();
  const follow = async (root: string): Promise<void> => {
    if (catalog.has(root)) return;
    for (const [id, timeline] of await readCatalog(store, root)) catalog.set(id, timeline);
    const parent = catalog.get(root)?.fork?.parent;
    if (parent && !catalog.has(parent) && isNamesake((await readHead(store, parent))?.database)) await follow(parent);
  };
  for (const id of known) await follow(id);
  if (![...catalog.values()].some(({ head }) => head?.database.uid === database.uid)) {
    for (const id of await store.folders(`${TIMELINES_FOLDER}/`))
      if (isNamesake((await readHead(store, id))?.database)) await follow(id);
  }
  return [...catalog.values()].filter(isOwn).sort((a, b) => startOf(a) - startOf(b));
}

/** Whether the newest of these timelines goes on from a transaction, or a restore has left it behind. */
export function isInEffect(timelines: readonly Timeline[], timeline: string, gtid: Gtid): boolean {
  let current = timelines.at(-1);
  for (let steps = 0; current && steps < timelines.length; steps++) {
    if (current.id === timeline) return true;
    const { fork } = current;
    if (!fork?.forkedAt.has(gtid) || fork.skipped.has(gtid)) return false;
    current = timelines.find(({ id }) => id === fork.parent);
  }
  return false;
}

function startOf({ fork, segments, head }: Timeline): number {
  return fork ? Date.parse(fork.startedAt) : (segments[0]?.lastCommit ?? (Date.parse(head?.completeUntil ?? "") || 0));
}
