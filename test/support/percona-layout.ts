import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { installProgramSet } from "../../infra/programs/install.ts";
import type { ObjectStore } from "../../shared/storage/object-store.ts";
import { programs } from "./programs.ts";
import { LZ4 } from "./stock-tools.ts";

/* Lays data out as Percona's tools do, with none of the code that reads it. */

const lz4Folder = await installProgramSet(LZ4, { say: console.error });
const PROGRAMS = { lz4: join(lz4Folder, "bin", "lz4"), zst: join(programs.toolsBin, "zstd") };

export interface StreamChunk {
  path: string;
  bytes: Buffer;
}

const md5 = (bytes: Buffer | string) => createHash("md5").update(bytes).digest("hex");
const u32 = (value: number) => Buffer.from(new Uint32Array([value]).buffer);
const u64 = (value: number) => Buffer.from(new BigUint64Array([BigInt(value)]).buffer);

export function compressWith(suffix: keyof typeof PROGRAMS, input: Buffer, ...args: string[]) {
  return execFileSync(PROGRAMS[suffix], ["-qc", ...args], { input, maxBuffer: 2 ** 30 });
}

/** Without a payload, the chunk that ends the file. `map` is a sparse chunk's pairs of hole and length. */
export function chunk(path: string, offset = 0, payload?: Buffer, map?: number[]): StreamChunk {
  const letter = payload ? (map ? "S" : "P") : "E";
  const pieces: Buffer[] = [Buffer.from(`XBSTCK01\0${letter}`), u32(Buffer.byteLength(path)), Buffer.from(path)];
  if (payload) {
    const body = Buffer.concat([...(map ?? []).map(u32), payload]);
    pieces.push(...(map ? [u32(map.length / 2)] : []), u64(payload.length), u64(offset), u32(crc32(body)), body);
  }
  return { path, bytes: Buffer.concat(pieces) };
}

export function chunksOf(path: string, content: Buffer, size = 10 * 1024 * 1024) {
  const starts = Array.from({ length: Math.ceil(content.length / size) }, (_, index) => index * size);
  return [...starts.map((start) => chunk(path, start, content.subarray(start, start + size))), chunk(path)];
}

/** A stream of plain chunks, cut up. */
export function splitStream(stream: Buffer) {
  const chunks: (StreamChunk & { payload: Buffer })[] = [];
  for (let at = 0; at < stream.length; ) {
    const pathEnd = at + 14 + stream.readUInt32LE(at + 10);
    const isEnd = stream.toString("latin1", at + 9, at + 10) === "E";
    const end = isEnd ? pathEnd : pathEnd + 20 + Number(stream.readBigUInt64LE(pathEnd));
    const path = stream.toString("utf8", at + 14, pathEnd);
    chunks.push({ path, bytes: stream.subarray(at, end), payload: stream.subarray(Math.min(end, pathEnd + 20), end) });
    at = end;
  }
  return chunks;
}

export function filesOf(stream: Buffer) {
  const files: Record<string, Buffer> = {};
  for (const { path, payload } of splitStream(stream))
    files[path] = Buffer.concat([files[path] ?? Buffer.alloc(0), payload]);
  return files;
}

/** As `xtrabackup --compress` writes them: a suffix, and a frame for each piece that it read. */
export function compressedChunks(files: Record<string, Buffer>, suffix: keyof typeof PROGRAMS, chunkSize?: number) {
  const args = suffix === "lz4" ? ["-B4", "--content-size"] : [];
  return Object.entries(files).flatMap(([path, content]) => {
    const halves = [content.subarray(0, content.length >> 1), content.subarray(content.length >> 1)];
    const frames = halves.filter(({ length }) => length > 0).map((half) => compressWith(suffix, half, ...args));
    return chunksOf(`${path}.${suffix}`, Buffer.concat(frames), chunkSize);
  });
}

/** As `xbcloud put` stores them. Returns the keys. */
export async function putAsXbcloud(store: ObjectStore, name: string, chunks: StreamChunk[], { list = true } = {}) {
  const counts = new Map<string, number>();
  const names: string[] = [];
  let sums = "";
  for (const { path, bytes } of chunks) {
    const index = counts.get(path) ?? 0;
    counts.set(path, index + 1);
    const object = `${path.replace(/^\.\//, "")}.${String(index).padStart(20, "0")}`;
    await store.put(`${name}/${object}`, bytes);
    names.push(`${name}/${object}`);
    sums += `${md5(bytes)}  ${object}\n`;
  }
  if (list) await store.put(`${name}.md5`, Buffer.from(sums));
  return names;
}

/** As the collector stores a binlog. From v1.19 on, the name also has the server's file number. Returns the key. */
export async function putAsCollector(store: ObjectStore, binlog: Buffer, gtids: string, fileNumber?: string) {
  const key = ["binlog", binlog.readUInt32LE(4), fileNumber, md5(gtids)].filter(Boolean).join("_");
  await store.put(key, binlog);
  await store.put(`${key}-gtid-set`, Buffer.from(gtids));
  for (const part of gtids.split(",").filter(Boolean))
    await store.put(`last-binlog-set-${part.split(":")[0].trim()}`, Buffer.from(gtids));
  return key;
}
