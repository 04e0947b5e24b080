import { listAllBackups } from "../../../../shared/database/operations/backups.ts";
import { usersSecretName } from "../../../../shared/engines/mysql/system-users.ts";
import { deleteHolder } from "../../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../../shared/repository/deletion/proof.ts";
import { ENCRYPTION_SECRET } from "../../../../shared/resources/annotations.ts";
import { claimKind, secretKind } from "../../../../shared/resources/core.ts";
import { type PxcCluster, pxcClusterKind } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { TLS_USES } from "../../../agent/protocol/member-settings.ts";
import type { Run } from "../../../runtime/run.ts";
import { authoritySecretName, tlsSecretName } from "../members/mounted-files.ts";
import { DATA_VOLUME, internalSecretName, membersName, PROXYSQL_VOLUME } from "../objects/names.ts";
import { certificateKind, certificateName, issuerKind } from "../tls/cert-manager.ts";

/* What each finalizer deletes. Objects are matched by exact name, so a backup's are never among them. */

export async function deleteData(run: Run<PxcCluster>): Promise<void> {
  const { name } = run.object.metadata;
  await run.services.hosts.pxc.deleteData?.(run.object.metadata, DeletionProof.requested(run.object));
  await deleteClaims(run, `${DATA_VOLUME}-${membersName(name)}-`);
  await deleteSecrets(run, [usersSecretName(run.object), internalSecretName(name)]);
}

/** Kubernetes keeps each claim until its pod has gone. */
export function deleteProxyData(run: Run<PxcCluster>): Promise<void> {
  return deleteClaims(run, `${PROXYSQL_VOLUME}-${run.object.metadata.name}-proxysql-`);
}

/** Certificates go first, or cert-manager would make their Secrets again. */
export async function deleteCertificates(run: Run<PxcCluster>): Promise<void> {
  const { kube } = run.services;
  const { namespace, name } = run.object.metadata;
  const certificates = [certificateName(name, "client"), certificateName(name, "cluster"), authoritySecretName(name)];
  for (const certificate of certificates) await kube.delete(certificateKind, { namespace, name: certificate });
  for (const suffix of ["pxc-issuer", "pxc-ca-issuer"])
    await kube.delete(issuerKind, { namespace, name: `${name}-${suffix}` });
  await deleteSecrets(run, tlsSecretNames(run.object));
}

function tlsSecretNames(cluster: PxcCluster): string[] {
  return [...TLS_USES.map((use) => tlsSecretName(cluster, use)), authoritySecretName(cluster.metadata.name)];
}

async function deleteClaims({ object, services: { kube } }: Run<PxcCluster>, prefix: string): Promise<void> {
  for (const claim of await kube.list(claimKind, { namespace: object.metadata.namespace })) {
    const { metadata } = claim;
    const isOwn = metadata.name.startsWith(prefix) && /^\d+$/.test(metadata.name.slice(prefix.length));
    if (isOwn && !metadata.deletionTimestamp)
      await deleteHolder(kube, claimKind, claim, DeletionProof.requested(object));
  }
}

/** Deletes Secrets, except any that another cluster runs with or that is needed to read a backup. */
async function deleteSecrets(run: Run<PxcCluster>, names: string[]): Promise<void> {
  const { kube } = run.services;
  const { namespace, uid } = run.object.metadata;
  const users = new Map<string | undefined, string>();
  for (const other of await kube.list(pxcClusterKind, { namespace })) {
    if (other.metadata.uid === uid) continue;
    for (const name of [usersSecretName(other), ...tlsSecretNames(other)])
      users.set(name, `cluster ${other.metadata.name}`);
  }
  for (const { metadata, status } of await listAllBackups(kube, namespace)) {
    const { s3, azure } = status ?? {};
    const needed = [s3?.credentialsSecret, s3?.caBundle?.name, azure?.credentialsSecret];
    for (const name of [...needed, metadata.annotations?.[ENCRYPTION_SECRET]])
      users.set(name, `backup ${metadata.name}`);
  }
  for (const name of names) {
    const message = `Secret ${name} is kept, since ${users.get(name)} needs it.`;
    if (users.has(name)) await run.event({ type: "Warning", reason: "SecretKept", message });
    else await kube.delete(secretKind, { namespace, name });
  }
}
