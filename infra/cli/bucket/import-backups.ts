import { createHash } from "node:crypto";
import { operationName } from "../../../shared/api/new-operations.ts";
import { versionsAnnotation } from "../../../shared/database/lock.ts";
import { remoteStorage } from "../../../shared/database/lookup.ts";
import { isStoredAt, pointOf } from "../../../shared/database/operations/backups.ts";
import { Refusal } from "../../../shared/errors.ts";
import { withCondition } from "../../../shared/kube/conditions.ts";
import { isConflict, type NewObject } from "../../../shared/kube/kube-client.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { BACKUP_POINT, ENCRYPTION_SECRET, IMPORTED } from "../../../shared/resources/annotations.ts";
import { secretKind } from "../../../shared/resources/core.ts";
import {
  BACKUP_KINDS,
  type Backup,
  type BackupStatus,
  backupKind,
} from "../../../shared/resources/operations/backup.ts";
import { kindOf } from "../../../shared/resources/operations/operation-kinds.ts";
import { storageUrl } from "../../../shared/storage/storage-from-spec.ts";
import { badUsage, EXIT, type ExitCode } from "../program/exit-codes.ts";
import { type KubeOptions, listAll, listDatabases, openSession, type Session } from "../session.ts";
import { print, remark, show } from "../terminal/output.ts";
import { columns, showTime } from "../terminal/text.ts";
import {
  type BucketContents,
  type BucketOptions,
  chosenBackups,
  nameOf,
  nothingStored,
  type StoredBackup,
  withContents,
} from "./bucket-contents.ts";
import { type Bucket, readLocalSecret } from "./open-bucket.ts";

export interface ImportOptions extends KubeOptions, BucketOptions {
  secret?: string;
  keySecret?: string;
  dryRun?: boolean;
}

/** The status fields by which a restore signs in to the storage. */
type Access = Pick<BackupStatus, "storageName" | "s3" | "azure" | "verifyTLS">;

export const CREDENTIALS = {
  s3: ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
  azure: ["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY"],
} as const;

/** Makes a Backup for each stored one that has none. It gets no finalizer, so deleting it leaves the data. */
export function importBackups(url: string, options: ImportOptions): Promise<ExitCode> {
  const session = openSession(options);
  return withContents(url, options, async (contents) => {
    const backups = chosenBackups(contents, ofOneNamespace(contents, session.namespace));
    const access = await findAccess(session, contents.bucket, options.secret);
    if (options.keySecret) await requireSecret(session, options.keySecret);
    const existing = await listAll(session, BACKUP_KINDS);
    const items = [];
    for (const backup of backups.toReversed()) {
      const destination = contents.store.url(backup.folder);
      const found = existing.find((object) => isStoredAt(object, destination));
      const wanted = importedObject(backup, session.namespace, access, {
        ...(options.keySecret && { [ENCRYPTION_SECRET]: options.keySecret }),
        ...versionsAnnotation(contents.bucket.storage.versions),
      });
      if (!found && !options.dryRun) await createWithStatus(session, wanted);
      // Percona's operator does not record on its objects where in history they stand.
      const unplaced =
        found?.status?.state === "Succeeded" && !pointOf(found) && !backup.facts.safety ? found : undefined;
      const annotations = { [BACKUP_POINT]: wanted.metadata.annotations?.[BACKUP_POINT] };
      if (unplaced && !options.dryRun)
        await session.kube.patch(kindOf(unplaced), unplaced.metadata, { metadata: { annotations } });
      const change = `${options.dryRun ? "would be " : ""}${found ? "annotated" : "created"}`;
      const result = found && !unplaced ? "exists" : change;
      const { database, consistentAt: at } = backup.facts;
      items.push({ name: (found ?? wanted).metadata.name, database: database.name, at, destination, result });
    }
    const rows = items.map(({ database, name, at, result }) => [database, name, showTime(at), result]);
    await show({ items }, options, () => print(...columns([["DATABASE", "BACKUP", "TIME", "RESULT"], ...rows])));
    remark(...contents.unreadable.map(({ message }) => `Not imported: ${message}`));
    if (!options.keySecret && backups.some(({ keyId }) => keyId))
      remark("Some are encrypted. Without --key-secret, a restore needs their key in the database's BackupPolicy.");
    return EXIT.ok;
  });
}

