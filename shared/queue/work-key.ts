import { postgresClusterKind } from "../resources/crunchy/postgres-cluster.ts";
import { healthCheckKind } from "../resources/fleet/cluster-api.ts";
import { resourceBindingKind } from "../resources/fleet/resource-binding.ts";
import { backupKind, pxcBackupKind } from "../resources/operations/backup.ts";
import { drillKind } from "../resources/operations/drill.ts";
import { previewKind } from "../resources/operations/preview.ts";
import { pxcRestoreKind, restoreKind } from "../resources/operations/restore.ts";
import { undoKind } from "../resources/operations/undo.ts";
import { pgUpgradeKind, upgradeKind } from "../resources/operations/upgrade.ts";
import { pxcClusterKind } from "../resources/percona/pxc-cluster.ts";
import { backupPolicyKind } from "../resources/policy/backup-policy.ts";

/** One queue a workflow. `archive` takes the keys of every database that is backed up. */
export const QUEUE_NAMES = [
  "cluster",
  "archive",
  "backup",
  "restore",
  "drill",
  "undo",
  "preview",
  "postgres",
  "upgrade",
  "schedule",
  "protection",
  "alert",
  "retention",
  "health",
  "binding",
  "work",
] as const;
export type QueueName = (typeof QUEUE_NAMES)[number];

/** The queues that take each kind's keys. */
export const KIND_QUEUES: ReadonlyMap<string, readonly QueueName[]> = new Map([
  [pxcClusterKind.kind, ["cluster", "archive"]],
  [pxcBackupKind.kind, ["backup"]],
  [pxcRestoreKind.kind, ["restore"]],
  [postgresClusterKind.kind, ["postgres"]],
  [pgUpgradeKind.kind, ["upgrade"]],
  [backupKind.kind, ["backup"]],
  [restoreKind.kind, ["restore"]],
  [upgradeKind.kind, ["upgrade"]],
  [drillKind.kind, ["drill"]],
  [undoKind.kind, ["undo"]],
  [previewKind.kind, ["preview"]],
  [backupPolicyKind.kind, ["alert"]],
]);

export const BINDING_QUEUES: readonly QueueName[] = ["binding", "work"];

/** The kinds that are off until a setting names them, and their queues. The keys of `health` name a Cluster. */
export const OPT_IN_QUEUES: ReadonlyMap<string, readonly QueueName[]> = new Map([
  [healthCheckKind.kind, ["health"]],
  [resourceBindingKind.kind, BINDING_QUEUES],
]);

/** Queues whose keys name a database of any kind, even one that another controller runs, since it may have a policy. */
export const DATABASE_QUEUES: readonly QueueName[] = ["schedule", "protection", "retention"];

/** The queues that workers with these settings take keys from. */
export function servedQueues(settings: Record<"disabledKinds" | "enabledKinds", readonly string[]>): QueueName[] {
  const { disabledKinds, enabledKinds } = settings;
  const wanted = [...KIND_QUEUES].flatMap(([kind, names]) => (disabledKinds.includes(kind) ? [] : names));
  return [
    ...new Set([
      ...wanted,
      ...DATABASE_QUEUES,
      ...(disabledKinds.includes(backupPolicyKind.kind) ? [] : ["archive" as const]),
      ...enabledKinds.flatMap((kind) => OPT_IN_QUEUES.get(kind) ?? []),
    ]),
  ];
}

/** All that a job holds. The object itself is read from the API server when the job runs. */
export interface WorkKey {
  kind: string;
  namespace: string;
  name: string;
}

export function keyText({ kind, namespace, name }: WorkKey): string {
  return `${kind}/${namespace}/${name}`;
}

/** A key and the queue that it goes on. */
export interface Wake {
  queue: QueueName;
  key: WorkKey;
}

export interface RunResult {
  /** Run this key again after so long, unless an event comes first. */
  recheckMs?: number;
  /** Nothing is under way, and the next run is routine. REFLOAT_IDLE_SECONDS, or a large fleet, may put it off. */
  idle?: boolean;
  /** Something falls due after this long, so not even an idle run is delayed past it. */
  dueMs?: number;
  /** `made`: the run has checked its database's backups and archive. `gone`: there is nothing to check any more. */
  look?: "made" | "gone";
  /** The workflow did not run, so its failures so far still count. */
  parked?: boolean;
}

/** One level-triggered run. If it throws, the key is retried with back-off. */
export type Reconcile = (key: WorkKey) => Promise<RunResult>;
