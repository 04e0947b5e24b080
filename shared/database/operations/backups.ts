import { Refusal } from "../../errors.ts";
import type { KubeClient, ObjectName } from "../../kube/kube-client.ts";
import { readAnnotation } from "../../kube/read-annotation.ts";
import { type BackupPoint, pointSchema } from "../../repository/manifest-schema.ts";
import {
  BACKUP_POINT,
  DELETE_FINALIZERS,
  DRILLED,
  IMPORTED,
  SNAPSHOT_OF,
  VERIFIED,
} from "../../resources/annotations.ts";
import { BACKUP_KINDS, type Backup } from "../../resources/operations/backup.ts";
import { type Proof, proofSchema } from "../../resources/policy/protection.ts";
import { joinPath } from "../../storage/keys.ts";
import type { DatabaseRef } from "../kinds.ts";
import { listOperations } from "./list.ts";
import { isSafetyBackup, safetyOf } from "./safety-backups.ts";

/** One database's backups of both kinds, in any state. */
export function listBackups(kube: KubeClient, database: DatabaseRef): Promise<Backup[]> {
  return listOperations(kube, BACKUP_KINDS, database);
}

export async function listAllBackups(kube: KubeClient, namespace: string): Promise<Backup[]> {
  return (await Promise.all(BACKUP_KINDS.map((kind) => kube.list(kind, { namespace })))).flat();
}

/** The backup of either kind that `spec.backupName` names. Where both have the name, `preferred` decides. */
export async function findBackup(kube: KubeClient, id: ObjectName, preferred?: string): Promise<Backup> {
  const found = (await Promise.all(BACKUP_KINDS.map((kind) => kube.get(kind, id)))).filter((one) => one !== undefined);
  const backup = found.find(({ apiVersion }) => apiVersion === preferred) ?? found[0];
  if (backup) return backup;
  throw new Refusal(
    "BackupNotFound",
    `Backup "${id.name}" was not found in namespace ${id.namespace}. Set spec.backupName to one that "kubectl get pxc-backup,backups.refloat.dev" lists.`,
  );
}

/** Where in history a backup that has succeeded stands. A safety backup is never rolled forward, and has none. */
export function pointOf(backup: Backup): BackupPoint | undefined {
  const isPlaced = backup.status?.state === "Succeeded" && !isSafetyBackup(backup);
  return isPlaced ? readAnnotation(backup, BACKUP_POINT, pointSchema) : undefined;
}

/** The moment that a backup holds. For one that Percona's operator took, the time when it ended. */
export function timeOfBackup(backup: Backup): number {
  const point = pointOf(backup) ?? safetyOf(backup)?.point;
  return Date.parse(point?.consistentAt ?? backup.status?.completed ?? backup.metadata.creationTimestamp);
}

export function proofsOf(backup: Backup): { drill?: Proof; verify?: Proof } {
  return { drill: readAnnotation(backup, DRILLED, proofSchema), verify: readAnnotation(backup, VERIFIED, proofSchema) };
}

/** Whether a backup succeeded, is not being deleted, and failed neither its last drill nor its last verify. */
export function isGood(backup: Backup): boolean {
  const { drill, verify } = proofsOf(backup);
  const failed = drill?.passed === false || verify?.passed === false;
  return backup.status?.state === "Succeeded" && !backup.metadata.deletionTimestamp && !failed;
}

/** What a drill or a verify may find wrong with the backup itself, so that it restores to no point at all. */
export const DAMAGE_REASONS = [
  "ManifestMissing",
  "ManifestDamaged",
  "PartMissing",
  "PartDamaged",
  "CopyWillNotStart",
  "TableDamaged",
  "TableMissing",
];

/** Damage to one storage's objects, which another copy of them need not have. */
export function isDamageOfOneCopy(reason: string): boolean {
  return /^(Manifest|Part)(Missing|Damaged)$/.test(reason);
}

/**
 * Whether a drill or verify found the backup damaged. One that only failed a SQL check or lacks binlogs is not.
 * Nor, for a reader that `hasCopies` of its objects, is one that only lacks some in its own storage.
 */
export function isDamaged(backup: Backup, hasCopies = false): boolean {
  return Object.values(proofsOf(backup)).some(
    (proof) =>
      proof &&
      !proof.passed &&
      DAMAGE_REASONS.includes(proof.reason) &&
      !(hasCopies && isDamageOfOneCopy(proof.reason)),
  );
}

/**
 * Call before reading a backup. Its deletion lists the restores and drills only after `deletionTimestamp` is set,
 * so either the reader sees the timestamp, or the deletion sees the reader and waits.
 */
export function refuseDeleted({ metadata }: Backup): void {
  if (metadata.deletionTimestamp)
    throw new Refusal("BackupBeingDeleted", `Backup "${metadata.name}" is being deleted. Use another backup.`);
}

/** `refuseDeleted` for a backup that is named by its destination. */
export async function refuseDeletedAt(kube: KubeClient, namespace: string, destination?: string): Promise<void> {
  if (!destination) return;
  const stored = (await listAllBackups(kube, namespace)).filter((backup) => isStoredAt(backup, destination));
  for (const backup of stored) if (deletesItsData(backup)) refuseDeleted(backup);
}

/** Whether deleting the object deletes what it stored. */
export function deletesItsData({ metadata }: Backup): boolean {
  return DELETE_FINALIZERS.some((name) => metadata.finalizers?.includes(name));
}

export function isStoredAt({ status }: Backup, destination: string | undefined): boolean {
  if (!status?.destination || !destination) return false;
  return joinPath(status.destination.trim()) === joinPath(destination.trim());
}

/** The object only stands for data that was there before it: an imported backup, or an upgrade's snapshot. */
export function isStoredByOthers({ metadata: { annotations = {} } }: Pick<Backup, "metadata">): boolean {
  return IMPORTED in annotations || SNAPSHOT_OF in annotations;
}
