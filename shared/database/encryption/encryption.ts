import { type Encryption, HOW_TO_MAKE_A_KEY, notAKey, parseKey } from "../../crypto/keyring.ts";
import { Refusal } from "../../errors.ts";
import { isConflict, type KubeClient, type KubeObject } from "../../kube/kube-client.ts";
import type { SecretRef } from "../../kube/secret-ref.ts";
import { ENCRYPTION_SECRET } from "../../resources/annotations.ts";
import { secretKind } from "../../resources/core.ts";
import type { BackupPolicy } from "../../resources/policy/backup-policy.ts";
import type { Storage } from "../../storage/object-store.ts";
import { type DatabaseRef, kindOfDatabase, refOf } from "../kinds.ts";
import { listPolicies } from "../policy.ts";
import { findEncryptedData } from "./encrypted-data.ts";
import {
  deleteEncryptionRecord,
  type EncryptionRecord,
  MOST_RECORDED,
  readEncryptionRecord,
  writeEncryptionRecord,
} from "./encryption-record.ts";

const HOW_TO_TURN_OFF = "To store new data in the clear, set spec.encryption.enabled to false in a BackupPolicy.";

/** The storage with the database's keys, for a worker. Its parts and segments are then encrypted and decrypted. */
export async function withKeys<Place extends Storage>(
  kube: KubeClient,
  database: DatabaseRef,
  storage: Place,
): Promise<Place> {
  const encryption = await settleEncryption(kube, database);
  return encryption ? { ...storage, encryption } : storage;
}

/** Finds the keys and updates the database's encryption record first, so that no data is stored that it omits. */
export async function settleEncryption(kube: KubeClient, database: DatabaseRef): Promise<Encryption | undefined> {
  const [policies, record] = await Promise.all([listPolicies(kube, database), readEncryptionRecord(kube, database)]);
  const encryption = await chooseKeys(kube, database, policies, record);
  if (!encryption) {
    if (record) await deleteEncryptionRecord(kube, database);
    return undefined;
  }
  const { secretName, secretKey: key } = encryption.current;
  if (record?.secretName !== secretName || record.key !== key) {
    await writeEncryptionRecord(kube, database, { timelines: {}, snapshots: [], ...record, secretName, key }).catch(
      (error) => {
        // Several workflows notice a new policy at once, and write the same record.
        if (!isConflict(error)) throw error;
      },
    );
  }
  return { ...encryption, required: { folders: [], timelines: record?.timelines ?? {} } };
}

/** Finds the keys without writing the record. Refuses if the current key is missing, rather than store in the clear. */
export async function findEncryption(kube: KubeClient, database: DatabaseRef): Promise<Encryption | undefined> {
  return chooseKeys(kube, database, await listPolicies(kube, database), await readEncryptionRecord(kube, database));
}

/** Call before an upgrade stores an encrypted snapshot: the Upgrade may be gone by the time the snapshot is read. */
export async function recordSnapshot(kube: KubeClient, database: DatabaseRef, folder: string): Promise<void> {
  const record = await readEncryptionRecord(kube, database);
  if (!record || record.snapshots.includes(folder)) return;
  const snapshots = [...record.snapshots, folder].slice(-MOST_RECORDED);
  await writeEncryptionRecord(kube, database, { ...record, snapshots });
}

