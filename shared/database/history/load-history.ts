import type { KubeClient } from "../../kube/kube-client.ts";
import { secretReader } from "../../kube/secrets.ts";
import { buildHistory, type History, type HistoryFacts, type KnownBackup } from "../../recovery/history.ts";
import type { TimelineOrigin } from "../../recovery/origin.ts";
import { serverOf } from "../../recovery/timeline.ts";
import { type ArchivePlaces, type Archives, withArchives } from "../../repository/archives.ts";
import { despiteCompaction } from "../../repository/open-segments.ts";
import { BINLOGS_EXPIRED, ENCRYPTION_SECRET, VERSIONS } from "../../resources/annotations.ts";
import type { Backup } from "../../resources/operations/backup.ts";
import { databaseNamedBy, isOf } from "../../resources/operations/operation-kinds.ts";
import type { ObjectStore, Storage } from "../../storage/object-store.ts";
import { openStore } from "../../storage/open-store.ts";
import { SiteLog } from "../../storage/site-log.ts";
import type { Database } from "../database.ts";
import { readingKeys } from "../encryption/encryption.ts";
import { getDatabase, PROTECTABLE_KINDS, refOf } from "../kinds.ts";
import { archivePlaces, lineageOf, originsOf } from "../lineage.ts";
import { type OtherSites, otherSites } from "../mirrors.ts";
import { isDamaged, isGood, listBackups, pointOf } from "../operations/backups.ts";

/** The objects that a database's history is built from. */
export interface Records {
  database: Database;
  /** Its own backups in any state, safety backups too, and then those of the databases that it was restored from. */
  backups: readonly Backup[];
  /** The databases that it was restored from, as far as they still exist. */
  sources: readonly Database[];
  scope?: "all" | "live";
  /** Given where reads may fall back on other copies. */
  fallback?: Fallback;
}

export interface Fallback {
  sites: OtherSites;
  log: SiteLog;
}

export interface LoadedHistory extends Records {
  history: History;
  /** Missing where the database has never named a storage for binlogs. */
  archives?: Archives;
}

export interface LoadOptions {
  /** Also read every timeline in the storages, to find those that no backup or restore names. */
  search?: boolean;
  /** Segments are to be opened, which may take keys. */
  withKeys?: boolean;
}

/** With scope `live`, source databases are left out once the last restore is followed by a good backup. */
export async function listRecords(
  kube: KubeClient,
  database: Database,
  scope: Records["scope"] = "all",
): Promise<Records> {
  const records = { database, backups: await listBackups(kube, refOf(database)), sources: [], scope };
  return withSources(kube, records, originsOf(database));
}

/** For a plan or a search, which take what the database's own storages lack from wherever it is. */
export async function listRecordsAnywhere(kube: KubeClient, database: Database): Promise<Records> {
  const records = await listRecords(kube, database);
  return { ...records, fallback: await fallbackOf(kube, [database, ...records.sources], records.backups) };
}

export async function fallbackOf(
  kube: KubeClient,
  databases: readonly Database[],
  backups: readonly Backup[] = [],
): Promise<Fallback | undefined> {
  const isImportedFromVersions = backups.some(({ metadata }) => metadata.annotations?.[VERSIONS] !== undefined);
  const sites = { ...(await otherSites(kube, databases)), ...(isImportedFromVersions && { versions: {} }) };
  return Object.keys(sites).length > 0 ? { sites, log: new SiteLog() } : undefined;
}

