import {
  type Coverage,
  continuityOf,
  readCoverage,
  settledUntil,
  UNLOGGED,
} from "../../../shared/database/history/coverage.ts";
import {
  historyOfObjects,
  objectOf,
  ownBackups,
  type Records,
  withHistory,
} from "../../../shared/database/history/load-history.ts";
import { pointOf } from "../../../shared/database/operations/backups.ts";
import { isSafetyBackup } from "../../../shared/database/operations/safety-backups.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import { kubeTime } from "../../../shared/format.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { ArchiveReader } from "../../../shared/recovery/archive-reader.ts";
import type { History, KnownBackup } from "../../../shared/recovery/history.ts";
import { surveyBackup } from "../../../shared/recovery/plan.ts";
import { msOf, type Timeline } from "../../../shared/recovery/timeline.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { type CheckCache, provedCoverage } from "./prove-coverage.ts";

/** What one check of a database's storages found. */
export interface ArchiveSurvey {
  coverage: Coverage;
  /** A verdict for each of the database's own backups that has a place in history. Empty while its archive is off. */
  verdicts: Map<Backup, Restorable>;
  live?: Timeline;
  /** The archive could be read. */
  wasRead: boolean;
}

/** What a backup's status says of the binlog archive. */
export interface Restorable {
  latestRestorableTime?: string;
  condition: NonNullable<Coverage["archive"]>;
}

/** How often the storages are checked for a database that has no archiver, and so no upload interval. */
export const SURVEY_AGAIN_MS = 15_000;

export const EXPIRED: Restorable = {
  condition: {
    status: "False",
    reason: "BinlogsExpired",
    message:
      "Retention keeps the archive for its window only, so this backup restores as it was taken, without spec.pitr.",
  },
};

/** Undefined while the database has no succeeded backup to check. */
export async function surveyArchive(
  kube: KubeClient,
  records: Records,
  checks: CheckCache,
): Promise<ArchiveSurvey | undefined> {
  if (!records.backups.some((backup) => backup.status?.state === "Succeeded" && !isSafetyBackup(backup)))
    return undefined;
  const archiving = records.database.archive.enabled;
  try {
    return await withHistory(kube, records, { withKeys: true }, async (loaded) => {
      const { history, archives } = loaded;
      const archive = archiving ? archives : undefined;
      const verdicts = new Map<Backup, Restorable>();
      for (const backup of archive ? history.backups.filter(({ foreign }) => !foreign) : [])
        verdicts.set(objectOf(records, backup), await judgeBackup(history, archive as ArchiveReader, backup));
      const coverage = await provedCoverage(kube, checks, { ...loaded, archives: archive });
      return { coverage, verdicts, live: history.live, wasRead: true };
    });
  } catch (error) {
    const reason = error instanceof Refusal ? error.reason : "ArchiveUnreadable";
    const condition = {
      status: "Unknown",
      reason,
      message: `The archive cannot be read: ${messageOf(error)}`,
    } as const;
    const placed = archiving ? ownBackups(records).filter(pointOf) : [];
    const verdicts = new Map(
      placed.map((it) => [it, { latestRestorableTime: it.status?.latestRestorableTime, condition }]),
    );
    const proved = await provedCoverage(kube, checks, { ...records, history: historyOfObjects(records) });
    // Objects alone lack the window, and may lack a restore that only the archive records, so what was last read stands.
    const known = readCoverage(records.database);
    const { damaged, blocked, unchecked } = proved;
    const stands = known && (proved.lastBackup ? known.lastBackup : !damaged);
    const coverage = stands
      ? { ...known, lastBackup: proved.lastBackup ?? known.lastBackup, damaged, blocked, unchecked }
      : { ...proved, alarm: known?.alarm ?? proved.alarm };
    return { coverage: { ...coverage, archive: archiving ? condition : undefined }, verdicts, wasRead: false };
  }
}

async function judgeBackup(history: History, archive: ArchiveReader, backup: KnownBackup): Promise<Restorable> {
  if (backup.binlogsExpired) return EXPIRED;
  if (backup.point.unlogged) return { condition: UNLOGGED };
  try {
    const replayLimit = await surveyBackup(history, archive, backup);
    const until = replayLimit ? settledUntil(replayLimit) : 0;
    const latestRestorableTime = until >= msOf(backup.point.consistentAt) ? kubeTime(new Date(until)) : undefined;
    return { latestRestorableTime, condition: continuityOf(replayLimit, archive.url) };
  } catch (error) {
    if (!(error instanceof Refusal && error.reason === "AmbiguousTimeline")) throw error;
    return { condition: { status: "Unknown", reason: error.reason, message: error.message } };
  }
}
