import { Refusal } from "../errors.ts";
import type { KubeClient } from "../kube/kube-client.ts";
import { secretKind } from "../resources/core.ts";
import type { Encryption, Storage } from "../storage/object-store.ts";
import { type DatabaseRef, findPolicy } from "./policy.ts";

/** The storage with the keys of the database's policy. Parts and segments are then sealed and opened by themselves. */
export async function withKeys<Place extends Storage>(
  kube: KubeClient,
  database: DatabaseRef,
  storage: Place,
): Promise<Place> {
  const encryption = await findEncryption(kube, database);
  return encryption ? { ...storage, encryption } : storage;
}

export async function findEncryption(kube: KubeClient, database: DatabaseRef): Promise<Encryption | undefined> {
  const policy = await findPolicy(kube, database);
  const spec = policy?.spec?.encryption;
  if (!policy || !spec) return undefined;
  const { secretName } = spec;
  const field = `spec.encryption of BackupPolicy ${policy.metadata.name}`;
  const secret = await kube.get(secretKind, { namespace: database.namespace, name: secretName });
  const entries = Object.keys(secret?.data ?? {}).sort();
  if (entries.length === 0) {
    throw new Refusal(
      "EncryptionKeyMissing",
      `Secret "${secretName}", which ${field} names, ${secret ? "is empty" : "does not exist"}. Give it an entry with the output of "openssl rand -base64 32".`,
    );
  }
  const current = spec.key ?? (entries.length === 1 ? entries[0] : undefined);
  if (!current || !entries.includes(current)) {
    throw new Refusal(
      "EncryptionKeyMissing",
      `${field} does not say which entry of Secret "${secretName}" encrypts new data. Set its key to one of: ${entries.join(", ")}.`,
    );
  }
  const others = entries.filter((entry) => entry !== current);
  return {
    current: { secretName, secretKey: current },
    others: others.map((secretKey) => ({ secretName, secretKey, optional: true })),
  };
}
