import type { TimelineLocks } from "../../../shared/recovery/retention/plan-locks.ts";
import { isUnreadableRecord } from "../../../shared/repository/checked-record.ts";
import { segmentNamed } from "../../../shared/repository/segment.ts";
import { type Head, marksOfHead, readHead, timelineFolder } from "../../../shared/repository/timeline.ts";
import { mapInOrder } from "../../../shared/storage/map-in-order.ts";
import { ObjectMissing } from "../../../shared/storage/object-store.ts";
import type { Version, VersionedObject } from "../../../shared/storage/versions.ts";
import { atVersion } from "../../../shared/storage/with-versions.ts";
import { LOCKS_AT_ONCE, type Locking } from "./locking.ts";

/** A newer head is locked this often, for the time until which it calls the archive complete. */
const HEAD_EVERY_MS = 3_600_000;
/** The archiver deletes each version of the head as soon as it has written the next. */
const HEAD_ATTEMPTS = 10;
const MOST_HEADS_DISCARDED = 20;

/** Locks one timeline's objects, and remembers what it has locked. */
export class TimelineLocker {
  readonly #locking: Locking;
  readonly #id: string;
  readonly #folder: string;
  #locked = new Map<string, number>();
  /** The last segment that was known to exist. Those after it are new. */
  #newest: string | undefined;
  #head?: { marks: string; until: number; at: number; text: string };

  constructor(locking: Locking, id: string, newest: string | undefined) {
    this.#locking = locking;
    this.#id = id;
    this.#folder = timelineFolder(id);
    this.#newest = newest;
  }

  /** The segments that have come since the last call, and the head if it has changed enough. */
  async lockNew(locks: TimelineLocks, now: number, signal: AbortSignal): Promise<void> {
    const listed = this.#locking.versions.list(`${this.#folder}/segments/`, this.#newest);
    for await (const key of this.#lockEach(listed, locks, signal)) if (segmentNamed(key)) this.#newest = key;
    await this.#lockHead(locks.until, now, signal);
  }

  /** Every segment, the fork and the children. */
  async lockAll(locks: TimelineLocks, signal: AbortSignal): Promise<void> {
    const present = new Set<string>();
    for (const part of ["fork.json", "children/", "segments/"]) {
      const listed = this.#locking.versions.list(`${this.#folder}/${part}`);
      for await (const key of this.#lockEach(listed, locks, signal)) present.add(key);
    }
    for (const key of this.#locked.keys()) if (!present.has(key)) this.#locked.delete(key);
  }

  #lockEach(objects: AsyncIterable<VersionedObject>, locks: TimelineLocks, signal: AbortSignal): AsyncIterable<string> {
    return mapInOrder(objects, { limit: LOCKS_AT_ONCE, signal }, async ({ key, versions: [oldest] }, stop) => {
      const segment = segmentNamed(key);
      const until = segment ? locks.ofSegment(segment) : key.includes("/segments/") ? 0 : locks.until;
      if (!oldest || until <= Math.max(Date.now(), this.#locked.get(key) ?? 0)) return key;
      try {
        await this.#locking.lock(key, oldest, until, stop);
        this.#locked.set(key, until);
      } catch (error) {
        // Compaction has merged the segment meanwhile.
        if (!(error instanceof ObjectMissing)) throw error;
      }
      return key;
    });
  }

  /** A head that lags its segments will do, as long as it has the present marks. */
  async #lockHead(until: number, now: number, signal: AbortSignal): Promise<void> {
    const { store, versions } = this.#locking;
    const present = await readHead(store, this.#id);
    if (!present) return;
    const last = this.#head;
    const isFresh = last && (now - last.at < HEAD_EVERY_MS || last.text === JSON.stringify(present));
    if (isFresh && last.until >= until && last.marks === marksOf(present)) return;
    const key = `${this.#folder}/head.json`;
    for (let attempt = 1; ; attempt++) {
      try {
        const all = await versions.of(key);
        const { version, head } = await this.#newestSound(key, all);
        await this.#locking.lock(key, version, until, signal);
        this.#head = { marks: marksOf(head), until, at: now, text: JSON.stringify(head) };
        return await this.#discardExpired(key, all.slice(0, all.indexOf(version)));
      } catch (error) {
        if (!(error instanceof ObjectMissing) || attempt === HEAD_ATTEMPTS) throw error;
      }
    }
  }

  async #newestSound(key: string, all: Version[]): Promise<{ version: Version; head: Head }> {
    const { store } = this.#locking;
    for (const version of all.toReversed()) {
      try {
        const head = await readHead(atVersion(store, key, version.id), this.#id);
        if (!head) break;
        return { version, head };
      } catch (error) {
        if (!isUnreadableRecord(error)) throw error;
      }
    }
    throw new ObjectMissing(store.url(key));
  }

  /** The archiver could not delete the heads that were locked. They run out in order. */
  async #discardExpired(key: string, earlier: Version[]): Promise<void> {
    for (const { id } of earlier.slice(0, MOST_HEADS_DISCARDED))
      if (!(await this.#locking.versions.discard(key, id))) return;
  }
}

/** Only the archiver needs `writers`, which changes with every upload. */
function marksOf(head: Head): string {
  return marksOfHead({ ...head, writers: undefined });
}
