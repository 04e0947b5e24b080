import { Refusal } from "../../../shared/errors.ts";
import { formatBytes } from "../../../shared/format.ts";
import { sharedFolders } from "../../../shared/repository/backup-objects.ts";
import { discardBackup } from "../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import type { Inventory } from "../../../shared/repository/inventory.ts";
import { findManifest, unlockManifest, writeManifest } from "../../../shared/repository/manifest.ts";
import {
  type BackupPoint,
  type DatabaseIdentity,
  isIncremental,
  type Manifest,
  pointSchema,
  sizesOfParts,
} from "../../../shared/repository/manifest-schema.ts";
import { packField } from "../../../shared/repository/packed-field.ts";
import type { TransferOptions } from "../../../shared/repository/parts.ts";
import type { BackupFacts } from "../../../shared/repository/stored-backup.ts";
import type { ObjectStore, Storage } from "../../../shared/storage/object-store.ts";
import type { Access } from "../engines/access.ts";
import type { MemberChoice } from "../engines/mysql/backup/unreplicated-rows.ts";
import type { StoredResult } from "../protocol/findings.ts";
import type { AgentContext, ServerReport } from "../protocol/protocol.ts";
import { withTaskStore } from "../task-store.ts";
import { confirmStream, type Destination, type StoredStream } from "./store-stream.ts";

export interface BackupInput extends Destination {
  /** The uid of the Backup object. */
  owner: string;
  database: DatabaseIdentity;
  /** Lists only the one member to copy, unless the database is replicated. */
  access: Access;
  /** Given for a cluster of several members, and for a replicated database. */
  choice?: MemberChoice;
  storage: Storage;
  extraArgs: string[];
  kind?: string;
  /** JSON, for the manifest. */
  definition?: string;
}

export interface BackupResult {
  point: BackupPoint;
  stored: StoredResult;
  server?: ServerReport;
  /** What is wrong with the database, though the backup is whole. */
  warning?: { reason: string; message: string };
}

export interface TidyInput {
  owner: string;
  access: Access;
  discard?: { storage: Storage; folder: string; failed: boolean };
}

/** A copy's manifest, but for what every engine's has. */
export type Copied = Omit<BackupFacts, "database" | "kind"> & StoredStream & { inventory?: Inventory };

export type Committed = Manifest & Pick<StoredStream, "baseUnfit">;

/** The manifest of an earlier attempt, which may have been killed just after its commit point. */
export async function findOwnManifest(
  store: ObjectStore,
  { folder, owner }: BackupInput,
): Promise<Manifest | undefined> {
  const stored = await findManifest(store, folder);
  if (stored) await unlockManifest(store, folder, stored);
  if (!stored || stored.owner === owner) return stored;
  throw new Refusal("DestinationTaken", `${store.url(folder)} holds another backup. Create this one again.`);
}

export function uploading({ signal, report }: AgentContext): TransferOptions {
  return { signal, onProgress: (done) => report({ message: `Uploading: ${formatBytes(done)} so far.` }) };
}

/** The commit point of a backup. */
export async function commitBackup(
  store: ObjectStore,
  input: BackupInput,
  { inventory, ...copied }: Copied,
  signal: AbortSignal,
): Promise<Committed> {
  const { owner, database, kind, folder, definition } = input;
  const { dataKey, baseUnfit } = copied;
  const packed = {
    inventory: inventory && (await packField("inventory", inventory, dataKey)),
    definition: definition && (await packField("definition", JSON.parse(definition), dataKey)),
  };
  await confirmStream(store, input, copied);
  signal.throwIfAborted();
  return { ...(await writeManifest(store, folder, { owner, database, kind, ...copied, ...packed })), baseUnfit };
}

export function resultOf(manifest: Committed, server?: ServerReport): BackupResult {
  return { point: pointSchema.parse(manifest), stored: storedResult(manifest), server };
}

export function storedResult(manifest: Committed): StoredResult {
  return {
    storedBytes: sizesOfParts(manifest).storedBytes,
    type: isIncremental(manifest) ? "Incremental" : "Full",
    shares: sharedFolders(manifest).length > 0,
    baseUnfit: manifest.baseUnfit,
  };
}

/** Deletes a failed backup's parts, where only a task can reach them. */
export async function discardParts({ discard }: TidyInput, context: AgentContext): Promise<void> {
  if (!discard) return;
  const proof = DeletionProof.worthless(!discard.failed);
  await withTaskStore(discard.storage, context, (store) => discardBackup(store, discard.folder, proof));
}
