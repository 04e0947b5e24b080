import { archiveLagSeconds } from "../../shared/api/archive-lag.ts";
import { isInDoubt } from "../../shared/api/database-view.ts";
import { mirrorLagSeconds } from "../../shared/api/mirror-lag.ts";
import { hasEnded } from "../../shared/api/operation-view.ts";
import {
  type DatabaseView,
  HEALTHS,
  OPERATION_TYPES,
  type OperationView,
  operationViewSchema,
} from "../../shared/api/views.ts";
import { triedImage } from "../../shared/database/image.ts";
import type { Drill } from "../../shared/resources/operations/drill.ts";
import { databaseOfOperation } from "../../shared/resources/operations/operation-kinds.ts";
import type { Sample } from "./gauges.ts";

export function databaseSamples(databases: DatabaseView[], drills: Drill[], now: Date): Sample[] {
  const passedAt = lastPasses(drills);
  const ofOne = (view: DatabaseView): Sample[] => {
    const labels = [view.namespace, view.name];
    const { status, lastBackup, lastDrill, problems = [], mirrors = [] } = view.protection ?? {};
    // Protection keeps only the newest drill, which may have failed.
    const goodDrill = lastDrill?.passed ? lastDrill.at : lastDrill && passedAt.get(labels.join("/"));
    return [
      ["database_protected", labels, status && status !== "Unknown" ? Number(status === "True") : undefined],
      ["database_unchecked", labels, view.backedUp ? Number(isInDoubt(view)) : undefined],
      ...problems.map(({ type }): Sample => ["database_problem", [...labels, type], 1]),
      ["archive_lag_seconds", labels, archiveLagSeconds(view, now)],
      ...mirrors.map(
        (one): Sample => [
          "mirror_lag_seconds",
          [...labels, one.name],
          view.stale ? undefined : mirrorLagSeconds(one, now),
        ],
      ),
      ["last_backup_age_seconds", labels, secondsBetween(lastBackup?.at, now)],
      ["last_drill_age_seconds", labels, secondsBetween(goodDrill, now)],
      ["last_drill_passed", labels, lastDrill && Number(lastDrill.passed)],
      ["last_drill_recovery_seconds", labels, lastDrill?.recoverySeconds],
    ];
  };
  const counts = HEALTHS.map(
    (health): Sample => ["databases", [health], databases.filter((one) => one.health === health).length],
  );
  return [...counts, ...databases.flatMap(ofOne)];
}

/** A few series for each database and type, however many objects there are. */
export function operationSamples(operations: OperationView[], now: Date): Sample[] {
  const counts = new Map<string, number>();
  const oldestRunning = new Map<string, OperationView>();
  const lastEnded = new Map<string, OperationView>();
  const endOf = ({ completed, created }: OperationView): number => Date.parse(completed ?? created);
  for (const view of operations) {
    counts.set(view.type + view.phase, (counts.get(view.type + view.phase) ?? 0) + 1);
    // A preview stays open as long as its user likes, and one that ends well is deleted, so none may raise an alert.
    if (view.cancelled || view.dryRun || view.type === "preview") continue;
    const group = `${view.namespace}/${view.database}/${view.type}`;
    if (!hasEnded(view)) {
      if (view.created <= (oldestRunning.get(group) ?? view).created) oldestRunning.set(group, view);
    } else if (endOf(view) >= endOf(lastEnded.get(group) ?? view)) lastEnded.set(group, view);
  }
  const labelsOf = ({ namespace, database, type }: OperationView): string[] => [namespace, database, type];
  return [
    ...OPERATION_TYPES.flatMap((type) =>
      operationViewSchema.shape.phase.options.map(
        (phase): Sample => ["operations", [type, phase], counts.get(type + phase) ?? 0],
      ),
    ),
    ...[...oldestRunning.values()].map(
      (view): Sample => ["operation_running_seconds", labelsOf(view), secondsBetween(view.created, now)],
    ),
    ...[...lastEnded.values()].flatMap((view): Sample[] => [
      ["last_operation_succeeded", labelsOf(view), Number(view.phase === "Succeeded")],
      ["last_operation_age_seconds", labelsOf(view), secondsBetween(view.completed ?? view.created, now)],
      ["last_operation_duration_seconds", labelsOf(view), secondsBetween(view.created, new Date(view.completed ?? ""))],
    ]),
  ];
}

function lastPasses(drills: Drill[]): Map<string, string> {
  const passedAt = new Map<string, string>();
  for (const drill of drills.filter((one) => !triedImage(one))) {
    const { spec, status } = drill;
    const database = databaseOfOperation(drill) ?? "";
    const at = status?.state === "Succeeded" && spec?.mode !== "Verify" ? status.completed : undefined;
    if (at && at > (passedAt.get(database) ?? "")) passedAt.set(database, at);
  }
  return passedAt;
}

function secondsBetween(from: string | undefined, to: Date): number | undefined {
  const seconds = (to.getTime() - Date.parse(from ?? "")) / 1000;
  return Number.isNaN(seconds) ? undefined : Math.max(0, seconds);
}
