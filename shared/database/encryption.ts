import { type Encryption, HOW_TO_MAKE_A_KEY, notAKey, parseKey } from "../crypto/keyring.ts";
import { Refusal } from "../errors.ts";
import type { KubeClient, KubeObject } from "../kube/kube-client.ts";
import { ENCRYPTION_SECRET } from "../resources/annotations.ts";
import { secretKind } from "../resources/core.ts";
import type { SecretRef } from "../secret-ref.ts";
import type { Storage } from "../storage/object-store.ts";
import { type DatabaseRef, findPolicy, PROTECTABLE_KINDS, refOf } from "./policy.ts";

/** The storage with the keys of the database's policy. Parts and segments are then sealed and opened by themselves. */
export async function withKeys<Place extends Storage>(
  kube: KubeClient,
  database: DatabaseRef,
  storage: Place,
): Promise<Place> {
  const encryption = await findEncryption(kube, database);
  return encryption ? { ...storage, encryption } : storage;
}

/** Refuses a policy whose current key cannot be had: nothing may be stored in the clear instead. */
export async function findEncryption(kube: KubeClient, database: DatabaseRef): Promise<Encryption | undefined> {
  const policy = await findPolicy(kube, database);
  const spec = policy?.spec?.encryption;
  if (!policy || !spec) return undefined;
  const { secretName } = spec;
  const field = `spec.encryption of BackupPolicy ${policy.metadata.name}`;
  const entries = await readEntries(kube, database.namespace, secretName);
  const names = [...entries.keys()];
  if (names.length === 0) {
    throw new Refusal(
      "EncryptionKeyMissing",
      `Secret "${secretName}", which ${field} names, is missing or empty. Give it an entry with ${HOW_TO_MAKE_A_KEY}.`,
    );
  }
  const secretKey = spec.key ?? (names.length === 1 ? names[0] : undefined);
  if (!secretKey || !entries.has(secretKey)) {
    throw new Refusal(
      "EncryptionKeyMissing",
      `${field} does not name an entry of Secret "${secretName}" to encrypt new data with. Set its key to one of: ${names.join(", ")}.`,
    );
  }
  const current = { secretName, secretKey };
  if (!entries.get(secretKey)) throw notAKey(current);
  return { current, others: keyRefs(secretName, entries).filter((ref) => ref.secretKey !== secretKey) };
}

/**
 * For reading only: every key that these objects lead to, by a database's policy or by the annotation on a backup
 * or a restore. It refuses nothing, since the data may not be encrypted, and a reader names the key that it lacks.
 */
export async function readingKeys(
  kube: KubeClient,
  objects: readonly (KubeObject | undefined)[],
): Promise<{ encryption?: Encryption }> {
  const others = new Map<string, SecretRef[]>();
  for (const object of objects.filter((candidate) => candidate !== undefined)) {
    const { namespace, annotations } = object.metadata;
    const isDatabase = PROTECTABLE_KINDS.some(({ kind }) => kind === object.kind);
    const policy = isDatabase ? await findPolicy(kube, refOf(object)) : undefined;
    for (const name of [annotations?.[ENCRYPTION_SECRET], policy?.spec?.encryption?.secretName]) {
      if (name && !others.has(name)) others.set(name, keyRefs(name, await readEntries(kube, namespace, name)));
    }
  }
  return others.size > 0 ? { encryption: { others: [...others.values()].flat() } } : {};
}

/** Each entry's name, and whether it holds a key. */
async function readEntries(kube: KubeClient, namespace: string, name: string): Promise<Map<string, boolean>> {
  const entries = Object.entries((await kube.get(secretKind, { namespace, name }))?.data ?? {}).sort();
  return new Map(entries.map(([entry, value]) => [entry, !!parseKey(Buffer.from(value, "base64").toString())]));
}

/** Optional, so that a retired key may be removed while a task that lists it is pending. */
function keyRefs(secretName: string, entries: Map<string, boolean>): SecretRef[] {
  return [...entries].flatMap(([secretKey, isKey]) => (isKey ? [{ secretName, secretKey, optional: true }] : []));
}
