import { z } from "zod";
import { envelopeSchema } from "../crypto/data-key.ts";

import { type Pack, packSchema, partSchema, WHOLE_STREAM } from "./packs/pack.ts";

/** Format 1 lists its parts in the manifest itself, and format 2 is that encrypted. Both are only read. */
export const MANIFEST_FORMAT = 3;

const count = z.number().int().nonnegative();

/** The object that stands for the database. The uid tells apart databases of one name. */
export const databaseIdentitySchema = z.object({ namespace: z.string(), name: z.string(), uid: z.string() });

/** When a lone server began its binlog number 1, if it still had that file. A reset of its GTIDs begins a new one. */
export const firstBinlogAtSchema = z.iso.datetime().optional();

export const manifestSchema = z.object({
  format: z.literal([1, 2, MANIFEST_FORMAT]),
  /** The uid of the object that asked for this copy. */
  owner: z.string(),
  database: databaseIdentitySchema,
  /** The database's kind, unless that is PerconaXtraDBCluster. */
  kind: z.string().optional(),
  engine: z.enum(["mysql", "mariadb", "xtrabackup", "postgres"]),
  /** The server's own version text, such as `8.4.2`. */
  version: z.string(),
  /** What the parts give when they are joined and decompressed. */
  container: z.enum(["tar", "xbstream"]),
  /** MySQL family: the UUID of the timeline. PostgreSQL: `SYSTEM_IDENTIFIER/TIMELINE_ID`. */
  timeline: z.string(),
  /** MySQL family: the exact GTID set that the copy holds. PostgreSQL: an LSN. */
  position: z.string(),
  /** The copy holds no commit later than this moment of the server's clock. */
  consistentAt: z.iso.datetime(),
  /** Server settings that the files cannot be opened without, and those that a replay runs under. */
  settings: z.record(z.string(), z.string()),
  firstBinlogAt: firstBinlogAtSchema,
  /** The server had no database but its own. */
  empty: z.literal(true).optional(),
  /** The server lacked GTIDs or row logging, so the backup is never rolled forward. */
  unlogged: z.literal(true).optional(),
  /** The backup is a stopped member's data folder, byte for byte, which this restore replaced. */
  safety: z.object({ restore: z.string(), member: count }).optional(),
  /** Its tables and scheduled events, as `packField` writes them. */
  inventory: z.base64().optional(),
  /** What it takes to make such a database again, without secrets, as `packField` writes it. */
  definition: z.base64().optional(),
  /** Formats 1 and 2. */
  parts: z.array(partSchema).optional(),
  /** The length of the engine's stream. */
  rawBytes: count.optional(),
  /** The pack that this backup wrote, and then those in which it found its other pages. */
  packs: z.array(packSchema).min(1).optional(),
  /** The hash and the place of each page. A snapshot has none. */
  index: packSchema.optional(),
  /** The index does not give the files, so a restore passes the stream to the container's own program. */
  irregular: z.literal(true).optional(),
  encryption: envelopeSchema.optional(),
});

export const pointSchema = manifestSchema.pick({
  database: true,
  timeline: true,
  position: true,
  consistentAt: true,
  firstBinlogAt: true,
  empty: true,
  unlogged: true,
});

/** Where in history a backup stands. */
export type BackupPoint = z.infer<typeof pointSchema>;

export type DatabaseIdentity = z.infer<typeof databaseIdentitySchema>;
export type Manifest = z.infer<typeof manifestSchema>;

type Packed = Pick<Manifest, "parts" | "packs" | "index" | "rawBytes">;

/** The parts of format 1 or 2 are one pack. */
export function packsOf({ parts = [], packs, index }: Packed, { withIndex = false } = {}): Pack[] {
  if (packs) return withIndex && index ? [...packs, index] : packs;
  const [storedBytes, rawBytes] = [sum(parts.map(({ size }) => size)), sum(parts.map(({ rawSize }) => rawSize))];
  return [{ name: WHOLE_STREAM, count: parts.length, storedBytes, rawBytes, tables: [], parts }];
}

/** Whether it takes the index to make the stream of the parts. */
export function isIncremental({ packs }: Packed): boolean {
  return packs !== undefined && packs[0]?.name !== WHOLE_STREAM;
}

/** `storedBytes` is what the backup has added to the storage, without what it shares. */
export function sizesOfParts(manifest: Packed): { storedBytes: number; rawBytes: number } {
  const own = packsOf(manifest, { withIndex: true }).filter(({ folder }) => !folder);
  return {
    storedBytes: sum(own.flatMap(({ storedBytes, tables }) => [storedBytes, ...tables.map(({ size }) => size)])),
    rawBytes: manifest.rawBytes ?? own[0]?.rawBytes ?? 0,
  };
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
