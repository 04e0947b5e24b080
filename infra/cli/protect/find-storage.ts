import { messageOf, Refusal } from "../../../shared/errors.ts";
import { type NewObject, unlessForbidden } from "../../../shared/kube/kube-client.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import type { StorageSpec } from "../../../shared/resources/policy/storage-spec.ts";
import { storageFromSpec } from "../../../shared/storage/storage-from-spec.ts";
import { copyStorage } from "../bucket/copy-storage.ts";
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
  const { kube, namespace } = session;
  const { block, storage } = await bucketAt(url);
  const readLocal = readLocalSecret();
  const copied = await copyStorage(block, readLocal, { namespace, name: `${database}-refloat-storage` }).catch(
    (error) => {
      if (secret) return undefined;
      if (error instanceof Refusal) error.message += " Or name a Secret that holds them with --secret.";
      throw error;
    },
  );
  if (!secret && copied?.secret?.stringData.AWS_SESSION_TOKEN)
    throw new Refusal(
      "NoCredentials",
      "The environment's credentials expire, and backups would then stop. Name a Secret with lasting ones with --secret.",
    );
  const credentialsSecret =
    secret ??
    (copied?.secret && !storage.caBundle
      ? await secretHolding(session, CREDENTIALS[storage.type]).catch(unlessForbidden)
      : undefined);
  const chosen = credentialsSecret
    ? { ...block, [storage.type]: { ...block[storage.type], credentialsSecret, caBundle: undefined } }
    : (copied?.block ?? block);
  try {
    await (secret
      ? tryStorage(storageFromSpec(chosen, "--storage"), secretReader(kube, namespace))
      : tryStorage(storage, readLocal));
  } catch (error) {
    if (error instanceof Refusal) throw inBucketTerms(error);
    remark(
      `The storage could not be tried from this machine, so the first backup will show whether it works: ${messageOf(error)}`,
    );
  }
  if (!credentialsSecret && !copied?.secret)
    remark("With no Secret, tasks sign in to the bucket as the StatefulSet's service account.");
  return {
    block: JSON.parse(JSON.stringify(chosen)),
    secrets: !credentialsSecret && copied?.secret ? [copied.secret] : [],
  };
}
