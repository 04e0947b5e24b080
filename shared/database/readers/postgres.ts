import { findCondition } from "../../kube/conditions.ts";
import type { PostgresCluster } from "../../resources/crunchy/postgres-cluster.ts";
import type { Database, DatabaseStatus } from "../database.ts";

/** A PostgresCluster, or a StatefulSet. Refloat upgrades these, and neither backs them up nor archives their WAL. */
export function readPostgres(cluster: PostgresCluster): Database {
  const { apiVersion, kind, metadata, spec } = cluster;
  return {
    apiVersion,
    kind,
    metadata,
    family: "postgres",
    source: cluster,
    terms: { resource: kind.toLowerCase(), storages: "spec.storage", archive: "", resume: "Start it." },
    storages: {},
    archive: { enabled: false, intervalSeconds: 0 },
    schedules: [],
    backups: { limits: {}, recorded: {} },
    passwords: {},
    taskPod: {},
    members: { size: spec?.instances?.reduce((sum, { replicas = 1 }) => sum + replicas, 0) ?? 1, image: spec?.image },
    paused: spec?.shutdown === true,
    leaving: metadata.deletionTimestamp !== undefined,
    status: statusOf(cluster),
  };
}

function statusOf({ metadata, spec, status }: PostgresCluster): DatabaseStatus {
  const condition = findCondition(status?.conditions, "Ready");
  const sets = status?.instances ?? [];
  const serving =
    sets.length > 0 && sets.every(({ replicas, readyReplicas }) => replicas && readyReplicas === replicas);
  const failing = condition?.status === "False" && !["Initializing", "Stopping", "Paused"].includes(condition.reason);
  let state = serving ? "ready" : "initializing";
  if (spec?.shutdown) state = sets.some(({ replicas }) => replicas) ? "stopping" : "paused";
  if (failing) state = "error";
  return {
    state: status && state,
    readyMembers: sets.reduce((sum, { readyReplicas = 0 }) => sum + readyReplicas, 0),
    current: status?.observedGeneration === metadata.generation,
    message: condition?.message,
    version: spec?.postgresVersion?.toString(),
  };
}
