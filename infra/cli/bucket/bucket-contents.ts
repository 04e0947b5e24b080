import { knownBackups } from "../../../shared/database/history/load-history.ts";
import { namedDatabase } from "../../../shared/database/kinds.ts";
import { Refusal } from "../../../shared/errors.ts";
import { kubeTime } from "../../../shared/format.ts";
import { buildHistory, type History } from "../../../shared/recovery/history.ts";
import { newestBackup } from "../../../shared/recovery/plan.ts";
import { Archives } from "../../../shared/repository/archives.ts";
import { sharedFolders } from "../../../shared/repository/backup-objects.ts";
import { MIRRORING_FOLDER, RETIRED_FOLDER } from "../../../shared/repository/deletion/retire.ts";
import { findManifest } from "../../../shared/repository/manifest.ts";
import {
  type DatabaseIdentity,
  isIncremental,
  pointSchema,
  sizesOfParts,
} from "../../../shared/repository/manifest-schema.ts";
import { findPerconaBackup } from "../../../shared/repository/percona/percona-backup.ts";
import type { BackupFacts } from "../../../shared/repository/stored-backup.ts";
import { TIMELINES_FOLDER } from "../../../shared/repository/timeline.ts";
import { BACKUP_POINT, SAFETY_BACKUP } from "../../../shared/resources/annotations.ts";
import { type Backup, type BackupType, backupKind } from "../../../shared/resources/operations/backup.ts";
import { targeting } from "../../../shared/resources/operations/operation-kinds.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { openStore } from "../../../shared/storage/open-store.ts";
import { badUsage } from "../program/exit-codes.ts";
import {
  requireWholeIfDeleted,
  type VersionOptions,
  versionsAsked,
  warnOfHiddenBackups,
  withVersionsHint,
} from "./bucket-versions.ts";
import { type Bucket, bucketAt, inBucketTerms, readLocalSecret } from "./open-bucket.ts";

export interface BucketOptions extends VersionOptions {
  /** NAME, or NAMESPACE/NAME. */
  cluster?: string;
  binlogs?: string;
  keyFile?: string[];
}

export interface StoredBackup {
  folder: string;
  facts: BackupFacts;
  storedBytes: number;
  type?: BackupType;
  /** The id of the key that the backup is encrypted with. */
  keyId?: string;
  /** The folders of earlier backups that hold some of its parts. */
  shares?: readonly string[];
  /** The object that would stand for the backup, named after its folder. */
  object: Backup;
}

/** The backups that were taken under one cluster's name, newest first. */
export interface StoredDatabase {
  identity: DatabaseIdentity;
  backups: StoredBackup[];
}

/** What a bucket holds, told without any object in Kubernetes. */
export interface BucketContents {
  bucket: Bucket;
  store: ObjectStore;
  binlogs: { bucket: Bucket; store: ObjectStore };
  archives: Archives;
  databases: StoredDatabase[];
  /** Folders whose manifests cannot be used. */
  unreadable: { folder: string; message: string }[];
  /** Folders without a manifest: unfinished backups, or other prefixes. */
  others: string[];
  /** Folders of deleted backups, whose parts later ones need. */
  shared: string[];
  /** The one backup that the URL names, if it names one. */
  named?: string;
}

const MANIFESTS_AT_ONCE = 8;
/** What is wrong with one backup, and not with the bucket. */
const UNUSABLE = /^(Manifest|Part|EncryptedData|ProgramMissing|NotAFullBackup|BackupTooLarge)/;

