import { abridged } from "../format.ts";
import { findCondition } from "../kube/conditions.ts";
import type { Kind, KubeObject } from "../kube/kube-client.ts";
import type { Pitr } from "../recovery/target.ts";
import { ENGINE, REQUESTED_BY, SAFETY_BACKUP } from "../resources/annotations.ts";
import { postgresClusterKind } from "../resources/crunchy/postgres-cluster.ts";
import { BACKUP_KINDS, type Backup, SOURCE_SOUND } from "../resources/operations/backup.ts";
import { type Drill, drillKind } from "../resources/operations/drill.ts";
import { databaseNamedBy } from "../resources/operations/operation-kinds.ts";
import { type Preview, previewKind } from "../resources/operations/preview.ts";
import { readProgress } from "../resources/operations/progress.ts";
import { isDryRun, readRehearsal } from "../resources/operations/rehearsal.ts";
import { RESTORE_KINDS, type Restore } from "../resources/operations/restore.ts";
import { type Undo, undoKind } from "../resources/operations/undo.ts";
import { UPGRADE_KINDS, type Upgrade, upgradeKind } from "../resources/operations/upgrade.ts";
import { stepViews } from "./step-views.ts";
import { API_ROOT, OPERATION_TYPES, type OperationDetail, type OperationType, type OperationView } from "./views.ts";

export const KINDS_OF_TYPE: Record<OperationType, readonly Kind[]> = {
  backup: BACKUP_KINDS,
  restore: RESTORE_KINDS,
  upgrade: UPGRADE_KINDS,
  drill: [drillKind],
  undo: [undoKind],
  preview: [previewKind],
};

type Facts = Partial<Pick<OperationView, "database" | "state" | "message" | "completed">> & { summary: string };

const FACTS: Record<OperationType, (object: never) => Facts> = {
  backup: ({ metadata, spec, status }: Backup) => ({
    summary: metadata.annotations?.[SAFETY_BACKUP]
      ? "Safety backup of the data that a restore replaced"
      : `Back up to storage ${spec?.storageName ?? "(none)"}`,
    state: status?.state,
    message:
      status?.error ??
      status?.progress ??
      (status?.destination &&
        [`Stored in ${status.destination}.`, findCondition(status.conditions, SOURCE_SOUND)?.message].join(" ").trim()),
    completed: status?.completed,
  }),
  restore: (restore: Restore) => ({
    summary: restoreSummary(restore),
    state: restore.status?.state,
    message: restore.status?.comments,
    completed: restore.status?.completed,
  }),
  upgrade: upgradeFacts,
  undo: ({ spec, status }: Undo) => ({
    summary: `${isPlan(spec) ? "Plan the undo of" : "Undo"} ${abridged(spec?.gtids ?? "(no transaction)")}`,
    state: status?.state,
    message: status?.message,
    completed: status?.completed,
  }),
  preview: ({ spec = {}, status = {} }: Preview) => ({
    ...status,
    summary: `Open a read-only copy from ${spec.backupName ?? spec.upgradeName ?? "(no backup)"}${replayedTo(spec.pitr)}`,
  }),
  drill: ({ spec, status }: Drill) => ({
    summary: `${spec?.mode === "Verify" ? "Verify" : "Drill"} ${status?.backupName ?? spec?.backupName ?? "the newest backup"}`,
    state: status?.state,
    message: status?.message,
    completed: status?.completed,
  }),
};

export function operationTypeOf({ kind }: Pick<KubeObject, "kind">): OperationType {
  const type = OPERATION_TYPES.find((candidate) => KINDS_OF_TYPE[candidate].some((one) => one.kind === kind));
  if (!type) throw new Error(`${kind} is not an operation's kind`);
  return type;
}

