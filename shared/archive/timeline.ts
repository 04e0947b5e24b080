import { z } from "zod";
import { Refusal } from "../errors.ts";
import { ObjectMissing, type ObjectStore } from "../storage/object-store.ts";
import { checksumHolds, withChecksum, withSecondTry } from "./checked-record.ts";
import { GtidSet } from "./gtid-set.ts";
import { databaseIdentitySchema } from "./manifest-schema.ts";

export const ARCHIVE_FORMAT = 1;
export const TIMELINES_FOLDER = "timelines";

export const gtidSetSchema = z.string().transform((text, context) => {
  try {
    return GtidSet.parse(text);
  } catch (error) {
    context.addIssue({ code: "custom", message: (error as Error).message });
    return z.NEVER;
  }
});

const headSchema = z.object({
  format: z.literal(ARCHIVE_FORMAT),
  database: databaseIdentitySchema,
  /** How far the archiver has come. Whatever of it no segment holds is a gap. */
  position: gtidSetSchema,
  /** Every commit before this moment is in `position`. */
  completeUntil: z.iso.datetime().optional(),
  /** The server went on to give these numbers to other transactions, so nothing may be added. */
  rewritten: z.literal(true).optional(),
});

const forkSchema = z.object({
  format: z.literal(ARCHIVE_FORMAT),
  database: databaseIdentitySchema,
  parent: z.guid(),
  /** The position in the parent's history at which this timeline leaves it. */
  forkedAt: gtidSetSchema,
  /** Transactions before the fork that this restore left out, and no earlier one had. */
  skipped: gtidSetSchema,
  startedAt: z.iso.datetime(),
});

/** The one object of a timeline that is rewritten: how far its archive reaches. */
export type Head = z.infer<typeof headSchema>;

/** How a restore started a timeline. A database's first timeline has none. */
export type Fork = z.infer<typeof forkSchema>;

export function timelineFolder(timeline: string): string {
  return `${TIMELINES_FOLDER}/${timeline}`;
}

export function readHead(store: ObjectStore, timeline: string): Promise<Head | undefined> {
  return readRecord(store, `${timelineFolder(timeline)}/head.json`, headSchema);
}

export function writeHead(store: ObjectStore, timeline: string, head: Omit<Head, "format">): Promise<void> {
  return writeRecord(store, `${timelineFolder(timeline)}/head.json`, head);
}

export function readFork(store: ObjectStore, timeline: string): Promise<Fork | undefined> {
  return readRecord(store, `${timelineFolder(timeline)}/fork.json`, forkSchema);
}

/** The marker under the parent lets a reader walk down from a backup without listing other databases. */
export async function writeFork(store: ObjectStore, timeline: string, fork: Omit<Fork, "format">): Promise<void> {
  await writeRecord(store, `${timelineFolder(timeline)}/fork.json`, fork);
  await store.put(`${timelineFolder(fork.parent)}/children/${timeline}`, Buffer.from(`${timeline}\n`));
}

export async function listChildren(store: ObjectStore, timeline: string): Promise<string[]> {
  const prefix = `${timelineFolder(timeline)}/children/`;
  const children: string[] = [];
  for await (const { key } of store.list(prefix)) children.push(key.slice(prefix.length));
  return children;
}

/** Checks a stored JSON record, and tells one of a newer release from a damaged one. */
export function parseRecord<T>(text: string, schema: z.ZodType<T>, url: string, newest = ARCHIVE_FORMAT): T {
  let json: Record<string, unknown> | null = null;
  try {
    json = JSON.parse(text);
  } catch {
    // Reported below, as a record that fails the schema.
  }
  if (typeof json?.format === "number" && json.format > newest) {
    throw new Refusal(
      "NewerFormat",
      `${url} has format ${json.format}, and this release reads up to ${newest}. Upgrade Refloat.`,
    );
  }
  const parsed = schema.safeParse(json);
  if (parsed.success && checksumHolds(json ?? {})) return parsed.data;
  throw new Refusal(
    "ArchiveDamaged",
    `${url} is damaged. Put back an earlier version of it, or restore from a newer backup without spec.pitr.`,
  );
}

async function readRecord<T>(store: ObjectStore, key: string, schema: z.ZodType<T>): Promise<T | undefined> {
  try {
    return await withSecondTry(async () => parseRecord((await store.get(key)).toString(), schema, store.url(key)));
  } catch (error) {
    if (error instanceof ObjectMissing) return undefined;
    throw error;
  }
}

function writeRecord(store: ObjectStore, key: string, record: object): Promise<void> {
  return store.put(
    key,
    Buffer.from(`${JSON.stringify(withChecksum({ format: ARCHIVE_FORMAT, ...record }), null, 2)}\n`),
  );
}
