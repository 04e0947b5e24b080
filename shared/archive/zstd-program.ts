import { type Source, throughProgram } from "./through-program.ts";
import type { Codec } from "./zstd.ts";
import { DamagedData, type FrameSlice } from "./zstd-frames.ts";

/** Streams through the `zstd` on PATH. */
export function programCodec(level: number): Codec {
  const compress = (source: Source): AsyncIterable<Buffer> =>
    throughProgram(
      "zstd",
      ["-qc", `-${level}`, "--check", "--single-thread"],
      source,
      (problem) => new Error(`zstd failed: ${problem}`),
    );
  const decompress = (source: Source): AsyncIterable<Buffer> =>
    throughProgram("zstd", ["-qcd"], source, (problem) => new DamagedData(problem));
  return {
    compress,
    decompress: (slices) => decompress(bytesOf(slices)),
    compressFrame: (bytes) => compress([bytes]),
    decompressFrame: (frame) => decompress([frame]),
  };
}

async function* bytesOf(slices: AsyncIterable<FrameSlice>): AsyncGenerator<Uint8Array> {
  for await (const { bytes } of slices) yield bytes;
}
