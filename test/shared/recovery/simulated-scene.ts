import { Refusal } from "../../../shared/errors.ts";
import type { ArchiveReader } from "../../../shared/recovery/archive-reader.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import type { History, OwnTimeline } from "../../../shared/recovery/history.ts";
import { buildHistory } from "../../../shared/recovery/history.ts";
import type { TimelineOrigin } from "../../../shared/recovery/origin.ts";
import { forkOf } from "../../../shared/recovery/origin.ts";
import { newestBackup, planRecovery } from "../../../shared/recovery/plan.ts";
import { decideRetention } from "../../../shared/recovery/retention/decide.ts";
import type { BackupFacts } from "../../../shared/recovery/retention/inventory.ts";
import { asksForRetention, readRules } from "../../../shared/recovery/retention/rules.ts";
import { dropped } from "../../../shared/recovery/retention/verdict.ts";
import type { Route } from "../../../shared/recovery/route.ts";
import { lastRange } from "../../../shared/recovery/route.ts";
import { segmentsOf } from "../../../shared/recovery/survey-route.ts";
import type { RecoveryTarget } from "../../../shared/recovery/target.ts";
import type { Timeline } from "../../../shared/recovery/timeline.ts";
import { lastCommitOf, serverOf } from "../../../shared/recovery/timeline.ts";
import { recoveryWindow } from "../../../shared/recovery/window.ts";
import type { BackupPoint, DatabaseIdentity } from "../../../shared/repository/manifest-schema.ts";
import { afterReset } from "../../../shared/repository/timeline.ts";
import type { Retention } from "../../../shared/resources/policy/retention.ts";
import type { ArchiveName, Point, Scene, Standing } from "../../faults/people/scene.ts";

interface Transaction {
  before: GtidSet;
  after: GtidSet;
  at: number;
  row: string;
}

interface Server {
  id: string;
  rows: string[];
  position: GtidSet;
  binlog: Transaction[];
  /** What the last dump claimed. */
  unlogged?: GtidSet;
  firstBinlogAt: string;
}

interface Stored {
  name: string;
  point: BackupPoint;
  rows: string[];
  archivedTo: Set<ArchiveName>;
  /** The time of the restore that it is the safety backup of. */
  safety?: number;
  foreign?: boolean;
  unusable?: boolean;
  imported?: boolean;
}

const iso = (time: number) => new Date(time).toISOString();

/** A server, its archiver and two buckets in memory. Every decision is the product's own. */
export class SimulatedScene implements Scene {
  private now = Date.parse("2026-03-01T00:00:00Z");
  private count = 0;
  private database = { namespace: "first", name: "db", uid: "0" };
  private server = this.newServer();
  private since = iso(this.now);
  private origins: (TimelineOrigin & { database: DatabaseIdentity })[] = [];
  private released: string[] = [];
  private archivedTo: ArchiveName[] = [];
  private backups: Stored[] = [];
  private readonly buckets = { s3: new Map<string, Timeline>(), azure: new Map<string, Timeline>() };
  private readonly contents = new Map<string, Transaction>();
  private archive: { name?: ArchiveName; on: boolean } = { on: false };
  private retention: Retention = {};
  private known?: { at: number; history: History };
  /** As on MariaDB, where every server counts in one domain. */
  private readonly repeatsNumbers: boolean;

  constructor(repeatsNumbers: boolean) {
    this.repeatsNumbers = repeatsNumbers;
  }

  private readonly reader: ArchiveReader = {
    url: "s3://b",
    readHeader: async ({ key }) => ({
      format: 1,
      timeline: "",
      lastCommitAt: "",
      ...(this.contents.get(key) as Transaction),
    }),
    findCommit: async () => undefined,
  };

  async write(row: string, how: string) {
    const { server } = this;
    const before = server.position;
    const source = this.repeatsNumbers ? "0" : server.id;
    const last = [...before.entries()].findLast(([name]) => name === source)?.[1][1] ?? 0;
    server.rows = [...server.rows, row];
    if (how === "dump") {
      server.unlogged = GtidSet.of([[this.newId(), [1, 3]]]);
      server.position = before.union(server.unlogged);
    }
    if (how !== "logged") return;
    server.position = before.with(source, [last + 1, last + 1]);
    server.binlog.push({ before, after: server.position, at: this.tick(), row });
  }

  rows = async () => [...this.server.rows];

  async mark() {
    const at = this.tick();
    this.catchUp();
    return at;
  }

  async backUp() {
    return this.store(this.server).name;
  }

  async restore(point: Point) {
    // The way to the end of history is archived even while the archive is off.
    if (point.type === "latest") await this.plan(point).then(() => this.catchUp(true));
    return this.replace(await this.build(point));
  }

  async restoreFromOther(rows: string[]) {
    const other = { ...this.newServer(), rows };
    other.position = GtidSet.of([[this.repeatsNumbers ? "0" : other.id, [1, 2]]]);
    const backup = this.store(other, { foreign: true });
    backup.point.database = { ...this.database, name: "other", uid: "other" };
    return this.replace({ backup, rows, server: other.id, position: other.position });
  }

