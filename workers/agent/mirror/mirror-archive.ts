import { planCompaction } from "../../../shared/database/retention/plan-compaction.ts";
import type { Refusal } from "../../../shared/errors.ts";
import { lastCommitOf, msOf } from "../../../shared/recovery/timeline.ts";
import { isUnreadableRecord } from "../../../shared/repository/checked-record.ts";
import { despiteCompaction } from "../../../shared/repository/open-segments.ts";
import { isWalSegment, listSegments, type Segment, SegmentGone } from "../../../shared/repository/segment.ts";
import { type Head, isFurther, readHead, timelineFolder } from "../../../shared/repository/timeline.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { isLocked } from "../../../shared/storage/versions.ts";
import { SegmentUnusable } from "../archive/merge-segments.ts";
import { retireSegments } from "../archive/retire-segments.ts";
import { copyFork, copyHead, copyNames, copySegments, holdsAll, type Passage } from "./copy-timeline.ts";
import { keepIn, type Link } from "./input.ts";
import type { Unwanted } from "./mirror-retention.ts";
import type { OwnTimelines } from "./own-timelines.ts";
import { returnTimeline } from "./return-timeline.ts";

/** How often both sites are compared in full. In between, only the source is read, and only its timelines in use. */
const FULL_PASS_MS = 600_000;
/** While something cannot be copied. */
const FAULTY_PASS_MS = 60_000;

/** What was last found of one timeline in one source. */
interface Seen {
  head?: Head;
  /** The mirror's head lags this one, since each version of it would stay. */
  isPutOff?: boolean;
  /** Changes with its segments. On a versioned bucket a head may lag them by minutes. */
  listing: string;
  /** Why some of its transactions are not in the mirror, with the time of the last of them. */
  faults: { fault: Refusal; at: number }[];
}

/** Keeps a mirror's archive up with the database's own. */
export class ArchiveMirror {
  /** The newest commit that the mirror holds, in milliseconds since 1970. */
  lastCommit = 0;
  readonly #link: Link;
  readonly #timelines: OwnTimelines;
  readonly #seen = new Map<ObjectStore, { at: number; timelines: Map<string, Seen> }>();
  readonly #unusable = new Map<string, Refusal>();
  /** The keys of the mirror's segments that cannot be proved redundant, or would free no room while they are locked. */
  readonly #avoided = new Set<string>();

  constructor(link: Link, timelines: OwnTimelines) {
    this.#link = link;
    this.#timelines = timelines;
  }

  /**
   * Returns what went wrong. A source that fails does not hold up the others. A segment that cannot be copied
   * no longer counts once the mirror has a backup from after it, at `backedUpAt`.
   */
  async round(unwanted: Unwanted, backedUpAt = 0): Promise<unknown[]> {
    const faults: unknown[] = [];
    for (const source of this.#link.sources) {
      await this.#follow(source, unwanted, backedUpAt).catch((error) => {
        this.#seen.delete(source);
        keepIn(faults, this.#link.signal)(error);
      });
      faults.push(...this.#faultsOf(source, backedUpAt));
    }
    return faults;
  }

