import { isNotFound, type Kind, type KubeClient, type KubeObject } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { Condition } from "../../../../shared/resources/workloads.ts";
import type { TlsUse } from "../../../agent/protocol/member-settings.ts";
import { writeObject } from "../../../platform/kubernetes/write-object.ts";
import { authoritySecretName, tlsSecretName } from "../members/mounted-files.ts";
import { componentLabels } from "../objects/names.ts";
import type { CertificateRequest } from "./request.ts";

export interface Certificate extends KubeObject {
  status?: { conditions?: Condition[] };
}

const apiVersion = "cert-manager.io/v1";
export const issuerKind: Kind = { apiVersion, kind: "Issuer", plural: "issuers" };
export const certificateKind: Kind<Certificate> = { apiVersion, kind: "Certificate", plural: "certificates" };

/** cert-manager puts this annotation on each Secret that it fills. */
export const CERTIFICATE_NAME = "cert-manager.io/certificate-name";

const SHORTEST_SECONDS = 3600;

export function certificateName(cluster: string, use: TlsUse): string {
  return use === "client" ? `${cluster}-ssl` : `${cluster}-ssl-internal`;
}

/** Writes the Certificate, and the cluster's own issuers unless the spec names one. Undefined without cert-manager's CRDs. */
export async function requestCertificate(
  kube: KubeClient,
  cluster: PxcCluster,
  use: TlsUse,
  request: CertificateRequest,
): Promise<Certificate | undefined> {
  const { namespace, name: clusterName } = cluster.metadata;
  const write = async <T extends KubeObject>(kind: Kind<T>, name: string, spec: object): Promise<T> => {
    const metadata = { namespace, name, labels: componentLabels(clusterName, "pxc") };
    return writeObject(kube, kind, { metadata, spec }, await kube.get(kind, { namespace, name }));
  };
  const duration = (ms: number): string => `${Math.max(SHORTEST_SECONDS, Math.round(ms / 1000))}s`;
  const named = cluster.spec?.tls?.issuerConf;
  const own = { name: `${clusterName}-pxc-issuer`, kind: issuerKind.kind };
  try {
    if (!named?.name) {
      const root = { name: `${clusterName}-pxc-ca-issuer`, kind: issuerKind.kind };
      const secretName = authoritySecretName(clusterName);
      await write(issuerKind, root.name, { selfSigned: {} });
      await write(certificateKind, secretName, {
        secretName,
        commonName: `${clusterName}-ca`,
        isCA: true,
        duration: duration(request.authorityValidityMs),
        // The renewed authority must vouch for the certificates that the old one signed.
        privateKey: { rotationPolicy: "Never" },
        issuerRef: root,
      });
      await write(issuerKind, own.name, { ca: { secretName } });
    }
    return await write(certificateKind, certificateName(clusterName, use), {
      secretName: tlsSecretName(cluster, use),
      commonName: request.commonName,
      dnsNames: request.dnsNames,
      ipAddresses: request.ipAddresses.length > 0 ? request.ipAddresses : undefined,
      duration: duration(request.validityMs),
      usages: ["digital signature", "key encipherment", "server auth", "client auth"],
      issuerRef: named?.name ? { name: named.name, kind: named.kind, group: named.group } : own,
    });
  } catch (error) {
    if (isNotFound(error)) return undefined;
    throw error;
  }
}

export function whyNotIssued({ metadata, status }: Certificate): string {
  const cause = status?.conditions?.find(({ type, status }) => type === "Ready" && status !== "True")?.message;
  return `cert-manager has not issued Certificate ${metadata.name} yet${cause ? `: ${cause}` : "."}`;
}
