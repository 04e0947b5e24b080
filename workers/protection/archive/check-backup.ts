import type { Database } from "../../../shared/database/database.ts";
import { fallbackOf } from "../../../shared/database/history/load-history.ts";
import { requireClaim, withStoredBackup } from "../../../shared/database/history/open-backup.ts";
import { checkSecrets } from "../../../shared/database/lookup.ts";
import { DAMAGE_REASONS } from "../../../shared/database/operations/backups.ts";
import { locateBackup } from "../../../shared/database/operations/locate.ts";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { Route } from "../../../shared/recovery/route.ts";
import { segmentsOf } from "../../../shared/recovery/survey-route.ts";
import type { Archives } from "../../../shared/repository/archives.ts";
import { openBackup } from "../../../shared/repository/open-backup.ts";
import { SegmentGone, unlockSegment } from "../../../shared/repository/segment.ts";
import type { Backup } from "../../../shared/resources/operations/backup.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";

/** Why a backup cannot be counted on. */
export interface Obstacle {
  /** `damaged`: a restore passes over the backup. `blocked`: a restore fails on it. `unknown`: the check failed. */
  effect: "damaged" | "blocked" | "unknown";
  reason: string;
  message: string;
  /** The backup itself restores. The fault is in the binlogs after it. */
  inBinlogs?: boolean;
  /** A restore would find what is lacking in a mirror, or among locked versions. */
  elsewhere?: true;
}

export interface BackupCheck {
  fault?: Obstacle;
  /** How many objects were listed. */
  objects: number;
  keys?: SegmentKeys;
}

/** Which keys a route's segments need, as far as their headers have been read. */
export interface SegmentKeys {
  /** The commit time of the newest segment that was read. */
  readUntil: number;
  /** The first segment under each key. */
  samples: string[];
}

/** The binlogs that follow a backup, and what the last check found of them. */
export interface Sequel {
  archives: Archives;
  route: Route;
  keys?: SegmentKeys;
  /** Read about so many of the unread headers, evenly spread, in place of all. */
  mostHeaders?: number;
}

const HEADERS_AT_ONCE = 8;

/** Makes every check of a restore from this backup that needs no download. */
export async function checkBackup(
  kube: KubeClient,
  database: Database,
  backup: Backup,
  sequel?: Sequel,
): Promise<BackupCheck> {
  const { namespace } = database.metadata;
  let signsInAsPod = false;
  let inBinlogs = false;
  try {
    const { storage } = locateBackup(backup.status ?? {}, database, `${backup.metadata.name}'s status`);
    signsInAsPod = storage.type === "s3" && !storage.accessKeyId;
    let objects = 0;
    if (storage.type === "filesystem") await requireClaim(kube, { namespace, name: storage.claimName });
    else ({ objects } = await withStoredBackup(kube, database, backup, (store, folder) => openBackup(store, folder)));
    await checkSecrets(kube, namespace, database.passwords);
    inBinlogs = true;
    return { objects, keys: sequel && (await checkSegments(sequel)) };
  } catch (error) {
    if (error instanceof SegmentGone) throw error;
    const failed = (effect: Obstacle["effect"], reason: string): BackupCheck => ({
      fault: { effect, reason, message: messageOf(error), inBinlogs },
      objects: 0,
      keys: sequel?.keys,
    });
    if (!(error instanceof Refusal)) return failed("unknown", "StorageUnreachable");
    const { reason } = error;
    // A refusal of the worker's identity does not show that a task, which signs in as its own pod, would be refused.
    if (signsInAsPod && ["IdentityNotLent", "CredentialsRefused"].includes(reason)) return failed("unknown", reason);
    const check = failed(DAMAGE_REASONS.includes(reason) ? "damaged" : "blocked", reason);
    if (check.fault && !inBinlogs && (await isWholeElsewhere(kube, database, backup))) check.fault.elsewhere = true;
    return check;
  }
}

async function isWholeElsewhere(kube: KubeClient, database: Database, backup: Backup): Promise<boolean> {
  const fallback = await fallbackOf(kube, [database], [backup]);
  if (!fallback) return false;
  return withStoredBackup(kube, database, backup, (store, folder) => openBackup(store, folder), fallback).then(
    () => true,
    () => false,
  );
}

/** Checks that the route's keys exist. Each header is read once, and later only one sample segment for each key. */
async function checkSegments({ archives, route, keys, mostHeaders }: Sequel): Promise<SegmentKeys> {
  const segments = route.flatMap(segmentsOf);
  const listed = new Set(segments.map(({ key }) => key));
  const { readUntil = -1, samples = [] } = keys?.samples.every((key) => listed.has(key)) ? keys : {};
  const fresh = segments.filter(({ lastCommit }) => lastCommit >= readUntil);
  const stride = Math.ceil(fresh.length / (mostHeaders ?? fresh.length));
  const picked = new Set(fresh.filter((_, index) => index % stride === 0));
  const unread = segments.filter(
    (segment) => picked.has(segment) || segment.size === 0 || samples.includes(segment.key),
  );
  const keyIds = await mapAll(unread, { limit: HEADERS_AT_ONCE }, async (segment) => {
    const header = await archives.readHeader(segment);
    await unlockSegment(archives.storeOf(segment), segment, header);
    return header.encryption?.keyId;
  });
  return {
    readUntil: segments.reduce((newest, { lastCommit }) => Math.max(newest, lastCommit), readUntil),
    samples: [...new Set(keyIds)].flatMap((id) => (id && unread[keyIds.indexOf(id)]?.key) || []),
  };
}
