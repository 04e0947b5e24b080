import { setTimeout as sleep } from "node:timers/promises";
import { isFolderOf, listStoredBackups, type ManifestCache } from "../../../shared/database/stored-backups.ts";
import { Refusal } from "../../../shared/errors.ts";
import {
  type Holdings,
  horizonOf,
  type LockPlan,
  planLocks,
  stepOf,
} from "../../../shared/recovery/retention/plan-locks.ts";
import { endOf } from "../../../shared/recovery/timeline.ts";
import { findTimelines, readCatalog } from "../../../shared/repository/catalog.ts";
import { manifestKey } from "../../../shared/repository/manifest.ts";
import { type DatabaseIdentity, pointSchema } from "../../../shared/repository/manifest-schema.ts";
import { TIMELINES_FOLDER } from "../../../shared/repository/timeline.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";
import { ObjectMissing, type ObjectStore } from "../../../shared/storage/object-store.ts";
import type { StorageLock } from "../../../shared/storage/versions.ts";
import { withVersions } from "../../../shared/storage/with-versions.ts";
import { findGenuine, type GenuineBackup, lockBackup } from "./lock-backup.ts";
import { TimelineLocker } from "./lock-timeline.ts";
import { LOCKS_AT_ONCE, type Locking } from "./locking.ts";

export interface LockOutcome {
  /** Until when the newest backup and the log after it are locked. Missing until all has been locked once. */
  lockedUntil?: string;
  /** The URL of a locked backup's manifest that someone has deleted or overwritten. */
  displaced?: string;
}

/** Everything is listed this often, or at every step if that is shorter. Between, a round looks only for what is new. */
const SURVEY_MS = 600_000;
/** A new timeline shows whose it is only a moment after its folder appears. */
const SECOND_LOOK_MS = 15_000;
/** A round waits this long for the locking of backups, which then goes on behind the next rounds. */
const PATIENCE_MS = 3000;
/** The server refuses a date that has passed by the time that it arrives. */
const SHORTEST_LOCK_MS = 1000;
const FOLDERS_WATCHED = 3;

/** Keeps all that a database's window needs locked in one storage. It works from that storage alone. */
export class Locker {
  readonly #store: ObjectStore;
  readonly #database: DatabaseIdentity;
  readonly #lock: StorageLock;
  readonly #manifests: ManifestCache = new Map();
  readonly #timelines = new Map<string, TimelineLocker>();
  /** By folder, until when a backup is locked, or else the object that it lacks. */
  #locked = new Map<string, number>();
  #broken = new Map<string, string>();
  #backups: GenuineBackup[] = [];
  #holdings?: Holdings;
  #plan?: LockPlan;
  #planned: (Holdings | undefined)[] = [];
  #surveyed = { sign: "", next: 0 };
  /** The plan that was last carried out whole, and the work on a later one. */
  #done?: LockPlan;
  #work?: Promise<void>;

  constructor(store: ObjectStore, database: DatabaseIdentity, lock: StorageLock) {
    this.#store = withVersions(store);
    this.#database = database;
    this.#lock = lock;
  }

