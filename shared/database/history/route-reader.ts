import type { Transaction } from "../../engines/mysql/binlog/event-fields.ts";
import { scanSegment } from "../../engines/mysql/binlog/scan-segment.ts";
import type { Piece } from "../../engines/mysql/binlog/scanner.ts";
import { GtidSet } from "../../recovery/gtid-set.ts";
import type { ReplayRange, Route } from "../../recovery/route.ts";
import { gapRefusal, segmentsOf } from "../../recovery/survey-route.ts";
import type { RecoveryTarget } from "../../recovery/target.ts";
import { wholeUntil } from "../../recovery/timeline.ts";
import type { Archives } from "../../repository/archives.ts";
import { openSegments } from "../../repository/open-segments.ts";
import { type OpenSegment, type Segment, segmentDamaged } from "../../repository/segment.ts";
import { timelineFolder } from "../../repository/timeline.ts";

/** Where a replay ended. */
export interface ReplayEnd {
  timeline: string;
  /** Counts the omitted transactions as done. */
  position: GtidSet;
  /** Left out on request, or lost in a gap that the user chose to cross. */
  omitted: GtidSet;
  /** The part of `omitted` that no earlier restore on the route had left out. */
  skipped: GtidSet;
}

/**
 * Yields exactly the transactions between a backup and a target, each once and in order.
 * This is the proof of continuity: every segment must start within what was read before it.
 */
export class RouteReader implements ReplayEnd {
  timeline = "";
  position = GtidSet.EMPTY;
  omitted = GtidSet.EMPTY;
  skipped = GtidSet.EMPTY;
  /** The segment that the last pieces came from. */
  reading?: { segment: Segment; header: OpenSegment["header"] };
  private readonly archives: Archives;
  private readonly target: RecoveryTarget;
  private readonly skip: GtidSet;
  private readonly crossGaps: boolean;
  private readonly withSkipped: boolean;
  private arrived = false;
  private wanted = false;
  private lastCommit?: number;

  /** `withSkipped` also yields the transactions that the target skips, for a reader that looks at them. */
  constructor(archives: Archives, target: RecoveryTarget, options: { crossGaps: boolean; withSkipped?: boolean }) {
    this.archives = archives;
    this.target = target;
    this.skip = target.type === "skip" ? GtidSet.parse(target.gtids) : GtidSet.EMPTY;
    this.crossGaps = options.crossGaps;
    this.withSkipped = options.withSkipped ?? false;
  }

  async *read(route: Route): AsyncGenerator<Piece[]> {
    for (const range of route) {
      this.timeline = range.timeline.id;
      this.position = range.from;
      for await (const [segment, open] of openSegments(this.archives, segmentsOf(range))) {
        yield* this.readSegment(range, segment, open);
        if (this.arrived) return;
      }
      const end = range.until ?? range.timeline.head?.position;
      if (end) this.require(end, range);
    }
    if (this.target.type === "transaction")
      throw gapRefusal(this.target, GtidSet.EMPTY.advancedTo(this.target.gtid), this.archives.url, this.lastCommit);
  }

  private async *readSegment(range: ReplayRange, segment: Segment, open: OpenSegment): AsyncGenerator<Piece[]> {
    const { header } = open;
    this.reading = { segment, header };
    const store = this.archives.storeOf(segment);
    if (!segment.plain && !segment.key.startsWith(`${timelineFolder(header.timeline)}/`))
      throw segmentDamaged(store, segment, `it belongs to timeline ${header.timeline}, of another database`);
    this.require(range.until ? header.before.intersection(range.until) : header.before, range);
    if (this.arrived) return;
    for await (const pieces of scanSegment(store, segment, open)) {
      yield pieces.filter((piece) => {
        if (piece.kind === "begin") this.wanted = this.admit(piece.transaction, range);
        return this.wanted || piece.kind === "format";
      });
    }
  }

  /** Past the target, the segment is still read to its end, where its checksum is. */
  private admit({ gtid, committedAt }: Transaction, range: ReplayRange): boolean {
    const { target } = this;
    if (this.arrived || this.position.has(gtid) || (range.until && !range.until.has(gtid))) return false;
    this.arrived =
      (target.type === "date" && !range.until && committedAt >= target.at) ||
      (target.type === "transaction" &&
        !range.until &&
        gtid.source === target.gtid.source &&
        gtid.number === target.gtid.number);
    if (this.arrived) return false;
    this.position = this.position.advancedTo(gtid);
    this.lastCommit = committedAt;
    if (!range.skipped.has(gtid) && !this.skip.has(gtid)) return true;
    this.omitted = this.omitted.with(gtid.source, [gtid.number, gtid.number]);
    if (range.skipped.has(gtid)) return false;
    this.skipped = this.skipped.with(gtid.source, [gtid.number, gtid.number]);
    return this.withSkipped;
  }

  private require(needed: GtidSet, range: ReplayRange): void {
    const absent = needed.minus(this.position);
    const missing = absent.minus(range.skipped);
    const { target } = this;
    // A date may lie between the last commit and a gap. It is reached if the head shows nothing missing before it.
    this.arrived =
      !missing.isEmpty &&
      !range.until &&
      target.type === "date" &&
      target.at <= wholeUntil(range.timeline, this.position);
    if (this.arrived) return;
    if (!missing.isEmpty && !this.crossGaps) throw gapRefusal(this.target, missing, this.archives.url, this.lastCommit);
    this.position = this.position.union(absent);
    this.omitted = this.omitted.union(absent);
    this.skipped = this.skipped.union(missing);
  }
}
