import type { Timeline } from "../../shared/archive/catalog.ts";
import { manifestKey } from "../../shared/archive/manifest.ts";
import { snapshotFolders } from "../../shared/archive/snapshot-layout.ts";
import { timelineFolder } from "../../shared/archive/timeline.ts";
import { archiveStorage } from "../../shared/database/lookup.ts";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import { BINLOGS_EXPIRED } from "../../shared/resources/annotations.ts";
import type { BackupPolicy } from "../../shared/resources/backup-policy.ts";
import { kindOf } from "../../shared/resources/operation-kinds.ts";
import type { PxcCluster } from "../../shared/resources/pxc-cluster.ts";
import { type Survey, useStorage } from "../../shared/retention/survey-cluster.ts";
import { PRUNING_MARKER, snapshotStorage } from "../../shared/retention/survey-snapshots.ts";
import { dropped } from "../../shared/retention/verdict.ts";
import type { ObjectStore } from "../../shared/storage/object-store.ts";
import { firstKeys, MOST_DELETES } from "../backup/erase-folder.ts";
import { find, type Pruned } from "./prune-objects.ts";

/** Deletes some of one dropped stretch, from its old end. */
export async function pruneBinlogs(
  kube: KubeClient,
  cluster: PxcCluster,
  { decision, objects }: Survey,
  pruned: Pruned,
): Promise<void> {
  const [stretch] = dropped(decision.binlogs);
  if (!stretch) return;
  // Marked first, so that what is about to be missing is never taken for a gap.
  for (const { subject, binlogsExpired } of decision.backups) {
    const backup = find(objects, subject);
    if (!binlogsExpired || !backup || backup.metadata.annotations?.[BINLOGS_EXPIRED]) continue;
    const metadata = { uid: backup.metadata.uid, annotations: { [BINLOGS_EXPIRED]: "true" } };
    await kube.patch(kindOf(backup), backup.metadata, { metadata });
  }
  const { timeline, segments } = stretch.subject;
  await useStorage(kube, cluster.metadata.namespace, archiveStorage(cluster), async (store) => {
    await store.delete(segments.slice(0, MOST_DELETES).map(({ key }) => key));
    if (segments.length > MOST_DELETES) return;
    if (stretch.verdict.type === "Timeline") await deleteRecords(store, timeline);
    await pruned(stretch.verdict);
  });
}

/** Deletes some of one dropped snapshot. */
export async function pruneSnapshots(
  kube: KubeClient,
  policy: BackupPolicy,
  { decision }: Survey,
  pruned: Pruned,
): Promise<void> {
  const snapshot = dropped(decision.snapshots).at(-1);
  if (!snapshot) return;
  const { folder, database, at } = snapshot.subject;
  const { base, tail } = snapshotFolders(folder);
  await useStorage(kube, policy.metadata.namespace, snapshotStorage(policy), async (store) => {
    // Without its manifests, only this tells a half-deleted snapshot from one that is being written.
    const marker = `${folder}/${PRUNING_MARKER}`;
    await store.put(marker, Buffer.from(JSON.stringify({ database, consistentAt: new Date(at).toISOString() })));
    for (const backup of [tail, base]) await store.delete([manifestKey(backup)]);
    const keys = await firstKeys(store, [`${folder}/`]);
    await store.delete(keys.filter((key) => key !== marker));
    if (keys.length === MOST_DELETES) return;
    await store.delete([marker]);
    await pruned(snapshot.verdict);
  });
}

/** The records that say whose timeline it is go last, so that a run which is killed here is followed up. */
async function deleteRecords(store: ObjectStore, { id, fork }: Timeline): Promise<void> {
  const folder = timelineFolder(id);
  await store.abortUploads(`${folder}/`);
  if (fork) await store.delete([`${timelineFolder(fork.parent)}/children/${id}`]);
  await store.delete([`${folder}/fork.json`]);
  await store.delete([`${folder}/head.json`]);
}
