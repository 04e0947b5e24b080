import { type Catalog, readCatalog, type Timeline } from "../archive/catalog.ts";
import type { DatabaseIdentity } from "../archive/manifest-schema.ts";
import { despiteCompaction } from "../archive/open-segments.ts";
import type { BackupPoint, Route } from "../archive/plan-restore.ts";
import { readSegmentHeader, type Segment, type SegmentHeader } from "../archive/segment.ts";
import type { Target } from "../archive/target.ts";
import { isDamaged, pointOf } from "../database/backups.ts";
import { archiveStorage } from "../database/lookup.ts";
import type { KubeClient } from "../kube/kube-client.ts";
import { secretReader } from "../kube/secrets.ts";
import { collectedRoute } from "../percona/collected-route.ts";
import type { PxcBackup } from "../resources/pxc-backup.ts";
import type { PxcCluster } from "../resources/pxc-cluster.ts";
import type { ObjectStore } from "../storage/object-store.ts";
import { withStore } from "../storage/open-store.ts";

/** The binlogs that follow a cluster's backups. */
export interface Archive {
  url: string;
  catalog: Catalog;
  readHeader(segment: Segment): Promise<SegmentHeader>;
  /** The way through the binlogs that Percona's collector left in the same place, if they give one. */
  collected?(backup: BackupPoint, target: Target): Promise<Route | undefined>;
}

/** All that a cluster's past is told from. */
export interface Records {
  database: DatabaseIdentity;
  backups: readonly PxcBackup[];
  archive?: Archive;
}

/** One of the cluster's own timelines. Times are milliseconds since 1970. */
export interface Era {
  timeline: Timeline;
  startedAt: number;
  /** The last moment at which it is known to have been live. */
  seenAt: number;
}

/** Calls `use` with the archive open, or with none where the cluster names no storage for binlogs. */
export async function withArchive<T>(
  kube: KubeClient,
  cluster: PxcCluster,
  backups: readonly PxcBackup[],
  use: (archive?: Archive) => Promise<T>,
): Promise<T> {
  if (!cluster.spec?.backup?.pitr?.storageName) return use();
  const readSecret = secretReader(kube, cluster.metadata.namespace);
  return withStore(archiveStorage(cluster), readSecret, { impatient: true }, (store) =>
    despiteCompaction(async () => use(await readArchive(store, backups))),
  );
}

export async function readArchive(store: ObjectStore, backups: readonly PxcBackup[]): Promise<Archive> {
  const catalog = new Map<string, Timeline>();
  for (const { point } of placed(backups).reverse()) {
    if (catalog.has(point.timeline)) continue;
    for (const [id, timeline] of await readCatalog(store, point.timeline)) catalog.set(id, timeline);
  }
  const headers = new Map<string, SegmentHeader>();
  const readHeader = async (segment: Segment): Promise<SegmentHeader> => {
    const header = headers.get(segment.key) ?? (await readSegmentHeader(store, segment));
    headers.set(segment.key, header);
    return header;
  };
  return {
    url: store.url(),
    catalog,
    readHeader,
    collected: (backup, target) => collectedRoute(store, backup, target),
  };
}

/** The backups that a restore may start from, newest first. One that only failed a SQL check still restores. */
export function usableBackups(backups: readonly PxcBackup[]): { backup: PxcBackup; point: BackupPoint }[] {
  return placed(backups).filter(({ backup }) => !isDamaged(backup) && !backup.metadata.deletionTimestamp);
}

/** Oldest first, so the last is the live one. Timelines that other clusters forked off are left out. */
export function erasOf({ database, backups, archive }: Records): Era[] {
  const points = placed(backups).map(({ point }) => point);
  const ids = new Set([...points.map(({ timeline }) => timeline), ...(archive?.catalog.keys() ?? [])]);
  const eras = [...ids].flatMap((id): Era[] => {
    const timeline = archive?.catalog.get(id) ?? { id, segments: [] };
    const { fork, head, segments } = timeline;
    const taken = points.filter((point) => point.timeline === id).map((point) => Date.parse(point.consistentAt));
    // Imported backups may come from a cluster in another namespace, whose restores are part of their history.
    const isOwn = [database, ...points.map((point) => point.database)].some(
      ({ namespace, name }) => fork?.database.namespace === namespace && fork.database.name === name,
    );
    if (taken.length === 0 && !isOwn) return [];
    const startedAt = fork ? Date.parse(fork.startedAt) : Math.min(...taken);
    const completeUntil = Date.parse(head?.completeUntil ?? "") || 0;
    return [
      { timeline, startedAt, seenAt: Math.max(startedAt, completeUntil, segments.at(-1)?.lastCommit ?? 0, ...taken) },
    ];
  });
  return eras.sort((a, b) => a.startedAt - b.startedAt);
}

function placed(backups: readonly PxcBackup[]): { backup: PxcBackup; point: BackupPoint }[] {
  const found = backups.flatMap((backup) => {
    const point = pointOf(backup);
    return point ? [{ backup, point }] : [];
  });
  return found.sort((a, b) => Date.parse(b.point.consistentAt) - Date.parse(a.point.consistentAt));
}
