import { builtinCodec } from "./zstd-builtin.ts";
import { DamagedData, type FrameSlice, sliceFrames } from "./zstd-frames.ts";
import { programCodec } from "./zstd-program.ts";

export { DamagedData } from "./zstd-frames.ts";

/** Buffers that a codec yields are never reused. Those that it is given must not change while it runs. */
export interface Codec {
  compress(source: AsyncIterable<Uint8Array>): AsyncIterable<Buffer>;
  decompress(slices: AsyncGenerator<FrameSlice>): AsyncIterable<Buffer>;
  /** One whole frame. What it yields may lie in `room` already, from the start on, so that nothing is allocated. */
  compressFrame(bytes: Buffer, room: Buffer): AsyncIterable<Buffer>;
  decompressFrame(frame: Buffer, room: Buffer): AsyncIterable<Buffer>;
}

/** Compression shares its cores with a database that is serving. */
const LEVEL = 1;

const builtin = builtinCodec(LEVEL);
const codec = builtin ?? programCodec(LEVEL);

/** Otherwise each call of decompressInto starts a program, and one decompressStream over all frames costs less. */
export const decompressesInPlace = builtin !== undefined;

/** One frame, with a checksum. */
export async function compress(bytes: Uint8Array): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of compressStream(streamOf(bytes))) chunks.push(chunk);
  return Buffer.concat(chunks);
}

/** One frame, with a checksum. */
export function compressStream(source: AsyncIterable<Uint8Array>): AsyncIterable<Buffer> {
  return codec.compress(source);
}

/**
 * Reads one or more frames and passes over skippable ones. Damaged, truncated or empty input throws
 * DamagedData. A frame's checksum is at its end, so bytes yielded before that may be wrong.
 */
export function decompressStream(source: AsyncIterable<Uint8Array>): AsyncIterable<Buffer> {
  return codec.decompress(sliceFrames(source));
}

/** As decompressStream, for pieces that must each end on a frame's end. */
export function decompressPieces(pieces: AsyncIterable<Uint8Array>): AsyncIterable<Buffer> {
  async function* slices(): AsyncGenerator<FrameSlice> {
    for await (const piece of pieces) yield* sliceFrames(streamOf(piece));
  }
  return codec.decompress(slices());
}

/** One frame, with a checksum, at the start of `target`, which must be large enough for bytes that do not compress. */
export async function compressInto(target: Buffer, bytes: Buffer): Promise<Buffer> {
  return target.subarray(0, await gather(codec.compressFrame(bytes, target), target));
}

/** As decompressStream, into the start of `target`. Data that would fill it counts as damaged. */
export async function decompressInto(target: Buffer, bytes: Buffer): Promise<Buffer> {
  let size = 0;
  let start = 0;
  let end = 0;
  for await (const slice of sliceFrames(streamOf(bytes))) {
    end += slice.bytes.length;
    if (!slice.endsFrame) continue;
    const room = target.subarray(size);
    if (!slice.skippable) size += await gather(codec.decompressFrame(bytes.subarray(start, end), room), room);
    start = end;
  }
  return target.subarray(0, size);
}

async function gather(chunks: AsyncIterable<Buffer>, room: Buffer): Promise<number> {
  let size = 0;
  for await (const chunk of chunks) {
    if (size + chunk.length >= room.length) throw new DamagedData("it is larger than a part can be");
    if (chunk.buffer !== room.buffer || chunk.byteOffset !== room.byteOffset + size) room.set(chunk, size);
    size += chunk.length;
  }
  return size;
}

export async function* streamOf(bytes: Uint8Array): AsyncGenerator<Uint8Array> {
  yield bytes;
}
