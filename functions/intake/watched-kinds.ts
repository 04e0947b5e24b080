import type { Kind, ListOptions } from "../../shared/kube/kube-client.ts";
import { PROTECTED_LABEL, QUEUE_LABEL } from "../../shared/resources/annotations.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import { BINDING_KEY, resourceBindingKind, workKind } from "../../shared/resources/fleet/resource-binding.ts";
import { backupKind, pxcBackupKind } from "../../shared/resources/operations/backup.ts";
import { drillKind } from "../../shared/resources/operations/drill.ts";
import { previewKind } from "../../shared/resources/operations/preview.ts";
import { pxcRestoreKind, restoreKind } from "../../shared/resources/operations/restore.ts";
import { undoKind } from "../../shared/resources/operations/undo.ts";
import { pgUpgradeKind, upgradeKind } from "../../shared/resources/operations/upgrade.ts";
import { pxcClusterKind } from "../../shared/resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../../shared/resources/policy/backup-policy.ts";
import { statefulSetKind } from "../../shared/resources/workloads.ts";
import type { Settings } from "../../shared/settings.ts";

/** Each kind, and the other kinds whose keys it wakes. */
const RESOURCES: [Kind, ...Kind[]][] = [
  [pxcClusterKind, pxcBackupKind, pxcRestoreKind, backupKind, restoreKind],
  [pxcBackupKind, pxcClusterKind],
  [pxcRestoreKind],
  [postgresClusterKind, pgUpgradeKind, upgradeKind, backupKind, restoreKind],
  [pgUpgradeKind],
  [backupKind, pxcClusterKind],
  [restoreKind],
  [upgradeKind],
  [drillKind],
  [undoKind],
  [previewKind],
  [backupPolicyKind],
];

const WORKLOADS: Kind[] = [
  { apiVersion: "batch/v1", kind: "Job", plural: "jobs" },
  { apiVersion: "apps/v1", kind: "StatefulSet", plural: "statefulsets" },
  { apiVersion: "v1", kind: "Pod", plural: "pods" },
];

/** One entry a watch. A kind that is switched off is still watched for the kinds that it wakes. */
export function watchedKinds(
  settings: Pick<Settings, "namespaces" | "disabledKinds" | "enabledKinds" | "platform">,
): ({ kind: Kind } & ListOptions)[] {
  // Every kind has a part in the status of a policy.
  const needed = RESOURCES.filter((kinds) =>
    [...kinds, backupPolicyKind].some(({ kind }) => !settings.disabledKinds.includes(kind)),
  );
  const workloads = settings.platform === "kubernetes" ? WORKLOADS : [];
  const hasBindings = settings.enabledKinds.includes(resourceBindingKind.kind);
  const all = [
    ...needed.map(([kind]) => ({ kind })),
    ...workloads.map((kind) => ({ kind, labelSelector: QUEUE_LABEL })),
    ...(workloads.length > 0 ? [{ kind: statefulSetKind, labelSelector: PROTECTED_LABEL }] : []),
    ...(hasBindings ? [{ kind: resourceBindingKind }] : []),
  ];
  // Works are in their members' namespaces, so they are watched everywhere, whichever namespaces are served.
  const works = hasBindings ? [{ kind: workKind, labelSelector: BINDING_KEY }] : [];
  if (settings.namespaces.length === 0) return [...all, ...works];
  return [...settings.namespaces.flatMap((namespace) => all.map((watched) => ({ ...watched, namespace }))), ...works];
}
