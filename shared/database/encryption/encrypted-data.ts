import type { EncryptedData } from "../../crypto/keyring.ts";
import { isForbidden, type KubeClient, type KubeObject } from "../../kube/kube-client.ts";
import { ALLOW_UNENCRYPTED, ENCRYPTION_SECRET, IMPORTED } from "../../resources/annotations.ts";
import { BACKUP_KINDS, type Backup } from "../../resources/operations/backup.ts";
import type { Restore } from "../../resources/operations/restore.ts";
import { joinPath } from "../../storage/keys.ts";
import { type DatabaseRef, kindOfDatabase, namedDatabase, refOf } from "../kinds.ts";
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
    if (!known.has(name)) known.set(name, await readEncryptionRecord(kube, database).catch(unlessForbidden));
    return known.get(name);
  };
  const clusterRecord = async (name: string | undefined): Promise<EncryptionRecord | undefined> =>
    name ? recordOf(namedDatabase({ namespace, name })) : undefined;
  /** Whether a folder's name dates it after encryption was turned on. For a backup that no object here took. */
  const isOfEncryptedTime = async (destination: string): Promise<boolean> => {
    const [, cluster, day, time] = FOLDER_NAME.exec(folderOf(destination)) ?? [];
    const record = await clusterRecord(cluster);
    return record !== undefined && Date.parse(`${day}T${time}Z`) > Date.parse(record.since);
  };
  const isEncrypted = async (backup: Backup): Promise<boolean> => {
    const { annotations = {} } = backup.metadata;
    await clusterRecord(backup.spec?.pxcCluster);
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

/** A user who plans from the command line may be allowed to read only some Secrets. The worker reads them all. */
function unlessForbidden(error: unknown): undefined {
  if (isForbidden(error)) return undefined;
  throw error;
}