  #faultsOf(source: ObjectStore, since: number): Refusal[] {
    const all = [...(this.#seen.get(source)?.timelines.values() ?? [])].flatMap(({ faults }) => faults);
    return all.filter(({ at }) => at >= since).map(({ fault }) => fault);
  }

  async #follow(source: ObjectStore, unwanted: Unwanted, backedUpAt: number): Promise<void> {
    const { mirror, archive, signal } = this.#link;
    let known = this.#seen.get(source);
    const isFaulty = this.#faultsOf(source, backedUpAt).length > 0;
    if (!known || performance.now() - known.at > (isFaulty ? FAULTY_PASS_MS : FULL_PASS_MS)) {
      known = { at: performance.now(), timelines: new Map() };
      this.#seen.set(source, known);
      this.#unusable.clear();
      this.#avoided.clear();
      const held = await this.#timelines.in(mirror);
      for (const id of held) {
        const segments = await listSegments(mirror, id);
        this.lastCommit = Math.max(this.lastCommit, lastCommitOf({ id, segments }));
        await mirror.abortUploads(`${timelineFolder(id)}/`);
      }
      for (const id of source === archive ? held : []) {
        await despiteCompaction(() => returnTimeline({ from: mirror, to: source, id, signal }, this.#unusable)).catch(
          // The pass in the other direction reports a damaged record of the source.
          (error) => (isUnreadableRecord(error) ? undefined : Promise.reject(error)),
        );
      }
    } else if (source !== archive) return;

    const { timelines } = known;
    const newest = Math.max(0, ...[...timelines.values()].map(({ head }) => msOf(head?.completeUntil)));
    for (const id of await this.#timelines.in(source)) {
      const seen = timelines.get(id);
      const isLeft = seen?.head?.completeUntil && msOf(seen.head.completeUntil) < newest - FULL_PASS_MS;
      if (unwanted.timelines.has(id) || (isLeft && id !== this.#link.lineage.server?.timeline)) continue;
      const passage = { from: source, to: mirror, id, signal };
      timelines.set(id, await despiteCompaction(() => this.#copy(passage, seen, unwanted)));
    }
  }

  /** The head is read first and written last, so the mirror's promises no segment that is still to be copied. */
  async #copy(passage: Passage, seen: Seen | undefined, unwanted: Unwanted): Promise<Seen> {
    const { from: source, to: mirror, id } = passage;
    const faults: Seen["faults"] = [];
    const noting = (error: unknown): undefined => {
      if (!isUnreadableRecord(error)) throw error;
      faults.push({ fault: error, at: Number.POSITIVE_INFINITY });
    };
    const head = await readHead(source, id).catch(noting);
    const listed = await listSegments(source, id);
    const listing = `${listed.length} ${listed.at(-1)?.key} ${head === undefined}`;
    const putsOff = async (): Promise<boolean> => !!head && !(await copyHead(passage, head, { routine: true }));
    if (listing === seen?.listing) {
      const isDue = head && (seen.isPutOff || isFurther(head, seen.head));
      return { ...seen, head, isPutOff: isDue && (await putsOff()) };
    }

    const offered = listed.filter(({ key }) => !unwanted.segments.has(key));
    // A fork is written before its timeline's first head.
    if (!seen?.head || seen.faults.length > 0) await copyFork(passage).catch(noting);
    const held = await copySegments(passage, offered, await listSegments(mirror, id), this.#unusable);
    for (const segment of offered) {
      const fault = this.#unusable.get(source.url(segment.key));
      if (fault && !holdsAll(held, segment)) faults.push({ fault, at: segment.lastCommit });
    }
    // Past a segment that is lost for good the head goes on, since that is how a reader sees the gap.
    const isPutOff = await putsOff();
    this.lastCommit = Math.max(this.lastCommit, lastCommitOf({ id, segments: held }));
    if (!seen?.head && offered.some(isWalSegment)) await copyNames(passage);
    await this.#retire(id, held);
    return { head, isPutOff, listing, faults };
  }

  /** Deletes the mirror's small segments once it has the one that the archiver merged them into. */
  async #retire(id: string, held: Segment[]): Promise<void> {
    const { mirror, merging, signal } = this.#link;
    for (const redundancy of planCompaction(held, Date.now(), this.#avoided).redundancies) {
      const { holder, redundant } = redundancy;
      try {
        if (await mirror.lockedUntil?.((redundant.at(-1) as Segment).key)) this.#avoided.add(holder.key);
        else await retireSegments(mirror, id, redundancy, signal, merging);
      } catch (error) {
        if (error instanceof SegmentUnusable) this.#avoided.add(error.segment.key);
        else if (isLocked(error)) this.#avoided.add(holder.key);
        else if (!(error instanceof SegmentGone)) throw error;
      }
    }
  }
}
