import { LRUCache } from "lru-cache";
import type { Archives } from "../../shared/archive/archives.ts";
import type { Segment } from "../../shared/archive/segment.ts";
import { SegmentGone, unlockSegment } from "../../shared/archive/segment.ts";
import { openBackup } from "../../shared/archive/stored-backup.ts";
import { DAMAGE_REASONS, isGood, pointOf, timeOfBackup } from "../../shared/database/backups.ts";
import { locateBackup } from "../../shared/database/locate.ts";
import { restoreFaultOf } from "../../shared/database/restore-fault.ts";
import { messageOf, Refusal } from "../../shared/errors.ts";
import type { BackupFault, Coverage } from "../../shared/history/coverage.ts";
import { coverageOf, readCoverage, unplacedBackups } from "../../shared/history/coverage.ts";
import type { LoadedHistory } from "../../shared/history/load-history.ts";
import { objectOf } from "../../shared/history/load-history.ts";
import { requireClaim, withStoredBackup } from "../../shared/history/open-backup.ts";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import { secretReader } from "../../shared/kube/secrets.ts";
import { basesOf } from "../../shared/recovery/history.ts";
import type { Route } from "../../shared/recovery/route.ts";
import { routeTo } from "../../shared/recovery/route.ts";
import { segmentsOf } from "../../shared/recovery/survey-route.ts";
import type { PxcBackup } from "../../shared/resources/pxc-backup.ts";
import type { PxcCluster } from "../../shared/resources/pxc-cluster.ts";
import { usersSecretName } from "../cluster/users.ts";

/** Why a backup cannot be counted on. */
interface Obstacle {
  /** `damaged`: a restore passes over it. `blocked`: a restore fails on it. `unknown`: it could not be looked at. */
  effect: "damaged" | "blocked" | "unknown";
  reason: string;
  message: string;
}

interface BackupCheck {
  fault?: Obstacle;
  /** How many were listed. */
  objects: number;
}

/** What was lately found of each backup. */
export type CheckCache = LRUCache<string, BackupCheck>;

/** A listing takes a request for each 1,000 objects, so a larger backup is listed less often. */
const KEPT_MS = 10_000;
const KEPT_MS_AN_OBJECT = 10;
const LONGEST_KEPT_MS = 120_000;
/** Bounds the annotation. */
const MOST_DAMAGED = 5;

export function checkCache(): CheckCache {
  return new LRUCache({ max: 50_000, ttl: KEPT_MS });
}

/** An object says Succeeded whatever has become of its data, so all that a restore of the live data needs is looked at. */
export async function provedCoverage(
  kube: KubeClient,
  checks: CheckCache,
  { history, archives, ...records }: LoadedHistory,
): Promise<Coverage> {
  const { cluster } = records;
  const { live } = history;
  const placed = live ? basesOf(history, live).filter(({ doubted }) => !doubted) : [];
  const unplaced = unplacedBackups(records, history)
    .filter(isGood)
    .sort((a, b) => timeOfBackup(b) - timeOfBackup(a));
  const damaged: { backup: PxcBackup; fault: Obstacle }[] = [];
  let last: { backup: PxcBackup; fault?: Obstacle } | undefined;
  for (const backup of [...placed.map((known) => objectOf(records, known)), ...unplaced]) {
    const known = placed.find((one) => objectOf(records, one) === backup);
    const route = known && live && archives && routeTo(history.catalog, known.point, live.id);
    const id = `${backup.metadata.uid}/${restoreFaultOf(backup)?.last}`;
    let found = checks.get(id);
    if (!found || contradicts(readCoverage(cluster), backup, found)) {
      found = await lookAt(kube, cluster, backup, route && { archives, route });
      checks.set(id, found, { ttl: Math.min(LONGEST_KEPT_MS, KEPT_MS + found.objects * KEPT_MS_AN_OBJECT) });
    }
    const { fault } = found;
    last = { backup, fault };
    if (fault?.effect !== "damaged") break;
    damaged.push({ backup, fault });
    if (known) known.unusable = true;
  }
  const backups = records.backups.filter((one) => pointOf(one) || !damaged.some(({ backup }) => backup === one));
  const coverage = await coverageOf({ ...records, backups }, history, archives);
  const told = (backup: PxcBackup, { reason, message }: Obstacle): BackupFault => ({
    kind: backup.kind,
    name: backup.metadata.name,
    reason,
    message,
  });
  return {
    ...coverage,
    damaged:
      damaged.length > 0 ? damaged.slice(0, MOST_DAMAGED).map(({ backup, fault }) => told(backup, fault)) : undefined,
    blocked: last?.fault?.effect === "blocked" ? told(last.backup, last.fault) : undefined,
    unchecked:
      last?.fault?.effect === "unknown"
        ? {
            reason: last.fault.reason,
            message: `Backup ${last.backup.metadata.name} cannot be checked: ${last.fault.message}`,
          }
        : undefined,
  };
}

