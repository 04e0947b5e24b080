import { messageOf, Refusal } from "../../../shared/errors.ts";
import { type NewObject, unlessForbidden } from "../../../shared/kube/kube-client.ts";
import type { ReadSecret } from "../../../shared/kube/secret-ref.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import type { StorageSpec } from "../../../shared/resources/policy/storage-spec.ts";
import { type StorageBlock, storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import { AUTHORITY_KEY, copyStorage, type NewSecret } from "../bucket/copy-storage.ts";
import { CREDENTIALS, secretHolding } from "../bucket/import-backups.ts";
import { bucketAt, inBucketTerms, readLocalSecret } from "../bucket/open-bucket.ts";
import { tryStorage } from "../doctor/storage.ts";
import type { Session } from "../session.ts";
import { remark } from "../terminal/output.ts";

export interface FoundStorage {
  block: StorageSpec;
  /** What has to be created for it. */
  secrets: NewObject[];
}

/** The storage at a URL as a policy names it, tried from this machine. Its credentials are `secret`'s, or the environment's. */
export async function storageAt(
  session: Session,
  url: string,
  database: string,
  secret: string | undefined,
): Promise<FoundStorage> {
  const { namespace } = session;
  const { block, storage } = await bucketAt(url);
  const readLocal = readLocalSecret();
  const id = { namespace, name: `${database}-refloat-storage` };
  const copied =
    secret && !storage.caBundle
      ? { block, secret: undefined }
      : await copyStorage(secret ? signingWith(block, undefined) : block, readLocal, id).catch((error) => {
          if (error instanceof Refusal && error.reason !== "InvalidStorage")
            error.message += " Or name a Secret that holds them with --secret.";
          throw error;
        });
  const authority = copied.secret?.stringData[AUTHORITY_KEY];
  if (copied.secret?.stringData.AWS_SESSION_TOKEN)
    throw new Refusal(
      "NoCredentials",
      "The environment's credentials expire, and backups would then stop. Name a Secret with lasting ones with --secret.",
    );
  const credentialsSecret =
    secret ??
    (copied.secret && !authority
      ? await secretHolding(session, CREDENTIALS[storage.type]).catch(unlessForbidden)
      : undefined);
  const chosen = credentialsSecret ? signingWith(copied.block, credentialsSecret) : copied.block;
  const secrets = copied.secret && (authority || !credentialsSecret) ? [copied.secret] : [];
  const read = readerWith(session, secrets[0]);
  await (secret ? tryHere(storageFromSpec(chosen, "--storage"), read) : tryHere(storage, readLocal));
  if (!chosen[storage.type]?.credentialsSecret)
    remark("With no Secret, tasks sign in to the bucket as the StatefulSet's service account.");
  return {
    block: JSON.parse(JSON.stringify(chosen)),
    secrets,
  };
}

/** A policy's storage with another Secret, tried from this machine. */
export async function withSecret(
  { kube, namespace }: Session,
  block: StorageSpec,
  credentialsSecret: string,
): Promise<StorageSpec> {
  const changed = signingWith(block, credentialsSecret);
  await tryHere(storageFromSpec(changed, "--storage"), secretReader(kube, namespace));
  return changed;
}

/** Reads the namespace's Secrets, and one that is yet to be created. */
export function readerWith({ kube, namespace }: Session, pending: NewSecret | undefined): ReadSecret {
  const stored = secretReader(kube, namespace);
  return async (ref) => (ref.secretName === pending?.metadata.name ? pending.stringData[ref.secretKey] : stored(ref));
}

function signingWith<T extends StorageBlock>(block: T, credentialsSecret: string | undefined): T {
  const { type } = storageFromSpec(block, "--storage");
  return { ...block, [type]: { ...block[type], credentialsSecret } };
}

async function tryHere(...args: Parameters<typeof tryStorage>): Promise<void> {
  await tryStorage(...args).catch((error) => {
    if (error instanceof Refusal) throw inBucketTerms(error);
    remark(
      `The storage could not be tried from this machine, so the first backup will show whether it works: ${messageOf(error)}`,
    );
  });
}
