import { type Database, isStopped } from "../../../shared/database/database.ts";
import { triedImage } from "../../../shared/database/image.ts";
import type { DatabaseRef } from "../../../shared/database/kinds.ts";
import { listBackups } from "../../../shared/database/operations/backups.ts";
import { listOperations } from "../../../shared/database/operations/list.ts";
import { kubeTime } from "../../../shared/format.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { MISSED_SINCE, OPERATION, TICK } from "../../../shared/resources/annotations.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { type Drill, drillKind } from "../../../shared/resources/operations/drill.ts";
import { hasEnded } from "../../../shared/resources/operations/operation-kinds.ts";
import { latestTick, nextTick } from "../../../shared/schedule/ticks.ts";
import type { ValidEntry } from "./entries.ts";
import { isPlausible, type Mark, markOf } from "./ledger.ts";
import { isMadeBy } from "./scheduled-object.ts";

/** A database's backups and drills, in any state. */
export interface Made {
  backups: readonly Backup[];
  drills: readonly Drill[];
}

export const NOTHING_MADE: Made = { backups: [], drills: [] };

/** Where one schedule stands. Times are milliseconds since 1970. */
export interface Assessment {
  entry: ValidEntry;
  mark: Mark;
  /** The one tick to run: the latest of those that are due. */
  due?: number;
  /** Why the due tick must wait. */
  hold?: string;
  nextRun: number;
  /** When the first tick that has not run counts as missed. */
  missedAt: number;
  /** The first tick that was missed. It stays until the run that makes up for it has ended. */
  missedSince?: number;
}

const LEAST_PATIENCE_MS = 10_000;
const MOST_PATIENCE_MS = 600_000;

export async function listMade(kube: KubeClient, database: DatabaseRef): Promise<Made> {
  const [backups, drills] = await Promise.all([
    listBackups(kube, database),
    listOperations(kube, [drillKind], database),
  ]);
  return { backups, drills: drills.filter((drill) => !triedImage(drill)) };
}

export function assess(entry: ValidEntry, database: Database | undefined, made: Made, now: number): Assessment {
  const { schedule } = entry;
  const own = [...made.backups, ...made.drills].filter((object) => isMadeBy(entry, object));
  const running = own.find((object) => !hasEnded(object) && !object.metadata.deletionTimestamp);

  // Existing objects count as runs: a worker may have died before writing the mark, or Percona's operator made them.
  const ticks = own.map(({ metadata }) => Date.parse(metadata.annotations?.[TICK] ?? metadata.creationTimestamp));
  const mark = ticks.filter((tick) => isPlausible(tick, now)).reduce(withRun, markOf(entry, now));

  const until = Date.parse(mark.until);
  const first = nextTick(schedule, until);
  const patience = Math.min(MOST_PATIENCE_MS, Math.max(LEAST_PATIENCE_MS, nextTick(schedule, first) - first));
  const isDue = first <= now;
  const makingUp = Date.parse(running?.metadata.annotations?.[MISSED_SINCE] ?? "") || undefined;
  return {
    entry,
    mark,
    due: isDue ? latestTick(schedule, now) : undefined,
    hold: isDue ? holdOf(database, running) : undefined,
    nextRun: isDue ? nextTick(schedule, now) : first,
    missedAt: first + patience,
    missedSince: makingUp ?? (now >= first + patience ? first : undefined),
  };
}

/** The mark once this tick has its object. */
export function withRun(mark: Mark, tick: number): Mark {
  const time = kubeTime(new Date(tick));
  return tick > Date.parse(mark.until) ? { schedule: mark.schedule, until: time, lastRun: time } : mark;
}

function holdOf(database: Database | undefined, running: Backup | Drill | undefined): string | undefined {
  if (!database) return "The cluster does not exist.";
  const operation = database.metadata.annotations?.[OPERATION];
  if (operation) return `${operation} has stopped the cluster.`;
  if (isStopped(database)) return "The cluster is paused.";
  return running && `${running.kind} ${running.metadata.name} has not ended.`;
}
