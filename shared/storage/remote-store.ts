import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { Refusal } from "../errors.ts";
import { formatBytes } from "../format.ts";
import type { Backend, Download, Fault, Range, Request, Upload, Write } from "./backend.ts";
import { explainFault, isDenied, isImmutable, isMissingObject, isUnsupported } from "./faults.ts";
import { fullKey, fullKeyStart, isPlainPath } from "./keys.ts";
import { mapAll, mapInOrder } from "./map-in-order.ts";
import {
  type AzureStorage,
  type GetOptions,
  ObjectExists,
  ObjectMissing,
  type ObjectStore,
  type PutOptions,
  type S3Storage,
  type StoredObject,
} from "./object-store.ts";
import { cutIntoPieces, type Piece } from "./pieces.ts";
import { remoteVersions } from "./remote-versions.ts";
import { retry } from "./retry.ts";
import { storageUrl } from "./storage-from-spec.ts";

const PIECE_SIZE = 8 * 1024 * 1024;
const PARALLEL_PIECES = 4;
const PARALLEL_DELETES = 16;
/** A write that is cut off may still land after the clean-up, so it first gets a while to finish. */
const WRITE_GRACE_MS = 5000;

type Remote = S3Storage | AzureStorage;

/** What S3 and Azure share: prefixes, retries, create-only writes and parallel transfers. */
export function remoteStore(storage: Remote, backend: Backend, retryForMs: number, close: () => void): ObjectStore {
  const url = (key?: string): string => storageUrl(storage, key);
  const { versions, lockedUntil, supersede, purge } = remoteVersions(storage, backend.versions, request);

  async function put(key: string, body: Uint8Array, options: PutOptions = {}): Promise<void> {
    const write = newWrite(key, options);
    const bytes = Buffer.from(body.buffer, body.byteOffset, body.length);
    const version = await commit(key, write, (signal) => backend.put(write, bytes, signal), options.signal);
    if (version && options.supersedes) await supersede(key, version);
  }

  async function putStream(key: string, body: AsyncIterable<Uint8Array>, options: PutOptions = {}): Promise<void> {
    const write = newWrite(key, options);
    const writing = { action: `write ${url(key)}`, graceMs: WRITE_GRACE_MS };
    let started: Promise<Upload> | undefined;
    let whole: Buffer = Buffer.alloc(0);
    const send = async ({ number, bytes }: Piece, signal: AbortSignal): Promise<string> => {
      if (number === 1 && bytes.length < PIECE_SIZE) {
        whole = bytes;
        return "";
      }
      if (number > backend.mostPieces) {
        const limit = `one object holds at most ${formatBytes(backend.mostPieces * PIECE_SIZE)}`;
        throw new Refusal("ObjectTooLarge", `Cannot write ${url(key)}: ${limit}. Store it as parts.`);
      }
      started ??= request({ ...writing, signal, attempt: (stop) => backend.startUpload(write, stop) });
      const upload = await started;
      return request({ ...writing, signal, attempt: (stop) => upload.send(number, bytes, stop) });
    };
    try {
      const pieces = cutIntoPieces(body, () => Buffer.allocUnsafe(PIECE_SIZE));
      const sent = await mapAll(pieces, { limit: PARALLEL_PIECES, signal: options.signal }, send);
      const upload = await started;
      if (upload) await commit(key, write, (signal) => upload.commit(sent, signal), options.signal);
      else await put(key, whole, options);
    } catch (error) {
      // The first failure is the one to report. What cannot be discarded now is left to abortUploads.
      await started?.then((upload) => discard(key, upload)).catch(() => {});
      throw error;
    }
  }

  async function get(key: string, options: GetOptions = {}): Promise<Buffer> {
    return (await read(key, options)).bytes;
  }

  async function getStream(key: string, { range, signal, version }: GetOptions = {}): Promise<Readable> {
    const { offset, length } = range ?? { offset: 0, length: Number.POSITIVE_INFINITY };
    const first = await read(key, { range: { offset, length: Math.min(length, PIECE_SIZE) }, signal, version });
    const end = Math.min(offset + length, first.size);
    const ranges: Range[] = [];
    for (let at = offset + PIECE_SIZE; at < end; at += PIECE_SIZE)
      ranges.push({ offset: at, length: Math.min(PIECE_SIZE, end - at) });
    const rest = mapInOrder(ranges, { limit: PARALLEL_PIECES, signal }, async (next, stop) => {
      const { bytes, etag } = await read(key, { range: next, signal: stop, version });
      if (etag !== first.etag) throw new Error(`${url(key)} was replaced while it was being read.`);
      return bytes;
    });
    const stream = Readable.from(rest, { objectMode: false });
    stream.push(first.bytes);
    return stream;
  }

  async function* list(prefix: string): AsyncGenerator<StoredObject> {
    const start = fullKeyStart(storage.prefix, prefix);
    const hidden = start.length - prefix.length;
    let page: string | undefined;
    do {
      const { objects, next } = await request({
        action: `list ${url(prefix)}`,
        attempt: (signal) => backend.listPage(start, page, signal),
      });
      if (next && next === page) throw new Error(`Cannot list ${url(prefix)}: the server repeats one page.`);
      // A key that ends in a slash is a console's way to show an empty folder.
      for (const { key, ...rest } of objects) if (!key.endsWith("/")) yield { key: key.slice(hidden), ...rest };
      page = next;
    } while (page);
  }

  async function folders(parent: string): Promise<string[]> {
    const start = fullKeyStart(storage.prefix, parent);
    const names = new Set<string>();
    let page: string | undefined;
    do {
      const { folders, next } = await request({
        action: `list ${url(parent)}`,
        attempt: (signal) => backend.listFolders(start, page, signal),
      });
      for (const folder of folders) names.add(folder.slice(start.length, -1));
      page = next;
    } while (page);
    return [...names].filter(isPlainPath);
  }

  async function remove(keys: readonly string[]): Promise<void> {
    await mapAll(keys, { limit: PARALLEL_DELETES }, async (key) => {
      const full = fullKey(storage.prefix, key);
      const mayHaveVersions = await request({
        action: `delete ${url(key)}`,
        attempt: (signal) => backend.delete(full, signal),
        recover: (fault, fail) => isMissingObject(fault) || fail(),
      });
      if (mayHaveVersions) await purge(key);
    });
  }

  async function abortUploads(prefix: string): Promise<void> {
    const start = fullKeyStart(storage.prefix, prefix);
    const uploads = await request({
      action: `list the open uploads of ${url(prefix)}`,
      attempt: (signal) => backend.openUploads(start, signal),
      // Open uploads that cannot be listed only cost space, until a lifecycle rule ends them.
      recover: (fault, fail) => (isUnsupported(fault) || isDenied(fault) ? [] : fail()),
    });
    await mapAll(uploads, { limit: PARALLEL_DELETES }, (upload) => discard(prefix, upload));
  }

  function newWrite(key: string, { createOnly = false, sha256, isPart }: PutOptions): Write {
    const storageClass = isPart ? storage.storageClass : undefined;
    return { key: fullKey(storage.prefix, key), createOnly, id: randomUUID(), sha256, storageClass };
  }

  /** Runs the request that makes an object visible. If it is refused, an earlier attempt may be the reason. */
  function commit<T>(
    key: string,
    write: Write,
    attempt: (signal: AbortSignal) => Promise<T>,
    signal?: AbortSignal,
  ): Promise<T | undefined> {
    const action = `write ${url(key)}`;
    const recover = async (fault: Fault, fail: () => never): Promise<undefined> => {
      const conflict = fault.status === 409 || fault.status === 412;
      if (!conflict && fault.code !== "NoSuchUpload" && fault.code !== "InvalidBlockList") fail();
      const writer = await request<string | undefined>({
        action,
        signal,
        attempt: (stop) => backend.writeIdOf(write.key, stop),
        recover: (second, failAgain) => (isMissingObject(second) ? undefined : failAgain()),
      });
      if (writer === write.id) return;
      if (write.createOnly && writer !== undefined) throw new ObjectExists(url(key));
      if (isImmutable(fault)) fail();
      throw new Error(`Cannot ${action}: another writer interfered (${fault.code ?? fault.status}).`);
    };
    return request<T | undefined>({ action, attempt, recover, signal, graceMs: WRITE_GRACE_MS });
  }

  function discard(key: string, upload: Pick<Upload, "discard">): Promise<void> {
    return request({
      action: `discard an open upload of ${url(key)}`,
      attempt: upload.discard,
      // The upload is gone, was committed meanwhile, or is left to a lifecycle rule.
      recover: (fault, fail) =>
        isMissingObject(fault) || isDenied(fault) || fault.status === 409 || fault.status === 412 ? undefined : fail(),
    });
  }

  async function read(key: string, { range, signal, into, version }: GetOptions): Promise<Download> {
    const full = fullKey(storage.prefix, key);
    // HTTP cannot ask for no bytes.
    const asked = range && { offset: range.offset, length: Math.max(range.length, 1) };
    const download = await request<Download>({
      action: `read ${url(key)}`,
      signal,
      attempt: (stop) => backend.get(full, asked, stop, into, version),
      recover: (fault, fail) => {
        if (isMissingObject(fault)) throw new ObjectMissing(url(key));
        return fault.status === 416 ? { bytes: Buffer.alloc(0), size: 0 } : fail();
      },
    });
    return { ...download, bytes: download.bytes.subarray(0, range?.length) };
  }

  async function request<T>({ action, attempt, recover, signal, graceMs }: Request<T>): Promise<T> {
    const { faultOf } = backend;
    try {
      return await retry(attempt, { retryForMs, faultOf, signal, graceMs });
    } catch (error) {
      signal?.throwIfAborted();
      // The SDK's error is not kept as the cause: it holds the signed request.
      const fault = faultOf(error);
      const fail = (): never => {
        throw explainFault(fault, storage, action);
      };
      return recover ? recover(fault, fail) : fail();
    }
  }

  return {
    versions,
    lockedUntil,
    url,
    put,
    putStream,
    get,
    getStream,
    list,
    folders,
    delete: remove,
    abortUploads,
    close,
  };
}
