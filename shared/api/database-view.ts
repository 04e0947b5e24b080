import type { Database } from "../database/database.ts";
import { isBackedUp } from "../database/kinds.ts";
import type { Kind, KubeObject } from "../kube/kube-client.ts";
import { OPERATION, PROTECTED_LABEL } from "../resources/annotations.ts";
import { postgresClusterKind } from "../resources/crunchy/postgres-cluster.ts";
import { pxcClusterKind } from "../resources/percona/pxc-cluster.ts";
import type { BackupPolicy } from "../resources/policy/backup-policy.ts";
import { type Protection, readProtection } from "../resources/policy/protection.ts";
import { statefulSetKind } from "../resources/workloads.ts";
import { API_ROOT, type DatabaseView, HEALTHS } from "./views.ts";

export const DATABASE_KINDS: readonly Kind[] = [pxcClusterKind, postgresClusterKind, statefulSetKind];

/** What a list of this kind selects by. Most StatefulSets are no database of Refloat's. */
export function selectorFor(kind: Kind): string | undefined {
  return kind === statefulSetKind ? PROTECTED_LABEL : undefined;
}

export function isDatabase({ kind, metadata }: KubeObject): boolean {
  return kind !== statefulSetKind.kind || metadata.labels?.[PROTECTED_LABEL] !== undefined;
}

export function databaseView(database: Database, policy?: BackupPolicy): DatabaseView {
  const { kind, metadata, status } = database;
  const { namespace, name } = metadata;
  const protection = readProtection(database, policy);
  return {
    kind,
    namespace,
    name,
    href: `${API_ROOT}/databases/${namespace}/${name}?kind=${kind}`,
    engine: database.family,
    version: status.version,
    state: status.state ?? "unknown",
    backedUp: isBackedUp(database),
    archiving: database.archive.enabled,
    storages: Object.keys(database.storages),
    ...judge(database, protection),
    policy: policy?.metadata.name,
    protection,
    nextRun: nextRun(protection),
    operation: metadata.annotations?.[OPERATION],
  };
}

/** Whether Refloat is to protect a database, and cannot say if it would restore. Another operator's needs a policy. */
export function isInDoubt({ backedUp, state, policy, protection, stale }: DatabaseView): boolean {
  if (!backedUp) return false;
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

function judge(database: Database, protection: Protection | undefined): Pick<DatabaseView, "health" | "problem"> {
  const { status } = database;
  if (status.state === "error") return { health: "critical", problem: status.message || "The database cannot run." };
  if (protection?.status === "False")
    return {
      health: "critical",
      problem: protection.problems?.map(({ message }) => message).join(" ") ?? protection.message,
    };
  const stuck = protection?.schedules.find(({ problem }) => problem);
  if (stuck) return { health: "warning", problem: `Schedule ${stuck.name}: ${stuck.problem}` };
  if (protection?.status === "True") return { health: "ok" };
  const unjudged = !isBackedUp(database)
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
