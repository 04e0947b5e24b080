import type { Database } from "../../../shared/database/database.ts";
import { readingKeys } from "../../../shared/database/encryption/encryption.ts";
import { type Survey, useStorage } from "../../../shared/database/retention/survey-backups.ts";
import { PRUNING_MARKER, snapshotStorage } from "../../../shared/database/retention/survey-snapshots.ts";
import type { KubeClient, KubeObject } from "../../../shared/kube/kube-client.ts";
import { dropped } from "../../../shared/recovery/retention/verdict.ts";
import { deleteMarker, deleteObjects, firstKeys, MOST_DELETES } from "../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { deleteTimelineRecords } from "../../../shared/repository/deletion/timeline-records.ts";
import { manifestKey } from "../../../shared/repository/manifest.ts";
import { snapshotFolders } from "../../../shared/repository/snapshot-layout.ts";
import { BINLOGS_EXPIRED } from "../../../shared/resources/annotations.ts";
import { kindOf } from "../../../shared/resources/operations/operation-kinds.ts";
import type { BackupPolicy } from "../../../shared/resources/policy/backup-policy.ts";

import type { Storage } from "../../../shared/storage/object-store.ts";

import { find, type Pruned } from "./prune-objects.ts";

/** Deletes some of one dropped range, from its old end. */
export async function pruneBinlogs(
  kube: KubeClient,
  database: Database,
  { decision, objects, archives, proof }: Survey,
  pruned: Pruned,
): Promise<void> {
  const [range] = dropped(decision.binlogs);
  if (!range || !proof) return;
  // Backups are marked before their binlogs are deleted, so that the missing segments are never taken for a gap.
  for (const { subject, binlogsExpired } of decision.backups) {
    const backup = find(objects, subject);
    if (!binlogsExpired || !backup || backup.metadata.annotations?.[BINLOGS_EXPIRED]) continue;
    const metadata = { uid: backup.metadata.uid, annotations: { [BINLOGS_EXPIRED]: "true" } };
    await kube.patch(kindOf(backup), backup.metadata, { metadata });
  }
  const { timeline, segments } = range.subject;
  const going = segments.slice(0, MOST_DELETES);
  const isDone = segments.length <= MOST_DELETES;
  for (const { archive, id } of timeline.copies ?? []) {
    await useStorage(kube, database.metadata.namespace, archives[archive] as Storage, async (store) => {
      const keys = going.filter((segment) => segment.archive === archive).map(({ key }) => key);
      await deleteObjects(store, keys, proof);
      if (isDone && range.verdict.type === "Timeline") await deleteTimelineRecords(store, id, proof);
    });
  }
  if (isDone) await pruned(range.verdict);
}

/** Deletes some of one dropped snapshot. */
export async function pruneSnapshots(
  kube: KubeClient,
  owner: KubeObject,
  policy: BackupPolicy,
  { decision }: Survey,
  pruned: Pruned,
): Promise<void> {
  const snapshot = dropped(decision.snapshots).at(-1);
  if (!snapshot) return;
  const { folder, database, at } = snapshot.subject;
  const { base, tail } = snapshotFolders(folder);
  const storage = { ...snapshotStorage(policy), ...(await readingKeys(kube, [owner])) };
  await useStorage(kube, policy.metadata.namespace, storage, async (store) => {
    const newest = decision.snapshots.find(({ subject }) => subject.database.uid === database.uid && !subject.deleting);
    const kept = snapshotFolders(newest?.subject.folder ?? "");
    await DeletionProof.stored(store, kept.base);
    const proof = await DeletionProof.stored(store, kept.tail);
    // Once the manifests are gone, only this marker tells a half-deleted snapshot from one that is being written.
    const marker = `${folder}/${PRUNING_MARKER}`;
    await store.put(marker, Buffer.from(JSON.stringify({ database, consistentAt: new Date(at).toISOString() })));
    for (const backup of [tail, base]) await deleteObjects(store, [manifestKey(backup)], proof);
    const keys = await firstKeys(store, [`${folder}/`]);
    await deleteObjects(
      store,
      keys.filter((key) => key !== marker),
      proof,
    );
    if (keys.length === MOST_DELETES) return;
    await deleteMarker(store, marker);
    await pruned(snapshot.verdict);
  });
}
