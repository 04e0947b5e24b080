import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { REPLAY_SETTINGS } from "../../../../../shared/engines/mysql/replay-settings.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { formatBytes } from "../../../../../shared/format.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { confirmParts } from "../../../../../shared/repository/confirm-parts.ts";
import { discardBackup, discardUnfinished } from "../../../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../../../shared/repository/deletion/proof.ts";
import { type Inventory, packField } from "../../../../../shared/repository/inventory.ts";
import { findManifest, unlockManifest, writeManifest } from "../../../../../shared/repository/manifest.ts";
import {
  type BackupPoint,
  type DatabaseIdentity,
  MANIFEST_FORMAT,
  type Manifest,
  pointSchema,
  sizesOfParts,
} from "../../../../../shared/repository/manifest-schema.ts";
import { type StoredParts, writeParts } from "../../../../../shared/repository/parts.ts";
import type { ObjectStore, Storage } from "../../../../../shared/storage/object-store.ts";
import type { AgentContext, ServerReport } from "../../../protocol/protocol.ts";
import { withTaskStore } from "../../../task-store.ts";
import { readFirstBinlogAt } from "../binlog/stored-binlogs.ts";
import { engineFor } from "../copy/engines.ts";
import { beginInventory } from "../server/contents.ts";
import { findInstallation } from "../server/installation.ts";
import { ensureMark } from "../server/mark.ts";
import { FILE_SETTINGS } from "../server/private-server.ts";
import { refuseOtherFolder } from "../server/requirements.ts";
import { connectFirst } from "../server/roles.ts";
import { hasDatabases, readPosition, readServerState } from "../server/server-state.ts";
import { type Access, connect, QUERY_TIMEOUT_MS, readAuthority, type Session, userOf } from "../server/session.ts";
import { ABANDONED_WITHIN_MS, lockMember, type MemberLock } from "./member-lock.ts";
import { type MemberChoice, memberWithAllRows } from "./unreplicated-rows.ts";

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
}

const LOCK_PATIENCE_MS = 1000;

/** Copies nothing, and names another member, if only that one has all the rows. */
export function takeBackup(
  input: BackupInput,
  context: AgentContext,
): Promise<BackupResult | { moveTo: string; cause: string }> {
  return withTaskStore(input.storage, context, async (store) => {
    // An earlier attempt may have been killed just after its commit point.
    const stored = await findManifest(store, input.folder);
    if (stored) await unlockManifest(store, input.folder, stored);
    const move = stored ? undefined : await betterMember(input, context);
    if (move) return move;
    const manifest = stored ?? (await copyToStorage(store, input, context));
    if (manifest.owner !== input.owner)
      throw new Refusal("DestinationTaken", `${store.url(input.folder)} holds another backup. Create this one again.`);
    const { timeline, version } = manifest;
    const server = input.access.replicated && { timeline, version, primary: input.choice?.member };
    return { ...pointSchema.parse(manifest), storedBytes: sizesOfParts(manifest).storedBytes, server };
  });
}

async function betterMember(
  { choice, access }: BackupInput,
  { readSecret }: AgentContext,
): Promise<{ moveTo: string; cause: string } | undefined> {
  if (!choice) return undefined;
  if (access.replicated) {
    const {
      address: { name = "" },
      session,
    } = await connectFirst(access, readSecret);
    session.close();
    return name === choice.member ? undefined : { moveTo: name, cause: `${name} is the primary.` };
  }
  const holder = await memberWithAllRows(choice, access, readSecret);
  if (!holder || holder === choice.member) return undefined;
  return { moveTo: holder, cause: `Only member ${holder} has all the rows of the tables that are not InnoDB.` };
}

/** Undoes what a killed backup left on a member: its scratch folder, its desync, and its parts on a claim. */
export async function tidyBackup(
  input: { owner: string; access: Access; discard?: { storage: Storage; folder: string; failed: boolean } },
  context: AgentContext,
): Promise<void> {
  const { access, discard } = input;
  await rm(scratchDir(input.owner, context), { recursive: true, force: true });
  // A backup that holds the lock resyncs the member itself.
  const lock = await lockMember(context.setting("workDir"), ABANDONED_WITHIN_MS);
  try {
    for (const address of lock && !access.replicated ? access.members : []) {
      // A member that does not answer is restarting, which ends a desync by itself.
      const session = await connect(address, access, context.readSecret).catch(() => undefined);
      if (session) await resync(session).finally(() => session.close());
    }
  } finally {
    await lock?.release();
  }
  if (!discard) return;
  const proof = DeletionProof.worthless(!discard.failed);
  await withTaskStore(discard.storage, context, (store) => discardBackup(store, discard.folder, proof));
}

