import { throughProgram } from "./through-program.ts";
import type { Codec } from "./zstd.ts";
import { DamagedData, type FrameSlice } from "./zstd-frames.ts";

/** Streams through the `zstd` on PATH. */
export function programCodec(level: number): Codec {
  return {
    compress: (source) =>
      throughProgram(
        "zstd",
        ["-qc", `-${level}`, "--check", "--single-thread"],
        source,
        (problem) => new Error(`zstd failed: ${problem}`),
      ),
    decompress: (slices) => throughProgram("zstd", ["-qcd"], bytesOf(slices), (problem) => new DamagedData(problem)),
  };
}

async function* bytesOf(slices: AsyncIterable<FrameSlice>): AsyncGenerator<Uint8Array> {
  for await (const { bytes } of slices) yield bytes;
}
