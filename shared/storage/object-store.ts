import type { Readable } from "node:stream";
import type { Encryption, Keyring } from "../crypto/keyring.ts";
import type { SecretRef } from "../kube/secret-ref.ts";
import type { Pace } from "./pace.ts";
import type { StorageLock, Versions, VersionsToRead } from "./versions.ts";

/** Where objects live and how to sign in, with references in place of secrets. */
export type Storage = S3Storage | AzureStorage | FilesystemStorage;

interface Capped {
  /** The most stored bytes of backups that one task moves in a second. */
  bytesPerSecond?: number;
}

interface RemoteStorage extends Capped {
  encryption?: Encryption;
  /** The bucket or container. */
  bucket: string;
  /** Empty, or a path with no slash at either end. */
  prefix: string;
  endpointUrl?: string;
  verifyTLS: boolean;
  caBundle?: SecretRef;
  storageClass?: string;
  /** A policy locks what its window needs here. The store then also reads what was deleted or overwritten. */
  lock?: StorageLock;
  versions?: VersionsToRead;
  /** Mirrors that stand in for it, for an object that is missing or damaged, or while it is down. */
  spares?: Spare[];
}

export interface Spare {
  name: string;
  storage: S3Storage | AzureStorage;
}

export interface S3Storage extends RemoteStorage {
  type: "s3";
  region: string;
  /** Without access keys, whoever opens the storage signs in as itself. */
  accessKeyId?: SecretRef;
  secretAccessKey?: SecretRef;
  sessionToken?: SecretRef;
  serverSideEncryption?: { sseAlgorithm: string; kmsKeyID?: string };
}

export interface AzureStorage extends RemoteStorage {
  type: "azure";
  accountName: SecretRef;
  accountKey: SecretRef;
  sasToken?: SecretRef;
}

/** A claim that the platform mounts into the task. Only the agent can open it. */
export interface FilesystemStorage extends Capped {
  type: "filesystem";
  claimName: string;
  encryption?: Encryption;
  prefix: string;
}

export interface StoredObject {
  key: string;
  size: number;
  /** By the storage's clock, in milliseconds since 1970. */
  modifiedAt?: number;
}

export interface PutOptions {
  /** Throw ObjectExists instead of replacing an object. */
  createOnly?: boolean;
  /** The body's SHA-256 in hex, for `put`. S3 checks the body against it, which spares hashing it twice. */
  sha256?: string;
  /** Only a backup's parts take the storage's class. All else is small, or is read at every storage check. */
  isPart?: boolean;
  /** For `put` of a record that is rewritten: the version that this store wrote before is deleted, if it may be. */
  supersedes?: boolean;
  signal?: AbortSignal;
}

export interface GetOptions {
  range?: { offset: number; length: number };
  /** Memory that `get` may return its bytes in. */
  into?: Buffer;
  /** The id of a version, in place of the current one. */
  version?: string;
  signal?: AbortSignal;
}

/**
 * Keys are relative to the storage's prefix. Passing faults are retried inside. Bad credentials,
 * a missing bucket and an untrusted certificate are Refusals that name the field to mend.
 */
export interface ObjectStore {
  /** The keys for the parts and segments in the store. The store itself moves bytes as they are. */
  readonly keys?: Keyring;
  /** Under a cap, each transfer of a backup's data waits on this first. Binlogs and records never do. */
  readonly pace?: Pace;
  /** Where the storage has mirrors or locked versions: every copy of an object. See `fromAnyCopy`. */
  copiesOf?(key: string): AsyncIterable<ObjectCopy>;
  /** The versions and locks of a bucket's objects. A claim has none. */
  readonly versions?: Versions;
  /** `copiesOf` begins with an object's locked versions, the oldest first. */
  readonly hasVersions?: boolean;
  /** Where a store reads through versions: the same place, with only its current objects. */
  readonly current?: ObjectStore;
  /** Until when some version of an object cannot be deleted, in milliseconds since 1970. Infinite under a legal hold. A lock that ended by `after`, which is now, does not count. */
  lockedUntil?(key: string, after?: number): Promise<number | undefined>;
  /** Where the storage has mirrors: what `read` gives at each site that is up, the storage itself first. */
  atEverySite?<T>(read: (store: ObjectStore) => Promise<T>): Promise<T[]>;
  /** Such as `s3://backups/prod/KEY`, for messages. */
  url(key?: string): string;
  put(key: string, body: Uint8Array, options?: PutOptions): Promise<void>;
  /** Uploads pieces in parallel with bounded memory. A failure leaves no open upload. */
  putStream(key: string, body: AsyncIterable<Uint8Array>, options?: PutOptions): Promise<void>;
  /** Throws ObjectMissing. */
  get(key: string, options?: GetOptions): Promise<Buffer>;
  /** Downloads ranges in parallel with bounded memory. Throws ObjectMissing. */
  getStream(key: string, options?: GetOptions): Promise<Readable>;
  /** Every object whose key starts with `prefix`, in key order, a page at a time. */
  list(prefix: string): AsyncIterable<StoredObject>;
  /** The names of the folders in `parent`, which is empty or ends in a slash. What they hold is not listed. */
  folders(parent: string): Promise<string[]>;
  /** Keys that do not exist are ignored. In a bucket that can lock, the versions that are not locked go too. */
  delete(keys: readonly string[]): Promise<void>;
  /** Discards what a killed `putStream` left under `prefix`, where the server and the credentials allow that. */
  abortUploads(prefix: string): Promise<void>;
  close(): void;
}

/** One stored copy of an object: in the storage itself, among its earlier versions, or at a mirror. */
export interface ObjectCopy {
  /** Reads of the object's key give this copy. */
  store: ObjectStore;
  size: number;
}

export class ObjectMissing extends Error {
  constructor(url: string) {
    super(`${url} does not exist`);
    this.name = "ObjectMissing";
  }
}

export class ObjectExists extends Error {
  constructor(url: string) {
    super(`${url} already exists`);
    this.name = "ObjectExists";
  }
}
