import { createHash } from "node:crypto";
import { z } from "zod";
import { Refusal } from "../errors.ts";
import { GtidSet } from "../recovery/gtid-set.ts";
import { fromAnyCopy } from "../storage/copies.ts";
import { ObjectMissing, type ObjectStore } from "../storage/object-store.ts";
import { checksumHolds, isUnreadableRecord, withChecksum, withSecondTry } from "./checked-record.ts";
import { databaseIdentitySchema, firstBinlogAtSchema, manifestSchema } from "./manifest-schema.ts";
import { rewriteRecord } from "./rewrite-record.ts";

export const ARCHIVE_FORMAT = 1;
export const TIMELINES_FOLDER = "timelines";
/** In a timeline of PostgreSQL: its tables' names, for an archiver that starts again. */
export const NAMES_RECORD = "names.json";

export const gtidSetSchema = z.string().transform((text, context) => {
  try {
    return GtidSet.parse(text);
  } catch (error) {
    context.addIssue({ code: "custom", message: (error as Error).message });
    return z.NEVER;
  }
});

/** What a fork says beyond its place in the parent. Forks that release 0.1 stored have none of it. */
export const lineageFields = {
  firstBinlogAt: firstBinlogAtSchema,
  /** The server that the database had until this restore. Empty if none had started. */
  replaced: z.string().optional(),
  /** The backup that was restored. If it is of the parent's server, it tells which of its numberings is meant. */
  base: manifestSchema.pick({ database: true, timeline: true, consistentAt: true, firstBinlogAt: true }).optional(),
  /** No restore began the timeline. This replica became the primary without the parent's last transactions. */
  promoted: z.string().optional(),
  /** The promoted replica is not known to have lacked any. PostgreSQL begins a timeline at every promotion. */
  lossless: z.literal(true).optional(),
  /** No restore began the timeline, but an upgrade to this major version. No backup of the parent leads into it. */
  upgraded: z.number().optional(),
  /** The undo of an upgrade began the timeline, on this major version. It forks where that upgrade stopped the parent. */
  downgraded: z.number().optional(),
};

const headSchema = z.object({
  format: z.literal(ARCHIVE_FORMAT),
  database: databaseIdentitySchema,
  /** How far the archiver has come. Any part of this that no segment holds is a gap. */
  position: gtidSetSchema,
  /** Every commit before this moment is in `position`. */
  completeUntil: z.iso.datetime().optional(),
  /** The server went on to give these numbers to other transactions. Those are in the timeline `afterReset`. */
  rewritten: z.literal(true).optional(),
  firstBinlogAt: firstBinlogAtSchema,
  /** The latest gaps: the size of the position before each, and how long the archive is known to be whole there. */
  gaps: z.array(z.object({ after: z.number(), completeUntil: z.iso.datetime() })).optional(),
  /** Ranges in which no archiver saw MariaDB commit. Their transactions bear the time at which they began. */
  untimed: z.array(z.object({ from: z.iso.datetime(), until: z.iso.datetime() })).optional(),
  /** The request on which the stopped members' files were archived to their ends. The next write drops it. */
  drained: z.string().optional(),
  /** MariaDB with replicas: the last number that each `DOMAIN-SERVER` gave. A fail-over may use the numbers again. */
  writers: z.record(z.string(), z.number()).optional(),
  /** The bucket keeps every version of the head, so it is written only once a minute. */
  seldom: z.literal(true).optional(),
  /** For a timeline that a reset began: its server's UUID, and when the archiver noticed. */
  reset: z.object({ server: z.guid(), at: z.iso.datetime() }).optional(),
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
  ...lineageFields,
});

/** The one object of a timeline that is rewritten: how far its archive reaches. */
export type Head = z.infer<typeof headSchema>;

/** How a restore started a timeline. A database's first timeline has none. */
export type Fork = z.infer<typeof forkSchema>;

/** The timeline that follows a reset of this one. Its id begins the same, which shows that the server is the same. */
export function afterReset(timeline: string): string {
  return timeline.slice(0, -12) + createHash("sha256").update(timeline).digest("hex").slice(0, 12);
}

export function isOfServer(timeline: string, server: string): boolean {
  return timeline.slice(0, -12) === server.slice(0, -12);
}

export function timelineFolder(timeline: string): string {
  return `${TIMELINES_FOLDER}/${timeline}`;
}

/** Of several sites' heads, the one that has come furthest: a restore may have written to a mirror during an outage. */
export async function readHead(store: ObjectStore, timeline: string): Promise<Head | undefined> {
  if (!store.atEverySite) return readRecord(store, `${timelineFolder(timeline)}/head.json`, headSchema);
  const found = await store.atEverySite((site) =>
    readHead(site, timeline).catch((error) => (isUnreadableRecord(error) ? error : Promise.reject(error))),
  );
  let furthest: Head | undefined;
  for (const head of found) if (head && !(head instanceof Refusal) && isFurther(head, furthest)) furthest = head;
  const unreadable = found.find((head) => head instanceof Refusal);
  if (unreadable && (!furthest || unreadable.reason === "NewerFormat")) throw unreadable;
  return furthest;
}

/** Whether a head says all that another does, and more. */
export function isFurther(head: Head, other: Head | undefined): boolean {
  if (!other) return true;
  if (!head.position.contains(other.position) || (other.rewritten && !head.rewritten)) return false;
  if (head.position.size > other.position.size || head.rewritten !== other.rewritten) return true;
  return Date.parse(head.completeUntil ?? "") > (other.completeUntil ? Date.parse(other.completeUntil) : 0);
}

/** A `routine` write is one of many, and may be left out: see `rewriteRecord`. Returns whether the head was written. */
export function writeHead(
  store: ObjectStore,
  timeline: string,
  head: Omit<Head, "format">,
  { routine = false } = {},
): Promise<boolean> {
  const key = `${timelineFolder(timeline)}/head.json`;
  const record = { ...head, seldom: store.versions?.pileUp(key) || undefined };
  return rewriteRecord(store, key, encodeRecord(record), { marks: marksOfHead(record), routine });
}

/** All that a head says and the segments after it cannot, as text that can be compared. */
export function marksOfHead({ position, completeUntil: _, ...marks }: Omit<Head, "format">): string {
  return JSON.stringify([marks, [...new Set([...position.entries()].map(([source]) => source))]]);
}

export function readFork(store: ObjectStore, timeline: string): Promise<Fork | undefined> {
  return readRecord(store, `${timelineFolder(timeline)}/fork.json`, forkSchema, true);
}

/** The marker under the parent lets a reader walk down from a backup without listing other databases. */
export async function writeFork(store: ObjectStore, timeline: string, fork: Omit<Fork, "format">): Promise<void> {
  await store.put(`${timelineFolder(timeline)}/fork.json`, encodeRecord(fork));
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

async function readRecord<T>(
  store: ObjectStore,
  key: string,
  schema: z.ZodType<T>,
  isOriginal = false,
): Promise<T | undefined> {
  const read = (from: ObjectStore): Promise<T> =>
    withSecondTry(async () => parseRecord((await from.get(key)).toString(), schema, from.url(key)));
  try {
    return await fromAnyCopy(store, key, read, { isOriginal });
  } catch (error) {
    if (error instanceof ObjectMissing) return undefined;
    throw error;
  }
}

export function encodeRecord(record: object): Buffer {
  return Buffer.from(`${JSON.stringify(withChecksum({ format: ARCHIVE_FORMAT, ...record }), null, 2)}\n`);
}
