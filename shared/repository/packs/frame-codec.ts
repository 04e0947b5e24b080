import type { Transform } from "node:stream";
import zlib from "node:zlib";
import { explained, streamOf, ZSTD_PARAMS } from "../zstd.ts";
import { DamagedData, sliceFrames } from "../zstd-frames.ts";

/** One zstd context, used for frame after frame: making one costs about as much as a frame's work. */
export class FrameCodec {
  readonly #create: () => Transform;
  #transform?: Transform;

  private constructor(create: () => Transform) {
    this.#create = create;
  }

  /** Each frame gets a checksum. */
  static compressing(): FrameCodec {
    return new FrameCodec(() => zlib.createZstdCompress({ params: ZSTD_PARAMS, flush: zlib.constants.ZSTD_e_end }));
  }

  /** The caller must know that the input is a whole frame, or check the output: Node passes one that is cut short. */
  static decompressing(): FrameCodec {
    return new FrameCodec(() => zlib.createZstdDecompress());
  }

  /** Puts one frame through, into the start of `room`. Output that would fill it counts as damaged. One call at a time. */
  async run(input: Buffer, room: Buffer): Promise<Buffer> {
    this.#transform ??= this.#create();
    const transform = this.#transform;
    // Node has no public way to name the output buffer, and the garbage of its own takes the agent past 256 MiB.
    // A Node that ignores these fields gives the same bytes, since each chunk is still copied to its place.
    Object.assign(transform, { _outBuffer: room, _chunkSize: room.length, _outOffset: 0 });
    let size = 0;
    try {
      await new Promise<void>((resolve, reject) => {
        transform.removeAllListeners("error").removeAllListeners("data");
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
      if (size >= room.length) throw new DamagedData("it is larger than a part can be");
      return room.subarray(0, size);
    } catch (error) {
      this.close();
      throw explained(error);
    }
  }

  close(): void {
    this.#transform?.destroy();
    this.#transform = undefined;
  }
}

/** One or more whole frames, into the start of `target`. Data that would fill it counts as damaged. */
export async function decompressInto(target: Buffer, bytes: Buffer): Promise<Buffer> {
  const codec = FrameCodec.decompressing();
  let [size, start, end] = [0, 0, 0];
  try {
    for await (const slice of sliceFrames(streamOf(bytes))) {
      end += slice.bytes.length;
      if (!slice.endsFrame) continue;
      if (!slice.skippable) size += (await codec.run(bytes.subarray(start, end), target.subarray(size))).length;
      start = end;
    }
  } finally {
    codec.close();
  }
  return target.subarray(0, size);
}