/** Adds the databases whose backups these restores took, newest restore first, and their sources in turn. */
async function withSources(
  kube: KubeClient,
  records: Records,
  restores: readonly Pick<TimelineOrigin, "timeline" | "base">[],
): Promise<Records> {
  const { database, scope } = records;
  const { namespace } = database.metadata;
  const [last] = restores;
  const isSettled = (backup: Backup): boolean => isGood(backup) && pointOf(backup)?.timeline === last?.timeline;
  if (scope === "live" && records.backups.some(isSettled)) return records;
  const [backups, sources] = [[...records.backups], [...records.sources]];
  const sourceNames = (some: typeof restores): string[] => some.flatMap(({ base }) => base?.database.name ?? []);
  const names = new Set(sourceNames(restores));
  for (const name of names) {
    if (name === database.metadata.name || backups.some((backup) => databaseNamedBy(backup)?.name === name)) continue;
    // A restore records its source by name alone.
    for (const { kind } of PROTECTABLE_KINDS) {
      const theirs = (await listBackups(kube, { kind, namespace, name })).filter(pointOf);
      const source = theirs.length > 0 ? await getDatabase(kube, { kind, namespace, name }) : undefined;
      backups.push(...theirs);
      if (source) sources.push(source);
      for (const next of source ? sourceNames(originsOf(source)) : []) names.add(next);
    }
  }
  return backups.length > records.backups.length ? { ...records, backups, sources } : records;
}

/** The history from the Kubernetes objects alone: backups and restores, but no binlogs. */
export function historyOfObjects(records: Records): History {
  return buildHistory(factsOf(records));
}

/** Calls `use` with the history read, and its archives open. */
export async function withHistory<T>(
  kube: KubeClient,
  records: Records,
  { search, withKeys }: LoadOptions,
  use: (loaded: LoadedHistory) => Promise<T>,
): Promise<T> {
  const { database, backups, fallback } = records;
  const places = placesOf(records);
  if (places.current.length + places.former.length === 0)
    return use({ ...records, history: historyOfObjects(records) });
  const keys = withKeys ? await readingKeys(kube, [database, ...records.sources, ...oneForEachSecret(backups)]) : {};
  const readSecret = secretReader(kube, database.metadata.namespace);
  const open = (storage: Storage): Promise<ObjectStore> =>
    openStore({ ...storage, ...keys, ...fallback?.sites }, readSecret, { impatient: true, sites: fallback?.log });
  return withArchives(places, open, (archives) =>
    despiteCompaction(async () => {
      const history = await archives.readHistory(factsOf(records), { search });
      // A database that was made again has lost its own record of its restores, which the archive still has.
      const restores = history.timelines.flatMap((it) => (it.fork ? [{ ...it.fork, timeline: serverOf(it) }] : []));
      const wider = await withSources(kube, records, restores.reverse());
      return wider === records
        ? use({ ...records, archives, history })
        : withHistory(kube, wider, { search, withKeys }, use);
    }),
  );
}

export function placesOf({ database, backups, sources }: Records): ArchivePlaces {
  return archivePlaces([database], backups, sources);
}

export function knownBackups(backups: readonly Backup[], database?: string, hasCopies = false): KnownBackup[] {
  return backups.flatMap((backup) => {
    const { kind, metadata } = backup;
    const point = pointOf(backup);
    if (!point) return [];
    const unusable = isDamaged(backup, hasCopies) || metadata.deletionTimestamp !== undefined;
    const binlogsExpired = BINLOGS_EXPIRED in (metadata.annotations ?? {});
    const foreign = database !== undefined && databaseNamedBy(backup)?.name !== database;
    return [{ kind, name: metadata.name, point, doubted: !isGood(backup), unusable, binlogsExpired, foreign }];
  });
}

export function objectOf({ backups }: Pick<Records, "backups">, { kind, name }: KnownBackup): Backup {
  return backups.find((backup) => backup.kind === kind && backup.metadata.name === name) as Backup;
}

/** The database's own backups, without those of the databases that it was restored from. */
export function ownBackups({ database, backups }: Records): Backup[] {
  return backups.filter((backup) => isOf(backup, refOf(database)));
}

function factsOf({ database, backups, sources, fallback }: Records): HistoryFacts {
  return {
    ...lineageOf(database, sources),
    backups: knownBackups(backups, database.metadata.name, fallback !== undefined),
  };
}

function oneForEachSecret(backups: readonly Backup[]): Backup[] {
  return [...new Map(backups.map((backup) => [backup.metadata.annotations?.[ENCRYPTION_SECRET], backup])).values()];
}
