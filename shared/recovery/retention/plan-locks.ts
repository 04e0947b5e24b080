import type { BackupPoint, DatabaseIdentity } from "../../repository/manifest-schema.ts";
import type { Segment } from "../../repository/segment.ts";
import { buildHistory } from "../history.ts";
import { type Catalog, endOf, haveOneName, msOf, ownerOf } from "../timeline.ts";
import { windowBackups } from "./judge-backups.ts";
import { floorsOf } from "./judge-binlogs.ts";

/** What one storage holds of a database. */
export interface Holdings {
  backups: { folder: string; point: BackupPoint; isSafety: boolean }[];
  catalog: Catalog;
}

/** Until when each thing must be locked, in milliseconds since 1970. What is left out needs no lock. */
export interface LockPlan {
  /** The date of all that no later backup has replaced. It lies at least a window ahead. */
  horizon: number;
  /** By folder. */
  backups: Map<string, number>;
  /** By the id that the timeline has in this storage. */
  timelines: Map<string, TimelineLocks>;
}

export interface TimelineLocks {
  /** For its head, its fork and its children. */
  until: number;
  /** The database began this timeline last. */
  isLive: boolean;
  ofSegment(segment: Pick<Segment, "to" | "lastCommit">): number;
}

const STEPS_IN_A_WINDOW = 4;

/** Dates are rounded up to whole steps, so that a lock is seldom extended. */
export function stepOf(windowMs: number): number {
  return Math.ceil(windowMs / STEPS_IN_A_WINDOW / 1000) * 1000;
}

export function horizonOf(windowMs: number, time: number): number {
  const step = stepOf(windowMs);
  return Math.ceil((time + windowMs) / step) * step;
}

/**
 * Locks each thing in `own` until it leaves the window. `others` are the database's other storages,
 * whose backups may need the log in this one, and whose log may lead on from these backups.
 */
export function planLocks(
  database: DatabaseIdentity,
  own: Holdings,
  others: readonly Holdings[],
  windowMs: number,
  now: number,
): LockPlan {
  const step = stepOf(windowMs);
  const horizon = horizonOf(windowMs, now);
  // No stored date can push a lock past the horizon, since nobody could take that back.
  const leaves = (time: number): number => horizonOf(windowMs, Math.min(time, now));
  const all = [own, ...others];
  const history = buildHistory({
    database,
    archives: all.map(({ catalog }) => catalog),
    backups: all.flatMap(({ backups }, place) =>
      backups.flatMap(({ folder, point, isSafety }) => (isSafety ? [] : [{ kind: `${place}`, name: folder, point }])),
    ),
  });
  const regular = history.backups.map(({ kind, name, point }) => ({
    isOwn: kind === "0",
    name,
    point,
    at: msOf(point.consistentAt),
    until: 0,
  }));
  for (let at = now; at < horizon; ) {
    const next = (Math.floor(at / step) + 1) * step;
    // This storage's backups cover the window by themselves too.
    for (const some of [regular, regular.filter(({ isOwn }) => isOwn)])
      for (const backup of windowBackups(history, some, { text: "", ms: windowMs }, at).keys()) backup.until = next;
    at = next;
  }
  const needed = regular.filter(({ until }) => until > 0);

  const backups = new Map(needed.flatMap(({ isOwn, name, until }) => (isOwn ? [[name, until]] : [])));
  for (const { folder, point } of own.backups.filter(({ isSafety }) => isSafety)) {
    const takenAt = msOf(point.consistentAt);
    // After an undo, a safety backup is the only whole copy of the live data until the next backup.
    const until = regular.some(({ at }) => at > takenAt) ? leaves(takenAt) : horizon;
    if (until > now) backups.set(folder, until);
  }

  const pins = needed.map(({ point, until }) => ({ floors: floorsOf(history, point), until }));
  const timelines = new Map<string, TimelineLocks>();
  for (const timeline of history.catalog.values()) {
    const owner = ownerOf(timeline);
    if (owner && !haveOneName(owner, database)) continue;
    const floors = pins.flatMap(({ floors, until }) =>
      floors.has(timeline.id) ? [{ floor: floors.get(timeline.id) ?? 0, until }] : [],
    );
    const locks: TimelineLocks = {
      until: Math.max(leaves(endOf(timeline)), ...floors.map(({ until }) => until)),
      isLive: timeline.id === history.live?.id,
      ofSegment: ({ to, lastCommit }) =>
        floors.reduce(
          (latest, { floor, until }) => (to > floor ? Math.max(latest, until) : latest),
          leaves(lastCommit),
        ),
    };
    for (const { archive, id } of timeline.copies ?? [])
      if (archive === 0 && locks.until > now) timelines.set(id, locks);
  }
  return { horizon, backups, timelines };
}
