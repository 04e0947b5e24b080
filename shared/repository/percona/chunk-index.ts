import { createHash } from "node:crypto";
import { Refusal } from "../../errors.ts";
import { ObjectMissing, type ObjectStore } from "../../storage/object-store.ts";
import { DamagedData } from "../zstd.ts";
import { endChunk, LARGEST_CHUNK, LONGEST_HEADER, readChunkHeader } from "./xbstream.ts";

/** Where one xbstream chunk lies. */
export interface ChunkPlace {
  key: string;
  offset: number;
  size: number;
  md5?: string;
}

/** Each file's chunks in order, by its path in the stream. The last ends the file. */
export type ChunkIndex = Map<string, ChunkPlace[]>;

/** The index is held in memory. With chunks of 10 MiB, this is about 10 TiB. */
const MOST_CHUNKS = 1_000_000;
const CHUNK_NAME = /^(.+)\.(\d{20})$/s;
const MEND = "Put it back from a copy or an earlier version, or use another backup.";

/** A folder of one object for each chunk, as xbcloud stores it. Empty if the folder holds none. */
export async function indexFolder(store: ObjectStore, folder: string): Promise<ChunkIndex> {
  const places = new Map<string, ChunkPlace>();
  for await (const { key, size } of store.list(`${folder}/`)) {
    if (CHUNK_NAME.test(key)) places.set(key.slice(folder.length + 1), { key, offset: 0, size });
    if (places.size > MOST_CHUNKS) throw tooManyChunks(store.url(folder));
    if (size > LARGEST_CHUNK && CHUNK_NAME.test(key))
      throw chunkDamaged(store.url(key), `it is larger than the ${LARGEST_CHUNK} bytes that a chunk may have`);
  }
  const index: ChunkIndex = new Map();
  if (places.size === 0) return index;
  for (const [name, md5] of await readChecksums(store, folder)) {
    const place = places.get(name);
    if (!place) throw chunkMissing(store.url(`${folder}/${name}`));
    place.md5 = md5;
  }
  const next = (path: string): string => `${path}.${String(index.get(path)?.length ?? 0).padStart(20, "0")}`;
  for (const [name, place] of [...places].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const path = name.slice(0, -21);
    if (name !== next(path)) throw chunkMissing(store.url(`${folder}/${next(path)}`));
    add(index, path, place);
  }
  for (const [path, chunks] of index) {
    // Some writers put "../../percona/" before a path. Any chunk with data is longer than that.
    const spare = (chunks.at(-1)?.size ?? 0) - endChunk(path).length;
    if (spare > 2) throw chunkMissing(store.url(`${folder}/${next(path)}`));
  }
  return index;
}

/** One stream, in which files interleave, as on a claim. Only the headers are read. */
export async function indexStream(store: ObjectStore, key: string, streamSize: number): Promise<ChunkIndex> {
  const index: ChunkIndex = new Map();
  const unfinished = new Set<string>();
  let offset = 0;
  try {
    for (let count = 0; offset < streamSize; count++) {
      if (count === MOST_CHUNKS) throw tooManyChunks(store.url(key));
      const { type, path, size } = readChunkHeader(await store.get(key, { range: { offset, length: LONGEST_HEADER } }));
      if (type !== "other") add(index, path, { key, offset, size });
      if (type === "data") unfinished.add(path);
      if (type === "end") unfinished.delete(path);
      offset += size;
    }
  } catch (error) {
    throw error instanceof DamagedData ? chunkDamaged(`${store.url(key)}, at byte ${offset},`, error.problem) : error;
  }
  if (offset > streamSize || unfinished.size > 0) throw chunkDamaged(store.url(key), "it is cut short");
  return index;
}

/** Compares a claim's stream with the `md5sum.txt` beside it, if there is one. */
export async function checkStreamSum(store: ObjectStore, key: string, signal?: AbortSignal): Promise<void> {
  const [expected] = /^[\da-f]{32}/.exec(await readText(store, key.replace(/[^/]*$/, "md5sum.txt"))) ?? [];
  if (!expected) return;
  const hash = createHash("md5");
  for await (const bytes of await store.getStream(key, { signal })) hash.update(bytes);
  if (hash.digest("hex") !== expected) throw chunkDamaged(store.url(key), "its MD5 is not the one in md5sum.txt");
}

/** Empty if there is no such object. */
export async function readText(store: ObjectStore, key: string): Promise<string> {
  try {
    return (await store.get(key, { range: { offset: 0, length: LARGEST_CHUNK } })).toString();
  } catch (error) {
    if (error instanceof ObjectMissing) return "";
    throw error;
  }
}

export function chunkDamaged(url: string, problem: string): Refusal {
  return new Refusal("PartDamaged", `${url} is damaged: ${problem}. ${MEND}`);
}

export function chunkMissing(url: string): Refusal {
  return new Refusal("PartMissing", `The chunk ${url} is missing. ${MEND}`);
}

/** Percona's operator writes the list on S3 alone. */
async function readChecksums(store: ObjectStore, folder: string): Promise<[name: string, md5: string][]> {
  const lines = (await readText(store, `${folder}.md5`)).split(/\r?\n/).filter(Boolean);
  return lines.map((line) => {
    const [, md5, name] = /^([\da-f]{32}) [ *](.+)$/.exec(line) ?? [];
    if (!md5 || !name) throw chunkDamaged(store.url(`${folder}.md5`), "it is not a list of MD5 checksums");
    const inFolder = name.indexOf(`${folder}/`);
    return [inFolder < 0 ? name.replace(/^\.\//, "") : name.slice(inFolder + folder.length + 1), md5];
  });
}

function add(index: ChunkIndex, path: string, place: ChunkPlace): void {
  if (!index.has(path)) index.set(path, []);
  index.get(path)?.push(place);
}

function tooManyChunks(url: string): Refusal {
  const mend = "Restore it with Percona's operator, and take a new backup with Refloat.";
  return new Refusal("BackupTooLarge", `${url} has more than ${MOST_CHUNKS} chunks. ${mend}`);
}
