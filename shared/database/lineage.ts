import { z } from "zod";
import { Refusal } from "../errors.ts";
import type { KubeObject } from "../kube/kube-client.ts";
import { readAnnotation } from "../kube/read-annotation.ts";
import type { HistoryFacts, Lineage } from "../recovery/history.ts";
import { originSchema, type TimelineOrigin } from "../recovery/origin.ts";
import { type ArchivePlaces, isSamePlace } from "../repository/archives.ts";
import { ARCHIVED_TO, EARLIER_ORIGINS, RELEASE, SERVER_TIMELINE, TIMELINE_ORIGIN } from "../resources/annotations.ts";
import type { Backup } from "../resources/operations/backup.ts";
import { isOf } from "../resources/operations/operation-kinds.ts";
import type { Storage } from "../storage/object-store.ts";
import { storageUrl } from "../storage/storage-from-spec.ts";
import type { Database } from "./database.ts";
import { refOf } from "./kinds.ts";
import { archiveStorage, identityOf, remoteStorage } from "./lookup.ts";

/* What a database's annotations say of its history. Upstream's CRDs would prune these from its status. */

/** The uid keeps a copied manifest from inheriting another database's past. */
const serverSchema = z.object({ uid: z.string(), timeline: z.string(), since: z.iso.datetime() });

/** Bounds the annotation's size. The archive, if there is one, records every restore. */
const MOST_ORIGINS = 16;

export function serverTimelineOf(database: KubeObject): HistoryFacts["server"] {
  const server = readAnnotation(database, SERVER_TIMELINE, serverSchema);
  return server?.uid === database.metadata.uid ? server : undefined;
}

/** The annotation that records a server's timeline, or none if it is recorded already. */
export function withServerTimeline(database: KubeObject, timeline: string, now: Date): Record<string, string> {
  const { uid, creationTimestamp } = database.metadata;
  const known = serverTimelineOf(database);
  if (known?.timeline === timeline) return {};
  return { [SERVER_TIMELINE]: JSON.stringify({ uid, timeline, since: known ? now.toISOString() : creationTimestamp }) };
}

/** The database's restores, newest first. */
export function originsOf(database: KubeObject): TimelineOrigin[] {
  const last = readAnnotation(database, TIMELINE_ORIGIN, originSchema);
  return last ? [last, ...(readAnnotation(database, EARLIER_ORIGINS, z.array(originSchema)) ?? [])] : [];
}

/** The annotations that record a restore. */
export function withOrigin(database: KubeObject, origin: TimelineOrigin): Record<string, string> {
  const earlier = originsOf(database).filter(({ timeline }) => timeline !== origin.timeline);
  return {
    [TIMELINE_ORIGIN]: JSON.stringify(origin),
    [EARLIER_ORIGINS]: JSON.stringify(earlier.slice(0, MOST_ORIGINS - 1)),
    ...withServerTimeline(database, origin.timeline, new Date(origin.startedAt)),
  };
}

/** All that a history needs of a database, as plain JSON. `sources` are the databases that it was restored from. */
export function lineageOf(database: Database, sources: readonly Database[] = []): Lineage {
  const released = database.metadata.annotations?.[RELEASE]?.toLowerCase().match(/[\w-]+/g) ?? [];
  return {
    database: identityOf(database),
    server: serverTimelineOf(database),
    origins: [database, ...sources].flatMap((one) =>
      originsOf(one).map((it) => ({ ...it, database: identityOf(one) })),
    ),
    released,
  };
}

/** The storages that a database has archived to: since this backup, or while it relied on another database's backup. */
export function archivedTo(holder: KubeObject): string[] {
  return readAnnotation(holder, ARCHIVED_TO, z.array(z.string())) ?? [];
}

/** The annotation that adds the database's present archive to `archivedTo`, or none if there is nothing to add. */
export function withPresentArchive(holder: KubeObject, database: Database): Record<string, string> | undefined {
  const [known, name] = [archivedTo(holder), database.archive.storageName];
  if (!name || !database.archive.enabled || known.includes(name)) return undefined;
  return { [ARCHIVED_TO]: JSON.stringify([...known, name]) };
}

/**
 * Where the binlogs of these databases are. A backup gives only storage names, which its database's spec resolves,
 * so whoever may edit a backup cannot point Refloat at another place.
 */
export function archivePlaces(
  databases: readonly Database[],
  backups: readonly Backup[],
  sources: readonly Database[] = [],
): ArchivePlaces {
  const current = databases.filter(({ archive }) => archive.storageName).map(archiveStorage);
  const former = backups.flatMap((backup) => {
    const database = [...databases, ...sources].find((one) => isOf(backup, refOf(one))) ?? databases[0];
    return database ? archivedTo(backup).flatMap((name) => usableStorage(database, name)) : [];
  });
  for (const database of [...databases, ...sources].filter((one) => hasForeignBackup(one, backups)))
    former.push(...archivedTo(database).flatMap((name) => usableStorage(database, name)));
  // A source database's archive counts as a former one, so that a fault in it does not fail this database.
  for (const source of sources) former.push(...usableStorage(source, source.archive.storageName));
  former.sort((a, b) => (storageUrl(a) < storageUrl(b) ? -1 : 1));
  const all = [...current, ...former];
  const isFirst = (storage: Storage): boolean => all.find((other) => isSamePlace(other, storage)) === storage;
  return { current: current.filter(isFirst), former: former.filter(isFirst) };
}

/** Whether a backup is another database's. It cannot record where this one's binlogs go, so this database must. */
export function hasForeignBackup(database: Database, backups: readonly Backup[]): boolean {
  return backups.some((backup) => !isOf(backup, refOf(database)));
}

/** A storage that has since been removed from the spec, or is no longer a valid bucket, is left out. */
function usableStorage(database: Database, name: string | undefined): Storage[] {
  try {
    return [remoteStorage(database, name, database.terms.storages)];
  } catch (error) {
    if (error instanceof Refusal) return [];
    throw error;
  }
}

/** The annotations that record which timeline a server has reported, and the fail-over that began it, if one did. */
export function withReported(database: KubeObject, timeline: string, origin?: TimelineOrigin): Record<string, string> {
  const isNews = origin?.timeline === timeline && originsOf(database)[0]?.timeline !== timeline;
  return isNews ? withOrigin(database, origin) : withServerTimeline(database, timeline, new Date());
}
