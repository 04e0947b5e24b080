import { type DatabaseRef, PROTECTABLE_KINDS, policyAmong } from "../../shared/database/policy.ts";
import type { KubeObject } from "../../shared/kube/kube-client.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { naming } from "../../shared/resources/operations/database-fields.ts";
import { isLeaving, type PxcCluster, pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { type BackupPolicy, backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import type { Settings } from "../../shared/settings.ts";
import type { Services } from "../runtime/run.ts";

/** A database and the policies that name it. Either may be missing. */
export interface Target {
  ref: DatabaseRef;
  object?: KubeObject;
  /** The same object, if it is a PerconaXtraDBCluster. */
  cluster?: PxcCluster;
  /** Refloat is the object's controller. Otherwise it writes nothing to it, and leaves its `backup.schedule` alone. */
  ours: boolean;
  policy?: BackupPolicy;
  /** Younger policies for the same database, of which only `spec.encryption` counts. */
  superseded: BackupPolicy[];
}

export async function readTarget(
  { kube, platform }: Services,
  { disabledKinds }: Pick<Settings, "disabledKinds">,
  ref: DatabaseRef,
): Promise<Target> {
  const kind = PROTECTABLE_KINDS.find((candidate) => candidate.kind === ref.kind);
  const [found, policies] = await Promise.all([
    kind && kube.get(kind, ref),
    disabledKinds.includes(backupPolicyKind.kind) ? [] : kube.list(backupPolicyKind, naming(ref, "policy")),
  ]);
  const isMysql = kind === pxcClusterKind;
  const leaving = found && (isMysql ? isLeaving(found as PxcCluster) : found.metadata.deletionTimestamp);
  const object = leaving ? undefined : found;
  const runsIt = isMysql || (kind === postgresClusterKind && platform.standsInForCrunchy === true);
  const policy = policyAmong(policies, ref);
  return {
    ref,
    object,
    cluster: isMysql ? (object as PxcCluster | undefined) : undefined,
    ours: runsIt && !disabledKinds.includes(ref.kind),
    policy,
    superseded: policies.filter((other) => other !== policy && policyAmong([other], ref)),
  };
}
