import { isArchiving } from "../database/lookup.ts";
import { findCondition } from "../kube/conditions.ts";
import { OPERATION } from "../resources/annotations.ts";
import { type PostgresCluster, postgresClusterKind } from "../resources/crunchy/postgres-cluster.ts";
import { type PxcCluster, pxcClusterKind } from "../resources/percona/pxc-cluster.ts";
import type { BackupPolicy } from "../resources/policy/backup-policy.ts";
import { type Protection, readProtection } from "../resources/policy/protection.ts";
import { API_ROOT, type DatabaseView, HEALTHS } from "./views.ts";

export type DatabaseObject = PxcCluster | PostgresCluster;

export const DATABASE_KINDS = [pxcClusterKind, postgresClusterKind] as const;

type Facts = Pick<DatabaseView, "engine" | "version" | "state" | "archiving" | "storages"> & { fault?: string };

export function databaseView(database: DatabaseObject, policy?: BackupPolicy): DatabaseView {
  const { kind, metadata } = database;
  const { namespace, name } = metadata;
  const { fault, ...facts } =
    kind === pxcClusterKind.kind ? mysqlFacts(database as PxcCluster) : postgresFacts(database as PostgresCluster);
  const protection = readProtection(database, policy);
  return {
    kind,
    namespace,
    name,
    href: `${API_ROOT}/databases/${namespace}/${name}?kind=${kind}`,
    ...facts,
    ...judge({ ...facts, fault }, protection),
    policy: policy?.metadata.name,
    protection,
    nextRun: nextRun(protection),
    operation: metadata.annotations?.[OPERATION],
  };
}

/** Refloat is to protect it, and cannot say whether it would restore. One that another operator runs has no verdict without a policy. */
export function isInDoubt({ engine, state, policy, protection, stale }: DatabaseView): boolean {
  if (engine !== "mysql") return false;
  return protection
    ? protection.status === "Unknown" || stale !== undefined
    : policy !== undefined || state === "unknown";
}

/** The order of the fleet: trouble first, then by namespace and name. */
export function troubleFirst<T extends Pick<DatabaseView, "health" | "namespace" | "name">>(a: T, b: T): number {
  const compare = (one: string, other: string): number => Number(one > other) - Number(one < other);
  const worse = HEALTHS.indexOf(a.health) - HEALTHS.indexOf(b.health);
  return worse || compare(a.namespace, b.namespace) || compare(a.name, b.name);
}

function mysqlFacts(cluster: PxcCluster): Facts {
  const { spec, status } = cluster;
  return {
    engine: "mysql",
    version: status?.pxc?.version,
    state: status?.state ?? "unknown",
    fault: status?.message?.join(" "),
    archiving: isArchiving(cluster),
    storages: Object.keys(spec?.backup?.storages ?? {}),
  };
}

function postgresFacts({ spec, status }: PostgresCluster): Facts {
  const condition = findCondition(status?.conditions, "Ready");
  const sets = status?.instances ?? [];
  const serving =
    sets.length > 0 && sets.every(({ replicas, readyReplicas }) => replicas && readyReplicas === replicas);
  const failing = condition?.status === "False" && !["Initializing", "Stopping", "Paused"].includes(condition.reason);
  let state = serving ? "ready" : "initializing";
  if (spec?.shutdown) state = sets.some(({ replicas }) => replicas) ? "stopping" : "paused";
  if (failing) state = "error";
  return {
    engine: "postgres",
    version: spec?.postgresVersion.toString(),
    state: status ? state : "unknown",
    fault: condition?.message,
    archiving: false,
    storages: [],
  };
}

function judge(facts: Facts, protection: Protection | undefined): Pick<DatabaseView, "health" | "problem"> {
  if (facts.state === "error") return { health: "critical", problem: facts.fault || "The database cannot run." };
  if (protection?.status === "False")
    return {
      health: "critical",
      problem: protection.problems?.map(({ message }) => message).join(" ") ?? protection.message,
    };
  const stuck = protection?.schedules.find(({ problem }) => problem);
  if (stuck) return { health: "warning", problem: `Schedule ${stuck.name}: ${stuck.problem}` };
  if (protection?.status === "True") return { health: "ok" };
  const unjudged =
    facts.engine === "postgres"
      ? "Refloat upgrades this database, and does not back it up."
      : "No worker has looked at its backups yet.";
  return { health: "unknown", problem: protection?.message ?? unjudged };
}

function nextRun(protection: Protection | undefined): DatabaseView["nextRun"] {
  const runs = (protection?.schedules ?? []).flatMap(({ name, action, nextRun: at }) =>
    at ? [{ name, action, at }] : [],
  );
  return runs.sort((a, b) => Date.parse(a.at) - Date.parse(b.at))[0];
}