/** Databases of one name in two namespaces must not become one. */
function ofOneNamespace(contents: BucketContents, namespace: string): StoredBackup[] {
  const { databases } = contents;
  if (databases.length === 0) throw nothingStored(contents);
  const several = new Set(databases.map(({ identity }) => identity.namespace).filter(Boolean)).size > 1;
  const chosen = databases.filter(({ identity }) => !several || [namespace, ""].includes(identity.namespace));
  const rest = databases.filter((database) => !chosen.includes(database)).map(({ identity }) => nameOf(identity));
  if (chosen.length === 0)
    throw badUsage(
      `${contents.store.url()} holds backups from several namespaces. Set --cluster to one of: ${rest.join(", ")}.`,
    );
  if (rest.length > 0)
    remark(`Left out, as they are from other namespaces: ${rest.join(", ")}. --cluster imports one.`);
  return chosen.flatMap(({ backups }) => backups);
}

/** A cluster's own storage block is best, since pods may reach the bucket by another address than this machine. */
async function findAccess(session: Session, { storage, block }: Bucket, secret: string | undefined): Promise<Access> {
  for (const cluster of secret ? [] : await listDatabases(session)) {
    for (const [storageName, spec] of Object.entries(cluster.storages)) {
      try {
        if (storageUrl(remoteStorage(cluster, storageName, "")) === storageUrl(storage))
          return { storageName, [storage.type]: spec[storage.type], verifyTLS: spec.verifyTLS ?? true };
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
      }
    }
  }
  const keys = CREDENTIALS[storage.type];
  const credentialsSecret = secret ?? (await secretHolding(session, keys));
  if (!credentialsSecret) {
    const why = `No cluster in namespace ${session.namespace} has a storage at ${storageUrl(storage)}, and no Secret holds these credentials.`;
    throw new Refusal("SecretMissing", `${why} Create a Secret with ${keys.join(" and ")}, and name it with --secret.`);
  }
  await secretReader(session.kube, session.namespace)({ secretName: credentialsSecret, secretKey: keys[0] });
  return { [storage.type]: { ...block[storage.type], credentialsSecret, caBundle: undefined }, verifyTLS: true };
}

export async function secretHolding(session: Session, keys: readonly string[]): Promise<string | undefined> {
  const read = readLocalSecret();
  const values = await Promise.all(keys.map((secretKey) => read({ secretName: "", secretKey, optional: true })));
  const secrets = await listAll(session, [secretKind]);
  const decoded = (text = ""): string => Buffer.from(text, "base64").toString().trim();
  return secrets.find(({ data }) => keys.every((key, at) => decoded(data?.[key]) === values[at]))?.metadata.name;
}

async function requireSecret({ kube, namespace }: Session, name: string): Promise<void> {
  if (await kube.get(secretKind, { namespace, name })) return;
  throw new Refusal(
    "SecretMissing",
    `Secret "${name}", which --key-secret names, does not exist in namespace ${namespace}. Create it first.`,
  );
}

function importedObject(
  { object, facts }: StoredBackup,
  namespace: string,
  access: Access,
  given: Record<string, string>,
): NewObject & { status: BackupStatus } {
  const { destination = "", completed = "" } = object.status ?? {};
  const suffix = `${completed.replace(/\D/g, "")}-${createHash("sha256").update(destination).digest("hex").slice(0, 6)}`;
  const annotations = {
    ...object.metadata.annotations,
    [IMPORTED]: destination,
    ...given,
  };
  const complete = {
    type: "Complete",
    status: "True",
    reason: "Imported",
    message: "The backup is stored.",
  } as const;
  return {
    metadata: { namespace, name: operationName(facts.database.name, backupKind, suffix), annotations },
    spec: { ...object.spec, storageName: access.storageName },
    status: {
      ...object.status,
      ...access,
      storage_type: access.s3 ? "s3" : "azure",
      conditions: withCondition([], complete),
    },
  };
}

/** Status is a second request. If a run ends between the two, the next finds the object by its name and completes it. */
async function createWithStatus(
  { kube }: Session,
  { status, ...object }: ReturnType<typeof importedObject>,
): Promise<void> {
  const id = { namespace: object.metadata.namespace ?? "", name: object.metadata.name };
  for (let attempt = 1; ; attempt++) {
    try {
      const stored: Backup = (await kube.get(backupKind, id)) ?? (await kube.create(backupKind, object));
      if (stored.metadata.annotations?.[IMPORTED] !== status.destination)
        throw new Refusal(
          "NameTaken",
          `Backup ${id.name} exists, and is not ${status.destination}. Delete it, and import again.`,
        );
      if (!stored.status?.state) await kube.replaceStatus(backupKind, { ...stored, status });
      return;
    } catch (error) {
      if (!isConflict(error) || attempt === 5) throw error;
    }
  }
}
