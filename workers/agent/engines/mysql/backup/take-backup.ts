import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { REPLAY_SETTINGS } from "../../../../../shared/engines/mysql/replay-settings.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import type { Inventory } from "../../../../../shared/repository/inventory.ts";
import type { ObjectStore } from "../../../../../shared/storage/object-store.ts";
import {
  type BackupInput,
  type BackupResult,
  type Committed,
  type Copied,
  commitBackup,
  discardParts,
  findOwnManifest,
  resultOf,
  type TidyInput,
  uploading,
} from "../../../backup/store-backup.ts";
import { type StoredStream, StreamUpload, shapeOf } from "../../../backup/store-stream.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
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
import { connect, QUERY_TIMEOUT_MS, readAuthority, type Session, userOf } from "../server/session.ts";
import { ABANDONED_WITHIN_MS, lockMember, type MemberLock } from "./member-lock.ts";
import { memberWithAllRows } from "./unreplicated-rows.ts";

const LOCK_PATIENCE_MS = 1000;

/** Copies nothing, and names another member, if only that one has all the rows. */
export function takeBackup(
  input: BackupInput,
  context: AgentContext,
): Promise<BackupResult | { moveTo: string; cause: string }> {
  return withTaskStore(input.storage, context, async (store) => {
    const stored = await findOwnManifest(store, input);
    const move = stored ? undefined : await betterMember(input, context);
    if (move) return move;
    const manifest = stored ?? (await copyToStorage(store, input, context));

    const { timeline, version } = manifest;
    const server = input.access.replicated && { timeline, version, primary: input.choice?.member };
    return resultOf(manifest, server);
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
export async function tidyBackup(input: TidyInput, context: AgentContext): Promise<void> {
  const { access } = input;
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
  await discardParts(input, context);
}

async function copyToStorage(store: ObjectStore, input: BackupInput, context: AgentContext): Promise<Committed> {
  const { owner, access } = input;
  const { signal } = context;
  const report = (message: string): void => context.report({ message });
  const address = access.members.find(({ name }) => name === undefined || name === input.choice?.member);
  if (!address) throw new Error("No member was named to copy");
  const installation = await findInstallation();
  const engine = engineFor(installation);
  const scratch = scratchDir(owner, context);
  const upload = await StreamUpload.open(store, input, signal);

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
    const shape = shapeOf({ engine: installation.engine, container: engine.container }, settings);
    let stored: StoredStream | undefined;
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
      authority: await readAuthority(address, access, context.readSecret),
      dataDir,
      scratchDir: scratch,
      extraArgs: input.extraArgs,
      async upload(bytes) {
        stored = await upload.store(bytes, { ...shape, ...uploading(context) });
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
    if (!stored) throw new Error("The copy gave no stream");
    const copied: Copied = {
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
      inventory,
      ...stored,
    };
    return await commitBackup(store, input, copied, signal);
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
