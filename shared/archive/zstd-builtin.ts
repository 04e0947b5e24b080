import { Readable, type Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import zlib from "node:zlib";
import { codeOf, messageOf } from "../errors.ts";
import type { Codec } from "./zstd.ts";
import { DamagedData, type FrameSlice } from "./zstd-frames.ts";

/** What node:zlib has from Node 22.15 on. */
interface ZlibWithZstd {
  createZstdCompress(options: { chunkSize: number; params: Record<number, number>; flush?: number }): Transform;
  createZstdDecompress(options: { chunkSize: number }): Transform;
  constants: { ZSTD_c_compressionLevel: number; ZSTD_c_checksumFlag: number; ZSTD_e_end: number };
}

/** Each chunk costs a trip to the thread pool, and the default is 16 KiB. */
const CHUNK_SIZE = 512 * 1024;
/** For a stream whose own first buffer goes unused. */
const SMALL_CHUNK_SIZE = 16 * 1024;

/** Undefined where Node has no zstd. */
export function builtinCodec(level: number): Codec | undefined {
  if (!("createZstdCompress" in zlib)) return undefined;
  const { createZstdCompress, createZstdDecompress, constants } = zlib as unknown as ZlibWithZstd;
  const params = { [constants.ZSTD_c_compressionLevel]: level, [constants.ZSTD_c_checksumFlag]: 1 };
  return {
    compress: (source) => through(createZstdCompress({ chunkSize: CHUNK_SIZE, params }), source),
    async *decompress(slices) {
      try {
        for (let first = await slices.next(); !first.done; first = await slices.next()) {
          if (!first.value.skippable)
            yield* through(createZstdDecompress({ chunkSize: CHUNK_SIZE }), restOfFrame(first.value, slices));
        }
      } catch (error) {
        throw explained(error);
      } finally {
        slices.return(undefined).catch(() => {});
      }
    },
    // Told that the first write is the last, zstd works on the buffer itself instead of on copies of it.
    compressFrame: (bytes, room) =>
      inOneWrite(createZstdCompress({ chunkSize: SMALL_CHUNK_SIZE, params, flush: constants.ZSTD_e_end }), bytes, room),
    async *decompressFrame(frame, room) {
      try {
        yield* inOneWrite(createZstdDecompress({ chunkSize: SMALL_CHUNK_SIZE }), frame, room);
      } catch (error) {
        throw explained(error);
      }
    },
  };
}

function explained(error: unknown): unknown {
  const damaged = codeOf(error)?.startsWith("ZSTD_") && codeOf(error) !== "ZSTD_error_memory_allocation";
  return damaged ? new DamagedData(messageOf(error)) : error;
}

/** Stops early, with more than fits, if the output outgrows `room`. */
async function* inOneWrite(transform: Transform, input: Buffer, room: Buffer): AsyncGenerator<Buffer> {
  // Node has no public way to name the output buffer. Without these two fields it makes its own, which is only slower.
  if ("_outBuffer" in transform && "_chunkSize" in transform)
    Object.assign(transform, { _outBuffer: room, _chunkSize: room.length });
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    await new Promise<void>((resolve, reject) => {
      transform.on("error", reject).on("data", (chunk: Buffer) => {
        chunks.push(chunk);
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
  yield* chunks;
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
