import { Refusal } from "../errors.ts";
import { type KubeClient, unlessForbidden } from "../kube/kube-client.ts";
import { type Rules, readRules } from "../recovery/retention/rules.ts";
import { isSamePlace } from "../repository/archives.ts";
import type { BackupPolicy } from "../resources/policy/backup-policy.ts";
import { type MirrorSpec, mirrorRetentionSchema, mirrorSchema } from "../resources/policy/mirrors.ts";
import type { StorageSpec } from "../resources/policy/storage-spec.ts";
import { unknownField } from "../resources/unknown-field.ts";
import type { AzureStorage, S3Storage, Spare } from "../storage/object-store.ts";
import { storageFromSpec, storageUrl } from "../storage/storage-from-spec.ts";
import type { StorageLock, VersionsToRead } from "../storage/versions.ts";
import type { Database } from "./database.ts";
import { refOf } from "./kinds.ts";
import { readLock } from "./lock.ts";
import { findPolicy } from "./policy.ts";

/** One of a policy's mirrors, checked. */
export interface Mirror extends Spare {
  retention?: MirrorSpec["retention"];
}

/** A mirror that cannot be used as it is written. */
export interface InvalidMirror {
  name: string;
  refusal: Refusal;
}

/** Spread on a storage, it lets a reader fall back on the database's mirrors and on locked versions. */
export interface OtherSites {
  lock?: StorageLock;
  spares?: Spare[];
  versions?: VersionsToRead;
}

const MOST_MIRRORS = 8;
const NAME = /^[A-Za-z0-9][\w.-]{0,62}$/;

/** The database's own buckets, each once. A claim, or a block that cannot be read, is not among them. */
export function bucketsOf({ storages, archive }: Database): Spare[] {
  // Of two names for one place, the archive's is kept.
  const entries = Object.entries(storages).sort(
    ([a], [b]) => +(b === archive.storageName) - +(a === archive.storageName),
  );
  const all = entries.flatMap(readBucket);
  return all.filter((one) => all.find(({ storage }) => isSamePlace(storage, one.storage)) === one);
}

/** Undefined for a claim, or a block that cannot be read. */
export function bucketUrlOf({ storages }: Database, name: string): string | undefined {
  const [bucket] = readBucket([name, storages[name] ?? {}]);
  return bucket && storageUrl(bucket.storage);
}

function readBucket([name, block]: [string, StorageSpec]): Spare[] {
  try {
    return [{ name, storage: storageFromSpec(block, name) }];
  } catch (error) {
    if (error instanceof Refusal) return [];
    throw error;
  }
}

/** Each entry of `spec.mirrors`, in its order. One that is wrong takes nothing from the others. */
export function readMirrors(policy: BackupPolicy | undefined, database: Database): (Mirror | InvalidMirror)[] {
  const taken = bucketsOf(database).map(({ name, storage }) => ({ title: `storage ${name}`, storage }));
  const specs = policy?.spec?.mirrors ?? [];
  return specs.map((spec, index) => {
    const field = `spec.mirrors[${index}]`;
    const name = spec.name?.trim() ?? "";
    const isNamed = NAME.test(name) && specs.findIndex((other) => other.name?.trim() === name) === index;
    try {
      if (index >= MOST_MIRRORS) throw invalid(`${field} is one too many. Keep at most ${MOST_MIRRORS} mirrors.`);
      if (!NAME.test(name))
        throw invalid(`${field}.name is missing or unusable. Give it up to 63 letters, digits, dots and dashes.`);
      if (!isNamed) throw invalid(`spec.mirrors has the name "${name}" twice. Rename one.`);
      const storage = storageOf(spec, field);
      const same = taken.find((other) => isSamePlace(other.storage, storage));
      if (same) throw invalid(`${field}.storage is the same place as ${same.title}. Name another bucket or prefix.`);
      taken.push({ title: `mirror ${name}`, storage });
      const misspelt =
        unknownField(spec, mirrorSchema, field) ??
        unknownField(spec.retention ?? {}, mirrorRetentionSchema, `${field}.retention`);
      if (misspelt) throw invalid(misspelt);
      const [problem] = rulesOf(spec.retention)?.problems ?? [];
      if (problem) throw invalid(problem.replaceAll("spec.retention", `${field}.retention`));
      const lock = readLock(spec.lock, spec.retention, `${field}.lock`);
      return { name, storage: { ...storage, ...(lock && { lock }) }, retention: spec.retention };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return { name: isNamed ? name : field, refusal: error.reason === "InvalidLock" ? error : invalid(error.message) };
    }
  });
}

export function isValidMirror(mirror: Mirror | InvalidMirror): mirror is Mirror {
  return !("refusal" in mirror);
}

/** Undefined for a mirror that keeps everything. Storage does not tell who asked for a backup, so manual ones count. */
export function rulesOf(retention: Mirror["retention"] = {}): Rules | undefined {
  return Object.keys(retention).length > 0 ? readRules([], { ...retention, includeManual: true }) : undefined;
}

/**
 * For whoever reads or restores. A check, a drill or a deletion goes without it, since each must find what is wrong
 * with the storage itself.
 */
export async function otherSites(kube: KubeClient, databases: readonly (Database | undefined)[]): Promise<OtherSites> {
  const spares: Spare[] = [];
  let lock: StorageLock | undefined;
  for (const database of databases) {
    if (!database) continue;
    // Whoever may not see the policy reads the first site alone.
    const policy = await findPolicy(kube, refOf(database)).catch(unlessForbidden);
    lock ??= usableLock(policy);
    for (const { name, storage } of readMirrors(policy, database).filter(isValidMirror))
      if (!spares.some((spare) => isSamePlace(spare.storage, storage))) spares.push({ name, storage });
  }
  return { ...(lock && { lock }), ...(spares.length > 0 && { spares }) };
}

/** The lock on the database's own storages. One that is wrongly written is reported in status, and stops nothing else. */
export function usableLock(policy: BackupPolicy | undefined): StorageLock | undefined {
  try {
    return ownLock(policy);
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}

export function ownLock(policy: BackupPolicy | undefined): StorageLock | undefined {
  return readLock(policy?.spec?.lock, policy?.spec?.retention, "spec.lock");
}

function storageOf({ storage }: MirrorSpec, field: string): S3Storage | AzureStorage {
  if (!storage) throw invalid(`${field}.storage is missing. Give it an s3 or an azure block.`);
  return storageFromSpec(storage, `${field}.storage`);
}

function invalid(message: string): Refusal {
  return new Refusal("InvalidMirror", message);
}
