import type { Catalog, Timeline } from "../archive/catalog.ts";
import { GtidSet } from "../archive/gtid-set.ts";
import type { DatabaseIdentity } from "../archive/manifest-schema.ts";
import { type BackupPoint, lastLeg, routesFrom } from "../archive/plan-restore.ts";
import type { BackupFacts } from "./holdings.ts";

/** The database that writes a timeline, or wrote it last. */
export function ownerOf({ head, fork }: Timeline): DatabaseIdentity | undefined {
  return head?.database ?? fork?.database;
}

export function startOf({ fork }: Timeline): number {
  return fork ? Date.parse(fork.startedAt) : 0;
}

/** The last moment at which a timeline is known to have been in use. */
export function endOf(timeline: Timeline): number {
  const completeUntil = timeline.head?.completeUntil ? Date.parse(timeline.head.completeUntil) : 0;
  const known = Math.max(startOf(timeline), completeUntil);
  return timeline.segments.reduce((newest, { lastCommit }) => Math.max(newest, lastCommit), known);
}

/** A cluster that was made again under its name has the history of the one before as well. */
export function timelinesOf(catalog: Catalog, { namespace, name }: DatabaseIdentity): Timeline[] {
  return [...catalog.values()].filter((timeline) => {
    const owner = ownerOf(timeline);
    return owner?.namespace === namespace && owner.name === name;
  });
}

/** The one that was in use last. A restore ends one timeline at the very moment at which it begins the next. */
export function presentTimeline(catalog: Catalog, { uid }: DatabaseIdentity): Timeline | undefined {
  const own = [...catalog.values()].filter((timeline) => ownerOf(timeline)?.uid === uid);
  return own.sort((a, b) => endOf(b) - endOf(a) || startOf(b) - startOf(a))[0];
}

/**
 * Of the backups that can be rolled forward into a timeline, the one furthest along. It needs only segments
 * that each of the others needs too, so whatever later point one of those reaches, it does: gaps or not.
 */
export function bestBase(
  catalog: Catalog,
  backups: readonly BackupFacts[],
  timeline: Timeline,
): BackupFacts | undefined {
  const bases = backups.flatMap((backup) => {
    const { point } = backup;
    if (!point || isAfterReset(catalog, point)) return [];
    const route = routesFrom(catalog, point).find((legs) => lastLeg(legs).timeline.id === timeline.id);
    return route ? [{ backup, legs: route.length, size: GtidSet.parse(point.position).size }] : [];
  });
  return bases.sort((a, b) => a.legs - b.legs || b.size - a.size || b.backup.at - a.backup.at)[0]?.backup;
}

function isAfterReset(catalog: Catalog, { timeline, consistentAt }: BackupPoint): boolean {
  const head = catalog.get(timeline)?.head;
  return head?.rewritten === true && !(Date.parse(consistentAt) <= Date.parse(head.completeUntil ?? ""));
}
