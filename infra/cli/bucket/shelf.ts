import { findManifest } from "../../../shared/archive/manifest.ts";
import type { DatabaseIdentity, Manifest } from "../../../shared/archive/manifest-schema.ts";
import { TIMELINES_FOLDER } from "../../../shared/archive/timeline.ts";
import { Refusal } from "../../../shared/errors.ts";
import { kubeTime } from "../../../shared/format.ts";
import { BACKUP_POINT } from "../../../shared/resources/annotations.ts";
import { backupKind, type PxcBackup } from "../../../shared/resources/pxc-backup.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { openStore } from "../../../shared/storage/open-store.ts";
import { type Bucket, bucketAt, inBucketTerms, readLocalSecret } from "./open-bucket.ts";

export interface BucketOptions {
  /** NAME, or NAMESPACE/NAME. */
  cluster?: string;
  binlogs?: string;
  keyFile?: string[];
}

export interface StoredBackup {
  folder: string;
  manifest: Manifest;
  /** The object that would stand for it, named after its folder. */
  object: PxcBackup;
}

/** The backups that were taken under one cluster's name, newest first. */
export interface StoredDatabase {
  identity: DatabaseIdentity;
  backups: StoredBackup[];
}

/** What a bucket holds, told without any object in Kubernetes. */
export interface Shelf {
  bucket: Bucket;
  store: ObjectStore;
  binlogs: { bucket: Bucket; store: ObjectStore };
  databases: StoredDatabase[];
  /** Folders whose manifests cannot be used. */
  unreadable: { folder: string; message: string }[];
  /** Folders without a manifest: unfinished backups, or other prefixes. */
  others: string[];
  /** The one backup that the URL names, if it names one. */
  named?: string;
}

const MANIFESTS_AT_ONCE = 8;

/** `url` is a place that holds backups, or one backup's folder. */
export async function withShelf<T>(url: string, options: BucketOptions, use: (shelf: Shelf) => Promise<T>): Promise<T> {
  const opened: ObjectStore[] = [];
  const open = async (place: string): Promise<Shelf["binlogs"]> => {
    const bucket = await bucketAt(place, options.keyFile);
    const store = await openStore(bucket.storage, readLocalSecret());
    opened.push(store);
    return { bucket, store };
  };
  try {
    let place = await open(url);
    const named = (await isBackup(place)) ? place.bucket.storage.prefix.split("/").at(-1) : undefined;
    if (named) place = await open(place.store.url().slice(0, -named.length - 1));
    const binlogs = options.binlogs ? await open(options.binlogs) : place;
    const { stored, ...rest } = await readFolders(place.store);
    const chosen = stored
      .filter(({ folder }) => !named || folder === named)
      .map(({ manifest }) => nameOf(manifest.database));
    const databases = byDatabase(stored).filter(({ identity }) => chosen.includes(nameOf(identity)));
    return await use({
      ...place,
      binlogs,
      ...rest,
      named,
      databases: only(databases, options.cluster, place.store.url()),
    });
  } catch (error) {
    throw inBucketTerms(error);
  } finally {
    for (const store of opened) store.close();
  }
}

export function nameOf({ namespace, name }: DatabaseIdentity): string {
  return `${namespace}/${name}`;
}

export function nothingStored({ store, others, unreadable }: Shelf): Refusal {
  const urls = others.slice(0, 5).map((folder) => store.url(folder));
  const mend =
    urls.length > 0 ? `If they are under a prefix, add it to the URL: ${urls.join(", ")}.` : "Check the URL.";
  return new Refusal("NoGoodBackup", `${store.url()} holds no usable backup. ${unreadable[0]?.message ?? mend}`);
}

/** The backups that `--backup` or the URL name, or else all. */
export function chosenBackups(shelf: Shelf, backups: readonly StoredBackup[], name = shelf.named): StoredBackup[] {
  const chosen = backups.filter(({ folder }) => !name || folder === name);
  if (chosen.length > 0 || !name) return chosen;
  const broken = shelf.unreadable.find(({ folder }) => folder === name);
  if (broken) throw new Refusal("ManifestDamaged", broken.message);
  throw new Refusal("BackupNotFound", `${shelf.store.url()} holds no backup "${name}". Name one that \`list\` shows.`);
}

async function isBackup({ bucket, store }: Shelf["binlogs"]): Promise<boolean> {
  if (bucket.storage.prefix) for await (const { key } of store.list("manifest.json")) return key === "manifest.json";
  return false;
}

async function readFolders(
  store: ObjectStore,
): Promise<Pick<Shelf, "unreadable" | "others"> & { stored: StoredBackup[] }> {
  const found: Awaited<ReturnType<typeof readFolders>> = { stored: [], unreadable: [], others: [] };
  const folders = (await store.folders("")).filter((folder) => folder !== TIMELINES_FOLDER && folder !== "snapshots");
  await mapAll(folders, { limit: MANIFESTS_AT_ONCE }, async (folder) => {
    try {
      const manifest = await findManifest(store, folder);
      if (!manifest || manifest.engine === "postgres") found.others.push(folder);
      else found.stored.push({ folder, manifest, object: objectOf(store, folder, manifest) });
    } catch (error) {
      if (!(error instanceof Refusal && error.reason.startsWith("Manifest"))) throw error;
      found.unreadable.push({ folder, message: error.message });
    }
  });
  found.others.sort();
  return found;
}

function objectOf(store: ObjectStore, folder: string, manifest: Manifest): PxcBackup {
  const { owner, database, timeline, position, consistentAt } = manifest;
  const completed = kubeTime(new Date(consistentAt));
  return {
    apiVersion: backupKind.apiVersion,
    kind: backupKind.kind,
    metadata: {
      namespace: database.namespace,
      name: folder,
      uid: owner,
      resourceVersion: "",
      creationTimestamp: completed,
      annotations: { [BACKUP_POINT]: JSON.stringify({ database, timeline, position, consistentAt }) },
    },
    spec: { pxcCluster: database.name },
    status: { state: "Succeeded", completed, destination: store.url(folder) },
  };
}

function byDatabase(stored: StoredBackup[]): StoredDatabase[] {
  const databases = new Map<string, StoredDatabase>();
  for (const backup of stored.toSorted(
    (a, b) => Date.parse(b.manifest.consistentAt) - Date.parse(a.manifest.consistentAt),
  )) {
    const identity = backup.manifest.database;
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
