import { z } from "zod";
import type { DataKey } from "../../crypto/data-key.ts";
import { isPlainPath } from "../../storage/keys.ts";

/*
 * A pack is a stream of bytes, stored as numbered parts. A part is a row of zstd frames, each of which can be fetched
 * and opened alone. The list of its parts is paged into tables, so that no reader holds it whole.
 */

/** Bytes of a frame before compression. Smaller ones compress worse, and larger ones waste more of a download. */
export const FRAME_SIZE = 256 * 1024;
export const FRAMES_IN_PART = 32;
export const PART_SIZE = FRAME_SIZE * FRAMES_IN_PART;
export const PARTS_IN_TABLE = 512;
/** Room for a frame that does not compress, and its tag: zstd adds less than one byte in 256. */
export const FRAME_ROOM = FRAME_SIZE + FRAME_SIZE / 128;
export const PART_ROOM = FRAME_ROOM * FRAMES_IN_PART;

/** The name of a pack that is an engine's whole stream, which stock tools open. */
export const WHOLE_STREAM = "part";
/** Ends the name of an encrypted part, which no stock tool opens. */
export const ENCRYPTED_ENDING = ".enc";

const count = z.number().int().nonnegative();
const storedSchema = z.object({ size: count, sha256: z.string().regex(/^[0-9a-f]{64}$/) });

export const partSchema = z.object({
  /** The object's name inside the backup's folder. */
  name: z.string().regex(/^[\w-][\w.-]*$/),
  /** Bytes and SHA-256 of the object as stored. */
  ...storedSchema.shape,
  /** Bytes once decompressed. */
  rawSize: count,
  /** The stored size of each frame. A part of format 1 or 2 is one frame, of up to PART_SIZE. */
  frames: z.array(count.max(FRAME_ROOM)).max(FRAMES_IN_PART).optional(),
});

export const packSchema = z.object({
  /** What its objects' names begin with. */
  name: z.string().regex(/^[a-z]+\d*$/),
  /** The folder beside this backup's that holds it, if it is another backup's. */
  folder: z
    .string()
    .refine((name) => isPlainPath(name) && !name.includes("/"))
    .optional(),
  count,
  storedBytes: count,
  rawBytes: count,
  /** The objects that list its parts from the first on. `parts` has the rest. */
  tables: z.array(storedSchema),
  parts: z.array(partSchema),
  /** A bit for each part, lowest first, where this backup needs only some. */
  needs: z.base64().optional(),
  /** When the last of its parts was written, by the storage's clock. */
  writtenAt: z.number().optional(),
  /** Its data key, encrypted with that of the manifest. */
  key: z.base64().optional(),
});

export type Part = z.infer<typeof partSchema>;
export type Pack = z.infer<typeof packSchema>;

/** A pack with its data key at hand, if it is encrypted. */
export interface OpenPack extends Pack {
  dataKey?: DataKey;
}

/** Names sort as their numbers do: past six digits, a letter keeps the order. */
function numbered(number: number): string {
  return number < 1e6 ? String(number).padStart(6, "0") : `x${String(number).padStart(9, "0")}`;
}

/** Parts are numbered from 1. */
export function partName(pack: string, number: number, isEncrypted = false): string {
  return `${pack}-${numbered(number)}.zst${isEncrypted ? ENCRYPTED_ENDING : ""}`;
}

export function tableName(pack: string, number: number): string {
  return `${pack}-table-${numbered(number)}.json`;
}

export function parsePartName(name: string): { pack: string; number: number } | undefined {
  const [, pack, number] = /^([a-z]+\d*)-x?(\d{6,9})\.zst(?:\.enc)?$/.exec(name) ?? [];
  return pack ? { pack, number: Number(number) } : undefined;
}

/** The folder of a pack that the backup in `folder` lists. */
export function folderOf(folder: string, pack: Pick<Pack, "folder">): string {
  return pack.folder ? folder.slice(0, folder.lastIndexOf("/") + 1) + pack.folder : folder;
}

export function neededParts({ needs, count }: Pack): (number: number) => boolean {
  const bits = needs === undefined ? undefined : Buffer.from(needs, "base64");
  return (number) => number <= count && (!bits || ((bits[(number - 1) >> 3] ?? 0) & (1 << ((number - 1) & 7))) !== 0);
}

/** An address counts bytes as if every frame and part were full, so it tells its frame and its part by itself. */
export function frameAt(address: number): number {
  return Math.floor(address / FRAME_SIZE);
}

export function partOfFrame(frame: number): number {
  return Math.floor(frame / FRAMES_IN_PART) + 1;
}
