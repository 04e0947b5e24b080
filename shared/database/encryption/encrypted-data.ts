import type { EncryptedData } from "../../crypto/keyring.ts";
import { type KubeClient, type KubeObject, unlessForbidden } from "../../kube/kube-client.ts";
import { ALLOW_UNENCRYPTED, ENCRYPTION_SECRET, IMPORTED } from "../../resources/annotations.ts";
import { BACKUP_KINDS, type Backup } from "../../resources/operations/backup.ts";
import { databaseNamedBy } from "../../resources/operations/operation-kinds.ts";
import type { Restore } from "../../resources/operations/restore.ts";
import type { TargetRef } from "../../resources/target-ref.ts";
import { joinPath } from "../../storage/keys.ts";
import { type DatabaseRef, kindOfDatabase, PROTECTABLE_KINDS, refOf } from "../kinds.ts";
import { isStoredAt, listAllBackups } from "../operations/backups.ts";
import { CLAIM_FOLDER } from "../operations/locate.ts";
import { type EncryptionRecord, readEncryptionRecord, recordName } from "./encryption-record.ts";

/** A backup's folder is named for its database and for when its object was created. */
const FOLDER_NAME = /^([a-z\d][a-z\d.-]*)-(\d{4}-\d\d-\d\d)-(\d\d:\d\d:\d\d)-/;

/**
 * Which folders and timelines of these databases, backups and operations must be encrypted, with the databases'
 * encryption records. It asks only the API server, since whatever the bucket says may be forged.
 */
export async function findEncryptedData(
  kube: KubeClient,
  objects: readonly KubeObject[],
): Promise<{ records: EncryptionRecord[]; required?: EncryptedData }> {
  const namespace = objects[0]?.metadata.namespace ?? "";
  const known = new Map<string, EncryptionRecord | undefined>();
  const recordOf = async (database: DatabaseRef): Promise<EncryptionRecord | undefined> => {
    const { name } = recordName(database);
    // A user who plans from the command line may be allowed to read only some Secrets. The worker reads them all.
    if (!known.has(name)) known.set(name, await readEncryptionRecord(kube, database).catch(unlessForbidden));
    return known.get(name);
  };
  const targetRecord = async (target: TargetRef | undefined): Promise<EncryptionRecord | undefined> =>
    target && recordOf({ ...target, namespace });
  /** Whether a folder's name dates it after encryption was turned on. For a backup that no object here took. */
  const isOfEncryptedTime = async (destination: string): Promise<boolean> => {
    const [, name, day, time] = FOLDER_NAME.exec(folderOf(destination)) ?? [];
    const records = await Promise.all(
      PROTECTABLE_KINDS.map(({ kind }) => targetRecord(name ? { kind, name } : undefined)),
    );
    return records.some((record) => record !== undefined && Date.parse(`${day}T${time}Z`) > Date.parse(record.since));
  };
  const isEncrypted = async (backup: Backup): Promise<boolean> => {
    const { annotations = {} } = backup.metadata;
    await targetRecord(databaseNamedBy(backup));
    if (!annotations[ENCRYPTION_SECRET] || allowsUnencrypted(backup)) return false;
    // An import annotates every backup that it finds with the keys, also those from before encryption was on.
    return !(IMPORTED in annotations) || isOfEncryptedTime(backup.status?.destination ?? "");
  };

  const destinations: string[] = [];
  for (const object of objects) {
    if (kindOfDatabase(object)) await recordOf(refOf(object));
    if (isBackup(object) && (await isEncrypted(object))) destinations.push(object.status?.destination ?? "");
    const source = (object as Restore).spec?.backupSource?.destination;
    if (!source) continue;
    const backup = (await listAllBackups(kube, namespace)).find((one) => isStoredAt(one, source));
    if (await (backup ? isEncrypted(backup) : isOfEncryptedTime(source))) destinations.push(source);
  }

  const records = [...known.values()].filter((record) => record !== undefined);
  if (objects.some((object) => !isBackup(object) && allowsUnencrypted(object))) return { records };
  const folders = [...destinations.map(folderOf), ...records.flatMap(({ snapshots }) => snapshots)];
  const timelines = Object.fromEntries(records.flatMap((record) => Object.entries(record.timelines)));
  return { records, required: { folders, timelines } };
}

function isBackup(object: KubeObject): object is Backup {
  return BACKUP_KINDS.some(({ kind }) => kind === object.kind);
}

function allowsUnencrypted({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[ALLOW_UNENCRYPTED] === "true";
}

function folderOf(destination: string): string {
  const path = joinPath(destination.trim());
  return path.startsWith("pvc/") ? CLAIM_FOLDER : (path.split("/").at(-1) ?? "");
}
