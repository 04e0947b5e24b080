import { LRUCache } from "lru-cache";
import type { BackupFault, Coverage } from "../../../shared/database/history/coverage.ts";
import {
  coverageOf,
  readCoverage,
  unplacedBackups,
  wouldNotRestore,
} from "../../../shared/database/history/coverage.ts";
import { type LoadedHistory, objectOf } from "../../../shared/database/history/load-history.ts";
import { isGood, timeOfBackup } from "../../../shared/database/operations/backups.ts";
import { restoreFaultOf } from "../../../shared/database/operations/restore-fault.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { KnownBackup } from "../../../shared/recovery/history.ts";
import { basesOf } from "../../../shared/recovery/history.ts";
import { routeTo } from "../../../shared/recovery/route.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { type BackupCheck, checkBackup, type Obstacle } from "./check-backup.ts";

/** Recent check results by the backup's uid. `mark` is the uid of the last restore that had failed by then. */
export type CheckCache = LRUCache<string, BackupCheck & { until: number; mark?: string; mostHeaders?: number }>;

/** A listing takes a request for each 1,000 objects, so a larger backup is listed less often. */
const KEPT_MS = 10_000;
const KEPT_MS_AN_OBJECT = 10;
const LONGEST_KEPT_MS = 120_000;
/** Bounds the size of the coverage annotation. */
const MOST_DAMAGED = 5;
/** Of the binlogs that follow an older backup. A week of segments that were never compacted would take too long. */
const MOST_OLDER_HEADERS = 256;

export function checkCache(): CheckCache {
  return new LRUCache({ max: 50_000 });
}

/** Computes the coverage from storage checks, since a backup's object says Succeeded even if its data is gone. */
export async function provedCoverage(
  kube: KubeClient,
  checks: CheckCache,
  { history, archives, ...records }: LoadedHistory,
): Promise<Coverage> {
  const { database } = records;
  const { live, catalog } = history;
  const published = readCoverage(database);
  const bases = live ? basesOf(history, live).filter(({ doubted }) => !doubted) : [];
  const placed = new Map(bases.map((known) => [objectOf(records, known), known]));
  const unplaced = unplacedBackups(records, history)
    .filter(isGood)
    .sort((a, b) => timeOfBackup(b) - timeOfBackup(a));

  async function faultOf(backup: Backup, mostHeaders?: number): Promise<Obstacle | undefined> {
    const [cached, mark] = [checks.get(backup.metadata.uid), restoreFaultOf(backup)?.last];
    // An older backup may become the one that a restore takes, and a sample of its headers is then not enough.
    const known = cached?.mostHeaders && !mostHeaders ? undefined : cached;
    if (known && known.until > performance.now() && known.mark === mark && !contradicts(published, backup, known))
      return known.fault;
    const { point, binlogsExpired } = placed.get(backup) ?? {};
    const route = point && live && !(mostHeaders && binlogsExpired) ? routeTo(catalog, point, live.id) : undefined;
    const sequel = route && archives && { archives, route, keys: known?.keys, mostHeaders };
    const found = await checkBackup(kube, database, backup, sequel);
    const keptMs = Math.min(LONGEST_KEPT_MS, KEPT_MS + found.objects * KEPT_MS_AN_OBJECT);
    checks.set(backup.metadata.uid, { ...found, mark, mostHeaders, until: performance.now() + keptMs });
    return found.fault;
  }

  const newest = [...placed.keys(), ...unplaced];
  const damaged: BackupFault[] = [];
  const gone = new Set<Backup>();
  let last: (BackupFault & Obstacle) | undefined;
  for (const backup of newest) {
    const fault = await faultOf(backup);
    last = fault && { ...fault, ...nameOf(backup) };
    if (last?.effect !== "damaged") break;
    damaged.push(told(last));
    gone.add(backup);
  }
  // The window begins at the oldest backup, which is the first that a lifecycle rule takes.
  let lostUpTo: Coverage["lostUpTo"];
  let unreplayableUpTo: Coverage["unreplayableUpTo"];
  const older = last ? [] : newest.slice(gone.size + 1).filter((one) => placed.has(one));
  for (const backup of older.sort((a, b) => timeOfBackup(a) - timeOfBackup(b))) {
    const fault = await faultOf(backup, MOST_OLDER_HEADERS);
    const known = placed.get(backup) as KnownBackup;
    if (!fault || fault.effect === "unknown") break;
    const [at, { name }] = [new Date(timeOfBackup(backup)).toISOString(), backup.metadata];
    if (fault.inBinlogs) {
      unreplayableUpTo = { at, message: `Backup ${name} does not roll forward to the next: ${fault.message}` };
      known.binlogsExpired = true;
    } else {
      if (!unreplayableUpTo) lostUpTo = { at, message: wouldNotRestore({ ...fault, name }) };
      gone.add(backup);
    }
  }
  for (const [backup, known] of placed) known.unusable ||= gone.has(backup);
  const backups = records.backups.filter((backup) => placed.has(backup) || !gone.has(backup));
  return {
    ...(await coverageOf({ ...records, backups }, history, archives)),
    damaged: damaged.length > 0 ? damaged.slice(0, MOST_DAMAGED) : undefined,
    lostUpTo,
    unreplayableUpTo,
    blocked: last?.effect === "blocked" ? told(last) : undefined,
    unchecked:
      last?.effect === "unknown"
        ? { reason: last.reason, message: `Backup ${last.name} cannot be checked: ${last.message}` }
        : undefined,
  };
}

function nameOf({ kind, metadata: { name } }: Backup): Pick<BackupFault, "kind" | "name"> {
  return { kind, name };
}

function told({ kind, name, reason, message, elsewhere }: BackupFault): BackupFault {
  return { kind, name, reason, message, elsewhere };
}

/** Whether the published coverage disagrees with a cached check. If so, another worker has checked since. */
function contradicts(published: Coverage | undefined, backup: Backup, { fault }: BackupCheck): boolean {
  if (!published) return false;
  const { damaged = [], lostUpTo, unreplayableUpTo, blocked, unchecked, lastBackup } = published;
  const isIt = (one?: { kind: string; name: string }): boolean =>
    one?.kind === backup.kind && one.name === backup.metadata.name;
  if (damaged.some(isIt)) return fault?.effect !== "damaged";
  if (isIt(blocked)) return fault?.effect !== "blocked";
  if (isIt(lastBackup)) return fault?.effect !== (unchecked && "unknown");
  const until = (unreplayableUpTo ?? lostUpTo)?.at;
  const isLost = until !== undefined && timeOfBackup(backup) <= Date.parse(until);
  return lastBackup !== undefined && isLost !== (fault !== undefined && fault.effect !== "unknown");
}
