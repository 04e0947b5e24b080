import { Refusal } from "../../../shared/errors.ts";
import { confirmParts } from "../../../shared/repository/confirm-parts.ts";
import { discardUnfinished } from "../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { findManifest, readManifest, writeManifest } from "../../../shared/repository/manifest.ts";
import { MANIFEST_FORMAT, type Manifest } from "../../../shared/repository/manifest-schema.ts";
import { openBackup, readThrough } from "../../../shared/repository/open-backup.ts";
import { writeParts } from "../../../shared/repository/parts.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { readableAtOnce } from "../../../shared/storage/storage-class.ts";
import type { EngineContext } from "../engines/engine.ts";
import { withTaskStore } from "../task-store.ts";
import { progressOf } from "./checked.ts";
import { openKeptFiles } from "./old-data.ts";
import type { BackupPlace } from "./request.ts";
import type { Workspace } from "./workspace.ts";

export interface SafetyInput extends BackupPlace {
  /** The uid of the Backup object. */
  owner: string;
  /** The uid of the restore that replaced the data. */
  keptBy: string;
  safety: NonNullable<Manifest["safety"]>;
  kind?: string;
}

/** Stores the files that a restore replaced, byte for byte, and reads them back. */
export function storeSafetyBackup(input: SafetyInput, context: EngineContext): Promise<{ storedBytes: number }> {
  const { owner, folder, safety } = input;
  const { signal } = context;
  return withTaskStore(readableAtOnce(input.storage), context, async (store) => {
    // An earlier attempt may have been killed just after its commit point.
    if (!(await findManifest(store, folder))) {
      const files = await openKeptFiles(input.keptBy, context, () => {});
      await discardUnfinished(store, folder);
      const onProgress = progressOf("Storing the replaced data", files, context);
      const stored = await writeParts(store, folder, files.read(), { signal, onProgress });
      await confirmParts(store, folder, stored.parts);
      await writeManifest(store, folder, {
        ...files.facts,
        format: MANIFEST_FORMAT,
        owner,
        kind: input.kind,
        safety,
        ...stored,
      });
    }
    await requireOwn(store, input);
    const backup = await openBackup(store, folder);
    await readThrough(backup, { signal, onProgress: progressOf("Verifying the safety backup", backup, context) });
    return { storedBytes: backup.storedBytes };
  });
}

/** Frees the volume of files whose safety backup is whole in its storage. */
export async function dropStoredFiles(input: SafetyInput, context: EngineContext): Promise<void> {
  const proof = await withTaskStore(input.storage, context, async (store) => {
    await requireOwn(store, input);
    return DeletionProof.stored(store, input.folder);
  });
  await dropFiles(context.engine.workspace(input.keptBy, context), proof);
}

/** Frees the volume of files whose safety backup a person has deleted. */
export function releaseKeptFiles(
  input: { keptBy: string; backup: Parameters<typeof DeletionProof.requested>[0] },
  context: EngineContext,
): Promise<void> {
  return dropFiles(context.engine.workspace(input.keptBy, context), DeletionProof.requested(input.backup));
}

async function dropFiles(workspace: Workspace, proof: DeletionProof): Promise<void> {
  const journal = await workspace.readJournal();
  const makesRoom = journal?.phase === "removing" && !journal.copy;
  // In any other phase, the restore has taken the files back, or may yet.
  if (!journal?.replaced || (journal.phase !== "kept" && !makesRoom)) return;
  await workspace.writeJournal({ ...journal, erased: true });
  await workspace.deletePrevious(proof);
  if (!makesRoom) await workspace.remove();
}

async function requireOwn(store: ObjectStore, { folder, owner }: SafetyInput): Promise<void> {
  if ((await readManifest(store, folder)).owner !== owner)
    throw new Refusal("DestinationTaken", `${store.url(folder)} holds another backup.`);
}
