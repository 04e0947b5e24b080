import type { Kind, KubeClient, KubeObject, ObjectName } from "../kube/kube-client.ts";
import { type PostgresCluster, postgresClusterKind } from "../resources/crunchy/postgres-cluster.ts";
import { type PxcCluster, pxcClusterKind } from "../resources/percona/pxc-cluster.ts";
import { statefulSetKind } from "../resources/workloads.ts";
import type { Database } from "./database.ts";
import { readPostgres } from "./readers/postgres.ts";
import { readPxc } from "./readers/pxc.ts";

/** The kinds that a BackupPolicy may name. */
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

export function readDatabase(object: KubeObject): Database {
  return object.kind === pxcClusterKind.kind ? readPxc(object as PxcCluster) : readPostgres(object as PostgresCluster);
}

/** Undefined for a kind that is no database's. */
export function kindOfDatabase({ kind }: Pick<DatabaseRef, "kind">): Kind | undefined {
  return PROTECTABLE_KINDS.find((candidate) => candidate.kind === kind);
}

/** Whether Refloat backs this kind up and restores it. Of the others it keeps only the snapshots of upgrades. */
export function isBackedUp({ kind }: Pick<DatabaseRef, "kind">): boolean {
  return kind === pxcClusterKind.kind;
}

/** What the `spec.pxcCluster` of a backup, a restore or a drill stands for. */
export function namedDatabase({ namespace, name }: ObjectName): DatabaseRef {
  return { kind: pxcClusterKind.kind, namespace, name };
}

/** Without a kind, `id` is taken as an operation's `spec.pxcCluster`. */
export async function getDatabase(kube: KubeClient, id: ObjectName | DatabaseRef): Promise<Database | undefined> {
  const kind = "kind" in id ? kindOfDatabase(id) : pxcClusterKind;
  const object = kind && (await kube.get(kind, id));
  return object && readDatabase(object);
}

export async function listBackedUp(kube: KubeClient, namespace: string): Promise<Database[]> {
  return (await kube.list(pxcClusterKind, { namespace })).map(readPxc);
}
