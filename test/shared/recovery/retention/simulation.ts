import { Refusal } from "../../../../shared/errors.ts";
import { GtidSet } from "../../../../shared/recovery/gtid-set.ts";
import type { Decision } from "../../../../shared/recovery/retention/decide.ts";
import type { BackupFacts, Holdings } from "../../../../shared/recovery/retention/facts.ts";
import { dropped } from "../../../../shared/recovery/retention/verdict.ts";
import { chooseRoute, lastLeg } from "../../../../shared/recovery/route.ts";
import { checkReach, surveyRoute } from "../../../../shared/recovery/survey-route.ts";
import type { Target } from "../../../../shared/recovery/target.ts";
import type { Catalog, Timeline } from "../../../../shared/recovery/timeline.ts";
import type { BackupPoint } from "../../../../shared/repository/manifest-schema.ts";
import type { Segment, SegmentHeader } from "../../../../shared/repository/segment.ts";

export const HOUR = 3_600_000;
export const database = { namespace: "default", name: "db", uid: "db-uid" };
const iso = (time: number) => new Date(time).toISOString();

/** A database's life as plain data. On MariaDB every timeline reuses the numbers, and on MySQL each has its own. */
export class Simulation {
  now = Date.parse("2026-03-01T00:00:00Z");
  holdings: Holdings & { catalog: Map<string, Timeline> } = {
    database,
    backups: [],
    safetyBackups: [],
    leftBehind: [],
    strangers: [],
    catalog: new Map(),
    drills: [],
    snapshots: [],
  };
  live: Timeline;
  /** Every position that a timeline has stood at, to restore to. */
  readonly past: { timeline: string; position: GtidSet }[] = [];
  private position = GtidSet.EMPTY;
  private readonly headers = new Map<string, SegmentHeader>();
  private readonly mariadb: boolean;
  private count = 0;

  constructor(mariadb = true) {
    this.mariadb = mariadb;
    this.live = this.addTimeline();
    this.wait(1);
  }

  wait(hours: number) {
    this.now += hours * HOUR;
    this.holdings.live = this.live.id;
    this.live.head = { format: 1, database, position: this.position, completeUntil: iso(this.now) };
    return this;
  }

  /** One segment, or with `lost`, a gap. */
  commit({ lost = false, count = 2 } = {}) {
    const before = this.position;
    const source = this.mariadb ? "0" : this.live.id;
    const last = [...before.entries()].findLast(([name]) => name === source)?.[1][1] ?? 0;
    this.position = before.with(source, [last + 1, last + count]);
    this.wait(1);
    if (!lost) this.live.segments.push(this.segment(this.live.id, before, this.position, this.now));
    this.past.push({ timeline: this.live.id, position: this.position });
    return this;
  }

  backUp(facts: Partial<BackupFacts> = {}) {
    this.wait(1);
    const point = { database, timeline: this.live.id, position: String(this.position), consistentAt: iso(this.now) };
    const hasPoint = facts.state !== "failed" && facts.state !== "unfinished";
    const backup: BackupFacts = {
      kind: "Backup",
      name: `b${++this.count}`,
      state: "good",
      createdAt: this.now,
      at: this.now,
      point: hasPoint ? point : undefined,
      schedule: {},
      held: false,
      dataStays: false,
      ...facts,
    };
    this.holdings.backups.push(backup);
    return backup;
  }

  /** A restore to an earlier position, of this database or into a copy of it. */
  fork({ timeline, position }: Simulation["past"][number], { copy = false, skip = false } = {}) {
    this.wait(1);
    const child = this.addTimeline();
    const owner = copy ? { ...database, name: "copy", uid: "copy-uid" } : database;
    const [source = "0", [, last = 0] = []] = [...position.entries()].at(-1) ?? [];
    const skipped = skip ? GtidSet.of([[source, [last, last]]]) : GtidSet.EMPTY;
    child.fork = {
      format: 1,
      database: owner,
      parent: timeline,
      forkedAt: position,
      skipped,
      startedAt: iso(this.now),
    };
    if (copy) child.segments.push(this.segment(child.id, position, position.with("9", [1, 1]), this.now));
    else [this.live, this.position] = [child, position];
    return this.wait(1);
  }

  /** Merges the live timeline's last two segments, if one follows the other. */
  compact() {
    const [a, b] = this.live.segments.slice(-2);
    if (!a || !b || a.to !== b.from) return;
    const merged = this.segment(this.live.id, this.header(a).before, this.header(b).after, b.lastCommit);
    this.live.segments.splice(-2, 2, merged);
  }

  apply(decision: Decision) {
    const { holdings } = this;
    for (const { subject } of dropped(decision.backups)) {
      holdings.backups = holdings.backups.filter((backup) => backup !== subject);
      if (subject.dataStays && subject.point) holdings.strangers.push({ name: subject.name, point: subject.point });
    }
    for (const { subject, verdict } of dropped(decision.binlogs)) {
      const { timeline, segments } = subject;
      timeline.segments = timeline.segments.filter((segment) => !segments.includes(segment));
      if (verdict.type === "Timeline") holdings.catalog.delete(timeline.id);
    }
  }

  /** The timeline that a real restore would end on, or undefined if it would be refused. */
  async restore(backup: BackupPoint, target: Target, timeline?: string) {
    try {
      const route = chooseRoute(this.holdings.catalog as Catalog, { backup, target, into: database, timeline });
      const reach = await surveyRoute(route, backup, { readHeader: async (segment) => this.header(segment) });
      checkReach(reach, target, "s3://b", { crossGaps: false });
      return lastLeg(route).timeline.id;
    } catch (error) {
      if (error instanceof Refusal) return undefined;
      throw error;
    }
  }

  private header({ key }: Segment) {
    return this.headers.get(key) as SegmentHeader;
  }

  private segment(timeline: string, before: GtidSet, after: GtidSet, lastCommit: number): Segment {
    const key = `${timeline}/${before.size}-${after.size}`;
    this.headers.set(key, { format: 1, timeline, before, after, lastCommitAt: iso(lastCommit) });
    return { key, size: 100, from: before.size, to: after.size, lastCommit };
  }

  private addTimeline() {
    const id = `00000000-0000-0000-0000-${String(++this.count).padStart(12, "0")}`;
    const timeline: Timeline = { id, segments: [], copies: [{ archive: 0, id }] };
    this.holdings.catalog.set(id, timeline);
    return timeline;
  }
}
