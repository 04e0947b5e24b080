import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { TLS_USES } from "../../../agent/protocol/member-settings.ts";
import { tlsSecretName } from "../members/mounted-files.ts";
import { checkedBundle } from "./bundle.ts";
import { certificateRequest } from "./request.ts";
import { isSelfSigned } from "./self-signed.ts";

/** As in Percona's operator, `allowUnsafeConfigurations` alone has nothing issued, but a Secret that exists is used. */
export async function wantsTls(kube: KubeClient, cluster: PxcCluster): Promise<boolean> {
  const { tls: { enabled, issuerConf } = {}, allowUnsafeConfigurations, unsafeFlags } = cluster.spec ?? {};
  if (enabled === false) return !(unsafeFlags?.tls || allowUnsafeConfigurations);
  if (!allowUnsafeConfigurations || enabled || issuerConf?.name) return true;
  const id = { namespace: cluster.metadata.namespace, name: tlsSecretName(cluster, "client") };
  return (await kube.get(secretKind, id)) !== undefined;
}

/** Refuses a `spec.tls` or a supplied certificate with which no member could start. It writes nothing. */
export async function checkSuppliedTls(kube: KubeClient, cluster: PxcCluster, now: number): Promise<void> {
  if (!(await wantsTls(kube, cluster))) return;
  certificateRequest(cluster);
  const { namespace, name } = cluster.metadata;
  for (const use of TLS_USES) {
    const secret = await kube.get(secretKind, { namespace, name: tlsSecretName(cluster, use) });
    if (secret && !isSelfSigned(secret, name)) checkedBundle(secret, use, now);
  }
}
