import type { z } from "zod";
import { messageOf } from "../../errors.ts";
import { findCondition } from "../../kube/conditions.ts";
import type { KubeClient, KubeObject } from "../../kube/kube-client.ts";
import { decideRetention } from "../../recovery/retention/decide.ts";
import type { SnapshotFacts } from "../../recovery/retention/inventory.ts";
import { isUnreadableRecord } from "../../repository/checked-record.ts";
import { findManifest } from "../../repository/manifest.ts";
import { type DatabaseIdentity, manifestSchema } from "../../repository/manifest-schema.ts";
import { snapshotFolders } from "../../repository/snapshot-layout.ts";
import { parseRecord } from "../../repository/timeline.ts";
import { naming } from "../../resources/operations/database-fields.ts";
import { UPGRADE_KINDS, type Upgrade } from "../../resources/operations/upgrade.ts";
import type { BackupPolicy } from "../../resources/policy/backup-policy.ts";
import { ObjectMissing, type ObjectStore, type Storage } from "../../storage/object-store.ts";
import { type StorageBlock, storageFromSpec } from "../../storage/storage-from-spec.ts";
import { isStoredAt, listAllBackups } from "../operations/backups.ts";
import { isHeld } from "./object-facts.ts";
import { type Survey, type SurveyOptions, useStorage } from "./survey-backups.ts";

/** Marks a snapshot's folder from before its manifests are deleted until the rest is gone too. */
export const PRUNING_MARKER = "pruning.json";

const markerSchema = manifestSchema.pick({ database: true, consistentAt: true });

/** Reads a PostgreSQL database's upgrade snapshots, and decides over them. It changes nothing. */
export async function surveySnapshots(
  kube: KubeClient,
  { metadata: { namespace, name, uid } }: KubeObject,
  policy: BackupPolicy | undefined,
  { rules, now }: SurveyOptions,
): Promise<Survey> {
  const database = { namespace, name, uid };
  const problems: string[] = [];
  let snapshots: SnapshotFacts[] = [];
  if (policy && snapshotBlock(policy)) {
    try {
      const stored = await useStorage(kube, namespace, snapshotStorage(policy), (store) =>
        readSnapshots(store, database),
      );
      // Upgrades are listed last, so that the upgrade of each snapshot that was found is seen.
      const all = (
        await Promise.all(UPGRADE_KINDS.map((kind) => kube.list(kind, naming(database, "postgres"))))
      ).flat();
      const upgrades = all.filter(({ spec }) => spec?.postgresClusterName === name);
      // After the upgrades, since one makes its Backup before it ends.
      const backups = stored.length > 0 ? await listAllBackups(kube, namespace) : [];
      snapshots = stored.map((snapshot) => ({
        ...withUpgrades(snapshot, upgrades),
        backup: backups.find((one) => isStoredAt(one, snapshot.name))?.metadata.name,
      }));
    } catch (error) {
      problems.push(`No snapshot is pruned while they cannot be listed: ${messageOf(error)}`);
    }
  }
  const none = { backups: [], safetyBackups: [], foreignBackups: [], drills: [], leftBehind: [] };
  const inventory = { database, snapshots, ...none, catalog: new Map() };
  return { decision: decideRetention(inventory, rules, now), problems, objects: [], archives: [] };
}

/** The policy's storage for snapshots, or else the bucket that its archive uses, or else its first. */
export function snapshotBlock({ spec }: BackupPolicy): { block: StorageBlock; field: string } | undefined {
  if (spec?.storage) return { block: spec.storage, field: "spec.storage" };
  const buckets = Object.entries(spec?.storages ?? {}).filter(([, { type }]) => type !== "filesystem");
  const [name, block] = buckets.find(([one]) => one === spec?.archive?.storageName) ?? buckets[0] ?? [];
  return block && { block, field: `spec.storages.${name}` };
}

export function snapshotStorage(policy: BackupPolicy): Storage {
  const { block = {}, field = "spec.storage" } = snapshotBlock(policy) ?? {};
  return storageFromSpec(block, `${field} of BackupPolicy ${policy.metadata.name}`);
}

async function readSnapshots(store: ObjectStore, { namespace, name }: DatabaseIdentity): Promise<SnapshotFacts[]> {
  const parent = `snapshots/${namespace}/${name}/`;
  const snapshots: SnapshotFacts[] = [];
  for (const child of await store.folders(parent)) {
    const folder = parent + child;
    const tail = await findManifest(store, snapshotFolders(folder).tail).catch((error) => {
      if (!isUnreadableRecord(error)) throw error;
    });
    const record = tail ?? (await readMarker(store, folder));
    if (!record) continue;
    const at = Date.parse(record.consistentAt);
    snapshots.push({ name: store.url(folder), folder, at, database: record.database, held: false, deleting: !tail });
  }
  return snapshots;
}

async function readMarker(store: ObjectStore, folder: string): Promise<z.infer<typeof markerSchema> | undefined> {
  const key = `${folder}/${PRUNING_MARKER}`;
  try {
    return parseRecord((await store.get(key)).toString(), markerSchema, store.url(key));
  } catch (error) {
    if (error instanceof ObjectMissing) return undefined;
    throw error;
  }
}

/** After an upgrade that failed, its snapshot may be the only good copy. */
function withUpgrades(snapshot: SnapshotFacts, upgrades: Upgrade[]): SnapshotFacts {
  const outcome = ({ status }: Upgrade): string | undefined => findCondition(status?.conditions, "Succeeded")?.status;
  const own = upgrades.find(({ metadata }) => snapshot.folder.endsWith(`-${metadata.uid}`));
  const reader = own && outcome(own) !== "True" ? own : upgrades.find((upgrade) => !outcome(upgrade));
  return { ...snapshot, held: own ? isHeld(own) : false, reader: reader && `${reader.kind} ${reader.metadata.name}` };
}