  /** `others` lock the database's other storages, if its backups and its log lie apart. `signal` ends all work. */
  async round(now: number, signal: AbortSignal, others: readonly Locker[] = []): Promise<LockOutcome> {
    const locking = this.#locking();
    const { windowMs } = this.#lock;
    const sign = await this.#readSign(locking);
    const isChanged = sign !== this.#surveyed.sign;
    if (isChanged || now >= this.#surveyed.next || horizonOf(windowMs, now) !== this.#plan?.horizon) {
      await this.#survey(locking);
      this.#surveyed = { sign, next: now + Math.min(isChanged ? SECOND_LOOK_MS : SURVEY_MS, stepOf(windowMs)) };
    }
    const plan = this.#replan(now, others);
    for (const [id, locks] of plan.timelines) {
      const timeline = this.#holdings?.catalog.get(id);
      if (!this.#timelines.has(id))
        this.#timelines.set(id, new TimelineLocker(locking, id, timeline?.segments.at(-1)?.key));
      const isInUse = locks.isLive || (timeline && endOf(timeline) > now - SURVEY_MS);
      if (isInUse || plan !== this.#done) await this.#timelines.get(id)?.lockNew(locks, now, signal);
    }
    for (const id of this.#timelines.keys()) if (!plan.timelines.has(id)) this.#timelines.delete(id);

    if (plan !== this.#done) this.#work ??= this.#carryOut(locking, plan, signal);
    await this.#awaitWork();
    return this.#outcome();
  }

  #locking(): Locking {
    const [store, { mode }] = [this.#store, this.#lock];
    const { versions } = store;
    if (!versions)
      throw new Refusal("LockUnavailable", `${store.url()} is a claim, which cannot lock. Use S3 or Azure instead.`);
    return {
      store,
      versions,
      async lock(key, { id }, until, signal) {
        if (until > Date.now() + SHORTEST_LOCK_MS) await versions.lock(key, id, until, mode, signal);
      },
    };
  }

  /** Changes when a backup ends, a timeline begins, or the newest manifest is tampered with. */
  async #readSign({ versions }: Locking): Promise<string> {
    if (!this.#holdings) await versions.requireLocking();
    const folders = (await versions.folders("")).filter((folder) => isFolderOf(folder, this.#database.name)).sort();
    const finished = new Set(this.#backups.slice(0, -1).map(({ folder }) => folder));
    const watched = folders.slice(-FOLDERS_WATCHED).filter((folder) => !finished.has(folder));
    const manifests = await Promise.all(watched.map((folder) => versions.of(manifestKey(folder))));
    return JSON.stringify([folders, manifests, await versions.folders(`${TIMELINES_FOLDER}/`)]);
  }

  async #survey(locking: Locking): Promise<void> {
    const { store } = locking;
    const listed = await listStoredBackups(store, this.#database, this.#manifests);
    const found = await mapAll(listed, { limit: LOCKS_AT_ONCE }, (backup) => findGenuine(locking, backup));
    const backups = found.filter((backup) => backup !== undefined);
    const roots = [
      ...backups.map(({ manifest }) => manifest.timeline),
      ...(await findTimelines(store, this.#database)),
    ];
    const catalog = await readCatalog(store, roots);
    const present = new Set(backups.map(({ folder }) => folder));
    this.#backups = backups;
    this.#locked = new Map([...this.#locked].filter(([folder]) => present.has(folder)));
    this.#broken = new Map([...this.#broken].filter(([folder]) => present.has(folder)));
    this.#holdings = {
      catalog,
      backups: backups.map(({ folder, manifest }) => ({
        folder,
        point: pointSchema.parse(manifest),
        isSafety: manifest.safety !== undefined,
      })),
    };
  }

  #replan(now: number, others: readonly Locker[]): LockPlan {
    const all = [this, ...others.filter((other) => other !== this)];
    const holdings = all.map((locker) => locker.#holdings);
    if (this.#plan && holdings.every((one, at) => one === this.#planned[at])) return this.#plan;
    // A backup that is not whole must not end the locks of the one before it.
    const [own, ...rest] = all.flatMap((locker): Holdings[] => {
      const { catalog, backups = [] } = locker.#holdings ?? {};
      return catalog ? [{ catalog, backups: backups.filter(({ folder }) => !locker.#broken.has(folder)) }] : [];
    });
    this.#planned = holdings;
    this.#plan = planLocks(this.#database, own as Holdings, rest, this.#lock.windowMs, now);
    return this.#plan;
  }

  async #carryOut(locking: Locking, plan: LockPlan, signal: AbortSignal): Promise<void> {
    // The newest goes first, since it is the one that has no lock yet.
    for (const backup of this.#backups.toReversed()) {
      const { folder, version } = backup;
      const isBroken = this.#broken.has(folder);
      const leaves = horizonOf(this.#lock.windowMs, version.modifiedAt);
      // A broken backup is tried again, in case someone has put its object back.
      const until = isBroken ? Math.min(leaves, plan.horizon) : plan.backups.get(folder);
      if (!until || until <= Math.max(Date.now(), this.#locked.get(folder) ?? 0)) continue;
      try {
        await lockBackup(locking, backup, until, signal);
        this.#locked.set(folder, until);
        this.#broken.delete(folder);
      } catch (error) {
        if (!(error instanceof ObjectMissing || (error instanceof Refusal && /Damaged|Missing/.test(error.reason))))
          throw error;
        this.#locked.delete(folder);
        if (await findGenuine(locking, backup)) this.#broken.set(folder, error.message);
      }
      if (this.#broken.has(folder) !== isBroken) this.#planned = [];
    }
    for (const [id, locks] of plan.timelines) await this.#timelines.get(id)?.lockAll(locks, signal);
    this.#done = plan;
  }

  async #awaitWork(): Promise<void> {
    if (!this.#work) return;
    const waiting = new AbortController();
    let isOver = true;
    try {
      const late = sleep(PATIENCE_MS, false, { signal: waiting.signal });
      isOver = await Promise.race([this.#work.then(() => true), late]);
    } finally {
      waiting.abort();
      if (isOver) this.#work = undefined;
    }
  }

  #outcome(): LockOutcome {
    for (const { folder, version } of this.#backups) {
      const cause = this.#broken.get(folder);
      if (!cause || version.modifiedAt + this.#lock.windowMs < Date.now()) continue;
      throw new Refusal(
        "BackupNotLocked",
        `The backup ${this.#store.url(folder)} is not whole, so it is not locked: ${cause.replace(/\.?$/, ".")} The rest is. Take a full backup, and delete that one.`,
      );
    }
    const displaced = this.#backups.findLast(
      ({ folder, version }) => !version.isCurrent && this.#plan?.backups.has(folder),
    );
    const dates = [
      ...(this.#done?.backups.values() ?? []),
      ...[...(this.#done?.timelines.values() ?? [])].map(({ until }) => until),
    ];
    return {
      lockedUntil: dates.length > 0 ? new Date(Math.max(...dates)).toISOString() : undefined,
      displaced: displaced && this.#store.url(manifestKey(displaced.folder)),
    };
  }
}
