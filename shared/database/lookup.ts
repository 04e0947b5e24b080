import { Refusal } from "../errors.ts";
import type { KubeClient } from "../kube/kube-client.ts";
import { secretRefsIn } from "../kube/secret-ref.ts";
import { secretReader } from "../kube/secrets.ts";
import type { DatabaseIdentity } from "../repository/manifest-schema.ts";
import { type PxcCluster, pxcClusterKind, type StorageSpec } from "../resources/percona/pxc-cluster.ts";
import type { Storage } from "../storage/object-store.ts";
import { storageFromSpec } from "../storage/storage-from-spec.ts";

/** The cluster that an operation's `spec.pxcCluster` names. */
export async function findCluster(kube: KubeClient, namespace: string, name: string | undefined): Promise<PxcCluster> {
  if (!name)
    throw new Refusal("ClusterNotNamed", "spec.pxcCluster is empty. Set it to the name of a PerconaXtraDBCluster.");
  const cluster = await kube.get(pxcClusterKind, { namespace, name });
  if (cluster) return cluster;
  const known = (await kube.list(pxcClusterKind, { namespace })).map(({ metadata }) => metadata.name);
  throw new Refusal(
    "ClusterNotFound",
    `PerconaXtraDBCluster "${name}" was not found in namespace ${namespace}. ${chooseFrom(known, "spec.pxcCluster")}`,
  );
}

/** One of a cluster's storages. `field` is where its name was given. */
export function findStorage(cluster: PxcCluster, name: string | undefined, field: string): StorageSpec {
  const storages = cluster.spec?.backup?.storages ?? {};
  const spec = name && Object.hasOwn(storages, name) ? storages[name] : undefined;
  if (spec) return spec;
  const problem = name
    ? `Storage "${name}" was not found in spec.backup.storages of cluster ${cluster.metadata.name}.`
    : `${field} is empty.`;
  throw new Refusal("StorageNotFound", `${problem} ${chooseFrom(Object.keys(storages), field)}`);
}

export function remoteStorage(
  cluster: PxcCluster,
  name: string | undefined,
  field: string,
): ReturnType<typeof storageFromSpec> {
  return storageFromSpec(findStorage(cluster, name, field), `spec.backup.storages.${name}`);
}

/** Where the cluster's binlogs are, or were before `pitr.enabled` was turned off. */
export function archiveStorage(cluster: PxcCluster): Storage {
  return remoteStorage(cluster, cluster.spec?.backup?.pitr?.storageName, "spec.backup.pitr.storageName");
}

export function isArchiving(cluster: PxcCluster): boolean {
  return cluster.spec?.backup?.pitr?.enabled === true;
}

export function identityOf({ metadata: { namespace, name, uid } }: PxcCluster): DatabaseIdentity {
  return { namespace, name, uid };
}

/** Throws the Refusal for the first Secret or key that a task would find missing. */
export async function checkSecrets(kube: KubeClient, namespace: string, input: unknown): Promise<void> {
  const read = secretReader(kube, namespace);
  for (const ref of secretRefsIn(input)) await read(ref);
}

function chooseFrom(names: string[], field: string): string {
  return names.length > 0
    ? `Create it, or set ${field} to one of: ${names.slice(0, 10).join(", ")}.`
    : "Create it first.";
}
