import type { CipherGCM } from "node:crypto";
import { createHash } from "node:crypto";
import { DataKey, NotAuthentic } from "../crypto/data-key.ts";
import { Refusal } from "../errors.ts";
import { mapAll, mapInOrder } from "../storage/map-in-order.ts";
import { ObjectMissing, type ObjectStore } from "../storage/object-store.ts";
import { cutIntoPieces } from "../storage/pieces.ts";
import { unlockManifest } from "./manifest.ts";
import { ENCRYPTED_ENDING, type Manifest, type Part } from "./manifest-schema.ts";
import { compressStream, DamagedData, decompressStream, streamOf } from "./zstd.ts";

/** Bytes of a part before compression. With PARALLEL_PARTS it sets the agent's memory. */
export const PART_SIZE = 8 * 1024 * 1024;
/** Room for a part that does not compress: zstd adds less than one byte in 256. */
const BUFFER_SIZE = PART_SIZE + PART_SIZE / 128;
const PARALLEL_PARTS = 3;
const MEND = "Put the object back from a copy or an earlier version, or use another backup.";

export interface TransferOptions {
  signal?: AbortSignal;
  /** Called with the uncompressed bytes done so far. */
  onProgress?(rawBytes: number): void;
}

/** Both go into the manifest. */
export interface StoredParts {
  parts: Part[];
  dataKey?: DataKey;
}

/** Names sort as their numbers do: past six digits, a letter keeps the order. */
export function partName(number: number): string {
  return `part-${number < 1e6 ? String(number).padStart(6, "0") : `x${String(number).padStart(9, "0")}`}.zst`;
}

/** Stores a stream as parts. Each chunk is copied before the next is asked for. When it settles, no upload is in flight. */
export async function writeParts(
  store: ObjectStore,
  folder: string,
  source: AsyncIterable<Uint8Array>,
  { signal, onProgress }: TransferOptions = {},
): Promise<StoredParts> {
  const dataKey = await DataKey.create(store.keys);
  // Buffers that live through an upload are collected late, so they are reused instead.
  const spare: ArrayBufferLike[] = [];
  const take = (size: number): Buffer => Buffer.from(spare.pop() ?? new ArrayBuffer(BUFFER_SIZE), 0, size);
  let stored = 0;
  const pieces = cutIntoPieces(source, () => take(PART_SIZE));
  const parts = await mapAll(pieces, { limit: PARALLEL_PARTS, signal }, async ({ number, bytes }, stop) => {
    const packed = await compressInto(take(BUFFER_SIZE), bytes, dataKey?.cipher(number));
    spare.push(bytes.buffer);
    const part = {
      name: partName(number) + (dataKey ? ENCRYPTED_ENDING : ""),
      size: packed.length,
      sha256: sha256(packed),
      rawSize: bytes.length,
    };
    await store.put(`${folder}/${part.name}`, packed, { signal: stop });
    spare.push(packed.buffer);
    stored += part.rawSize;
    onProgress?.(stored);
    return part;
  });
  return { parts, dataKey };
}

/** The stream that writeParts was given. No byte of a part comes before its checks pass, and buffers stay valid. */
export async function* readParts(
  store: ObjectStore,
  folder: string,
  manifest: Manifest,
  { signal, onProgress }: TransferOptions = {},
): AsyncGenerator<Buffer> {
  const { parts } = manifest;
  const dataKey = await unlockManifest(store, folder, manifest);
  if (parts.length === 0) return;
  const checked = mapInOrder(parts.entries(), { limit: PARALLEL_PARTS, signal }, async ([index, part], stop) => {
    const bytes = await fetchPart(store, `${folder}/${part.name}`, part, stop);
    return dataKey ? dataKey.decrypt(index + 1, bytes) : bytes;
  });
  const expected = parts.reduce((sum, part) => sum + part.rawSize, 0);
  let delivered = 0;
  let reported = 0;
  try {
    for await (const chunk of decompressStream(checked)) {
      signal?.throwIfAborted();
      yield chunk;
      delivered += chunk.length;
      if (delivered - reported < PART_SIZE && delivered !== expected) continue;
      reported = delivered;
      onProgress?.(delivered);
    }
  } catch (error) {
    throw error instanceof DamagedData || error instanceof NotAuthentic
      ? unreadable(store.url(folder), error.message)
      : error;
  }
  if (delivered !== expected)
    throw unreadable(store.url(folder), `They unpack to ${delivered} bytes, not ${expected}.`);
}

/** The quick check: one listing shows that every part is there at its size. */
export async function checkPartsPresent(store: ObjectStore, folder: string, parts: readonly Part[]): Promise<void> {
  const sizes = new Map<string, number>();
  for await (const { key, size } of store.list(`${folder}/`)) sizes.set(key, size);
  for (const part of parts) {
    const key = `${folder}/${part.name}`;
    const size = sizes.get(key);
    if (size === undefined) throw missing(store.url(key));
    if (size !== part.size) throw damaged(store.url(key), wrongSize(size, part));
  }
}

/** The full check: all that a restore does to the parts, with the bytes thrown away. */
export async function verifyParts(
  store: ObjectStore,
  folder: string,
  manifest: Manifest,
  options: TransferOptions = {},
): Promise<void> {
  for await (const _ of readParts(store, folder, manifest, options));
}

/** A mismatch may have happened on the way, so it gets a second download. */
async function fetchPart(store: ObjectStore, key: string, part: Part, signal: AbortSignal): Promise<Buffer> {
  for (let again = true; ; again = false) {
    // One byte more than expected shows an object that grew, without loading all of it.
    const bytes = await store.get(key, { range: { offset: 0, length: part.size + 1 }, signal }).catch((error) => {
      throw error instanceof ObjectMissing ? missing(store.url(key)) : error;
    });
    if (bytes.length === part.size && sha256(bytes) === part.sha256) return bytes;
    if (again) continue;
    const problem =
      bytes.length === part.size
        ? "its SHA-256 checksum is not the one in the manifest"
        : wrongSize(bytes.length, part);
    throw damaged(store.url(key), problem);
  }
}

async function compressInto(target: Buffer, bytes: Buffer, cipher?: CipherGCM): Promise<Buffer> {
  let size = 0;
  const append = (chunk: Buffer): void => {
    target.set(chunk, size);
    size += chunk.length;
  };
  for await (const chunk of compressStream(streamOf(bytes))) append(cipher ? cipher.update(chunk) : chunk);
  if (cipher) append(Buffer.concat([cipher.final(), cipher.getAuthTag()]));
  return target.subarray(0, size);
}

function sha256(bytes: Uint8Array): string {
  return createHash("sha256").update(bytes).digest("hex");
}

function wrongSize(size: number, part: Part): string {
  return `it is ${size < part.size ? "shorter" : "longer"} than the ${part.size} bytes in the manifest, so its checksum cannot match`;
}

function damaged(url: string, problem: string): Refusal {
  return new Refusal("PartDamaged", `The part ${url} is damaged: ${problem}. ${MEND}`);
}

function unreadable(url: string, problem: string): Refusal {
  return new Refusal(
    "PartDamaged",
    `The parts of ${url} match their checksums but were written wrongly. ${problem} Use another backup.`,
  );
}

function missing(url: string): Refusal {
  return new Refusal(
    "PartMissing",
    `The part ${url} is missing, though the manifest lists it with a checksum. ${MEND}`,
  );
}
