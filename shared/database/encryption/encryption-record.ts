import { z } from "zod";
import { Refusal } from "../../errors.ts";
import type { KubeClient, ObjectName } from "../../kube/kube-client.ts";
import { secretKind } from "../../resources/core.ts";
import type { DatabaseRef } from "../kinds.ts";

/*
 * A database is encrypted for as long as it has this record. It is a Secret of its own, because policies get deleted,
 * another controller's database takes no annotation, and whoever can write to the bucket could rewrite a record there.
 */

const factsSchema = z.object({
  /** The key that a policy last asked for. */
  secretName: z.string(),
  key: z.string(),
  /** For each timeline, the `to` of its last segment that was stored in the clear. */
  timelines: z.record(z.string(), z.number()),
  /** The folders of its encrypted upgrade snapshots. */
  snapshots: z.array(z.string()),
});

export type EncryptionFacts = z.infer<typeof factsSchema>;

export interface EncryptionRecord extends EncryptionFacts {
  /** When encryption was turned on, by the API server's clock. */
  since: string;
  resourceVersion: string;
}

const ENTRY = "record.json";
/** The most timelines, and the most snapshots, in a record. The record travels in tasks' input. */
export const MOST_RECORDED = 64;

export function recordName({ kind, namespace, name }: DatabaseRef): ObjectName {
  return { namespace, name: `refloat-encryption-${kind.toLowerCase()}-${name}` };
}

export async function readEncryptionRecord(
  kube: KubeClient,
  database: DatabaseRef,
): Promise<EncryptionRecord | undefined> {
  const secret = await kube.get(secretKind, recordName(database));
  if (!secret) return undefined;
  const { name, creationTimestamp: since, resourceVersion } = secret.metadata;
  try {
    const facts = factsSchema.parse(JSON.parse(Buffer.from(secret.data?.[ENTRY] ?? "", "base64").toString()));
    return { ...facts, since, resourceVersion };
  } catch {
    throw new Refusal(
      "EncryptionRecordDamaged",
      `Secret "${name}" records that ${database.name} is encrypted, and cannot be read. Check that a BackupPolicy has its spec.encryption, and then delete that Secret.`,
    );
  }
}

/** Creates the record, or with a `resourceVersion` changes it. Throws a conflict if another writer came first. */
export async function writeEncryptionRecord(
  kube: KubeClient,
  database: DatabaseRef,
  record: EncryptionFacts & { resourceVersion?: string },
): Promise<void> {
  const { resourceVersion } = record;
  const data = { [ENTRY]: Buffer.from(JSON.stringify(factsSchema.parse(record))).toString("base64") };
  const id = recordName(database);
  if (resourceVersion) await kube.patch(secretKind, id, { metadata: { resourceVersion }, data });
  else await kube.create(secretKind, { metadata: id, type: "refloat.dev/encryption-record", data });
}

export function deleteEncryptionRecord(kube: KubeClient, database: DatabaseRef): Promise<void> {
  return kube.delete(secretKind, recordName(database));
}
