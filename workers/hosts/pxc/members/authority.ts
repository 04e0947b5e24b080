import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import type { SecretRef } from "../../../../shared/kube/secret-ref.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { StatefulSet } from "../../../../shared/resources/workloads.ts";
import { tlsKey } from "../../../agent/protocol/member-settings.ts";
import { isOurs } from "../../../platform/kubernetes/write-object.ts";
import { SECRET_KEYS } from "../tls/bundle.ts";
import type { MemberPod } from "./member-pods.ts";
import { TLS_MARK, tlsInEffectName, tlsSecretName } from "./mounted-files.ts";

/**
 * Where a task finds the authorities that vouch for the members' certificates, if the cluster has any.
 * The reference is optional, so that a missing Secret ends the task with its cause and does not keep it from starting.
 */
export async function membersAuthority(
  kube: KubeClient,
  cluster: PxcCluster,
  statefulSet: StatefulSet | undefined,
  pods: Pick<MemberPod, "pod">[],
): Promise<SecretRef | undefined> {
  if (!statefulSet) return undefined;
  if (!isOurs(statefulSet)) return perconaAuthority(kube, cluster);
  // While TLS is being turned on, the members that have not been replaced yet have no certificate.
  const hasTls = [statefulSet.spec.template, ...pods.map(({ pod }) => pod)].every(
    ({ metadata }) => metadata?.annotations?.[TLS_MARK],
  );
  if (!hasTls) return undefined;
  return { secretName: tlsInEffectName(cluster.metadata.name), secretKey: tlsKey("client", "ca"), optional: true };
}

/** Under Percona's operator a server shows every client the internal certificate, if there is one. */
async function perconaAuthority(kube: KubeClient, cluster: PxcCluster): Promise<SecretRef | undefined> {
  for (const use of ["cluster", "client"] as const) {
    const secretName = tlsSecretName(cluster, use);
    const { data } = (await kube.get(secretKind, { namespace: cluster.metadata.namespace, name: secretName })) ?? {};
    if (!data?.[SECRET_KEYS.cert] || !data[SECRET_KEYS.key]) continue;
    return data[SECRET_KEYS.ca] ? { secretName, secretKey: SECRET_KEYS.ca, optional: true } : undefined;
  }
  return undefined;
}
