import { isDatabase } from "../../shared/api/database-view.ts";
import { permittedUpgrade } from "../../shared/api/upgrade-permission.ts";
import type { KubeObject } from "../../shared/kube/kube-client.ts";
import { BINDING_QUEUES, DATABASE_QUEUES, KIND_QUEUES, type Wake } from "../../shared/queue/work-key.ts";
import { ALLOW_UPGRADE, CLEANUP_FINALIZER, OPERATION, QUEUE_LABEL, WAKE } from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { resourceBindingKind } from "../../shared/resources/fleet/resource-binding.ts";
import { type Backup, backupKind, pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { databaseNamedBy, hasEnded, parseReference } from "../../shared/resources/operations/operation-kinds.ts";
import { UPGRADE_KINDS } from "../../shared/resources/operations/upgrade.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { statefulSetKind } from "../../shared/resources/workloads.ts";
import type { Settings } from "../../shared/settings.ts";
import { routeBinding } from "./route-binding.ts";
import { archiveOf, routeDatabase } from "./route-database.ts";

/** The keys to run when this object is added, changed or deleted. All but a Work's binding are in its own namespace. */
export function route(object: KubeObject): Wake[] {
  const isWatched = KIND_QUEUES.has(object.kind) || (object.kind === statefulSetKind.kind && isDatabase(object));
  return routeBinding(object) ?? [...routeByKind(object), ...(isWatched ? routeDatabase(object) : [])];
}

function routeByKind(object: KubeObject): Wake[] {
  const { namespace, name, labels = {}, annotations = {} } = object.metadata;
  const wakes = (target: { kind: string; name?: string } | undefined, only?: string): Wake[] => {
    if (!target?.name) return [];
    const key = { kind: target.kind, namespace, name: target.name };
    const queues = KIND_QUEUES.get(key.kind) ?? [];
    return queues.filter((queue) => only === undefined || queue === only).map((queue) => ({ queue, key }));
  };
  const operation = wakes(parseReference(annotations[OPERATION]));
  if (object.kind === statefulSetKind.kind && isDatabase(object)) return operation;
  if (labels[QUEUE_LABEL] === "archive") return archiveOf(parseReference(annotations[WAKE]), namespace);
  if (labels[QUEUE_LABEL] === "protection")
    return archiveOf(parseReference(annotations[WAKE]), namespace).map(({ key }) => ({ queue: "protection", key }));
  if (!KIND_QUEUES.has(object.kind)) return wakes(parseReference(annotations[WAKE]), labels[QUEUE_LABEL] ?? "");

  const own = wakes({ kind: object.kind, name });
  switch (object.kind) {
    case pxcClusterKind.kind:
      return [...own, ...operation];
    case postgresClusterKind.kind:
      return [
        ...own,
        ...operation,
        ...UPGRADE_KINDS.flatMap(({ kind }) => wakes({ kind, name: permittedUpgrade(object, ALLOW_UPGRADE) })),
      ];
    case pxcBackupKind.kind:
    case backupKind.kind:
      return [...(isAtRest(object as Backup) ? [] : own), ...archiveOf(databaseNamedBy(object), namespace)];
    default:
      return own;
  }
}

/** Ended backups are most of a fleet's objects, and their own workflow has nothing to do until they are deleted. */
function isAtRest(backup: Backup): boolean {
  const { deletionTimestamp, finalizers } = backup.metadata;
  return hasEnded(backup) && !deletionTimestamp && !finalizers?.includes(CLEANUP_FINALIZER);
}

export function isServed({ queue, key }: Wake, settings: Settings): boolean {
  const { namespaces, disabledKinds, enabledKinds, applyKinds } = settings;
  if (BINDING_QUEUES.includes(queue) && !enabledKinds.includes(resourceBindingKind.kind)) return false;
  // A Work is in its member's namespace, so its run checks that the binding's namespace is served.
  if (queue === "work") return applyKinds.length > 0;
  const isOn = DATABASE_QUEUES.includes(queue) || !disabledKinds.includes(key.kind);
  return isOn && (namespaces.length === 0 || namespaces.includes(key.namespace));
}