async function copyToStorage(store: ObjectStore, input: BackupInput, context: AgentContext): Promise<Manifest> {
  const { owner, database, access, folder } = input;
  const { signal } = context;
  const report = (message: string): void => context.report({ message });
  const address = access.members.find(({ name }) => name === undefined || name === input.choice?.member);
  if (!address) throw new Error("No member was named to copy");
  const installation = await findInstallation();
  const engine = engineFor(installation);
  const scratch = scratchDir(owner, context);
  await discardUnfinished(store, folder);

  const session = await connect(address, access, context.readSecret);
  const interrupt = (): void => session.destroy();
  signal.addEventListener("abort", interrupt);
  let lock: MemberLock | undefined;
  const releaseMember = async (): Promise<void> => {
    try {
      if (lock?.held) await resync(session);
    } finally {
      await lock?.release();
    }
  };
  try {
    await session.query("SET SESSION wait_timeout = 31536000");
    lock = await awaitMember(session, context);
    await rm(scratch, { recursive: true, force: true });
    await mkdir(scratch, { recursive: true });
    if (access.replicated) await refuseOtherFolder(session, context.setting("dataDir"));
    await ensureMark(session);
    const state = await readServerState(session);
    const { galera, timeline, version } = state;
    const unlogged = state.unlogged === undefined ? undefined : true;
    // mariadb-backup's record lags after a start with another server id, until the next commit.
    const atLeast = access.replicated && state.mariadb ? await readPosition(session, state) : GtidSet.EMPTY;
    const settings = await session.globals("VARIABLES", [...FILE_SETTINGS, ...REPLAY_SETTINGS]);
    const endInventory = await beginInventory(session);
    let inventory: Inventory | undefined;
    // A desynced member may fall behind without making the whole cluster wait for it.
    if (galera && !(await isDesynced(session))) await session.query("SET GLOBAL wsrep_desync = ON");

    const dataDir = context.setting("dataDir");
    const before = { firstBinlogAt: await readFirstBinlogAt(dataDir), hasDatabases: await hasDatabases(dataDir) };
    let stored: StoredParts = { parts: [] };
    const copy = await engine.copy({
      installation,
      address,
      session,
      connect: () => connect(address, access, context.readSecret),
      settings,
      report,
      signal,
      user: userOf(access),
      password: (await context.readSecret(access.password)) ?? "",
      unlogged,
      authority: await readAuthority(access, context.readSecret),
      dataDir,
      scratchDir: scratch,
      extraArgs: input.extraArgs,
      async upload(bytes) {
        stored = await writeParts(store, folder, bytes, {
          signal,
          onProgress: (done) => report(`Uploading: ${formatBytes(done)} so far.`),
        });
      },
      async releaseMember() {
        inventory = await endInventory();
        await releaseMember();
      },
    });
    const firstBinlogAt = await readFirstBinlogAt(dataDir);
    // The file may have been purged meanwhile, but another in its place leaves the copy's numbering unknown.
    if (firstBinlogAt && firstBinlogAt !== before.firstBinlogAt)
      throw new Error("The server's GTIDs were reset while it was being copied");
    const after = access.replicated ? await readServerState(session) : state;
    if (after.timeline !== timeline || (after.unlogged && !unlogged))
      throw new Error("The server left its timeline while it was being copied");
    const manifest: Manifest = {
      format: MANIFEST_FORMAT,
      owner,
      database,
      kind: input.kind,
      engine: installation.engine,
      version,
      container: engine.container,
      timeline,
      position: copy.position.union(atLeast).toString(),
      unlogged,
      consistentAt: new Date(Math.ceil(copy.consistentAt)).toISOString(),
      settings,
      firstBinlogAt: before.firstBinlogAt,
      empty: before.hasDatabases || (await hasDatabases(dataDir)) ? undefined : true,
      inventory: inventory && (await packField("inventory", inventory, stored.dataKey)),
      definition: input.definition && (await packField("definition", JSON.parse(input.definition), stored.dataKey)),
      parts: stored.parts,
    };
    await confirmParts(store, folder, stored.parts);
    signal.throwIfAborted();
    await writeManifest(store, folder, { ...manifest, ...stored });
    return manifest;
  } finally {
    signal.removeEventListener("abort", interrupt);
    // If the release fails here, the workflow's `tidyBackup` releases the member.
    await releaseMember().catch(() => {});
    session.destroy();
    await rm(scratch, { recursive: true, force: true, maxRetries: 5 });
  }
}

async function awaitMember(session: Session, context: AgentContext): Promise<MemberLock> {
  for (;;) {
    const lock = await lockMember(context.setting("workDir"), LOCK_PATIENCE_MS);
    if (lock) return lock;
    context.report({ message: "Waiting for another backup to finish reading this member." });
    // This ends the wait when the member stops or the task is cancelled.
    await session.query("DO 1");
  }
}

async function resync(session: Session): Promise<void> {
  if (await isDesynced(session)) await session.query("SET GLOBAL wsrep_desync = OFF");
}

async function isDesynced(session: Session): Promise<boolean> {
  return (await session.globals("VARIABLES", ["wsrep_desync"], QUERY_TIMEOUT_MS)).wsrep_desync === "ON";
}

function scratchDir(owner: string, context: AgentContext): string {
  return join(context.setting("workDir"), `backup-${owner}`);
}
