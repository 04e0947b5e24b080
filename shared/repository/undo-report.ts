import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { z } from "zod";
import { DataKey, envelopeSchema } from "../crypto/data-key.ts";
import { decryptStream, encryptStream } from "../crypto/sealed-stream.ts";
import { Refusal } from "../errors.ts";
import { ObjectMissing, type ObjectStore } from "../storage/object-store.ts";
import { deleteMarker } from "./deletion/delete.ts";
import { compressStream, decompressStream } from "./zstd.ts";

/* An undo's keys, values and statements. They lie beside the archive, under its keys, and nowhere in Kubernetes. */

const FOLDER = "undo-reports";
const FORMAT = 1;
const REPORT_DAYS = 7;
/** The envelope comes first, padded to this length. */
const HEAD_BYTES = 512;

const value = z.string().nullable();

export const CONFLICT_KINDS = ["Changed", "Deleted", "KeyReused", "Referenced", "ParentMissing"] as const;

export const conflictSchema = z.object({
  table: z.string(),
  key: z.record(z.string(), value).describe("By column. All columns, where the table has no key."),
  kind: z.enum(CONFLICT_KINDS),
  overwritten: z.boolean(),
  other: z.string().optional().describe("The unique key, or the table, that stands in the way."),
  columns: z
    .array(z.object({ name: z.string(), before: value.optional(), after: value.optional(), now: value }))
    .optional()
    .describe("The values before the transaction, after it, and now. Long ones are cut."),
});

export type Conflict = z.infer<typeof conflictSchema>;
export type ReportLine = { conflict: Conflict } | { sql: string };

const lineSchema = z.union([z.object({ conflict: conflictSchema }), z.object({ sql: z.string() })]);

/** Names the report of one Undo object. */
export function reportName({ creationTimestamp, uid }: { creationTimestamp: string; uid: string }): string {
  return `${Date.parse(creationTimestamp)}-${uid}`;
}

/** `lines` holds a ReportLine as JSON on each line. */
export async function writeReport(store: ObjectStore, name: string, lines: AsyncIterable<Uint8Array>): Promise<void> {
  const key = await DataKey.create(store.keys);
  async function* body(): AsyncGenerator<Uint8Array> {
    yield Buffer.from(JSON.stringify({ format: FORMAT, encryption: key?.seal(name) }).padEnd(HEAD_BYTES));
    yield* key ? encryptStream(key, compressStream(lines)) : compressStream(lines);
  }
  await store.putStream(`${FOLDER}/${name}`, body());
}

export async function* readReport(store: ObjectStore, name: string): AsyncGenerator<ReportLine> {
  const [path, url] = [`${FOLDER}/${name}`, store.url(`${FOLDER}/${name}`)];
  const head = await store.get(path, { range: { offset: 0, length: HEAD_BYTES } }).catch((error) => {
    const why = `The undo's report, ${url}, is gone. One is kept for ${REPORT_DAYS} days.`;
    throw error instanceof ObjectMissing ? new Refusal("ReportNotFound", why) : error;
  });
  const { encryption } = z
    .object({ format: z.literal(FORMAT), encryption: envelopeSchema.optional() })
    .parse(JSON.parse(head.toString()));
  // Its statements may be run, so a forged report must not pass.
  if (!encryption && (store.keys?.encrypts || store.keys?.required))
    throw new Refusal("NotEncrypted", `${url} is not encrypted, though its database is. Plan the undo again.`);
  const key = encryption && (await DataKey.open(store.keys, encryption, name, url));
  const stored = await store.getStream(path, { range: { offset: HEAD_BYTES, length: Number.POSITIVE_INFINITY } });
  const input = Readable.from(decompressStream(key ? decryptStream(key, stored) : stored));
  try {
    for await (const line of createInterface({ input })) yield lineSchema.parse(JSON.parse(line));
  } finally {
    stored.destroy();
  }
}

export async function expireReports(store: ObjectStore, now: number): Promise<void> {
  for await (const { key } of store.list(`${FOLDER}/`)) {
    const createdAt = Number(/\/(\d+)-[\da-f-]{36}$/.exec(key)?.[1]);
    if (createdAt < now - REPORT_DAYS * 86_400_000) await deleteMarker(store, key);
  }
}
