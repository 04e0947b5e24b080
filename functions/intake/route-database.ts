import { PROTECTABLE_KINDS } from "../../shared/database/kinds.ts";
import type { KubeObject } from "../../shared/kube/kube-client.ts";
import { DATABASE_QUEUES, type QueueName, type Wake } from "../../shared/queue/work-key.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { databaseNamedBy, parseReference } from "../../shared/resources/operations/operation-kinds.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { type BackupPolicy, backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import type { TargetRef } from "../../shared/resources/target-ref.ts";
import { statefulSetKind } from "../../shared/resources/workloads.ts";

/** The schedule, protection and retention keys of the database that this object is, or belongs to. */
export function routeDatabase(object: KubeObject & { spec?: { postgresClusterName?: string } }): Wake[] {
  const { namespace, name } = object.metadata;
  const wakes = (database: { kind: string; name: string } | undefined, queues: readonly QueueName[]): Wake[] =>
    database ? queues.map((queue) => ({ queue, key: { kind: database.kind, namespace, name: database.name } })) : [];

  if (object.kind === pxcClusterKind.kind) return wakes({ kind: object.kind, name }, DATABASE_QUEUES);
  if (object.kind === statefulSetKind.kind || object.kind === postgresClusterKind.kind)
    return wakes({ kind: object.kind, name }, [...DATABASE_QUEUES, "archive"]);
  if (object.kind === backupPolicyKind.kind) {
    const { spec, status } = object as BackupPolicy;
    const target = spec?.targetRef;
    const former =
      status?.database === `${target?.kind}/${target?.name}` ? undefined : parseReference(status?.database);
    // The archiver takes its encryption keys from the policy.
    return [target, former].flatMap((database) => [
      ...wakes(database, DATABASE_QUEUES),
      ...archiveOf(database, namespace),
    ]);
  }
  const target = databaseNamedBy(object);
  if (target) return wakes(target, DATABASE_QUEUES);
  const { postgresClusterName } = object.spec ?? {};
  if (!postgresClusterName) return [];
  return [postgresClusterKind.kind, "StatefulSet"].flatMap((kind) =>
    wakes({ kind, name: postgresClusterName }, ["protection", "retention"]),
  );
}

export function archiveOf(database: TargetRef | undefined, namespace: string): Wake[] {
  if (!database?.name || !PROTECTABLE_KINDS.some(({ kind }) => kind === database.kind)) return [];
  return [{ queue: "archive", key: { kind: database.kind, namespace, name: database.name } }];
}
