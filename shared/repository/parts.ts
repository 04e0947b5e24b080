import { DataKey } from "../crypto/data-key.ts";
import { Arena, type Lease } from "../storage/arena.ts";
import { mapInOrder } from "../storage/map-in-order.ts";
import type { ObjectStore } from "../storage/object-store.ts";
import { cutIntoPieces } from "../storage/pieces.ts";
import { lend } from "./lent-bytes.ts";
import { openPacks, type StoredPacks } from "./manifest.ts";
import type { Manifest } from "./manifest-schema.ts";
import { FRAME_SIZE, type OpenPack, PART_ROOM, WHOLE_STREAM } from "./packs/pack.ts";
import { PackReader } from "./packs/pack-reader.ts";
import { PackWriter } from "./packs/pack-writer.ts";
import { writtenWrongly } from "./packs/part-faults.ts";

/* A stream as one pack, from its first byte to its last. */

/** Parts that zstd works on at once, and one that is being emptied meanwhile. */
const UNPACKED_PARTS = 3;
/** Stored bytes on their way from storage. */
const IN_FLIGHT_BYTES = 4 * PART_ROOM;
/** A far storage is slow on each connection, so many are used. */
const PARALLEL_PARTS = 16;

export interface TransferOptions {
  signal?: AbortSignal;
  /** Called with the uncompressed bytes done so far. */
  onProgress?(rawBytes: number): void;
}

/** Stores a stream without a page index. Each chunk is copied before the next is asked for. When it settles, no upload is in flight. */
export async function writeParts(
  store: ObjectStore,
  folder: string,
  source: AsyncIterable<Uint8Array>,
  { signal, onProgress }: TransferOptions = {},
): Promise<StoredPacks> {
  const writer: PackWriter = new PackWriter(store, folder, {
    name: WHOLE_STREAM,
    dataKey: await DataKey.create(store.keys),
    isData: true,
    signal,
    onStored: () => onProgress?.(writer.pack.rawBytes),
  });
  const frame = Buffer.allocUnsafeSlow(FRAME_SIZE);
  const frames = cutIntoPieces(source, () => frame);
  try {
    for await (const _ of mapInOrder(frames, { limit: 1, signal: writer.signal }, ({ bytes }) => {
      writer.append(bytes);
      return writer.drain();
    }));
    const pack = await writer.finish();
    return { packs: [pack], rawBytes: pack.rawBytes, dataKey: await DataKey.create(store.keys) };
  } finally {
    await writer.close();
  }
}

/** The stream of a full backup or a snapshot. No byte of a part comes before its checks pass. See `borrow`. */
export function readParts(
  store: ObjectStore,
  folder: string,
  manifest: Manifest,
  options: TransferOptions = {},
): AsyncGenerator<Buffer> {
  async function* read(): AsyncGenerator<Buffer> {
    const { packs } = await openPacks(store, folder, manifest);
    yield* readPack(new PackReader(store, folder), packs[0] as OpenPack, options);
  }
  return lend(read());
}

/** A part at a time, each of which is overwritten when the next is asked for. */
export async function* readPack(
  reader: PackReader,
  pack: OpenPack,
  { signal, onProgress }: TransferOptions = {},
): AsyncGenerator<Buffer> {
  const url = reader.store.url(reader.folder);
  const receiving = new Arena(IN_FLIGHT_BYTES);
  const raw = new Arena(UNPACKED_PARTS * PART_ROOM);
  const fetched = mapInOrder(reader.parts(pack), { limit: PARALLEL_PARTS, signal }, async ({ number, part }, stop) => {
    if (part.size >= PART_ROOM) throw writtenWrongly(url, "One is too large.");
    const { bytes: into, release } = await receiving.lease(part.size + 1, stop);
    return {
      number,
      part,
      release,
      bytes: await reader.fetch(reader.keyOf(pack, part.name), part, { into, signal: stop }),
    };
  });
  const unpacked = mapInOrder(fetched, { limit: UNPACKED_PARTS }, async (stored, stop): Promise<Lease> => {
    const { bytes: room, release } = await raw.lease(PART_ROOM, stop);
    const unpacking = reader.unpack(pack, stored.number, stored.part, stored.bytes, room);
    return { bytes: await unpacking.finally(stored.release), release };
  });
  let delivered = 0;
  for await (const { bytes, release } of unpacked) {
    signal?.throwIfAborted();
    yield bytes;
    release();
    delivered += bytes.length;
    onProgress?.(delivered);
  }
  if (delivered !== pack.rawBytes)
    throw writtenWrongly(url, `They unpack to ${delivered} bytes, not ${pack.rawBytes}.`);
}
