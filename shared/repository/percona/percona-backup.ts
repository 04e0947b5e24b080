import { CLAIM_FOLDER } from "../../database/operations/locate.ts";
import type { ObjectStore, StoredObject } from "../../storage/object-store.ts";
import type { StoredBackup } from "../stored-backup.ts";
import { factsFrom } from "./backup-records.ts";
import { checkStreamSum, chunkMissing, indexFolder, indexStream, readText } from "./chunk-index.ts";
import { isCompressed, plainStream, readRecord, refuseUnreadable } from "./read-chunks.ts";

const STREAM = "xtrabackup.stream";

/** What Percona's operator stored under this name, in a bucket or on a claim. Undefined if there is nothing. */
export async function findPerconaBackup(store: ObjectStore, folder: string): Promise<StoredBackup | undefined> {
  const stream = await findStream(store, folder);
  const index = stream ? await indexStream(store, stream.key, stream.size) : await indexFolder(store, folder);
  if (index.size === 0) return undefined;
  const url = store.url(stream?.key ?? folder);
  refuseUnreadable(index, url);

  // XtraBackup writes these last, so a backup that never finished lacks them.
  const required = async (name: string): Promise<string> => {
    const text = await readRecord(store, index, new RegExp(`^(xtrabackup|mariadb_backup)_${name}$`));
    if (text === undefined) throw chunkMissing(`${url}/xtrabackup_${name}, which ends a whole backup,`);
    return text;
  };
  await required("checkpoints");
  const records = {
    info: await required("info"),
    options: await readRecord(store, index, /^backup-my\.cnf$/),
    galeraInfo: await readRecord(store, index, /^(xtrabackup|mariadb_backup)_galera_info$/),
    sstInfo: stream
      ? await readText(store, stream.key.replace(STREAM, "sst_info"))
      : await readRecord(store, await indexFolder(store, `${folder}.sst_info`), /^sst_info$/),
  };
  const chunks = [...index.values()].flat();
  const storedBytes = chunks.reduce((sum, { size }) => sum + size, 0);
  return {
    facts: factsFrom(records, folder, url),
    layout: "percona",
    objects: chunks.length,
    storedBytes,
    rawBytes: [...index.keys()].some(isCompressed) ? undefined : storedBytes,
    async *read(options = {}) {
      if (stream) await checkStreamSum(store, stream.key, options.signal);
      yield* plainStream(store, index, options);
    },
  };
}

/** Percona's claims hold the stream at their top, where Refloat's have a folder. */
async function findStream(store: ObjectStore, folder: string): Promise<StoredObject | undefined> {
  const wanted = folder === CLAIM_FOLDER && store.url().startsWith("pvc/") ? STREAM : `${folder}/${STREAM}`;
  for await (const object of store.list(wanted)) if (object.key === wanted) return object;
  return undefined;
}
