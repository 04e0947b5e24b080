import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { MOUNT_DIRS, type TlsUse } from "../../../agent/protocol/member-settings.ts";
import type { Mount } from "../../../platform/kubernetes/agent-pod.ts";
import { internalSecretName } from "../objects/names.ts";
import type { PodAddition } from "./pod-addition.ts";

/** On the Secret with the certificates in effect, and from there on the members' pods. */
export const TLS_MARK = "refloat.dev/tls";

export function tlsSecretName({ metadata, spec }: PxcCluster, use: TlsUse): string {
  if (use === "client") return spec?.sslSecretName || `${metadata.name}-ssl`;
  return spec?.sslInternalSecretName || `${metadata.name}-ssl-internal`;
}

export function authoritySecretName(cluster: string): string {
  return `${cluster}-ca-cert`;
}

export function tlsInEffectName(cluster: string): string {
  return `${cluster}-ssl-in-effect`;
}

export function replicationOrderName(cluster: string): string {
  return `${cluster}-replication`;
}

/** The passwords, certificates and replication channels that a member follows while it runs. */
export async function mountedFiles(kube: KubeClient, cluster: PxcCluster): Promise<PodAddition> {
  const { namespace, name } = cluster.metadata;
  const inEffect = await kube.get(secretKind, { namespace, name: tlsInEffectName(name) });
  const mark = inEffect?.metadata.annotations?.[TLS_MARK];
  const secret = (volume: string, mountPath: string, secretName: string, optional?: boolean): Mount => ({
    name: volume,
    mountPath,
    source: { secret: { secretName, optional } },
  });
  return {
    annotations: mark ? { [TLS_MARK]: mark } : {},
    mounts: [
      secret("refloat-passwords", MOUNT_DIRS.passwords, internalSecretName(name)),
      secret("refloat-tls", MOUNT_DIRS.tls, tlsInEffectName(name)),
      {
        name: "refloat-replication",
        mountPath: MOUNT_DIRS.replication,
        source: { configMap: { name: replicationOrderName(name), optional: true } },
      },
      // Where Percona's operator has them, and so where a channel's `ca` and users' sidecars look.
      secret("ssl", "/etc/mysql/ssl", tlsSecretName(cluster, "client"), true),
      secret("ssl-internal", "/etc/mysql/ssl-internal", tlsSecretName(cluster, "cluster"), true),
    ],
  };
}

/** The Secret without which a new pod would never start, if that is missing. */
export async function missingMount(kube: KubeClient, { metadata }: PxcCluster): Promise<string | undefined> {
  const name = tlsInEffectName(metadata.name);
  return (await kube.get(secretKind, { namespace: metadata.namespace, name })) ? undefined : `Secret ${name}`;
}
