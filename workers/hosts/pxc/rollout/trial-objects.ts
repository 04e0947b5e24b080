import { type ImageTrial, TRY_IMAGE } from "../../../../shared/database/image.ts";
import type { Kind, KubeObject, NewObject } from "../../../../shared/kube/kube-client.ts";
import { ownerReference } from "../../../../shared/kube/owner.ts";
import { backupKind, pxcBackupKind } from "../../../../shared/resources/operations/backup.ts";
import { drillKind } from "../../../../shared/resources/operations/drill.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { BackupPolicy } from "../../../../shared/resources/policy/backup-policy.ts";

/** A backup or a drill, as a trial reads it. */
export type Operation = KubeObject & {
  status?: {
    state?: string;
    reason?: string;
    message?: string;
    error?: string;
    progress?: string;
    backupName?: string;
  };
};

export interface TrialObject {
  kind: Kind<Operation>;
  object: NewObject & { metadata: { namespace: string } };
}

/** The storage that the cluster already relies on: its binlogs', else a schedule's, else the first by name. */
export function trialStorage({ spec }: PxcCluster, policy: BackupPolicy | undefined): string | undefined {
  const { storages = {}, pitr, schedule = [] } = spec?.backup ?? {};
  const scheduled = [...schedule, ...(policy?.spec?.schedules ?? [])].map(({ storageName }) => storageName);
  const names = [pitr?.enabled ? pitr.storageName : undefined, ...scheduled, ...Object.keys(storages).sort()];
  return names.find((name) => name && Object.hasOwn(storages, name));
}

/** A trial's operations, run one after another. The cheap drill comes first, so that a typo costs no backup. */
export function trialObjects(
  cluster: PxcCluster,
  { image, id }: ImageTrial,
  storageName: string | undefined,
  disabledKinds: readonly string[],
): TrialObject[] {
  const { namespace, name: pxcCluster } = cluster.metadata;
  const drill = (name: string, backupName?: string): TrialObject => ({
    kind: drillKind,
    object: {
      metadata: { namespace, name, annotations: { [TRY_IMAGE]: image }, ownerReferences: [ownerReference(cluster)] },
      spec: { pxcCluster, backupName },
    },
  });
  const [start, restore] = trialDrills(pxcCluster, id);
  if (!storageName) return [drill(start)];
  // The backup has no owner, so it outlives the cluster.
  const metadata = { namespace, name: `${pxcCluster}-before-image-${id}` };
  const kind = disabledKinds.includes(backupKind.kind) ? pxcBackupKind : backupKind;
  return [
    drill(start),
    { kind, object: { metadata, spec: { pxcCluster, storageName } } },
    drill(restore, metadata.name),
  ];
}

export function trialDrills(cluster: string, id: string): [string, string] {
  return [`${cluster}-image-start-${id}`, `${cluster}-image-restore-${id}`];
}
