import { Readable, type Transform } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import zlib from "node:zlib";
import { codeOf, messageOf } from "../errors.ts";
import { DamagedData, type FrameSlice, sliceFrames } from "./zstd-frames.ts";

export { DamagedData } from "./zstd-frames.ts";

/** The level is low, since compression shares its cores with a database that is serving. */
const LEVEL = 1;
export const ZSTD_PARAMS = { [zlib.constants.ZSTD_c_compressionLevel]: LEVEL, [zlib.constants.ZSTD_c_checksumFlag]: 1 };
/** Each chunk costs a trip to the thread pool, and the default is 16 KiB. */
const CHUNK_SIZE = 512 * 1024;

/** One frame, with a checksum. */
export function compress(bytes: Uint8Array): Promise<Buffer> {
  return buffer(compressStream(streamOf(bytes)));
}

/** One frame, with a checksum. The source's buffers must not change while this runs. */
export function compressStream(source: AsyncIterable<Uint8Array>): AsyncIterable<Buffer> {
  return through(zlib.createZstdCompress({ chunkSize: CHUNK_SIZE, params: ZSTD_PARAMS }), source);
}

/**
 * Reads one or more frames and passes over skippable ones. Damaged, truncated or empty input throws
 * DamagedData. A frame's checksum is at its end, so bytes yielded before that may be wrong.
 */
export async function* decompressStream(source: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  const slices = sliceFrames(source);
  try {
    for (let first = await slices.next(); !first.done; first = await slices.next()) {
      if (!first.value.skippable)
        yield* through(zlib.createZstdDecompress({ chunkSize: CHUNK_SIZE }), restOfFrame(first.value, slices));
    }
  } catch (error) {
    throw explained(error);
  } finally {
    slices.return(undefined).catch(() => {});
  }
}

export async function* streamOf(bytes: Uint8Array): AsyncGenerator<Uint8Array> {
  yield bytes;
}

export function explained(error: unknown): unknown {
  const damaged = codeOf(error)?.startsWith("ZSTD_") && codeOf(error) !== "ZSTD_error_memory_allocation";
  return damaged ? new DamagedData(messageOf(error)) : error;
}

async function* restOfFrame(first: FrameSlice, slices: AsyncIterator<FrameSlice>): AsyncGenerator<Uint8Array> {
  for (let slice = first; ; slice = (await slices.next()).value) {
    yield slice.bytes;
    if (slice.endsFrame) return;
  }
}

async function* through(transform: Transform, source: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  // A failure on either side destroys the transform, and so reaches the reader.
  const fed = pipeline(Readable.from(source, { objectMode: false }), transform);
  fed.catch(() => {});
  yield* transform;
  await fed;
}