/** `url` is a place that holds backups, or one backup's folder. */
export async function withContents<T>(
  url: string,
  options: BucketOptions,
  use: (contents: BucketContents) => Promise<T>,
): Promise<T> {
  const opened: ObjectStore[] = [];
  const versions = versionsAsked(options);
  const open = async (place: string): Promise<BucketContents["binlogs"]> => {
    const bucket = await bucketAt(place, options.keyFile);
    if (versions) bucket.storage.versions = versions;
    const store = await openStore(bucket.storage, readLocalSecret());
    opened.push(store);
    // Without the right, the store would show only what is current.
    if (versions) await store.versions?.folders("");
    return { bucket, store };
  };
  try {
    let place = await open(url);
    const named = (await isBackup(place)) ? place.bucket.storage.prefix.split("/").at(-1) : undefined;
    if (named) place = await open(place.store.url().slice(0, -named.length - 1));
    const binlogs = options.binlogs ? await open(options.binlogs) : place;
    const { stored, ...rest } = await readFolders(place.store);
    await warnOfHiddenBackups(
      place.store,
      stored.map(({ folder }) => folder),
    );
    const chosen = stored.filter(({ folder }) => !named || folder === named);
    const databases = byDatabase(stored).filter(({ backups }) => backups.some((backup) => chosen.includes(backup)));
    return await use({
      ...place,
      binlogs,
      archives: new Archives([binlogs.store]),
      ...rest,
      named,
      databases: only(databases, options.cluster, place.store.url()),
    });
  } catch (error) {
    throw inBucketTerms(await withVersionsHint(error, opened.at(-1)));
  } finally {
    for (const store of opened) store.close();
  }
}

export function nameOf({ namespace, name }: DatabaseIdentity): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function nothingStored({ store, others, unreadable }: BucketContents): Refusal {
  const urls = others.slice(0, 5).map((folder) => store.url(folder));
  const mend =
    urls.length > 0 ? `If they are under a prefix, add it to the URL: ${urls.join(", ")}.` : "Check the URL.";
  return new Refusal("NoGoodBackup", `${store.url()} holds no usable backup. ${unreadable[0]?.message ?? mend}`);
}

/** The backups that `--backup` or the URL name, or else all. */
export function chosenBackups(
  contents: BucketContents,
  backups: readonly StoredBackup[],
  name = contents.named,
): StoredBackup[] {
  const chosen = backups.filter(({ folder }) => !name || folder === name);
  if (chosen.length > 0 || !name) return chosen;
  const broken = contents.unreadable.find(({ folder }) => folder === name);
  if (broken) throw new Refusal("ManifestDamaged", broken.message);
  throw new Refusal(
    "BackupNotFound",
    `${contents.store.url()} holds no backup "${name}". Name one that \`list\` shows.`,
  );
}

/** The database that a named backup is of, or else the only one. */
export function onlyDatabase(contents: BucketContents, backupName?: string): StoredDatabase {
  const [chosen] = chosenBackups(
    contents,
    contents.databases.flatMap(({ backups }) => backups),
    backupName,
  );
  const databases = contents.databases.filter(({ backups }) => !backupName || backups.some((one) => one === chosen));
  const [database, other] = databases;
  if (!database) throw nothingStored(contents);
  if (!other) return database;
  const names = databases.map(({ identity }) => nameOf(identity)).join(", ");
  throw badUsage(`${contents.store.url()} holds backups of several databases. Set --cluster to one of: ${names}.`);
}

/** A stored database's history, with the binlogs in the bucket. */
export function readStoredHistory(contents: BucketContents, { identity, backups }: StoredDatabase): Promise<History> {
  const facts = { database: identity, backups: knownBackups(backups.map(({ object }) => object)) };
  return contents.archives.readHistory(facts);
}

/** The backup that `--backup` or the URL name, or else the newest that leads to the database's last data. */
export async function backupAsItIs(
  contents: BucketContents,
  database: StoredDatabase,
  name: string | undefined,
): Promise<StoredBackup> {
  const known = knownBackups(database.backups.map(({ object }) => object));
  const history = name
    ? undefined
    : await readStoredHistory(contents, database).catch(() =>
        buildHistory({ database: database.identity, backups: known }),
      );
  const [chosen] = chosenBackups(contents, database.backups, name ?? (history && newestBackup(history)?.name));
  return chosen as StoredBackup;
}

async function isBackup({ bucket, store }: BucketContents["binlogs"]): Promise<boolean> {
  for (const name of bucket.storage.prefix ? ["manifest.json", "xtrabackup_checkpoints."] : [])
    for await (const _ of store.list(name)) return true;
  return false;
}

