import type { Database } from "../../../../shared/database/database.ts";
import { readPxc } from "../../../../shared/database/readers/pxc.ts";
import { BACKUP_POINT } from "../../../../shared/resources/annotations.ts";
import type { Backup, BackupStatus } from "../../../../shared/resources/operations/backup.ts";
import type { PxcClusterSpec } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { BackupPolicy, BackupPolicySpec } from "../../../../shared/resources/policy/backup-policy.ts";
import type { Subject } from "../../../../workers/protection/subject.ts";

/** `HH:MM` or `HH:MM:SS` on the day that these objects were created, at midnight. */
export const time = (clock: string) => `2024-03-05T${clock.padEnd(8, ":00")}Z`;
export const ms = (clock: string) => Date.parse(time(clock));

const UID = "8c1d1a1e-0000-4000-8000-000000000001";
const REF = { kind: "PerconaXtraDBCluster", namespace: "default", name: "cluster1" };

export function metadataOf(name: string, more: object = {}) {
  return {
    namespace: "default",
    name,
    uid: UID,
    resourceVersion: "1",
    generation: 1,
    creationTimestamp: time("00:00"),
    ...more,
  };
}

export function clusterOf(spec: PxcClusterSpec = {}, metadata: object = {}): Database {
  const s3 = { type: "s3", s3: { bucket: "b", credentialsSecret: "s" } };
  const storages = { s3, Far_Away: s3, disk: { type: "filesystem" } };
  return readPxc({
    apiVersion: "v1",
    kind: REF.kind,
    metadata: metadataOf(REF.name, metadata),
    spec: { ...spec, backup: { storages, ...spec.backup } },
  });
}

export function policyOf(spec: Partial<BackupPolicySpec> = {}, metadata: object = {}): BackupPolicy {
  return {
    apiVersion: "refloat.dev/v1alpha1",
    kind: "BackupPolicy",
    metadata: metadataOf("policy", metadata),
    spec: { targetRef: REF, ...spec },
  };
}

export function subjectOf(database: Database | undefined, policy?: BackupPolicy): Subject {
  const archived = database?.archive.enabled ?? false;
  return { ref: REF, database, hasBackups: true, backedUp: database, archived, ours: true, policy, superseded: [] };
}

/** One that succeeded at this time, unless `status` says otherwise. */
export function backupOf(
  clock: string,
  status: BackupStatus = {},
  { storageName = "s3", annotations = {} } = {},
): Backup {
  const database = { namespace: REF.namespace, name: REF.name, uid: UID };
  const point = JSON.stringify({ database, timeline: UID, position: "", consistentAt: time(clock) });
  return {
    apiVersion: "v1",
    kind: "PerconaXtraDBClusterBackup",
    metadata: metadataOf(`at-${clock}`, {
      creationTimestamp: time(clock),
      annotations: { [BACKUP_POINT]: point, ...annotations },
    }),
    spec: { pxcCluster: REF.name, storageName },
    status: { state: "Succeeded", completed: time(clock), ...status },
  };
}
