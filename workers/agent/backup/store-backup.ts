import { Refusal } from "../../../shared/errors.ts";
import { formatBytes } from "../../../shared/format.ts";
import { confirmParts } from "../../../shared/repository/confirm-parts.ts";
import { discardBackup } from "../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import type { Inventory } from "../../../shared/repository/inventory.ts";
import { findManifest, unlockManifest, writeManifest } from "../../../shared/repository/manifest.ts";
import {
  type BackupPoint,
  type DatabaseIdentity,
  MANIFEST_FORMAT,
  type Manifest,
  pointSchema,
  sizesOfParts,
} from "../../../shared/repository/manifest-schema.ts";
import { packField } from "../../../shared/repository/packed-field.ts";
import { type StoredParts, writeParts } from "../../../shared/repository/parts.ts";
import type { BackupFacts } from "../../../shared/repository/stored-backup.ts";
import type { ObjectStore, Storage } from "../../../shared/storage/object-store.ts";
import type { Access } from "../engines/access.ts";
import type { MemberChoice } from "../engines/mysql/backup/unreplicated-rows.ts";
import type { AgentContext, ServerReport } from "../protocol/protocol.ts";
import { withTaskStore } from "../task-store.ts";

export interface BackupInput {
  /** The uid of the Backup object. */
  owner: string;
  database: DatabaseIdentity;
  /** Lists only the one member to copy, unless the database is replicated. */
  access: Access;
  /** Given for a cluster of several members, and for a replicated database. */
  choice?: MemberChoice;
  storage: Storage;
  folder: string;
  extraArgs: string[];
  kind?: string;
  /** JSON, for the manifest. */
  definition?: string;
}

export interface BackupResult extends BackupPoint {
  storedBytes: number;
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
export type Copied = Omit<BackupFacts, "database" | "kind"> & StoredParts & { inventory?: Inventory };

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

export function uploadParts(
  store: ObjectStore,
  folder: string,
  bytes: AsyncIterable<Uint8Array>,
  { signal, report }: AgentContext,
): Promise<StoredParts> {
  return writeParts(store, folder, bytes, {
    signal,
    onProgress: (done) => report({ message: `Uploading: ${formatBytes(done)} so far.` }),
  });
}

/** The commit point of a backup. */
export async function commitBackup(
  store: ObjectStore,
  input: BackupInput,
  { dataKey, inventory, ...copied }: Copied,
  signal: AbortSignal,
): Promise<Manifest> {
  const { owner, database, kind, folder, definition } = input;
  const manifest: Manifest = {
    format: MANIFEST_FORMAT,
    owner,
    database,
    kind,
    ...copied,
    inventory: inventory && (await packField("inventory", inventory, dataKey)),
    definition: definition && (await packField("definition", JSON.parse(definition), dataKey)),
  };
  await confirmParts(store, folder, copied.parts);
  signal.throwIfAborted();
  await writeManifest(store, folder, { ...manifest, dataKey });
  return manifest;
}

export function resultOf(manifest: Manifest, server?: ServerReport): BackupResult {
  return { ...pointSchema.parse(manifest), storedBytes: sizesOfParts(manifest).storedBytes, server };
}

/** Deletes a failed backup's parts, where only a task can reach them. */
export async function discardParts({ discard }: TidyInput, context: AgentContext): Promise<void> {
  if (!discard) return;
  const proof = DeletionProof.worthless(!discard.failed);
  await withTaskStore(discard.storage, context, (store) => discardBackup(store, discard.folder, proof));
}
