import { Readable, type Transform } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import zlib from "node:zlib";
import { codeOf, messageOf } from "../errors.ts";
import { DamagedData, type FrameSlice, sliceFrames } from "./zstd-frames.ts";

export { DamagedData } from "./zstd-frames.ts";

/** The level is low, since compression shares its cores with a database that is serving. */
const LEVEL = 1;
const PARAMS = { [zlib.constants.ZSTD_c_compressionLevel]: LEVEL, [zlib.constants.ZSTD_c_checksumFlag]: 1 };
/** Each chunk costs a trip to the thread pool, and the default is 16 KiB. */
const CHUNK_SIZE = 512 * 1024;

/** One frame, with a checksum. */
export function compress(bytes: Uint8Array): Promise<Buffer> {
  return buffer(compressStream(streamOf(bytes)));
}

/** One frame, with a checksum. The source's buffers must not change while this runs. */
export function compressStream(source: AsyncIterable<Uint8Array>): AsyncIterable<Buffer> {
  return through(zlib.createZstdCompress({ chunkSize: CHUNK_SIZE, params: PARAMS }), source);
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

/** One frame, with a checksum, at the start of `target`, which must be large enough for bytes that do not compress. */
export async function compressInto(target: Buffer, bytes: Buffer): Promise<Buffer> {
  // Told that the first write is the last, zstd works on the buffer itself instead of on copies of it.
  const compressor = zlib.createZstdCompress({ params: PARAMS, flush: zlib.constants.ZSTD_e_end });
  return target.subarray(0, await writeInto(target, compressor, bytes));
}

/** As decompressStream, into the start of `target`. Data that would fill it counts as damaged. */
export async function decompressInto(target: Buffer, bytes: Buffer): Promise<Buffer> {
  let size = 0;
  let start = 0;
  let end = 0;
  try {
    for await (const slice of sliceFrames(streamOf(bytes))) {
      end += slice.bytes.length;
      if (!slice.endsFrame) continue;
      if (!slice.skippable)
        size += await writeInto(target.subarray(size), zlib.createZstdDecompress(), bytes.subarray(start, end));
      start = end;
    }
  } catch (error) {
    throw explained(error);
  }
  return target.subarray(0, size);
}

export async function* streamOf(bytes: Uint8Array): AsyncGenerator<Uint8Array> {
  yield bytes;
}

function explained(error: unknown): unknown {
  const damaged = codeOf(error)?.startsWith("ZSTD_") && codeOf(error) !== "ZSTD_error_memory_allocation";
  return damaged ? new DamagedData(messageOf(error)) : error;
}

/** Puts `input` through in one write, and returns how much of `room` the output has taken. */
async function writeInto(room: Buffer, transform: Transform, input: Buffer): Promise<number> {
  // Node has no public way to name the output buffer, and the garbage of its own takes the agent past 256 MiB.
  // A Node that ignores these two fields gives the same bytes, since each chunk is still copied to its place.
  Object.assign(transform, { _outBuffer: room, _chunkSize: room.length });
  let size = 0;
  try {
    await new Promise<void>((resolve, reject) => {
      transform.on("error", reject).on("data", (chunk: Buffer) => {
        const isInPlace = chunk.buffer === room.buffer && chunk.byteOffset === room.byteOffset + size;
        if (size + chunk.length < room.length && !isInPlace) room.set(chunk, size);
        size += chunk.length;
        if (size >= room.length) resolve();
      });
      transform.write(input, (error) => (error ? reject(error) : resolve()));
    });
    // The write may be done before its last chunk has been handed out.
    while (size < room.length && transform.read() !== null);
  } finally {
    transform.destroy();
  }
  if (size >= room.length) throw new DamagedData("it is larger than a part can be");
  return size;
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
