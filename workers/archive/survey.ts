import { LRUCache } from "lru-cache";
import { openBackup } from "../../shared/archive/stored-backup.ts";
import type { Head } from "../../shared/archive/timeline.ts";
import { DAMAGE_REASONS, pointOf } from "../../shared/database/backups.ts";
import { isArchiving } from "../../shared/database/lookup.ts";
import { messageOf, Refusal } from "../../shared/errors.ts";
import { kubeTime } from "../../shared/format.ts";
import type { Coverage } from "../../shared/history/coverage.ts";
import { continuityOf, coverageOf, readCoverage, settledUntil } from "../../shared/history/coverage.ts";
import type { Records } from "../../shared/history/load-history.ts";
import { historyOfObjects, objectOf, ownBackups, withHistory } from "../../shared/history/load-history.ts";
import { withStoredBackup } from "../../shared/history/open-backup.ts";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import type { ArchiveReader } from "../../shared/recovery/archive-reader.ts";
import type { History, KnownBackup } from "../../shared/recovery/history.ts";
import { basesOf } from "../../shared/recovery/history.ts";
import { surveyBackup } from "../../shared/recovery/plan.ts";
import { msOf } from "../../shared/recovery/timeline.ts";
import type { PxcBackup } from "../../shared/resources/pxc-backup.ts";
import type { PxcCluster } from "../../shared/resources/pxc-cluster.ts";
import { isOnClaim } from "../../shared/retention/object-facts.ts";

/** What one look at a cluster's storages found. */
export interface ArchiveSurvey {
  coverage: Coverage;
  /** For each of its own backups that has a place in history. Empty while its archive is off. */
  verdicts: Map<PxcBackup, Restorable>;
  /** That of the live timeline. */
  head?: Head;
  /** The archive could be read. */
  wasRead: boolean;
}

/** What a backup's status says of the binlog archive. */
export interface Restorable {
  latestRestorableTime?: string;
  condition: NonNullable<Coverage["archive"]>;
}

/** Why each backup that was looked at lately is not whole, by its uid. */
export type Absences = LRUCache<string, { why?: string }>;

/** Only these say that the backup itself would not restore. A storage that is away says nothing. */
const ABSENT = [...DAMAGE_REASONS, "EncryptionKeyNotFound"];
const LOOK_AGAIN_MS = 10_000;

export const EXPIRED: Restorable = {
  condition: {
    status: "False",
    reason: "BinlogsExpired",
    message: "Retention keeps binlogs for its window only, so this backup restores as it was taken, without spec.pitr.",
  },
};

export function absenceCache(): Absences {
  return new LRUCache({ max: 50_000, ttl: LOOK_AGAIN_MS });
}

export async function surveyArchive(kube: KubeClient, records: Records, absences: Absences): Promise<ArchiveSurvey> {
  const archiving = isArchiving(records.cluster);
  const cover = (loaded: Records, history: History, archive?: ArchiveReader): Promise<Coverage> =>
    provedCoverage(kube, loaded, absences, history, archive);
  try {
    return await withHistory(kube, records, {}, async ({ history, archives, ...loaded }) => {
      const archive = archiving ? archives : undefined;
      const verdicts = new Map<PxcBackup, Restorable>();
      for (const backup of archive ? history.backups.filter(({ foreign }) => !foreign) : [])
        verdicts.set(objectOf(records, backup), await judgeBackup(history, archive as ArchiveReader, backup));
      return { coverage: await cover(loaded, history, archive), verdicts, head: history.live?.head, wasRead: true };
    });
  } catch (error) {
    const reason = error instanceof Refusal ? error.reason : "ArchiveUnreadable";
    const condition = {
      status: "Unknown",
      reason,
      message: `The binlog archive cannot be read: ${messageOf(error)}`,
    } as const;
    const placed = archiving ? ownBackups(records).filter(pointOf) : [];
    const verdicts = new Map(
      placed.map((it) => [it, { latestRestorableTime: it.status?.latestRestorableTime, condition }]),
    );
    // Objects alone may lack a restore that only the archive records, so what was last read of it stands.
    const known = readCoverage(records.cluster) ?? (await cover(records, historyOfObjects(records)));
    return { coverage: { ...known, archive: archiving ? condition : undefined }, verdicts, wasRead: false };
  }
}

async function judgeBackup(history: History, archive: ArchiveReader, backup: KnownBackup): Promise<Restorable> {
  if (backup.binlogsExpired) return EXPIRED;
  try {
    const reach = await surveyBackup(history, archive, backup);
    const until = reach ? settledUntil(reach) : 0;
    const latestRestorableTime = until >= msOf(backup.point.consistentAt) ? kubeTime(new Date(until)) : undefined;
    return { latestRestorableTime, condition: continuityOf(reach, archive.url) };
  } catch (error) {
    if (!(error instanceof Refusal && error.reason === "AmbiguousTimeline")) throw error;
    return { condition: { status: "Unknown", reason: error.reason, message: error.message } };
  }
}

/** An object says Succeeded whatever has become of its data, so the backup that a restore would take is looked at. */
async function provedCoverage(
  kube: KubeClient,
  records: Records,
  absences: Absences,
  history: History,
  archive?: ArchiveReader,
): Promise<Coverage> {
  let absence: string | undefined;
  for (const backup of history.live ? basesOf(history, history.live).filter(({ doubted }) => !doubted) : []) {
    const object = objectOf(records, backup);
    const { why } = absences.get(object.metadata.uid) ?? (await lookAt(kube, records.cluster, object, absences));
    if (!why) break;
    absence ??= `Backup ${backup.name} would not restore: ${why}`;
    backup.unusable = true;
  }
  return { ...(await coverageOf(records, history, archive)), absence };
}

async function lookAt(
  kube: KubeClient,
  cluster: PxcCluster,
  backup: PxcBackup,
  absences: Absences,
): Promise<{ why?: string }> {
  const why = isOnClaim(backup)
    ? undefined
    : await withStoredBackup(kube, cluster, backup, (store, folder) => openBackup(store, folder)).then(
        () => undefined,
        (error) => (error instanceof Refusal && ABSENT.includes(error.reason) ? error.message : undefined),
      );
  absences.set(backup.metadata.uid, { why });
  return { why };
}
