import { createHash } from "node:crypto";
import type { StoredObject } from "./object-store.ts";
import type { LockMode, Version, VersionLock } from "./versions.ts";

export interface Range {
  offset: number;
  length: number;
}

export interface Download {
  bytes: Buffer;
  /** The size of the whole object. */
  size: number;
  etag?: string;
}

export interface Write {
  key: string;
  createOnly: boolean;
  /** Random, and stored with the object, so that a write whose reply was lost can recognise its own work. */
  id: string;
  /** The checksum of the body, where the caller has it already. */
  sha256?: string;
  /** The S3 storage class or Azure access tier. */
  storageClass?: string;
}

/** The name of the metadata that holds a write's id. */
export const WRITE_ID = "refloatwrite";

export interface Upload {
  /** Returns what `commit` needs to name the piece. */
  send(number: number, bytes: Buffer, signal: AbortSignal): Promise<string>;
  commit(pieces: string[], signal: AbortSignal): Promise<void>;
  discard(signal: AbortSignal): Promise<void>;
}

/** What a failed request tells. A fault of the network has no status. */
export interface Fault {
  status?: number;
  code?: string;
  message: string;
  /** Where the server says that the bucket is. */
  region?: string;
  /** The pause that a throttling server asks for. */
  retryAfterMs?: number;
}

/** A call to a backend, with its retries. */
export interface Request<T> {
  /** Completes "Cannot …". */
  action: string;
  attempt(signal: AbortSignal): Promise<T>;
  /** Sees the last fault first: gives the call's result, throws, or calls `fail`. */
  recover?(fault: Fault, fail: () => never): T | Promise<T>;
  signal?: AbortSignal;
  graceMs?: number;
}

type ListPage<T> = (start: string, page: string | undefined, signal: AbortSignal) => Promise<T & { next?: string }>;

/** An entry of a listing of versions. A marker is S3's record that the object was deleted. */
export type ListedVersion = Version & { key: string; isMarker?: boolean };

export interface VersionQuery {
  start: string;
  /** The server may leave out the keys up to this one. */
  after?: string;
  /** Only the names directly below `start`, as `listFolders` gives them. */
  folders?: boolean;
  page?: string;
}

/** The requests about versions and their locks. */
export interface VersionBackend {
  /** Whether the bucket was made to lock versions. */
  canLock(signal: AbortSignal): Promise<boolean>;
  /** A key's versions may span pages. */
  listPage(
    query: VersionQuery,
    signal: AbortSignal,
  ): Promise<{ versions: ListedVersion[]; folders: string[]; next?: string }>;
  lockOf(key: string, version: string, signal: AbortSignal): Promise<VersionLock>;
  lock(key: string, version: string, until: Date, mode: LockMode, signal: AbortSignal): Promise<void>;
  delete(key: string, version: string, signal: AbortSignal): Promise<void>;
}

/** What differs between S3 and Azure. Each call is one attempt, on keys that include the prefix. */
export interface Backend {
  /** The most pieces that one upload may have. */
  mostPieces: number;
  versions: VersionBackend;
  /** Returns the new version's id, in a bucket that keeps versions. */
  put(write: Write, bytes: Buffer, signal: AbortSignal): Promise<string | undefined>;
  startUpload(write: Write, signal: AbortSignal): Promise<Upload>;
  /** The id of the write that made the object; empty if another program made it. */
  writeIdOf(key: string, signal: AbortSignal): Promise<string>;
  get(key: string, range: Range | undefined, signal: AbortSignal, into?: Buffer, version?: string): Promise<Download>;
  listPage: ListPage<{ objects: StoredObject[] }>;
  /** The names directly below `start`, in full and each with its closing slash. */
  listFolders: ListPage<{ folders: string[] }>;
  /** Returns false if the reply shows that the bucket keeps no version of the object. */
  delete(key: string, signal: AbortSignal): Promise<boolean>;
  openUploads(start: string, signal: AbortSignal): Promise<Pick<Upload, "discard">[]>;
  faultOf(error: unknown): Fault;
}

/** The whole object's size, from a header such as `bytes 0-9/1234`. */
export function sizeFromContentRange(header: string | undefined): number | undefined {
  const size = /\/(\d+)$/.exec(header ?? "")?.[1];
  return size === undefined ? undefined : Number(size);
}

export function md5(bytes: Buffer): Buffer {
  return createHash("md5").update(bytes).digest();
}

export function retryAfterMs(header: string | undefined): number | undefined {
  return header && /^\d+$/.test(header) ? Number(header) * 1000 : undefined;
}
