import { isGood, pointOf } from "../../shared/database/backups.ts";
import { kubeTime } from "../../shared/format.ts";
import { type Condition, findCondition } from "../../shared/kube/conditions.ts";
import { LAST_ARCHIVED, TIMELINE_ORIGIN } from "../../shared/resources/annotations.ts";
import type { Protection } from "../../shared/resources/protection.ts";
import type { PxcBackup } from "../../shared/resources/pxc-backup.ts";
import type { PxcCluster } from "../../shared/resources/pxc-cluster.ts";

/** What a database's good backups and its archive add up to. */
export interface Reach
  extends Pick<Protection, "restorableFrom" | "restorableUntil" | "lastBackup" | "lastArchivedAt"> {
  /** The `PITRReady` of the backup that reaches furthest. A gap before that backup only shortens the window. */
  archive?: Condition;
}

export function reachOf(cluster: PxcCluster | undefined, backups: readonly PxcBackup[]): Reach {
  const spans = backups
    .filter((backup) => isGood(backup) && (!cluster || holdsDataOf(cluster, backup)))
    .map(spanOf)
    .sort((a, b) => b.until - a.until || b.from - a.from);
  const [furthest] = spans;
  const [newest] = spans.toSorted((a, b) => b.from - a.from);
  if (!furthest || !newest) return {};

  const from = spans.reduce((start, span) => (span.until >= start ? Math.min(start, span.from) : start), furthest.from);
  const { kind, metadata, status } = newest.backup;
  const archived = backups.map((backup) => Date.parse(backup.metadata.annotations?.[LAST_ARCHIVED] ?? "") || 0);
  const lastArchived = archived.reduce((a, b) => Math.max(a, b), 0);
  return {
    restorableFrom: kubeTime(new Date(from)),
    restorableUntil: kubeTime(new Date(furthest.until)),
    lastBackup: { kind, name: metadata.name, at: status?.completed ?? metadata.creationTimestamp },
    lastArchivedAt: lastArchived > 0 ? kubeTime(new Date(lastArchived)) : undefined,
    archive: spans.map(({ backup }) => findCondition(backup.status?.conditions, "PITRReady")).find(Boolean),
  };
}

/** A backup of an earlier cluster of the same name protects this one only once this one has been restored. */
function holdsDataOf({ metadata }: PxcCluster, backup: PxcBackup): boolean {
  const uid = pointOf(backup)?.database.uid;
  const isOwn = uid ? uid === metadata.uid : backup.metadata.creationTimestamp >= metadata.creationTimestamp;
  return isOwn || metadata.annotations?.[TIMELINE_ORIGIN] !== undefined;
}

function spanOf(backup: PxcBackup): { backup: PxcBackup; from: number; until: number } {
  const { metadata, status } = backup;
  const takenAt = Date.parse(pointOf(backup)?.consistentAt ?? status?.completed ?? metadata.creationTimestamp);
  const from = Math.ceil(takenAt / 1000) * 1000;
  return { backup, from, until: Math.max(from, Date.parse(status?.latestRestorableTime ?? "") || 0) };
}