  async setArchive(name: ArchiveName | undefined) {
    this.archive = { name: name ?? this.archive.name, on: name !== undefined };
  }

  async setRetention(retention: Retention) {
    this.retention = retention;
  }

  /** Keys are no matter of these decisions. */
  async changeKey() {}

  async resetGtids() {
    Object.assign(this.server, {
      position: GtidSet.EMPTY,
      binlog: [],
      unlogged: undefined,
      firstBinlogAt: iso(this.tick()),
    });
  }

  async loseVolume() {
    this.server = this.newServer();
    this.since = iso(this.now);
  }

  async recreate(keepVolume: boolean) {
    this.database = { ...this.database, uid: this.newId() };
    [this.origins, this.released, this.archivedTo, this.since] = [[], [], [], iso(this.tick())];
    if (!keepVolume) await this.loseVolume();
  }

  async importElsewhere() {
    await this.recreate(false);
    this.database.namespace = this.newId();
    const imported = { imported: true, archivedTo: new Set<ArchiveName>() };
    this.backups = this.backups
      .filter(({ foreign }) => !foreign)
      .map((backup) => ({ ...backup, ...structuredClone(imported) }));
  }

  async release() {
    this.released = this.history()
      .timelines.slice(0, -1)
      .map(({ id }) => id);
  }

  async deletePartOf(name: string) {
    for (const backup of this.backups) if (backup.name === name) backup.unusable = true;
    return [name];
  }

  async deleteSegment() {
    const timelines = [...this.buckets[this.archive.name ?? "s3"].values()];
    timelines.sort((a, b) => lastCommitOf(b) - lastCommitOf(a))[0]?.segments.pop();
  }

  async settle(): Promise<Standing> {
    this.catchUp();
    this.tick();
    this.prune();
    const history = this.history();
    const archive = this.archive.on ? this.reader : undefined;
    const [best] = (await recoveryWindow(history, history.live as OwnTimeline, archive)).spans;
    const isWhole = best && (!archive || (best.replayLimit && !best.replayLimit.missing));
    return {
      isProtected: !history.lost && !!isWhole,
      hasAlarm: !!history.lost,
      timeline: history.live?.id,
      message: "",
    };
  }

  plan = (point: Point) => this.build(point);
  preview = async (point: Point) => (await this.build(point)).rows;

  private tick() {
    this.now += 2000;
    return this.now;
  }

  private newId() {
    return `${String(++this.count).padStart(8, "0")}-0000-0000-0000-000000000000`;
  }

  private newServer(): Server {
    return { id: this.newId(), rows: [], position: GtidSet.EMPTY, binlog: [], firstBinlogAt: iso(this.tick()) };
  }

  private store({ id, rows, position, firstBinlogAt }: Server, more: Partial<Stored> = {}) {
    const empty = rows.length === 0 || undefined;
    const point = {
      database: this.database,
      timeline: id,
      position: `${position}`,
      consistentAt: iso(this.tick()),
      firstBinlogAt,
      empty,
    };
    const archivedTo = new Set(this.archive.on && !more.foreign ? [this.archive.name as ArchiveName] : []);
    const backup: Stored = { name: `b${++this.count}`, point, rows, archivedTo, ...more };
    this.backups.push(backup);
    return backup;
  }

  private regular() {
    return this.backups.filter(({ safety }) => !safety);
  }

  private places() {
    const former = [...this.archivedTo, ...this.regular().flatMap(({ archivedTo }) => [...archivedTo])];
    return [...new Set([...(this.archive.name ? [this.archive.name] : []), ...former])];
  }

  /** The model asks many questions between two changes, and each change takes time. */
  private history() {
    if (this.known?.at !== this.now) this.known = { at: this.now, history: this.readHistory() };
    return this.known.history;
  }

  private readHistory() {
    const { database, origins, released, since } = this;
    const backups = this.regular().map((backup) => ({ kind: "Backup", ...backup }));
    const archives = this.places().map((name) => this.buckets[name]);
    return buildHistory({
      database,
      origins,
      released,
      server: { timeline: this.server.id, since },
      backups,
      archives,
    });
  }

  private catchUp(evenIfOff = false) {
    const { name, on } = this.archive;
    if (!name || !(on || evenIfOff)) return;
    const [bucket, { server, database }] = [this.buckets[name], this];
    const open = (id: string) => bucket.get(id) ?? (bucket.set(id, { id, segments: [] }).get(id) as Timeline);
    let timeline = open(server.id);
    const [origin] = this.origins;
    if (origin?.timeline === server.id) timeline.fork = forkOf(database, origin);
    while (timeline.head && (timeline.head.rewritten || timeline.head.firstBinlogAt !== server.firstBinlogAt)) {
      timeline.head.rewritten = true;
      timeline = open(afterReset(timeline.id));
    }
    for (const transaction of server.binlog.filter(({ after }) => !timeline.head?.position.contains(after))) {
      const key = `${++this.count}`;
      this.contents.set(key, transaction);
      timeline.segments.push({
        key,
        size: 1,
        from: transaction.before.size,
        to: transaction.after.size,
        lastCommit: transaction.at,
      });
    }
    const completeUntil = iso(this.tick());
    const { position: before = GtidSet.EMPTY, completeUntil: wholeUntil, gaps: earlier = [] } = timeline.head ?? {};
    const hasGap = wholeUntil && server.unlogged && !before.contains(server.unlogged);
    const gaps = hasGap ? [...earlier, { after: before.size, completeUntil: wholeUntil }] : earlier;
    const reset =
      timeline.id === server.id ? undefined : (timeline.head?.reset ?? { server: server.id, at: completeUntil });
    timeline.head = {
      format: 1,
      database,
      position: server.position,
      completeUntil,
      firstBinlogAt: server.firstBinlogAt,
      reset,
      gaps,
    };
    if (on) for (const backup of this.regular()) if (!backup.foreign) backup.archivedTo.add(name);
    const isOnOwnBackup = this.regular().some(({ point }) => point.timeline === origin?.timeline);
    if (on && origin && !isOnOwnBackup && this.backups.some(({ foreign }) => foreign)) this.archivedTo.push(name);
  }

