import type { BackupPoint, DatabaseIdentity } from "../repository/manifest-schema.ts";
import type { Fork } from "../repository/timeline.ts";
import { type Gtid, GtidSet } from "./gtid-set.ts";
import { Numberings } from "./numberings.ts";
import { forkOf, type TimelineOrigin } from "./origin.ts";
import { routeTo } from "./route.ts";
import {
  ancestryOf,
  type Catalog,
  endOf,
  haveOneName,
  msOf,
  ownerOf,
  resolveTimeline,
  serverOf,
  type Timeline,
} from "./timeline.ts";

/** A backup that has succeeded, and has its place in history. A safety backup is not one of these. */
export interface KnownBackup {
  kind: string;
  name: string;
  point: BackupPoint;
  /** The backup failed a check that leaves it restorable, such as a drill's SQL. */
  doubted?: boolean;
  /** The backup is damaged, gone from its storage, or being deleted. */
  unusable?: boolean;
  /** Retention has let the backup's binlogs go. */
  binlogsExpired?: boolean;
  /** The backup is of another database, which this one was restored from. */
  foreign?: boolean;
}

/** What a history is built from. Here a timeline is named by its server's UUID. */
export interface HistoryFacts {
  database: DatabaseIdentity;
  /** The timeline that the server last reported. Unknown for a bucket alone, and where another operator runs it. */
  server?: { timeline: string; since?: string };
  /** The database's restores, which an archive may lack. */
  origins?: readonly (TimelineOrigin & { database: DatabaseIdentity })[];
  /** The timelines that a person has given up. */
  released?: readonly string[];
  backups: readonly KnownBackup[];
  /** What each archive holds. */
  archives?: readonly Catalog[];
}

/** The facts that a database's own object gives. */
export type Lineage = Omit<HistoryFacts, "backups" | "archives">;

/** A timeline that the database has been on. Times are milliseconds since 1970. */
export interface OwnTimeline extends Timeline {
  began: "Initialized" | "Restored" | "Promoted" | "Upgraded" | "Reset" | "Unknown";
  startedAt: number;
  /** The last moment at which it is known to have been live. */
  seenAt: number;
}

export interface History {
  database: DatabaseIdentity;
  /** Every timeline that is known, also other databases'. */
  catalog: Catalog;
  /** Newest first. Their points name timelines of the catalog. */
  backups: KnownBackup[];
  /** Oldest first, and the live one last. */
  timelines: OwnTimeline[];
  live?: OwnTimeline;
  /** The server has reported which timeline is live. Otherwise that is the one that began last. */
  observed: boolean;
  /** The timelines with data that the database left other than by a restore, and nobody has released. Oldest first. */
  leftBehind: OwnTimeline[];
  /** The newest of `leftBehind`, unless a restore has come since. */
  lost?: OwnTimeline;
  released: readonly string[];
}

/** Joins all that is recorded of a database into one graph. */
export function buildHistory(facts: HistoryFacts): History {
  const { database, server, origins = [], archives = [] } = facts;
  const numberings = new Numberings();
  for (const [index, stored] of archives.entries()) numberings.addArchive(stored, index);
  const restored = origins.map(({ database: owner, ...origin }) =>
    numberings.addFork(origin.timeline, forkOf(owner, origin)),
  );
  for (const [index, stored] of archives.entries())
    for (const { id, fork } of stored.values()) if (fork) restored.push(numberings.addFork(id, fork, index));
  const placed = facts.backups
    .toSorted((a, b) => msOf(a.point.consistentAt) - msOf(b.point.consistentAt))
    .map((backup) => ({ backup, timeline: numberings.place(backup.point) }))
    .reverse();
  const parents = [...new Set(restored)].map((child) => ({
    child,
    parent: parentOf(numberings, child.fork as Fork, placed),
  }));
  const onServer = server && numberings.last(server.timeline);
  const catalog = numberings.catalog();
  for (const { child, parent } of parents) child.fork = { ...(child.fork as Fork), parent: parent.id };
  const backups = placed.map(({ backup, timeline }) => ({
    ...backup,
    point: { ...backup.point, timeline: timeline.id },
  }));

  const released = (facts.released ?? []).map((name) => resolveTimeline(catalog, name));
  const timelines = ownTimelines(facts, catalog, backups, onServer);
  const live = timelines.at(-1);
  const history = { database, catalog, backups, timelines, live, observed: server !== undefined, released };
  const restores = timelines.filter(({ fork }) => fork);
  const leftBehind = timelines.filter(
    (timeline) =>
      timeline !== live &&
      !released.includes(timeline.id) &&
      !restores.some((restore) => accountsFor(restore, timeline, timelines)) &&
      basesOf(history, timeline).length > 0 &&
      !isEmpty(history, timeline),
  );
  const restoredAt = Math.max(0, ...restores.map(({ startedAt, fork }) => (fork?.promoted ? 0 : startedAt)));
  return { ...history, leftBehind, lost: leftBehind.findLast(({ startedAt }) => startedAt >= restoredAt) };
}

/**
 * The usable backups that lead into a timeline, the one furthest along first. That one needs only segments
 * which each of the others needs too, so it reaches every later point that they reach, even with gaps.
 */
export function basesOf<Backup extends { point?: BackupPoint; unusable?: boolean }>(
  { catalog, backups }: { catalog: Catalog; backups: readonly Backup[] },
  { id }: Pick<Timeline, "id">,
): Backup[] {
  const bases = backups.flatMap((backup) => {
    const { point, unusable } = backup;
    const route = point && !unusable && routeTo(catalog, point, id);
    return route
      ? [{ backup, ranges: route.length, size: route[0]?.from.size ?? 0, at: msOf(point.consistentAt) }]
      : [];
  });
  return bases.sort((a, b) => a.ranges - b.ranges || b.size - a.size || b.at - a.at).map(({ backup }) => backup);
}

