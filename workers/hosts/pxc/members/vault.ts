import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { secretKind } from "../../../../shared/resources/core.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { StatefulSet } from "../../../../shared/resources/workloads.ts";

/** Percona's entrypoint encrypts tables, redo logs and binlogs whenever the Secret has this key. */
const KEYRING_KEY = "keyring_vault.conf";
/** On a cluster: Percona's operator holds it back until something has written the Secret. */
const AWAITS_TOKEN = "percona.com/issue-vault-token";
/** On Percona's pods, if they were made while the Secret existed. */
const HAD_SECRET = "percona.com/vault-config-hash";

/** What asks for encryption at rest, as the start of a sentence. `theirs` is a StatefulSet of Percona's operator. */
export async function vaultDemand(
  kube: KubeClient,
  { metadata, spec }: PxcCluster,
  theirs?: StatefulSet,
): Promise<string | undefined> {
  const { namespace, name: cluster, annotations } = metadata;
  const template = theirs?.spec.template;
  const named = spec?.vaultSecretName || `${cluster}-vault`;
  const mounted = template?.spec.volumes?.find(({ name }) => name === "vault-keyring-secret")?.secret?.secretName;
  for (const name of new Set([named, mounted ?? named])) {
    const secret = await kube.get(secretKind, { namespace, name });
    if (secret?.data?.[KEYRING_KEY] !== undefined) return `Secret ${name} turns on encryption at rest with Vault`;
    // Deleting the Secret decrypts nothing.
    if (!secret && name === (mounted ?? named) && template?.metadata?.annotations?.[HAD_SECRET])
      return `Secret ${name} had turned on encryption at rest with Vault when the members started`;
  }
  if (annotations?.[AWAITS_TOKEN] === undefined) return undefined;
  return `The annotation ${AWAITS_TOKEN} asks for encryption at rest with Vault`;
}
