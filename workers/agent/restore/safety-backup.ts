import { Refusal } from "../../../shared/errors.ts";
import { discardBackup } from "../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { findManifest, readManifest, writeManifest } from "../../../shared/repository/manifest.ts";
import { isIncremental, type Manifest } from "../../../shared/repository/manifest-schema.ts";
import { openBackup, readThrough } from "../../../shared/repository/open-backup.ts";
import { isPartFault } from "../../../shared/repository/packs/part-faults.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { readableAtOnce } from "../../../shared/storage/storage-class.ts";
import { type Committed, storedResult } from "../backup/store-backup.ts";
import { confirmStream, type Destination, StreamUpload, shapeOf } from "../backup/store-stream.ts";
import type { EngineContext } from "../engines/engine.ts";
import type { StoredResult } from "../protocol/findings.ts";
import { withTaskStore } from "../task-store.ts";
import { progressOf } from "./checked.ts";
import { openKeptFiles } from "./old-data.ts";
import type { BackupPlace } from "./request.ts";
import type { Workspace } from "./workspace.ts";

export interface SafetyInput extends BackupPlace, Destination {
  /** The uid of the Backup object. */
  owner: string;
  /** The uid of the restore that replaced the data. */
  keptBy: string;
  safety: NonNullable<Manifest["safety"]>;
  kind?: string;
}

/** Stores the files that a restore replaced, byte for byte, and reads them back. */
export function storeSafetyBackup(input: SafetyInput, context: EngineContext): Promise<StoredResult> {
  const { owner, folder, safety, kind } = input;
  const { signal } = context;
  return withTaskStore(readableAtOnce(input.storage), context, async (store) => {
    const write = async (destination: Destination): Promise<Committed> => {
      const files = await openKeptFiles(input.keptBy, context, () => {});
      const upload = await StreamUpload.open(store, destination, signal);
      const onProgress = progressOf("Storing the replaced data", files, context);
      const stored = await upload.store(files.read(), {
        ...shapeOf(files.facts, files.facts.settings),
        signal,
        onProgress,
      });
      await confirmStream(store, destination, stored);
      const manifest = await writeManifest(store, folder, { ...files.facts, owner, kind, safety, ...stored });
      return { ...manifest, baseUnfit: stored.baseUnfit };
    };
    const readBack = async (manifest: Committed): Promise<StoredResult> => {
      await requireOwn(store, input);
      const backup = await openBackup(store, folder);
      await readThrough(backup, { signal, onProgress: progressOf("Verifying the safety backup", backup, context) });
      return storedResult(manifest);
    };
    // An earlier attempt may have been killed just after its commit point.
    const manifest = (await findManifest(store, folder)) ?? (await write(input));
    return readBack(manifest).catch(async (error) => {
      if (!isPartFault(error) || !isIncremental(manifest)) throw error;
      // A part that it shares may be what is damaged. The files are still on the volume, as this finds out.
      await openKeptFiles(input.keptBy, context, () => {});
      await discardBackup(store, folder, DeletionProof.worthless(false));
      return readBack({ ...(await write({ folder })), baseUnfit: error.message });
    });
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