/** The timeline that the database was on next. */
export function timelineAfter({ timelines }: Pick<History, "timelines">, id: string): OwnTimeline | undefined {
  return timelines.find((_, at) => timelines[at - 1]?.id === id);
}

/** Whether all that is known of a timeline is a server without a database. */
export function isEmpty(history: Pick<History, "catalog" | "backups">, timeline: Timeline): boolean {
  const [base] = basesOf(history, timeline);
  const end = timeline.head?.position ?? timeline.fork?.forkedAt ?? GtidSet.EMPTY;
  return base?.point.empty === true && GtidSet.parse(base.point.position).contains(end);
}

/** Whether the live timeline goes on from a transaction, or the database has left it behind. */
export function isInEffect({ catalog, live }: Pick<History, "catalog" | "live">, id: string, gtid: Gtid): boolean {
  for (const timeline of live ? ancestryOf(catalog, live) : []) {
    if (timeline.id === id) return true;
    if (timeline.fork?.upgraded) continue;
    if (!timeline.fork?.forkedAt.has(gtid) || timeline.fork.skipped.has(gtid)) return false;
  }
  return false;
}

function parentOf(
  numberings: Numberings,
  fork: Fork,
  placed: readonly { backup: KnownBackup; timeline: Timeline }[],
): Timeline {
  const { parent, base, forkedAt, startedAt } = fork;
  if (base?.timeline === parent) return numberings.place(base);
  const first = numberings.first(parent);
  if (base || !first.head?.rewritten || msOf(startedAt) <= endOf(first)) return first;
  // Release 0.1 did not record which numbering a restore after a reset took. Only a backup at that position tells.
  const taken = placed.find(
    ({ backup: { point } }) =>
      point.timeline === parent && point.position === `${forkedAt}` && point.consistentAt < startedAt,
  );
  return taken?.timeline ?? numberings.unknown(parent);
}

/** The database's timelines. One recreated under its name inherits the earlier history. A copy elsewhere does not. */
function ownTimelines(
  { database, server }: HistoryFacts,
  catalog: Catalog,
  backups: readonly KnownBackup[],
  onServer: Timeline | undefined,
): OwnTimeline[] {
  const points = backups.filter(({ foreign }) => !foreign).map(({ point }) => point);
  // Imported backups may come from a database in another namespace, whose restores are part of their history.
  const names = [database, ...points.map((point) => point.database)];
  const all = [...catalog.values()].flatMap((timeline) => {
    const taken = points.filter((point) => point.timeline === timeline.id);
    const owner = timeline === onServer ? database : (ownerOf(timeline) ?? taken[0]?.database);
    if (!owner || (taken.length === 0 && !names.some((name) => haveOneName(name, owner)))) return [];
    const since = timeline.id === server?.timeline ? server.since : undefined;
    const own = { ...timeline, ...beginningOf(timeline, taken, since) };
    const seenAt = Math.max(own.startedAt, endOf(timeline), ...taken.map(({ consistentAt }) => msOf(consistentAt)));
    return [{ timeline: { ...own, seenAt }, uid: owner.uid, hasBackup: taken.length > 0 }];
  });
  const ofThisCluster = all.filter(({ uid }) => server && uid === database.uid);
  const bornAt = Math.min(...ofThisCluster.map(({ timeline }) => timeline.startedAt));
  const rank = ({ id, startedAt }: OwnTimeline): number => (id === onServer?.id ? Number.MAX_VALUE : startedAt);
  return all
    .filter(
      ({ timeline, uid, hasBackup }) => hasBackup || names.some((it) => it.uid === uid) || timeline.startedAt < bornAt,
    )
    .map(({ timeline }) => timeline)
    .sort((a, b) => rank(a) - rank(b))
    .map((timeline, at, sorted) => {
      const isRenumbered = !timeline.fork && sorted.slice(0, at).some((it) => serverOf(it) === serverOf(timeline));
      return isRenumbered ? { ...timeline, began: "Reset" } : timeline;
    });
}

function beginningOf(
  timeline: Timeline,
  taken: readonly BackupPoint[],
  since: string | undefined,
): Pick<OwnTimeline, "began" | "startedAt"> {
  const { fork, head, segments } = timeline;
  if (fork)
    return {
      began: fork.promoted ? "Promoted" : fork.upgraded ? "Upgraded" : "Restored",
      startedAt: msOf(fork.startedAt),
    };
  const times = [...taken.map(({ consistentAt }) => consistentAt), head?.reset?.at].map(msOf).filter(Boolean);
  const startedAt =
    times.length > 0
      ? Math.min(...times)
      : (segments[0]?.lastCommit ?? (msOf(head?.firstBinlogAt ?? since) || endOf(timeline)));
  if (head?.reset) return { began: "Reset", startedAt };
  const fromNothing = taken.some(({ empty }) => empty) || head?.position.isEmpty || segments[0]?.from === 0;
  return { began: fromNothing ? "Initialized" : "Unknown", startedAt };
}

/** Whether a restore took a timeline's place, or brought its data back. */
function accountsFor(restore: OwnTimeline, timeline: OwnTimeline, all: readonly OwnTimeline[]): boolean {
  if (restore === timeline || restore.startedAt < timeline.startedAt) return false;
  const { parent, replaced } = restore.fork as Fork;
  const server = serverOf(timeline);
  // A restore replaces only what the server held then, and not what a reset had cut off before.
  const wasLast = all.findLast((other) => serverOf(other) === server) === timeline;
  // Release 0.1 did not record what a restore replaced.
  return replaced === undefined || parent === timeline.id || (replaced === server && wasLast);
}
