import { NOT_ENCRYPTED } from "../../../shared/crypto/plain-data.ts";
import { Refusal } from "../../../shared/errors.ts";
import { coverOf } from "../../../shared/recovery/survey-route.ts";
import { inOrder } from "../../../shared/recovery/timeline.ts";
import { isUnreadableRecord } from "../../../shared/repository/checked-record.ts";
import { readStoredSegment, type Segment } from "../../../shared/repository/segment.ts";
import {
  type Head,
  isFurther,
  listChildren,
  NAMES_RECORD,
  readFork,
  readHead,
  timelineFolder,
  writeFork,
  writeHead,
} from "../../../shared/repository/timeline.ts";
import { mapInOrder } from "../../../shared/storage/map-in-order.ts";
import { ObjectExists, ObjectMissing, type ObjectStore } from "../../../shared/storage/object-store.ts";

/** One timeline, on its way from one site to another. */
export interface Passage {
  from: ObjectStore;
  to: ObjectStore;
  id: string;
  signal: AbortSignal;
}

const SEGMENTS_AHEAD = 3;
const FAULTS_OF_A_SEGMENT = ["SegmentDamaged", "NewerFormat", "EncryptionKeyNotFound", NOT_ENCRYPTED];

/**
 * Copies the fewest of `offered` that hold all of them, but for what one of `held` holds. Returns what the target then has.
 * A segment that cannot be used goes into `unusable`, by its URL, and any others with its transactions take its place.
 */
export async function copySegments(
  { from, to, signal }: Passage,
  offered: readonly Segment[],
  held: readonly Segment[],
  unusable: Map<string, Refusal>,
): Promise<Segment[]> {
  const all = [...held];
  for (let known = -1; known !== unusable.size; ) {
    known = unusable.size;
    const usable = offered.filter(({ key }) => !unusable.has(from.url(key)));
    const wanted = notWithin(coverOf(usable, 0, Number.POSITIVE_INFINITY), inOrder(all));
    const noteUnusable = (segment: Segment, error: unknown): undefined => {
      if (!(error instanceof Refusal && FAULTS_OF_A_SEGMENT.includes(error.reason))) throw error;
      unusable.set(from.url(segment.key), error);
    };
    const read = mapInOrder(wanted, { limit: SEGMENTS_AHEAD, signal }, async (segment) => ({
      segment,
      body: await readStoredSegment(from, segment).catch((error) => noteUnusable(segment, error)),
    }));
    // They are written in order, so that a site which is lost meanwhile leaves no gap in the other.
    for await (const { segment, body } of read) {
      if (!body) continue;
      const options = { createOnly: true, signal };
      try {
        await (Buffer.isBuffer(body) ? to.put(segment.key, body, options) : to.putStream(segment.key, body, options));
      } catch (error) {
        // The name fixes the transactions, so whoever came first stored the same ones.
        if (!(error instanceof ObjectExists)) throw error;
      }
      all.push(segment);
    }
  }
  return inOrder(all);
}

/** Those of `segments` that lie within none of `others`. Both are in order. */
function notWithin(segments: readonly Segment[], others: readonly Segment[]): Segment[] {
  let [at, reach] = [0, -1];
  return segments.filter(({ from, to }) => {
    for (let next = others[at]; next && next.from <= from; next = others[++at]) reach = Math.max(reach, next.to);
    return reach < to;
  });
}

/** Whether the segments, in order, hold all from one ordinal to another. */
export function holdsAll(segments: readonly Segment[], { from, to }: Pick<Segment, "from" | "to">): boolean {
  let reached = from;
  for (const segment of coverOf(segments, from, to)) if (segment.from <= reached) reached = segment.to;
  return reached >= to;
}

/** A fork that the target can read stays as it is. */
export async function copyFork({ from, to, id }: Passage): Promise<void> {
  const held = await readFork(to, id).catch(unlessUnreadable);
  if (held && (await listChildren(to, held.parent)).includes(id)) return;
  const fork = held ?? (await readFork(from, id));
  if (fork) await writeFork(to, id, fork);
}

/**
 * Call once the target has every usable segment that was listed after `head` was read. A head never goes back.
 * False if a `routine` write was put off.
 */
export async function copyHead({ to, id }: Passage, head: Head, options?: { routine: boolean }): Promise<boolean> {
  return !isFurther(head, await readHead(to, id).catch(unlessUnreadable)) || writeHead(to, id, head, options);
}

export async function copyNames({ from, to, id, signal }: Passage): Promise<void> {
  const key = `${timelineFolder(id)}/${NAMES_RECORD}`;
  const read = (store: ObjectStore): Promise<Buffer | undefined> =>
    store.get(key, { signal }).catch((error) => (error instanceof ObjectMissing ? undefined : Promise.reject(error)));
  const names = await read(from);
  if (names && !(await read(to))?.equals(names)) await to.put(key, names, { signal, supersedes: true });
}

export function unlessUnreadable(error: unknown): undefined {
  if (!isUnreadableRecord(error) || error.reason === "NewerFormat") throw error;
}
