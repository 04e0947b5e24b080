import { crc32 } from "node:zlib";
import { isPlainPath } from "../../storage/keys.ts";
import { DamagedData } from "../zstd.ts";

export interface ChunkHeader {
  /** `other` is a type that the writer allows a reader to pass over. */
  type: "data" | "end" | "other";
  path: string;
  /** Of the whole chunk. */
  size: number;
  /** Where its bytes go in the file. */
  offset: number;
  /** Where its CRC's coverage starts: a sparse map, then the payload. */
  bodyAt: number;
  payloadAt: number;
}

const MAGIC = Buffer.from("XBSTCK01");
const PATH_AT = 14;
const LONGEST_PATH = 511;
const IGNORABLE = 1;
/** Enough to read any chunk's header. */
export const LONGEST_HEADER = PATH_AT + LONGEST_PATH + 24;
/** A chunk is held in memory. XtraBackup's are 10 MiB unless --read-buffer-size is raised. */
export const LARGEST_CHUNK = 128 * 1024 * 1024;

/** Reads the chunk that starts these bytes. Throws DamagedData, also for a path that leaves the folder. */
export function readChunkHeader(bytes: Buffer): ChunkHeader {
  const need = (length: number): void => {
    if (bytes.length < length) throw new DamagedData("it ends inside a header");
  };
  need(PATH_AT);
  if (!bytes.subarray(0, MAGIC.length).equals(MAGIC)) throw new DamagedData("it is not an xbstream chunk");
  const letter = bytes.toString("latin1", 9, 10);
  let at = PATH_AT + bytes.readUInt32LE(10);
  if (at > PATH_AT + LONGEST_PATH) throw new DamagedData("its file's path is too long");
  need(at);
  const path = bytes.toString("utf8", PATH_AT, at).replace(/^\.\//, "");
  if (!isPlainPath(path)) throw new DamagedData(`its file's path ${JSON.stringify(path)} leaves the data folder`);
  if (letter === "E") return { type: "end", path, size: at, offset: 0, bodyAt: at, payloadAt: at };

  const isData = letter === "P" || letter === "S";
  if (!isData && !(bytes.readUInt8(8) & IGNORABLE)) throw new DamagedData("it is of an unknown type");
  need(at + (letter === "S" ? 24 : 20));
  const holes = letter === "S" ? bytes.readUInt32LE(at) : 0;
  if (letter === "S") at += 4;
  const payloadAt = at + 20 + 8 * holes;
  const size = payloadAt + Number(bytes.readBigUInt64LE(at));
  if (size > LARGEST_CHUNK)
    throw new DamagedData(`it claims more than the ${LARGEST_CHUNK} bytes that a chunk may have`);
  const offset = Number(bytes.readBigUInt64LE(at + 8));
  return { type: isData ? "data" : "other", path, size, offset, bodyAt: at + 20, payloadAt };
}

/** Checks one whole chunk. `length` is how much of the file it fills, holes included. */
export function checkChunk(bytes: Buffer): ChunkHeader & { length: number } {
  const header = readChunkHeader(bytes);
  const { type, size, bodyAt, payloadAt } = header;
  if (bytes.length !== size) throw new DamagedData(`it has ${bytes.length} bytes, and its header says ${size}`);
  if (type !== "data") return { ...header, length: 0 };
  if (checksumOf(bytes.subarray(bodyAt)) !== bytes.readUInt32LE(bodyAt - 4)) throw new DamagedData("it fails its CRC");
  let [holes, mapped] = [0, 0];
  for (let at = bodyAt; at < payloadAt; at += 8) {
    holes += bytes.readUInt32LE(at);
    mapped += bytes.readUInt32LE(at + 4);
  }
  if (payloadAt > bodyAt && mapped !== size - payloadAt)
    throw new DamagedData("its sparse map does not fit its payload");
  return { ...header, length: holes + size - payloadAt };
}

/** What goes before a payload. */
export function dataHeader(path: string, offset: number, payload: Uint8Array): Buffer {
  const fields = Buffer.alloc(20);
  fields.writeBigUInt64LE(BigInt(payload.length), 0);
  fields.writeBigUInt64LE(BigInt(offset), 8);
  fields.writeUInt32LE(checksumOf(payload), 16);
  return Buffer.concat([opening("P", path), fields]);
}

export function endChunk(path: string): Buffer {
  return opening("E", path);
}

function opening(letter: string, path: string): Buffer {
  const length = Buffer.alloc(4);
  length.writeUInt32LE(Buffer.byteLength(path));
  return Buffer.concat([MAGIC, Buffer.from(`\0${letter}`), length, Buffer.from(path)]);
}

function checksumOf(bytes: Uint8Array): number {
  return bytes.length > 0 ? crc32(bytes) : 0;
}
