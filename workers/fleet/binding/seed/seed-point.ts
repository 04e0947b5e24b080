import type { Database } from "../../../../shared/database/database.ts";
import { archiveStorage, remoteStorage } from "../../../../shared/database/lookup.ts";
import { Refusal } from "../../../../shared/errors.ts";
import type { ReadSecret } from "../../../../shared/kube/secret-ref.ts";
import { basesOf, buildHistory, type History } from "../../../../shared/recovery/history.ts";
import { planRecovery } from "../../../../shared/recovery/plan.ts";
import type { Timeline } from "../../../../shared/recovery/timeline.ts";
import { Archives } from "../../../../shared/repository/archives.ts";
import { findManifest } from "../../../../shared/repository/manifest.ts";
import type { BackupPoint, Manifest } from "../../../../shared/repository/manifest-schema.ts";
import { despiteCompaction } from "../../../../shared/repository/open-segments.ts";
import type { BackupStatus } from "../../../../shared/resources/operations/backup.ts";
import type { RestoreSpec } from "../../../../shared/resources/operations/restore.ts";
import type { ObjectStore } from "../../../../shared/storage/object-store.ts";
import { withStore } from "../../../../shared/storage/open-store.ts";
import { MEMBER_UID } from "../names.ts";
import { silenceMs } from "./after-restore.ts";

/** The newest point that one member's database can be restored to. */
export interface SeedPoint {
  /** The database's uid in that member. */
  uid: string;
  spec: RestoreSpec;
  timeline?: string;
  /** A value that changes whenever a commit reaches the archive. */
  mark: string;
  /** Every commit before this moment is archived. */
  completeUntil: number;
  /** The request on which the stopped members' files were archived to their ends. */
  drained?: string;
}

interface Found {
  manifest: Manifest;
  source: BackupStatus;
}

const IMPATIENT = { impatient: true };

/**
 * Reads only the bucket, so that it works when the member is lost. Members share the database's name and may share the
 * bucket, so `uid` tells whose data is meant. Without it, that is the only one of the name to have archived lately.
 */
export async function findSeedPoint(cluster: Database, uid: string | undefined, read: ReadSecret): Promise<SeedPoint> {
  const { name: pxcCluster, namespace } = cluster.metadata;
  if (!cluster.archive.enabled) {
    if (!uid) throw unknownSource(cluster);
    const { source } = await newestBackup(cluster, read, ({ database }) => database.uid === uid);
    return { uid, spec: { pxcCluster, backupSource: source }, mark: source.destination ?? "", completeUntil: 0 };
  }
  return withStore(archiveStorage(cluster), read, IMPATIENT, (store) =>
    despiteCompaction(async () => {
      const archives = new Archives([store]);
      const database = { namespace, name: pxcCluster, uid: uid ?? "" };
      const catalogs = await archives.readCatalogs([], database);
      const historyWith = (...points: BackupPoint[]): History =>
        buildHistory({ database, archives: catalogs, backups: points.map((point) => ({ kind: "", name: "", point })) });
      const { timelines } = historyWith();
      const owner = uid ?? soleArchiver(cluster, timelines);
      const live = timelines.findLast(({ head, fork }) => (head ?? fork)?.database.uid === owner);
      if (!live) {
        const why = `${store.url()} holds no binlogs of ${pxcCluster} from that member.`;
        throw new Refusal("NoSeedPoint", `${why} Check that it archives to this bucket.`);
      }
      const leadsThere = (point: Manifest): boolean => basesOf(historyWith(point), live).length > 0;
      const { manifest, source } = await newestBackup(cluster, read, leadsThere);
      const { replayLimit } = await planRecovery(historyWith(manifest), archives, {
        target: { type: "latest" },
        timeline: live.id,
      });
      const pitr = { type: "latest", backupSource: placeOf(cluster, cluster.archive.storageName ?? "") };
      return {
        uid: owner,
        spec: { pxcCluster, backupSource: source, pitr },
        timeline: live.id,
        mark: `${live.id}/${replayLimit.position}`,
        completeUntil: completeUntil(live),
        drained: live.head?.drained,
      };
    }),
  );
}

function completeUntil({ head }: Timeline): number {
  return Date.parse(head?.completeUntil ?? "") || 0;
}

function soleArchiver(cluster: Database, timelines: readonly Timeline[]): string {
  const newest = Math.max(...timelines.map(completeUntil));
  const recent = timelines.filter((timeline) => newest - completeUntil(timeline) < silenceMs(cluster));
  const [uid, ...rivals] = new Set(recent.flatMap(({ head }) => head?.database.uid ?? []));
  if (!uid || rivals.length > 0) throw unknownSource(cluster);
  return uid;
}

export function unknownSource({ metadata }: Database): Refusal {
  const why = `The bucket does not tell which ${metadata.name} is that member's.`;
  return new Refusal("NoSeedPoint", `${why} Put its uid there in the annotation ${MEMBER_UID} of its Work.`);
}

/** The newest backup that fits, of those in any of the cluster's buckets. */
async function newestBackup(cluster: Database, read: ReadSecret, fits: (backup: Manifest) => boolean): Promise<Found> {
  const found: Found[] = [];
  for (const [name, block] of Object.entries(cluster.storages)) {
    if (!block.s3 && !block.azure) continue;
    await withStore(remoteStorage(cluster, name, "spec.backup.storages"), read, IMPATIENT, async (store) => {
      const { manifest, folder } = (await newestIn(store, cluster, fits)) ?? {};
      if (manifest) found.push({ manifest, source: { ...placeOf(cluster, name), destination: store.url(folder) } });
    });
  }
  const [newest] = found.sort((a, b) => Date.parse(b.manifest.consistentAt) - Date.parse(a.manifest.consistentAt));
  if (newest) return newest;
  const why = `No bucket in spec.backup.storages holds a backup that leads to ${cluster.metadata.name} as it is in that member.`;
  throw new Refusal("NoSeedPoint", `${why} Take a backup there.`);
}

async function newestIn(
  store: ObjectStore,
  { metadata }: Database,
  fits: (backup: Manifest) => boolean,
): Promise<{ manifest: Manifest; folder: string } | undefined> {
  // A folder's name is the cluster's, and then the time.
  const isOurs = (folder: string): boolean =>
    folder.startsWith(`${metadata.name}-`) && /^\d{4}-\d\d-\d\d-/.test(folder.slice(metadata.name.length + 1));
  for (const folder of (await store.folders("")).filter(isOurs).sort().reverse()) {
    const manifest = await findManifest(store, folder).catch((error) => {
      if (!(error instanceof Refusal && error.reason.startsWith("Manifest"))) throw error;
    });
    if (manifest?.database.namespace === metadata.namespace && !manifest.safety && fits(manifest))
      return { manifest, folder };
  }
  return undefined;
}

/** A storage's place, spelled out, since the new member's storage of that name may be another place. */
function placeOf(cluster: Database, name: string): BackupStatus {
  const { type } = remoteStorage(cluster, name, "spec.backup.storages");
  const block = cluster.storages[name];
  return { [type]: block?.[type], ...(block?.verifyTLS !== undefined && { verifyTLS: block.verifyTLS }) };
}
