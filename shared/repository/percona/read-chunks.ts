import { createHash } from "node:crypto";
import { Refusal } from "../../errors.ts";
import { findOnPath } from "../../storage/files.ts";
import { mapInOrder } from "../../storage/map-in-order.ts";
import { ObjectMissing, type ObjectStore } from "../../storage/object-store.ts";
import type { TransferOptions } from "../parts.ts";
import { throughProgram } from "../through-program.ts";
import { DamagedData, decompressStream } from "../zstd.ts";
import { type ChunkIndex, type ChunkPlace, chunkDamaged, chunkMissing } from "./chunk-index.ts";
import { decompressLz4 } from "./lz4.ts";
import { checkChunk, dataHeader, endChunk } from "./xbstream.ts";

type Chunk = ReturnType<typeof checkChunk> & { bytes: Buffer; url: string };
type Decoder = (source: AsyncIterable<Uint8Array>) => AsyncIterable<Buffer>;

const PARALLEL_CHUNKS = 4;
const COMPRESSED = /\.(lz4|zst|qp)$/;
const LONGEST_RECORD = 1024 * 1024;
const DECODERS: Record<string, Decoder | undefined> = {
  lz4: decompressLz4,
  zst: decompressStream,
  qp: (source) => throughProgram("qpress", ["-dio"], source, (problem) => new DamagedData(problem)),
};

export function isCompressed(path: string): boolean {
  return COMPRESSED.test(path);
}

/** Throws for what could not be unpacked here, before any of it is fetched. */
export function refuseUnreadable(index: ChunkIndex, url: string): void {
  const paths = [...index.keys()];
  if (paths.some((path) => path.endsWith(".xbcrypt"))) {
    const mend = "Restore it with Percona's operator, and take a new backup with Refloat.";
    throw new Refusal("EncryptedData", `${url} is encrypted with xbcrypt, which Refloat does not read. ${mend}`);
  }
  if (paths.some((path) => path.endsWith(".qp")) && !findOnPath("qpress")) {
    const mend = "Use a database image that has it, or a backup that is compressed with lz4 or zstd.";
    throw new Refusal("ProgramMissing", `${url} is compressed with qpress, and that program is not on PATH. ${mend}`);
  }
}

/** One xbstream of the files, each whole, checked and decompressed. No byte of a chunk comes before its checks pass. */
export async function* plainStream(
  store: ObjectStore,
  index: ChunkIndex,
  { signal, onProgress }: TransferOptions = {},
): AsyncGenerator<Buffer> {
  const chunks = fetchChunks(store, [...index.values()].flat(), signal);
  let done = 0;
  try {
    for (const [path, { length }] of index) {
      const file = chunksOfFile(chunks, path, length);
      const plainPath = path.replace(COMPRESSED, "");
      let offset = 0;
      if (!isCompressed(path)) {
        for await (const chunk of file) {
          yield chunk.bytes;
          offset += chunk.length;
          onProgress?.(done + offset);
        }
      } else {
        for await (const bytes of contentOf(file, path)) {
          yield dataHeader(plainPath, offset, bytes);
          yield bytes;
          offset += bytes.length;
          onProgress?.(done + offset);
        }
      }
      yield endChunk(plainPath);
      done += offset;
    }
  } finally {
    await chunks.return(undefined);
  }
}

/** The text of one of the small files that describe a backup. Undefined if it has none of these. */
export async function readRecord(store: ObjectStore, index: ChunkIndex, name: RegExp): Promise<string | undefined> {
  const [path, places] = [...index].find(([candidate]) => name.test(candidate.replace(COMPRESSED, ""))) ?? [];
  if (!path || !places) return undefined;
  const chunks = fetchChunks(store, places);
  let text = "";
  try {
    for await (const bytes of contentOf(chunksOfFile(chunks, path, places.length), path)) {
      text += bytes.toString("latin1");
      if (text.length > LONGEST_RECORD) throw chunkDamaged(`The backup's file ${path}`, "it is far too long");
    }
  } finally {
    await chunks.return(undefined);
  }
  return text;
}

/** Fetches chunks. A checksum mismatch may be corruption in transit, so it gets a second download. */
function fetchChunks(store: ObjectStore, places: ChunkPlace[], signal?: AbortSignal): AsyncGenerator<Chunk> {
  return mapInOrder(places, { limit: PARALLEL_CHUNKS, signal }, async ({ key, offset, size, md5 }, stop) => {
    const url = store.url(key);
    for (let again = true; ; again = false) {
      try {
        await store.pace?.(size, stop);
        const bytes = await store.get(key, { range: { offset, length: size }, signal: stop });
        if (md5 && createHash("md5").update(bytes).digest("hex") !== md5)
          throw new DamagedData("its MD5 is not the one in the backup's .md5 list");
        return { ...checkChunk(bytes), bytes, url };
      } catch (error) {
        if (error instanceof ObjectMissing) throw chunkMissing(url);
        if (!(error instanceof DamagedData)) throw error;
        if (!again) throw chunkDamaged(url, error.problem);
      }
    }
  });
}

/** Takes one file's chunks, and yields those with data. They must follow each other, and the last must end the file. */
async function* chunksOfFile(chunks: AsyncIterator<Chunk>, path: string, count: number): AsyncGenerator<Chunk> {
  for (let taken = 1, offset = 0; taken <= count; taken++) {
    const chunk: Chunk = (await chunks.next()).value;
    const fits = chunk.path === path && (chunk.type === "end") === (taken === count);
    if (!fits || (chunk.type === "data" && chunk.offset !== offset))
      throw chunkDamaged(chunk.url, `it does not continue the file ${path}`);
    offset += chunk.length;
    if (chunk.type === "data") yield chunk;
  }
}

async function* contentOf(chunks: AsyncGenerator<Chunk>, path: string): AsyncGenerator<Buffer> {
  let next = await chunks.next();
  // An empty file has no frame at all.
  if (next.done) return;
  async function* payloads(): AsyncGenerator<Buffer> {
    for (; !next.done; next = await chunks.next()) yield next.value.bytes.subarray(next.value.payloadAt);
  }
  const decode = DECODERS[COMPRESSED.exec(path)?.[1] ?? ""];
  try {
    yield* decode ? decode(payloads()) : payloads();
    if (!next.done) throw new DamagedData("bytes follow its compressed data");
  } catch (error) {
    throw error instanceof DamagedData ? chunkDamaged(`The backup's file ${path}`, error.problem) : error;
  }
}