/** Any policy that asks for encryption wins, whatever its age. If no policy mentions it, the record decides. */
export async function chooseKeys(
  kube: KubeClient,
  database: DatabaseRef,
  policies: readonly BackupPolicy[],
  record: EncryptionRecord | undefined,
): Promise<(Encryption & { current: SecretRef }) | undefined> {
  for (const policy of policies) refuseMisspelling(policy);
  const stating = policies.filter(({ spec }) => spec?.encryption);
  const asking = stating.find(({ spec }) => spec?.encryption?.enabled !== false);
  if (asking) {
    const field = `spec.encryption of BackupPolicy ${asking.metadata.name}`;
    const { secretName, key } = asking.spec?.encryption ?? {};
    if (!secretName) throw keyMissing(`${field} has no secretName. Name the Secret with the keys. ${HOW_TO_TURN_OFF}`);
    const entries = await readEntries(kube, database.namespace, secretName);
    const names = [...entries.keys()];
    if (names.length > 1 && !key && ![...entries.values()].includes(true))
      throw keyMissing(
        `Secret "${secretName}", which ${field} names, holds no key. Name one with ${HOW_TO_MAKE_A_KEY}.`,
      );
    if (names.length === 0) {
      throw keyMissing(
        `Secret "${secretName}", which ${field} names, is missing or empty. Give it an entry with ${HOW_TO_MAKE_A_KEY}.`,
      );
    }
    const secretKey = key ?? (names.length === 1 ? names[0] : undefined);
    if (secretKey && entries.has(secretKey)) return keysIn(entries, { secretName, secretKey });
    throw keyMissing(
      `${field} does not name an entry of Secret "${secretName}" to encrypt new data with. Set its key to one of: ${names.join(", ")}.`,
    );
  }
  if (!record || stating.length > 0) return undefined;
  const { secretName, key: secretKey } = record;
  const entries = await readEntries(kube, database.namespace, secretName);
  if (entries.has(secretKey)) return keysIn(entries, { secretName, secretKey });
  throw keyMissing(
    `${database.name} has been encrypted since ${record.since}, and its key, entry "${secretKey}" of Secret "${secretName}", is missing. Put it back, or name another in a BackupPolicy's spec.encryption. ${HOW_TO_TURN_OFF}`,
  );
}

/** An unknown field only raises a warning, but this one would leave new data in the clear. */
function refuseMisspelling({ metadata, spec }: BackupPolicy): void {
  const field = Object.keys(spec ?? {}).find((name) => name !== "encryption" && /^enc|cr[iy]p|cyp/i.test(name));
  if (field)
    throw keyMissing(`BackupPolicy ${metadata.name} has spec.${field}, which is no field. Write spec.encryption.`);
}

function keysIn(entries: Map<string, boolean>, current: SecretRef): Encryption & { current: SecretRef } {
  if (!entries.get(current.secretKey)) throw notAKey(current);
  const others = keyRefs(current.secretName, entries).filter(({ secretKey }) => secretKey !== current.secretKey);
  return { current, others };
}

function keyMissing(message: string): Refusal {
  return new Refusal("EncryptionKeyMissing", message);
}

/**
 * For reading only: every key that these objects lead to, by a database's policies or record or by the annotation on
 * a backup or a restore, and which of their data must be encrypted. It refuses no missing key, since a reader names
 * the one that it lacks.
 */
export async function readingKeys(
  kube: KubeClient,
  given: readonly (KubeObject | undefined)[],
): Promise<{ encryption?: Encryption }> {
  const objects = given.filter((object) => object !== undefined);
  const { records, required } = await findEncryptedData(kube, objects);
  const names = new Set<string | undefined>();
  for (const object of objects) {
    names.add(object.metadata.annotations?.[ENCRYPTION_SECRET]);
    if (!kindOfDatabase(object)) continue;
    for (const { spec } of await listPolicies(kube, refOf(object))) names.add(spec?.encryption?.secretName);
  }
  for (const { secretName } of records) names.add(secretName);
  const secretNames = [...names].filter((name) => name !== undefined && name !== "") as string[];
  const namespace = objects[0]?.metadata.namespace ?? "";
  const others: SecretRef[] = [];
  for (const name of secretNames) others.push(...keyRefs(name, await readEntries(kube, namespace, name)));
  return secretNames.length > 0 ? { encryption: { others, required } } : {};
}

/** Each entry's name, and whether it holds a key. */
async function readEntries(kube: KubeClient, namespace: string, name: string): Promise<Map<string, boolean>> {
  const entries = Object.entries((await kube.get(secretKind, { namespace, name }))?.data ?? {}).sort();
  return new Map(entries.map(([entry, value]) => [entry, !!parseKey(Buffer.from(value, "base64").toString())]));
}

/** The references are optional, so that a retired key may be removed while a task that lists it is pending. */
function keyRefs(secretName: string, entries: Map<string, boolean>): SecretRef[] {
  return [...entries].flatMap(([secretKey, isKey]) => (isKey ? [{ secretName, secretKey, optional: true }] : []));
}
