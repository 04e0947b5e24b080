import { setTimeout as sleep } from "node:timers/promises";
import { NOT_ENCRYPTED } from "../../../shared/crypto/plain-data.ts";
import { type CompactionPlan, planCompaction, ROUND_MS } from "../../../shared/database/retention/plan-compaction.ts";
import { messageOf } from "../../../shared/errors.ts";
import { listSegments, type Segment, SegmentGone } from "../../../shared/repository/segment.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { isLocked } from "../../../shared/storage/versions.ts";
import { type Merging, SegmentUnusable } from "./merge-segments.ts";
import { retireSegments } from "./retire-segments.ts";

/** A quiet archive is listed only this often, since each listing is a billed request. */
const QUIET_ROUND_MS = 600_000;

/**
 * Merges one timeline's small segments. It keeps no record: a round works from the listing alone,
 * and at every moment each transaction is in some segment, so it may be killed at any line.
 */
export class Compactor {
  readonly #store: ObjectStore;
  readonly #timeline: string;
  readonly #signal: AbortSignal;
  readonly #warn: (message: string) => void;
  readonly #merging: Merging;
  /** The object keys of segments that cannot be read or merged. Their neighbours are merged around them. */
  readonly #avoided = new Set<string>();
  /** Under a policy's lock: until when each run of segments is locked, by the key of its first. */
  readonly #locks?: Map<string, number>;
  #resumesAt = 0;

  constructor(
    store: ObjectStore,
    timeline: string,
    signal: AbortSignal,
    warn: (message: string) => void,
    merging: Merging,
  ) {
    this.#merging = merging;
    // A segment that was deleted must not be listed again.
    this.#store = store.current ?? store;
    this.#locks = store.current && new Map();
    this.#timeline = timeline;
    this.#signal = signal;
    this.#warn = warn;
  }

  /** Compacts until aborted, and never throws: a fault must not stop archiving. `progress` grows with the archive. */
  async run(progress: () => number): Promise<void> {
    let last = { at: 0, progress: 0, busy: true };
    const pause = (): Promise<boolean> => sleep(ROUND_MS, true, { signal: this.#signal }).catch(() => false);
    while (await pause()) {
      if (Date.now() < this.#resumesAt) continue;
      if (!last.busy && last.progress === progress() && Date.now() - last.at < QUIET_ROUND_MS) continue;
      last = { at: Date.now(), progress: progress(), busy: false };
      try {
        last.busy = await this.round(Date.now());
      } catch (error) {
        if (!this.#signal.aborted) this.#warn(`Segments are not being compacted: ${messageOf(error)}`);
      }
    }
  }

  /** Returns whether there was anything to do. */
  async round(now: number): Promise<boolean> {
    const plan = planCompaction(await listSegments(this.#store, this.#timeline), now, this.#avoided);
    const free = await this.#withoutLocked(plan);
    const sizeOf = ({ redundancies, merges }: CompactionPlan): number => redundancies.length + merges.length;
    try {
      await this.#carryOut(free);
      if (sizeOf(free) > 0 || sizeOf(plan) === 0) return sizeOf(free) > 0;
    } catch (error) {
      if (!isLocked(error)) throw error;
    }
    // Locks last for days, and each listing is a billed request.
    this.#resumesAt = Date.now() + QUIET_ROUND_MS;
    return false;
  }

  /** A locked segment frees no room, so merging it would only store its transactions once more. */
  async #withoutLocked(plan: CompactionPlan): Promise<CompactionPlan> {
    const locks = this.#locks;
    if (!locks) return plan;
    const known = new Map(locks);
    locks.clear();
    const isFree = async (run: Segment[]): Promise<boolean> => {
      const [first, last] = [run[0], run.at(-1)] as [Segment, Segment];
      let until = known.get(first.key) ?? 0;
      for (const { key } of [first, last]) if (until <= Date.now()) until = (await this.#store.lockedUntil?.(key)) ?? 0;
      locks.set(first.key, until);
      return until === 0;
    };
    const free: CompactionPlan = { redundancies: [], merges: [] };
    for (const one of plan.redundancies) if (await isFree(one.redundant)) free.redundancies.push(one);
    for (const sources of plan.merges) if (await isFree(sources)) free.merges.push(sources);
    return free;
  }

  async #carryOut({ redundancies, merges }: CompactionPlan): Promise<void> {
    const [store, timeline, signal] = [this.#store, this.#timeline, this.#signal];
    // Deleting comes first, so that a bucket which refuses it is not filled with copies.
    for (const redundancy of redundancies) {
      const { holder, redundant } = redundancy;
      // If the merged segment is damaged, its sources are avoided too, or every round would merge them again.
      await this.#attempt(retireSegments(store, timeline, redundancy, signal, this.#merging), ({ segment }) =>
        segment === holder ? [holder, ...redundant] : [segment],
      );
    }
    for (const sources of merges) {
      // A missing key, or a lack of encryption, affects many segments in a row, so all these sources are avoided.
      await this.#attempt(this.#merging.merge(store, timeline, sources, signal), ({ segment, reason }) =>
        reason === "EncryptionKeyNotFound" || reason === NOT_ENCRYPTED ? sources : [segment],
      );
    }
  }

  async #attempt(work: Promise<void>, toAvoid: (fault: SegmentUnusable) => Segment[]): Promise<void> {
    try {
      await work;
    } catch (error) {
      // Retention deleted the segment meanwhile, and the next listing shows what is left.
      if (error instanceof SegmentGone) return;
      if (!(error instanceof SegmentUnusable)) throw error;
      for (const { key } of toAvoid(error)) this.#avoided.add(key);
      this.#warn(`A segment is left out of compaction: ${error.message}`);
    }
  }
}
