import type { KubeClient, ObjectName } from "../kube/kube-client.ts";
import { naming } from "../resources/operations/database-fields.ts";
import { type BackupPolicy, backupPolicyKind } from "../resources/policy/backup-policy.ts";
import type { TargetRef } from "../resources/target-ref.ts";

type Named = ObjectName & TargetRef;

/** Of several policies that name one database, the oldest holds. */
export function policyAmong(policies: readonly BackupPolicy[], database: Named): BackupPolicy | undefined {
  return policiesOf(policies, database)[0];
}

export async function findPolicy(kube: KubeClient, database: Named): Promise<BackupPolicy | undefined> {
  return (await listPolicies(kube, database))[0];
}

/** All policies that name the database, the oldest first. */
export async function listPolicies(kube: KubeClient, database: Named): Promise<BackupPolicy[]> {
  return policiesOf(await kube.list(backupPolicyKind, naming(database, "target")), database);
}

function policiesOf(policies: readonly BackupPolicy[], database: Named): BackupPolicy[] {
  const own = policies.filter(
    ({ metadata, spec }) =>
      metadata.namespace === database.namespace &&
      spec?.targetRef.kind === database.kind &&
      spec.targetRef.name === database.name,
  );
  const order = ({ metadata }: BackupPolicy): string => `${metadata.creationTimestamp}/${metadata.name}`;
  return own.sort((a, b) => (order(a) < order(b) ? -1 : 1));
}
