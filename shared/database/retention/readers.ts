import { z } from "zod";
import { isForbidden, type Kind, type KubeClient, type KubeObject } from "../../kube/kube-client.ts";
import { readAnnotation } from "../../kube/read-annotation.ts";
import { PROGRESS } from "../../resources/annotations.ts";
import type { Backup } from "../../resources/operations/backup.ts";
import { type Drill, drillKind } from "../../resources/operations/drill.ts";
import { databaseNamedBy, hasEnded, isOf } from "../../resources/operations/operation-kinds.ts";
import { type Preview, previewKind } from "../../resources/operations/preview.ts";
import { RESTORE_KINDS, type Restore } from "../../resources/operations/restore.ts";
import { type Undo, undoKind } from "../../resources/operations/undo.ts";
import type { Storage } from "../../storage/object-store.ts";
import { storageUrl } from "../../storage/storage-from-spec.ts";
import { isStoredAt } from "../operations/backups.ts";
import { safetyOf } from "../operations/safety-backups.ts";

/** The operations that read backups, in any state. */
export interface Readers {
  restores: Restore[];
  drills: Drill[];
  previews: Preview[];
  undos: Undo[];
}

/** A restore notes its backup when it begins, and later edits of its spec do not change that. */
const notedSchema = z.object({
  notes: z.object({
    request: z.object({ backup: z.object({ storage: z.custom<Storage>(Boolean), folder: z.string() }) }),
  }),
});

export async function listReaders(kube: KubeClient, namespace: string): Promise<Readers> {
  const [drills, previews, undos, ...restores] = await Promise.all([
    kube.list(drillKind, { namespace }),
    kube.list(previewKind, { namespace }),
    kube.list(undoKind, { namespace }),
    ...RESTORE_KINDS.map((kind) => listWidely(kube, kind, namespace)),
  ]);
  return { drills, previews, undos, restores: restores.flat() };
}

/** Names an unfinished operation that reads the backup, or may be about to. */
export function readerOf(backup: Backup, { restores, drills, previews, undos }: Readers): string | undefined {
  const { namespace, name } = backup.metadata;
  // The restore that made a safety backup may yet go back to it.
  const owner = safetyOf(backup)?.owner;
  const restore = restores.find(
    (one) =>
      !hasEnded(one) &&
      ((one.metadata.namespace === namespace && one.spec?.backupName === name) ||
        one.metadata.uid === owner ||
        [one.spec?.backupSource?.destination, notedDestination(one)].some((place) => isStoredAt(backup, place))),
  );
  if (restore && restore.metadata.namespace !== namespace) return "A restore in another namespace";
  const drill = [...drills, ...previews].find((one) => {
    const chosen = one.status?.backupName ?? one.spec?.backupName;
    return !hasEnded(one) && (chosen ? chosen === name : !owner && isOf(one, databaseNamedBy(backup)));
  });
  // An undo chooses a backup only if it turns out to need a scratch copy, and a safety backup cannot be replayed on.
  const undo = undos.find((one) => !hasEnded(one) && !owner && isOf(one, databaseNamedBy(backup)));
  const reader = restore ?? drill ?? undo;
  return reader && `${reader.kind} ${reader.metadata.name}`;
}

function notedDestination(restore: Restore): string | undefined {
  const backup = readAnnotation(restore, PROGRESS, notedSchema)?.notes.request.backup;
  return backup && storageUrl(backup.storage, backup.storage.type === "filesystem" ? "" : backup.folder);
}

/** Lists in all namespaces if allowed, since a restore anywhere may name a backup by its destination. */
async function listWidely<T extends KubeObject>(kube: KubeClient, kind: Kind<T>, namespace: string): Promise<T[]> {
  try {
    return await kube.list(kind);
  } catch (error) {
    if (isForbidden(error)) return kube.list(kind, { namespace });
    throw error;
  }
}