export function operationView(object: KubeObject): OperationView {
  const { kind, metadata } = object;
  const { namespace, name } = metadata;
  const type = operationTypeOf(object);
  const {
    database = databaseNamedBy(object)?.name ?? "",
    state = "",
    summary,
    message,
    completed,
  } = FACTS[type](object as never);
  const progress = readProgress(object);
  const ended = state === "Succeeded" || state === "Failed";
  const phase = ended ? state : state ? "Running" : "Pending";
  const deleted = metadata.deletionTimestamp !== undefined;
  // Without progress and with a state, an operation belongs to another operator, which may be in any step.
  const safe = progress ? progress.cancellable === true || type === "preview" : phase === "Pending";
  return {
    kind,
    namespace,
    name,
    href: `${API_ROOT}/${type}s/${namespace}/${name}?kind=${kind}`,
    type,
    database,
    databaseKind: databaseNamedBy(object)?.kind,
    engine:
      type === "upgrade" ||
      databaseNamedBy(object)?.kind === postgresClusterKind.kind ||
      metadata.annotations?.[ENGINE] === "postgres"
        ? "postgres"
        : "mysql",
    dryRun: type === "undo" ? isPlan((object as Undo).spec) : type === "upgrade" && isDryRun(object),
    phase,
    state: state || "Pending",
    summary,
    message: message ?? (phase === "Pending" ? "Waiting for a worker." : ""),
    created: metadata.creationTimestamp,
    completed: ended ? (completed ?? progress?.since) : undefined,
    requestedBy: metadata.annotations?.[REQUESTED_BY],
    cancellable: !ended && !deleted && safe,
    cancelling: !ended && deleted,
    cancelled: phase === "Failed" && progress?.failure?.reason === "Cancelled",
  };
}

export function operationDetail(object: KubeObject): OperationDetail {
  const online = object.kind === upgradeKind.kind ? (object as Upgrade).status?.online : undefined;
  return { ...operationView(object), steps: stepViews(object), rehearsal: readRehearsal(object), online };
}

/** The order of operations: those under way, then the newest. */
export function newestFirst(a: OperationView, b: OperationView): number {
  const later = (one: string, other: string): number => Number(one < other) - Number(one > other);
  return Number(hasEnded(a)) - Number(hasEnded(b)) || later(a.created, b.created) || later(a.name, b.name);
}

export function hasEnded({ phase }: Pick<OperationView, "phase">): boolean {
  return phase === "Succeeded" || phase === "Failed";
}

function isPlan(spec: Undo["spec"]): boolean {
  return (spec?.mode ?? "Apply") !== "Apply";
}

function replayedTo(pitr: Pitr | undefined): string {
  const points: Record<string, string> = {
    latest: " to the latest transaction",
    date: ` to ${pitr?.date}${/ [\d:.]+$/.test(pitr?.date ?? "") ? " UTC" : ""}`,
    transaction: ` to just before transaction ${pitr?.gtid}`,
    skip: ` to the latest transaction, skipping ${pitr?.gtid}`,
  };
  return Object.entries(points).find(([type]) => type === pitr?.type)?.[1] ?? "";
}

function restoreSummary({ spec = {} }: Restore): string {
  const { backupName, backupSource, pitr, tables, replace } = spec;
  const point = replayedTo(pitr);
  const what = tables?.map(({ name }) => name).join(", ") || "the database";
  return `${replace ? "Replace" : "Restore"} ${what} from ${backupName ?? backupSource?.destination ?? "(no backup)"}${point}`;
}

function upgradeFacts(upgrade: Upgrade): Facts {
  const { spec, status } = upgrade;
  const change = spec?.undo ? "Go back" : "Upgrade";
  const verb = isDryRun(upgrade) ? "Rehearse an upgrade" : change;
  const common = {
    database: spec?.postgresClusterName,
    summary: `${verb} from PostgreSQL ${spec?.fromPostgresVersion} to ${spec?.toPostgresVersion}${spec?.online ? ", online" : ""}`,
  };
  const end = findCondition(status?.conditions, "Succeeded");
  if (end) {
    const state = end.status === "True" ? "Succeeded" : "Failed";
    return { ...common, state, message: end.message, completed: end.lastTransitionTime };
  }
  const progressing = findCondition(status?.conditions, "Progressing");
  const state = progressing && (progressing.status === "True" ? "Progressing" : progressing.reason);
  return { ...common, state, message: progressing?.message };
}
