import { createHash } from "node:crypto";
import type { StoredObject } from "./object-store.ts";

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

type ListPage<T> = (start: string, page: string | undefined, signal: AbortSignal) => Promise<T & { next?: string }>;

/** What differs between S3 and Azure. Each call is one attempt, on keys that include the prefix. */
export interface Backend {
  /** The most pieces that one upload may have. */
  mostPieces: number;
  put(write: Write, bytes: Buffer, signal: AbortSignal): Promise<void>;
  startUpload(write: Write, signal: AbortSignal): Promise<Upload>;
  /** The id of the write that made the object; empty if another program made it. */
  writeIdOf(key: string, signal: AbortSignal): Promise<string>;
  get(key: string, range: Range | undefined, signal: AbortSignal, into?: Buffer): Promise<Download>;
  listPage: ListPage<{ objects: StoredObject[] }>;
  /** The names directly below `start`, in full and each with its closing slash. */
  listFolders: ListPage<{ folders: string[] }>;
  delete(key: string, signal: AbortSignal): Promise<void>;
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
