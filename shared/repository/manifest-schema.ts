import { z } from "zod";
import { envelopeSchema } from "../crypto/data-key.ts";

export const MANIFEST_FORMAT = 1;
/** An encrypted backup has a format of its own, so that a release that cannot decrypt it says so. */
export const ENCRYPTED_FORMAT = 2;

const count = z.number().int().nonnegative();

export const partSchema = z.object({
  /** The object's name inside the backup's folder. */
  name: z.string().regex(/^[\w-][\w.-]*$/),
  /** Bytes and SHA-256 of the object as stored. */
  size: count,
  sha256: z.string().regex(/^[0-9a-f]{64}$/),
  /** Bytes once decompressed. */
  rawSize: count,
});

/** The object that stands for the database. The uid tells apart databases of one name. */
export const databaseIdentitySchema = z.object({ namespace: z.string(), name: z.string(), uid: z.string() });

/** When a lone server began its binlog number 1, if it still had that file. A reset of its GTIDs begins a new one. */
export const firstBinlogAtSchema = z.iso.datetime().optional();

export const manifestSchema = z.object({
  format: z.literal([MANIFEST_FORMAT, ENCRYPTED_FORMAT]),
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
  parts: z.array(partSchema),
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
export type Part = z.infer<typeof partSchema>;
export type DatabaseIdentity = z.infer<typeof databaseIdentitySchema>;
export type Manifest = z.infer<typeof manifestSchema>;

/** Ends the name of an encrypted part, which no stock tool opens. */
export const ENCRYPTED_ENDING = ".enc";

export function isEncryptedPart({ name }: Part): boolean {
  return name.endsWith(ENCRYPTED_ENDING);
}

export function sizesOfParts({ parts }: Pick<Manifest, "parts">): { storedBytes: number; rawBytes: number } {
  return {
    storedBytes: parts.reduce((sum, { size }) => sum + size, 0),
    rawBytes: parts.reduce((sum, { rawSize }) => sum + rawSize, 0),
  };
}
