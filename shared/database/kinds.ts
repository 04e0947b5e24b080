import type { Kind, KubeClient, KubeObject, ObjectName } from "../kube/kube-client.ts";
import { ENGINE } from "../resources/annotations.ts";
import { type PostgresCluster, postgresClusterKind } from "../resources/crunchy/postgres-cluster.ts";
import { type PxcCluster, pxcClusterKind } from "../resources/percona/pxc-cluster.ts";
import { type BackupPolicy, backupPolicyKind } from "../resources/policy/backup-policy.ts";
import { type StatefulSet, statefulSetKind } from "../resources/workloads.ts";
import type { Database } from "./database.ts";
import { findPolicy } from "./policy.ts";
import { isPostgresProtected } from "./readers/from-policy.ts";
import { readPostgres, readProtectedCluster } from "./readers/postgres.ts";
import { connectionOf, type ProtectedSet, readProtectedSet } from "./readers/protected-set.ts";
import { readPxc } from "./readers/pxc.ts";

/** The kinds that a BackupPolicy, a backup, a restore or a drill may name. */
export const PROTECTABLE_KINDS: readonly Kind[] = [pxcClusterKind, postgresClusterKind, statefulSetKind];

/** A database, which need not exist any more. */
export interface DatabaseRef {
  kind: string;
  namespace: string;
  name: string;
}

export function refOf({ kind, metadata: { namespace, name } }: KubeObject): DatabaseRef {
  return { kind, namespace, name };
}

/** Of a StatefulSet or a PostgresCluster, `policy` says most. Its replicas' StatefulSets come only with `getDatabase`. */
export function readDatabase(object: KubeObject, policy?: BackupPolicy, replicaSets?: StatefulSet[]): Database {
  if (object.kind === pxcClusterKind.kind) return readPxc(object as PxcCluster);
  if (object.kind === statefulSetKind.kind)
    return readProtectedSet(object as StatefulSet, policy, replicaSets) ?? readPostgres(object as PostgresCluster);
  const cluster = object as PostgresCluster;
  return isPostgresProtected(cluster, policy) ? readProtectedCluster(cluster, policy) : readPostgres(cluster);
}

/** A database after a write to its object. */
export function rereadDatabase(database: Database, object: KubeObject): Database {
  const { policy, replicaSets } = database as Partial<ProtectedSet>;
  return readDatabase(object, policy, replicaSets);
}

/** Undefined for a kind that is no database's. */
export function kindOfDatabase({ kind }: Pick<DatabaseRef, "kind">): Kind | undefined {
  return PROTECTABLE_KINDS.find((candidate) => candidate.kind === kind);
}

/** Whether Refloat backs a database up and restores it. Of the others it keeps only the snapshots of upgrades. */
export function isBackedUp({ family, replicated }: Pick<Database, "family" | "replicated">): boolean {
  return family === "mysql" || replicated !== undefined;
}

/** The same for a database that is gone, by its kind and its policy. */
export function wasBackedUp({ kind }: DatabaseRef, policy: BackupPolicy | undefined): boolean {
  return kind === pxcClusterKind.kind || policy?.spec?.storages !== undefined;
}

/** The database that an operation names, or that its notes do. Notes leave the kind out for a Percona cluster. */
export function namedDatabase({ namespace, name }: ObjectName, kind = pxcClusterKind.kind): DatabaseRef {
  return { kind, namespace, name };
}

export async function getDatabase(kube: KubeClient, ref: DatabaseRef): Promise<Database | undefined> {
  const kind = kindOfDatabase(ref);
  const object = kind && (await kube.get(kind, ref));
  return object && loadDatabase(kube, object);
}

/** Reads what else it takes to know the database that this object is. */
export async function loadDatabase(kube: KubeClient, object: KubeObject): Promise<Database> {
  if (object.kind === pxcClusterKind.kind) return readDatabase(object);
  const { namespace, name: own } = object.metadata;
  const policy = await findPolicy(kube, refOf(object));
  if (object.kind !== statefulSetKind.kind) return readDatabase(object, policy);
  const names = [...new Set(connectionOf(object, policy).replicaStatefulSets)].filter((name) => name !== own);
  const replicaSets = await Promise.all(names.map((name) => kube.get(statefulSetKind, { namespace, name })));
  return readDatabase(
    object,
    policy,
    replicaSets.filter((set) => set !== undefined),
  );
}

/** The databases that have their storages from these policies, as far as they exist. */
export async function protectedBy(kube: KubeClient, policies: readonly BackupPolicy[]): Promise<Database[]> {
  const refs = policies.flatMap(({ metadata: { namespace }, spec }) =>
    spec &&
    (spec.targetRef.kind === statefulSetKind.kind ||
      (spec.targetRef.kind === postgresClusterKind.kind && spec.storages))
      ? [{ ...spec.targetRef, namespace }]
      : [],
  );
  const distinct = new Map(refs.map((ref) => [`${ref.kind}/${ref.namespace}/${ref.name}`, ref]));
  const found = await Promise.all([...distinct.values()].map((ref) => getDatabase(kube, ref)));
  return found.filter((database) => database !== undefined).filter(isBackedUp);
}

export async function listBackedUp(kube: KubeClient, namespace: string): Promise<Database[]> {
  const [clusters, policies] = await Promise.all([
    kube.list(pxcClusterKind, { namespace }),
    kube.list(backupPolicyKind, { namespace }),
  ]);
  return [...clusters.map(readPxc), ...(await protectedBy(kube, policies))];
}

/** The annotation for an operation whose database's kind does not tell its engine. */
export function engineMark({ kind, family }: Database): Record<string, string> | undefined {
  return kind === statefulSetKind.kind && family !== "mysql" ? { [ENGINE]: family } : undefined;
}
