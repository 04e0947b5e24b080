import { createHash } from "node:crypto";
import { DataKey, NotAuthentic, TAG_SIZE } from "../crypto/data-key.ts";
import { Refusal } from "../errors.ts";
import { Arena, type Lease } from "../storage/arena.ts";
import { mapAll, mapInOrder } from "../storage/map-in-order.ts";
import { ObjectMissing, type ObjectStore } from "../storage/object-store.ts";
import { cutIntoPieces } from "../storage/pieces.ts";
import { borrow, lend } from "./lent-bytes.ts";
import { unlockManifest } from "./manifest.ts";
import { ENCRYPTED_ENDING, type Manifest, type Part } from "./manifest-schema.ts";
import { compressInto, DamagedData, decompressInto } from "./zstd.ts";

/** Bytes of a part before compression. With the next three it sets the agent's memory. */
export const PART_SIZE = 8 * 1024 * 1024;
/** Room for a part that does not compress: zstd adds less than one byte in 256. */
const BUFFER_SIZE = PART_SIZE + PART_SIZE / 128;
/** Parts that zstd works on at once. One more is being filled or emptied meanwhile. */
const PARALLEL_CODECS = 2;
/** Stored bytes on their way to or from storage. */
const IN_FLIGHT_BYTES = 4 * BUFFER_SIZE;
/** A far storage is slow on each connection, so many are used. */
const PARALLEL_PARTS = 16;
const MEND = "Put the object back from a copy or an earlier version, or use another backup.";

export interface TransferOptions {
  signal?: AbortSignal;
  /** Called with the uncompressed bytes done so far. */
  onProgress?(rawBytes: number): void;
}

/** Both fields go into the manifest. */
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
  const raw = new Arena((PARALLEL_CODECS + 1) * PART_SIZE);
  const packing = new Arena(PARALLEL_CODECS * BUFFER_SIZE);
  const sending = new Arena(IN_FLIGHT_BYTES);
  const filled: Lease[] = [];
  const pieces = cutIntoPieces(source, async () => {
    const lease = await raw.lease(PART_SIZE);
    filled.push(lease);
    return lease.bytes;
  });
  let stored = 0;
  const parts = await mapAll(pieces, { limit: PARALLEL_PARTS, signal }, async ({ number, bytes }, stop) => {
    const input = filled.shift();
    let scratch: Lease | undefined;
    let output: Lease | undefined;
    try {
      scratch = await packing.lease(BUFFER_SIZE, stop);
      const packed = await compressInto(scratch.bytes, bytes);
      input?.release();
      output = await sending.lease(packed.length + (dataKey ? TAG_SIZE : 0), stop);
      output.bytes.set(packed);
      scratch.release();
      dataKey?.encryptInPlace(number, output.bytes);
      const part = {
        name: partName(number) + (dataKey ? ENCRYPTED_ENDING : ""),
        size: output.bytes.length,
        sha256: sha256(output.bytes),
        rawSize: bytes.length,
      };
      await store.pace?.(part.size, stop);
      await store.put(`${folder}/${part.name}`, output.bytes, { sha256: part.sha256, isPart: true, signal: stop });
      stored += part.rawSize;
      onProgress?.(stored);
      return part;
    } finally {
      for (const lease of [input, scratch, output]) lease?.release();
    }
  });
  return { parts, dataKey };
}

/** The stream that writeParts was given. No byte of a part comes before its checks pass. See `borrow`. */
export function readParts(
  store: ObjectStore,
  folder: string,
  manifest: Manifest,
  options: TransferOptions = {},
): AsyncGenerator<Buffer> {
  return lend(unpackParts(store, folder, manifest, options));
}

async function* unpackParts(
  store: ObjectStore,
  folder: string,
  manifest: Manifest,
  { signal, onProgress }: TransferOptions,
): AsyncGenerator<Buffer> {
  const { parts } = manifest;
  const dataKey = await unlockManifest(store, folder, manifest);
  if (parts.length === 0) return;
  if (parts.some(({ size }) => size >= BUFFER_SIZE)) throw unreadable(store.url(folder), "One is too large.");
  const receiving = new Arena(IN_FLIGHT_BYTES);
  const checked = mapInOrder(parts.entries(), { limit: PARALLEL_PARTS, signal }, async ([index, part], stop) => {
    // One byte more than expected shows an object that grew, without loading all of it.
    const { bytes: room, release } = await receiving.lease(part.size + 1, stop);
    const bytes = await fetchPart(store, `${folder}/${part.name}`, part, room, stop);
    return { bytes: dataKey?.decryptInPlace(index + 1, bytes) ?? bytes, release };
  });
  const expected = parts.reduce((sum, part) => sum + part.rawSize, 0);
  let delivered = 0;
  let reported = 0;
  try {
    for await (const chunk of decompressEach(checked)) {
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

function decompressEach(parts: AsyncIterable<Lease>): AsyncGenerator<Buffer> {
  const limit = PARALLEL_CODECS + 1;
  const raw = new Arena(limit * BUFFER_SIZE);
  return inTurn(
    mapInOrder(parts, { limit }, async (part, stop) => {
      const { bytes: room, release } = await raw.lease(BUFFER_SIZE, stop);
      return { bytes: await decompressInto(room, part.bytes).finally(part.release), release };
    }),
  );
}

async function* inTurn(leases: AsyncIterable<Lease>): AsyncGenerator<Buffer> {
  for await (const { bytes, release } of leases) {
    yield bytes;
    release();
  }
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
  for await (const _ of borrow(readParts(store, folder, manifest, options)));
}

/** Fetches a part. A checksum mismatch may be corruption in transit, so it gets a second download. */
async function fetchPart(
  store: ObjectStore,
  key: string,
  part: Part,
  into: Buffer,
  signal: AbortSignal,
): Promise<Buffer> {
  for (let again = true; ; again = false) {
    await store.pace?.(part.size, signal);
    const bytes = await store.get(key, { range: { offset: 0, length: into.length }, into, signal }).catch((error) => {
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
