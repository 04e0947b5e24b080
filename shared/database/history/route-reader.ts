import type { Transaction } from "../../engines/mysql/binlog/event-fields.ts";
import { scanSegment } from "../../engines/mysql/binlog/scan-segment.ts";
import type { Piece } from "../../engines/mysql/binlog/scanner.ts";
import { GtidSet } from "../../recovery/gtid-set.ts";
import type { Leg, Route } from "../../recovery/route.ts";
import { gapRefusal, segmentsOf } from "../../recovery/survey-route.ts";
import type { Target } from "../../recovery/target.ts";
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
  /** The part of those that no earlier restore on the route had left out. */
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
  private readonly archives: Archives;
  private readonly target: Target;
  private readonly skip: GtidSet;
  private readonly crossGaps: boolean;
  private readonly withSkipped: boolean;
  private arrived = false;
  private wanted = false;
  private lastCommit?: number;

  /** `withSkipped` also yields the transactions that the target skips, for a reader that looks at them. */
  constructor(archives: Archives, target: Target, options: { crossGaps: boolean; withSkipped?: boolean }) {
    this.archives = archives;
    this.target = target;
    this.skip = target.type === "skip" ? GtidSet.parse(target.gtids) : GtidSet.EMPTY;
    this.crossGaps = options.crossGaps;
    this.withSkipped = options.withSkipped ?? false;
  }

  async *read(route: Route): AsyncGenerator<Piece[]> {
    for (const leg of route) {
      this.timeline = leg.timeline.id;
      this.position = leg.from;
      for await (const [segment, open] of openSegments(this.archives, segmentsOf(leg))) {
        yield* this.readSegment(leg, segment, open);
        if (this.arrived) return;
      }
      const end = leg.until ?? leg.timeline.head?.position;
      if (end) this.require(end, leg);
    }
    if (this.target.type === "transaction")
      throw gapRefusal(this.target, GtidSet.EMPTY.advancedTo(this.target.gtid), this.archives.url, this.lastCommit);
  }

  private async *readSegment(leg: Leg, segment: Segment, open: OpenSegment): AsyncGenerator<Piece[]> {
    const { header } = open;
    const store = this.archives.storeOf(segment);
    if (!segment.plain && !segment.key.startsWith(`${timelineFolder(header.timeline)}/`))
      throw segmentDamaged(store, segment, `it belongs to timeline ${header.timeline}, of another database`);
    this.require(leg.until ? header.before.intersection(leg.until) : header.before, leg);
    if (this.arrived) return;
    for await (const pieces of scanSegment(store, segment, open)) {
      yield pieces.filter((piece) => {
        if (piece.kind === "begin") this.wanted = this.admit(piece.transaction, leg);
        return this.wanted || piece.kind === "format";
      });
    }
  }

  /** Past the target, the segment is still read to its end, where its checksum is. */
  private admit({ gtid, committedAt }: Transaction, leg: Leg): boolean {
    const { target } = this;
    if (this.arrived || this.position.has(gtid) || (leg.until && !leg.until.has(gtid))) return false;
    this.arrived =
      (target.type === "date" && !leg.until && committedAt >= target.at) ||
      (target.type === "transaction" &&
        !leg.until &&
        gtid.source === target.gtid.source &&
        gtid.number === target.gtid.number);
    if (this.arrived) return false;
    this.position = this.position.advancedTo(gtid);
    this.lastCommit = committedAt;
    if (!leg.skipped.has(gtid) && !this.skip.has(gtid)) return true;
    this.omitted = this.omitted.with(gtid.source, [gtid.number, gtid.number]);
    if (leg.skipped.has(gtid)) return false;
    this.skipped = this.skipped.with(gtid.source, [gtid.number, gtid.number]);
    return this.withSkipped;
  }

  private require(needed: GtidSet, leg: Leg): void {
    const absent = needed.minus(this.position);
    const missing = absent.minus(leg.skipped);
    const { target } = this;
    // No commit marks a date that lies between the last one and a gap.
    this.arrived =
      !missing.isEmpty && !leg.until && target.type === "date" && target.at <= wholeUntil(leg.timeline, this.position);
    if (this.arrived) return;
    if (!missing.isEmpty && !this.crossGaps) throw gapRefusal(this.target, missing, this.archives.url, this.lastCommit);
    this.position = this.position.union(absent);
    this.omitted = this.omitted.union(absent);
    this.skipped = this.skipped.union(missing);
  }
}