/** Then another worker has looked since, and an answer from memory would undo what it found. */
function contradicts(published: Coverage | undefined, { kind, metadata }: PxcBackup, { fault }: BackupCheck): boolean {
  const { damaged = [], blocked, unchecked, lastBackup } = published ?? {};
  const isIt = (one?: { kind: string; name: string }): boolean => one?.kind === kind && one.name === metadata.name;
  if (damaged.some(isIt)) return fault?.effect !== "damaged";
  if (isIt(blocked)) return fault?.effect !== "blocked";
  return isIt(lastBackup) && fault?.effect !== (unchecked && "unknown");
}

async function lookAt(
  kube: KubeClient,
  cluster: PxcCluster,
  backup: PxcBackup,
  replay?: { archives: Archives; route: Route },
): Promise<BackupCheck> {
  const { namespace } = cluster.metadata;
  let signsInAsPod = false;
  try {
    const { storage } = locateBackup(backup.status ?? {}, cluster, `${backup.metadata.name}'s status`);
    signsInAsPod = storage.type === "s3" && !storage.accessKeyId;
    if (storage.type === "filesystem") await requireClaim(kube, { namespace, name: storage.claimName });
    const { objects } =
      storage.type === "filesystem"
        ? { objects: 0 }
        : await withStoredBackup(kube, cluster, backup, (store, folder) => openBackup(store, folder));
    if (replay) await requireSegmentKeys(replay.archives, replay.route);
    await secretReader(kube, namespace)({ secretName: usersSecretName(cluster), secretKey: "root" });
    return { objects };
  } catch (error) {
    if (error instanceof SegmentGone) throw error;
    const message = messageOf(error);
    if (!(error instanceof Refusal))
      return { fault: { effect: "unknown", reason: "StorageUnreachable", message }, objects: 0 };
    const { reason } = error;
    // What is refused to Refloat's own identity says nothing of a task's.
    const isOwnLack = signsInAsPod && ["IdentityNotLent", "CredentialsRefused"].includes(reason);
    const effect = isOwnLack ? "unknown" : DAMAGE_REASONS.includes(reason) ? "damaged" : "blocked";
    return { fault: { effect, reason, message }, objects: 0 };
  }
}

/** A key is used for one stretch of segments, so halving the route finds each from a few headers. */
async function requireSegmentKeys(archives: Archives, route: Route): Promise<void> {
  const segments = route.flatMap(segmentsOf);
  const keyAt = async (at: number): Promise<string | undefined> => {
    const segment = segments[at] as Segment;
    const header = await archives.readHeader(segment);
    await unlockSegment(archives.storeOf(segment), segment, header);
    return header.encryption?.keyId;
  };
  const search = async (first: number, last: number): Promise<void> => {
    if ((await keyAt(first)) === (await keyAt(last)) || last - first < 2) return;
    const middle = (first + last) >> 1;
    await search(first, middle);
    await search(middle, last);
  };
  if (segments.length > 0) await search(0, segments.length - 1);
}