  private prune() {
    const rules = readRules([], this.retention);
    if (!asksForRetention(rules)) return;
    const [history, places] = [this.history(), this.places()];
    const backups = history.backups
      .filter(({ foreign }) => !foreign)
      .map(({ name, point, unusable }): BackupFacts => {
        const at = Date.parse(point.consistentAt);
        const dataStays = this.backups.some((backup) => backup.name === name && backup.imported);
        return {
          kind: "Backup",
          name,
          point,
          at,
          createdAt: at,
          state: unusable ? "bad" : "good",
          held: false,
          dataStays,
        };
      });
    const lineage = {
      catalog: history.catalog,
      live: history.live?.id,
      leftBehind: history.leftBehind.map(({ id }) => id),
    };
    const inventory = {
      database: this.database,
      backups,
      safetyBackups: [],
      foreignBackups: this.backups.filter(({ foreign }) => foreign),
      drills: [],
      snapshots: [],
      ...lineage,
    };
    const decision = decideRetention(inventory, rules, this.now);
    this.tick();
    const gone = dropped(decision.backups).map(({ subject }) => subject.name);
    this.backups = this.backups.filter(({ name }) => !gone.includes(name));
    for (const { subject, verdict } of dropped(decision.binlogs)) {
      for (const { archive, id } of subject.timeline.copies ?? []) {
        const bucket = this.buckets[places[archive] as ArchiveName];
        const stored = bucket.get(id) as Timeline;
        stored.segments = stored.segments.filter(({ key }) => !subject.segments.some((segment) => segment.key === key));
        if (verdict.type === "Timeline") bucket.delete(id);
      }
    }
  }

  private async build(point: Point) {
    const history = this.history();
    if (point.type === "backup" || point.type === "undo") {
      const undoing = this.backups.findLast(({ safety }) => safety && iso(safety) === this.origins[0]?.startedAt);
      const name = point.type === "undo" ? undoing?.name : (point.id ?? newestBackup(history)?.name);
      const backup = this.backups.find((one) => one.name === name && !one.unusable);
      if (!backup) throw new Refusal("BackupNotFound", "There is no such backup.");
      return {
        backup,
        rows: backup.rows,
        server: backup.point.timeline,
        position: GtidSet.parse(backup.point.position),
      };
    }
    const timeline = point.type === "latest" ? point.timeline : undefined;
    const plan = await planRecovery(history, this.reader, { target: point, timeline });
    const backup = this.backups.find(({ name }) => name === plan.backup.name) as Stored;
    const last = lastRange(plan.route).timeline;
    const server = plan.route.length > 1 ? serverOf(last) : backup.point.timeline;
    return { backup, server, ...this.replay(plan.route, backup.rows, point) };
  }

  /** It applies what the plan says and checks nothing, so that a wrong plan shows as wrong rows. */
  private replay(route: Route, start: string[], target: RecoveryTarget) {
    const rows = [...start];
    let position = GtidSet.EMPTY;
    for (const range of route) {
      position = range.from;
      for (const { after, at, row } of segmentsOf(range).map(({ key }) => this.contents.get(key) as Transaction)) {
        const isPast = range.until ? !range.until.contains(after) : target.type === "date" && at >= target.at;
        if (isPast || position.contains(after)) continue;
        rows.push(row);
        position = position.union(after);
      }
    }
    return { rows, position };
  }

  private replace(copy: { backup: Stored; rows: string[]; server: string; position: GtidSet }) {
    this.catchUp();
    const old = this.server;
    const safety = old.rows.length > 0 ? this.store(old, { safety: this.now + 2000 }) : undefined;
    const startedAt = iso(safety ? this.now : this.tick());
    this.server = { ...this.newServer(), rows: copy.rows, position: copy.position };
    const { id: timeline, firstBinlogAt } = this.server;
    const fork = { parent: copy.server, forkedAt: `${copy.position}`, skipped: "", startedAt };
    this.origins.unshift({
      ...fork,
      database: this.database,
      timeline,
      firstBinlogAt,
      replaced: old.id,
      base: copy.backup.point,
    });
    return safety?.name;
  }
}