async function readFolders(
  store: ObjectStore,
): Promise<Pick<BucketContents, "unreadable" | "others" | "shared"> & { stored: StoredBackup[] }> {
  const found: Awaited<ReturnType<typeof readFolders>> = { stored: [], unreadable: [], others: [], shared: [] };
  const folders = (await store.folders("")).filter(
    (folder) =>
      ![TIMELINES_FOLDER, RETIRED_FOLDER, "snapshots", MIRRORING_FOLDER].includes(folder) &&
      !folder.endsWith(".sst_info"),
  );
  await mapAll(folders, { limit: MANIFESTS_AT_ONCE }, async (folder) => {
    try {
      const backup = await readFolder(store, folder);
      if (backup) found.stored.push({ folder, ...backup, object: objectOf(store, folder, backup) });
      else found.others.push(folder);
    } catch (error) {
      if (!(error instanceof Refusal && UNUSABLE.test(error.reason))) throw error;
      found.unreadable.push({ folder, message: error.message });
    }
  });
  const needed = new Set(found.stored.flatMap(({ shares = [] }) => shares));
  const rest = found.others.sort();
  return { ...found, others: rest.filter((one) => !needed.has(one)), shared: rest.filter((one) => needed.has(one)) };
}

async function readFolder(
  store: ObjectStore,
  folder: string,
): Promise<Omit<StoredBackup, "folder" | "object"> | undefined> {
  const manifest = await findManifest(store, folder);
  if (!manifest) {
    const theirs = await findPerconaBackup(store, folder);
    return theirs && { facts: theirs.facts, storedBytes: theirs.storedBytes };
  }
  // Half of an upgrade's snapshot.
  if (manifest.engine === "postgres" && manifest.timeline.includes("/")) return undefined;
  await requireWholeIfDeleted(store, folder, manifest);
  return {
    facts: manifest,
    type: isIncremental(manifest) ? "Incremental" : "Full",
    storedBytes: sizesOfParts(manifest).storedBytes,
    keyId: manifest.encryption?.keyId,
    shares: sharedFolders(manifest),
  };
}

function objectOf(store: ObjectStore, folder: string, { facts, type }: Pick<StoredBackup, "facts" | "type">): Backup {
  const { database, consistentAt, safety } = facts;
  const point = pointSchema.parse(facts);
  const completed = kubeTime(new Date(consistentAt));
  return {
    apiVersion: backupKind.apiVersion,
    kind: backupKind.kind,
    metadata: {
      namespace: database.namespace,
      name: folder,
      uid: folder,
      resourceVersion: "",
      creationTimestamp: completed,
      annotations: safety
        ? { [SAFETY_BACKUP]: JSON.stringify({ ...safety, point }) }
        : { [BACKUP_POINT]: JSON.stringify(point) },
    },
    spec: targeting(namedDatabase(database, facts.kind)),
    status: { state: "Succeeded", completed, type, destination: store.url(folder) },
  };
}

function byDatabase(stored: StoredBackup[]): StoredDatabase[] {
  const databases = new Map<string, StoredDatabase>();
  for (const backup of stored.toSorted((a, b) => Date.parse(b.facts.consistentAt) - Date.parse(a.facts.consistentAt))) {
    // Percona's backups name no namespace. They go with the database of their name, if there is only one.
    const own = backup.facts.database;
    const namesakes = stored
      .map(({ facts }) => facts.database)
      .filter(({ name, namespace }) => namespace && name === own.name);
    const identity = (!own.namespace && new Set(namesakes.map(nameOf)).size === 1 && namesakes[0]) || own;
    const database = databases.get(nameOf(identity)) ?? { identity, backups: [] };
    database.backups.push(backup);
    databases.set(nameOf(identity), database);
  }
  return [...databases.keys()].sort().flatMap((name) => databases.get(name) ?? []);
}

function only(databases: StoredDatabase[], cluster: string | undefined, url: string): StoredDatabase[] {
  const chosen = databases.filter(({ identity }) => !cluster || [identity.name, nameOf(identity)].includes(cluster));
  if (chosen.length > 0 || databases.length === 0) return chosen;
  const known = databases.map(({ identity }) => nameOf(identity)).join(", ");
  throw new Refusal("ClusterNotFound", `${url} holds no backup of ${cluster}. Set --cluster to one of: ${known}.`);
}
