import { listBackedUp } from "../../../shared/database/kinds.ts";
import { listAllBackups } from "../../../shared/database/operations/backups.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { ENDPOINTS, HOLDS_BACKUP } from "../../../shared/resources/annotations.ts";
import { claimKind, secretKind } from "../../../shared/resources/core.ts";
import { backupPolicyKind } from "../../../shared/resources/policy/backup-policy.ts";
import type { AzureStorage, S3Storage, Storage } from "../../../shared/storage/object-store.ts";
import { type StorageBlock, storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";

/* A restore's spec may describe a storage. That must not give its author Secrets or claims that they cannot read. */

type Remote = S3Storage | AzureStorage;

/** How Refloat and Percona's operator both name a backup's claim. */
const CLAIM_PREFIX = "xb-";

export async function refuseBorrowedAccess(
  kube: KubeClient,
  namespace: string,
  storage: Storage,
  field: string,
): Promise<void> {
  if (storage.type === "filesystem") return refuseOtherClaim(kube, namespace, storage.claimName, field);
  const name = secretOf(storage);
  const owners = (await knownStorages(kube, namespace)).filter((known) => secretOf(known) === name);
  const isAsStrict = (known: Remote): boolean => storage.verifyTLS || !known.verifyTLS;
  if (owners.some((known) => hostOf(known) === hostOf(storage) && isAsStrict(known))) return;

  const secret = name ? await kube.get(secretKind, { namespace, name }) : undefined;
  // A missing Secret is reported by `checkSecrets`, which runs later.
  if (name && !secret) return;
  const listed = secret?.metadata.annotations?.[ENDPOINTS]?.split(",") ?? [];
  if (listed.some((url) => originOf(url) === hostOf(storage))) return;
  // After a database is lost, no storage names its Secret. An S3 signature is valid only at the host that gets it.
  const cannotBeReplayed = storage.type === "s3" && secret !== undefined && !secret.data?.AWS_SESSION_TOKEN;
  if (owners.length === 0 && (cannotBeReplayed || (!storage.endpointUrl && storage.verifyTLS))) return;

  const what = name ? `Secret "${name}"` : "the tasks' own identity";
  const where = `${hostOf(storage)}${storage.verifyTLS ? "" : " without verifyTLS"}`;
  const annotate = name ? `, or annotate the Secret with ${ENDPOINTS}=${hostOf(storage)}` : "";
  throw new Refusal(
    "EndpointNotAllowed",
    `${field} would send ${what} to ${where}, as no storage of this namespace does. Add that storage to the cluster's spec.backup.storages${annotate}.`,
  );
}

async function refuseOtherClaim(kube: KubeClient, namespace: string, name: string, field: string): Promise<void> {
  if (name.startsWith(CLAIM_PREFIX)) return;
  const claim = await kube.get(claimKind, { namespace, name });
  if (claim?.metadata.annotations?.[HOLDS_BACKUP] === "true") return;
  throw new Refusal(
    "ClaimNotAllowed",
    `${field}.destination names the claim ${name}, which is not known to be a backup's. If it is one, annotate it with ${HOLDS_BACKUP}=true.`,
  );
}

/** The storages that an administrator has described: in a database, in a policy, or as copied to a backup's status. */
async function knownStorages(kube: KubeClient, namespace: string): Promise<Remote[]> {
  const [databases, policies, backups] = await Promise.all([
    listBackedUp(kube, namespace),
    kube.list(backupPolicyKind, { namespace }),
    listAllBackups(kube, namespace),
  ]);
  const blocks: (StorageBlock | undefined)[] = [
    ...databases.flatMap(({ storages }) => Object.values(storages)),
    ...policies.map(({ spec }) => spec?.storage),
    ...policies.flatMap(({ spec }) => spec?.mirrors ?? []).map(({ storage }) => storage),
    ...backups.map(({ status }) => status),
  ];
  return blocks.flatMap((block) => {
    try {
      return [storageFromSpec(block ?? {}, "")];
    } catch (error) {
      if (error instanceof Refusal) return [];
      throw error;
    }
  });
}

function secretOf(storage: Remote): string | undefined {
  return (storage.type === "s3" ? storage.accessKeyId : storage.accountName)?.secretName;
}

/** The endpoint's origin, or the storage's type where it uses the provider's default endpoint. */
function hostOf({ type, endpointUrl }: Remote): string {
  return endpointUrl ? originOf(endpointUrl) : type;
}

function originOf(url: string): string {
  return URL.parse(url.trim())?.origin.replace(/^null$/, url.trim()) ?? url.trim();
}
