import type { KubeClient } from "../../kube/kube-client.ts";
import { neededIn } from "../../repository/backup-objects.ts";
import { isUnreadableRecord } from "../../repository/checked-record.ts";
import { findManifest } from "../../repository/manifest.ts";
import { partNamedIn } from "../../repository/packs/part-faults.ts";
import type { Backup } from "../../resources/operations/backup.ts";
import { mapAll } from "../../storage/map-in-order.ts";
import type { Storage } from "../../storage/object-store.ts";
import type { DatabaseRef } from "../kinds.ts";
import { useStorage } from "../retention/survey-backups.ts";
import { listBackups } from "./backups.ts";
import { folderIn } from "./incrementals.ts";

const READS_AT_ONCE = 8;

/** The database's backups in that storage that need the part which `message` found damaged or missing. */
export async function findSharers(
  kube: KubeClient,
  database: DatabaseRef,
  storage: Storage,
  message: string,
): Promise<Backup[]> {
  const part = partNamedIn(message);
  if (!part || storage.type === "filesystem") return [];
  const others = (await listBackups(kube, database)).flatMap((other) => {
    const folder = other.status?.state === "Succeeded" && folderIn(storage, other);
    return folder && (folder === part.folder || !folder.endsWith("-full")) ? [{ other, folder }] : [];
  });
  if (others.length === 0) return [];
  return useStorage(kube, database.namespace, storage, async (store) => {
    const found = await mapAll(others, { limit: READS_AT_ONCE }, async ({ other, folder }) => {
      const manifest = await findManifest(store, folder).catch((error) => {
        if (!isUnreadableRecord(error)) throw error;
      });
      return manifest && neededIn(manifest, folder === part.folder ? undefined : part.folder)(part.name) ? [other] : [];
    });
    return found.flat();
  });
}
