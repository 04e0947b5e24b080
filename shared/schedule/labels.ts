import { createHash } from "node:crypto";
import type { Database } from "../database/database.ts";
import type { KubeObject, ObjectName } from "../kube/kube-client.ts";
import { SCHEDULE_LABEL } from "../resources/annotations.ts";
import { pxcBackupKind } from "../resources/operations/backup.ts";
import type { PxcCluster } from "../resources/percona/pxc-cluster.ts";

const PLAIN = { type: "type", cluster: "cluster", ancestor: "ancestor" };
const PREFIXED = {
  type: "percona.com/backup-type",
  cluster: "percona.com/cluster",
  ancestor: "percona.com/backup-ancestor",
};

/** Percona's labels for a scheduled backup, spelled as the cluster's `crVersion` does. Without one, in both ways. */
export function upstreamLabels(cluster: Database, schedule: string): Record<string, string> {
  const version = minorVersion(cluster.source as PxcCluster);
  const spellings = version === undefined ? [PLAIN, PREFIXED] : [version < 16 ? PLAIN : PREFIXED];
  const { namespace, name } = cluster.metadata;
  return Object.fromEntries(
    spellings.flatMap((keys) => [
      [keys.type, "cron"],
      [keys.cluster, name],
      [keys.ancestor, ancestor(`${namespace}-${name}`, schedule)],
    ]),
  );
}

/** The finalizer by which a deleted backup takes its data along, spelled as the cluster's `crVersion` does. */
export function deletionFinalizer(cluster: Database): string {
  return (minorVersion(cluster.source as PxcCluster) ?? 15) < 15 ? "delete-s3-backup" : "percona.com/delete-backup";
}

/** Whether an entry of the cluster's `backup.schedule` made the backup, under Refloat or any of Percona's releases. */
export function isOfClusterSchedule(backup: KubeObject, { namespace, name }: ObjectName, schedule: string): boolean {
  const labels = backup.metadata.labels ?? {};
  const ancestors = [ancestor(`${namespace}-${name}`, schedule), ancestor(name, schedule)];
  return (
    backup.kind === pxcBackupKind.kind &&
    [PLAIN, PREFIXED].some((keys) => labels[keys.cluster] === name && ancestors.includes(labels[keys.ancestor] ?? ""))
  );
}

/** The schedule of a BackupPolicy that made a Backup or a Drill. */
export function policyScheduleOf(object: KubeObject): string | undefined {
  return object.metadata.labels?.[SCHEDULE_LABEL];
}

function ancestor(hashed: string, schedule: string): string {
  return `${createHash("sha1").update(hashed).digest("hex").slice(0, 5)}-${schedule}`;
}

export function minorVersion({ spec }: PxcCluster): number | undefined {
  const digits = /^v?1\.(\d+)/.exec(spec?.crVersion ?? "")?.[1];
  return digits ? Number(digits) : undefined;
}
