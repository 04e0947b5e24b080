import { Refusal } from "../../errors.ts";
import type { ArchivePlaces } from "../../repository/archives.ts";
import type { Backup, BackupStatus } from "../../resources/operations/backup.ts";
import type { StorageSpec } from "../../resources/policy/storage-spec.ts";
import type { Storage } from "../../storage/object-store.ts";
import { parseDestination, storageFromSpec } from "../../storage/storage-from-spec.ts";
import type { Database } from "../database.ts";
import { archivePlaces } from "../lineage.ts";
import { findStorage } from "../lookup.ts";
import { ON_VOLUME } from "./safety-backups.ts";

/** A claim holds one backup, in this folder. */
export const CLAIM_FOLDER = "backup";

/**
 * Where a backup is, from its status or from a `backupSource`. The destination gives the bucket and the prefix.
 * The credentials come from the block beside it, or else from the database's storage that it names.
 */
export function locateBackup(
  source: BackupStatus,
  database: Database | undefined,
  field: string,
): { storage: Storage; folder: string } {
  if (source.destination?.startsWith(ON_VOLUME)) {
    const mend = "It restores only whole, into its own cluster.";
    throw new Refusal(
      "InvalidDestination",
      `${field} is of a safety backup that is in no storage, but on a member's volume. ${mend}`,
    );
  }
  const { type, bucket, prefix, name } = parseDestination(source.destination ?? "", `${field}.destination`);
  if (type === "filesystem") return { storage: { type, claimName: bucket, prefix: "" }, folder: CLAIM_FOLDER };
  const named = source.storageName ? database?.storages[source.storageName] : undefined;
  const block = source[type] ?? named?.[type];
  if (!block)
    throw new Refusal(
      "InvalidStorage",
      `${field}.${type} is missing. Add it, with the credentialsSecret and endpointUrl for ${source.destination}.`,
    );
  const path = prefix ? `${bucket}/${prefix}` : bucket;
  const spec = {
    type,
    verifyTLS: source.verifyTLS ?? named?.verifyTLS,
    [type]: { ...block, bucket: path, container: path },
  };
  return { storage: storageFromSpec(spec, field), folder: name };
}

/** Where to look for binlogs: the place that the restore gives, or else the databases' archives, the source's first. */
export function locateArchives(
  given: BackupStatus | undefined,
  target: Database,
  origin?: Database,
  records: readonly { backups: readonly Backup[]; sources: readonly Database[] }[] = [],
): ArchivePlaces {
  const field = "spec.pitr.backupSource";
  const only = (storage: Storage): ArchivePlaces => ({ current: [storage], former: [] });
  if (given?.s3 || given?.azure)
    return only(storageFromSpec({ s3: given.s3, azure: given.azure, verifyTLS: given.verifyTLS }, field));
  if (given?.storageName) {
    const block = findStorage(target, given.storageName, `${field}.storageName`);
    const spec = { ...block, verifyTLS: given.verifyTLS ?? block.verifyTLS };
    return only(storageFromSpec(spec, `${target.terms.storages}.${given.storageName}`));
  }
  const places = archivePlaces(
    origin ? [origin, target] : [target],
    records.flatMap(({ backups }) => backups),
    records.flatMap(({ sources }) => sources),
  );
  if (places.current.length + places.former.length > 0) return places;
  const why = `Cluster ${target.metadata.name} has no ${target.terms.archive}.storageName, so the binlogs' place is unknown.`;
  throw new Refusal("BinlogsNotFound", `${why} Give it in ${field}, or restore without spec.pitr.`);
}

/** Upstream's status fields. A restore finds the backup by them, even after the database is gone. */
export function shownStorage(database: Database, block: StorageSpec, { type }: Storage): BackupStatus {
  return {
    storage_type: type,
    ...(type === "filesystem"
      ? { pvc: block.volume?.persistentVolumeClaim }
      : { [type]: block[type], verifyTLS: block.verifyTLS ?? true }),
    ...database.backups.recorded,
  };
}
