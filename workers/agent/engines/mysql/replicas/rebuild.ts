import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../../../../shared/errors.ts";
import { abridged } from "../../../../../shared/format.ts";
import { deleteFiles } from "../../../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../../../shared/repository/deletion/proof.ts";
import type { BackupPoint, DatabaseIdentity } from "../../../../../shared/repository/manifest-schema.ts";
import { readRecord, writeRecord } from "../../../files/durable-files.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { isFirstBinlog } from "../binlog/stored-binlogs.ts";
import { isGuarded, isVacated, liftGuard, placeGuard } from "../restore/guard.ts";
import type { RestoreInput } from "../restore/request.ts";
import { buildCopy, copyServerFiles, withChecked } from "../restore/stage.ts";
import { Workspace } from "../restore/workspace.ts";
import { describeOldData, holdsNoMore } from "../safety/old-data.ts";
import { refuseOtherFolder } from "../server/requirements.ts";
import { isMariadb, listChannels } from "../server/roles.ts";
import { type Access, connect, type Session } from "../server/session.ts";
import { type Channel, createChannel, readChannels } from "./channel.ts";
import { connectWhenUp, findPrimary } from "./inspect.ts";

const CONNECT_PATIENCE_MS = 60_000;
const POLL_MS = 200;

/** What a replica keeps across its rebuild. It has one name for all restores, since the next may have to finish it. */
function workspaceOf(context: AgentContext): { workspace: Workspace; channelFile: string; guardOwnerFile: string } {
  const workspace = new Workspace("replica", context);
  return {
    workspace,
    channelFile: join(workspace.root, "channels.json"),
    guardOwnerFile: join(workspace.root, "guard-owner.json"),
  };
}

export interface GuardInput {
  /** The restore's uid. */
  owner: string;
  name: string;
  isPrimary: boolean;
  /** Missing once the database has been stopped. */
  access?: Access;
}

/** Just before the stop. It also notes, on a replica's own volume, what is the replica's and not its data's. */
export async function guardMember(
  { owner, name, isPrimary, access }: GuardInput,
  context: AgentContext,
): Promise<void> {
  const { workspace, channelFile, guardOwnerFile } = workspaceOf(context);
  const { dataDir } = workspace;
  const primary = access && (await findPrimary(access, context.readSecret));
  try {
    const isStill = primary?.address.name === name;
    if (primary && isPrimary && !isStill)
      throw new Refusal(
        "PrimaryChanged",
        `${primary.address.name} has become the primary since the restore began on ${name}. Restore again.`,
      );
    if (primary && isPrimary) await refuseOtherFolder(primary.session, dataDir);
  } finally {
    primary?.session.close();
  }
  if (!isPrimary) {
    await mkdir(workspace.root, { recursive: true, mode: 0o700 });
    await mkdir(dataDir, { recursive: true });
    await rm(join(workspace.root, "journal.json"), { force: true });
    await copyServerFiles(dataDir, workspace.serverFiles);
    const address = access?.members.find((member) => member.name === name);
    const session = access && address && (await connect(address, access, context.readSecret).catch(() => undefined));
    const channels = await readChannels(dataDir, session).finally(() => session?.close());
    if (channels.length > 0) await writeRecord(channelFile, channels);
    if (!(await isGuarded(dataDir))) await writeRecord(guardOwnerFile, owner);
  }
  await placeGuard(dataDir);
}

/** For a restore that has failed. An earlier restore's guard stays, since the files behind it are stale or not whole. */
export async function unguardReplica({ owner }: { owner: string }, context: AgentContext): Promise<void> {
  const { workspace, guardOwnerFile } = workspaceOf(context);
  if ((await readRecord<string>(guardOwnerFile)) !== owner) return;
  await liftGuard(workspace.dataDir);
  await workspace.remove();
}

export interface RebuildInput extends Pick<RestoreInput, "backup" | "pitr" | "passwords" | "replicated" | "clone"> {
  into: DatabaseIdentity;
  /** Where the restored primary began. */
  position: string;
  /** What the primary held before, and its safety backup holds now. */
  first?: BackupPoint;
}

/** Gives a guarded replica the data that its primary was restored to. What it held beyond that one has been set aside. */
export async function rebuildReplica(input: RebuildInput, context: AgentContext): Promise<void> {
  const { workspace } = workspaceOf(context);
  let journal = await workspace.readJournal();
  if (journal?.phase !== "swapped") await placeGuard(workspace.dataDir);
  if (!journal) {
    // Once the data has been set aside, what lies there was written by a server that failed to start.
    const old = (await isVacated(workspace.dataDir))
      ? undefined
      : await describeOldData(workspace.dataDir, {}, input.into);
    journal = await workspace.writeJournal({ phase: "removing", replaced: old });
  }
  if (journal.phase === "removing") {
    const proof = DeletionProof.worthless(
      journal.replaced !== undefined && !holdsNoMore(journal.replaced, input.first, true),
    );
    await workspace.moveEntries(workspace.dataDir, workspace.previous);
    await deleteFiles(workspace.previous, proof);
    const copy = await withChecked(input, context, (checked) =>
      buildCopy(workspace, { ...input, replica: true }, checked, context),
    );
    if (copy.position !== input.position)
      throw new Refusal(
        "ReplicaDiffers",
        `Its copy ends at ${abridged(copy.position)}, and the primary's at ${abridged(input.position)}.`,
      );
    await rm(join(workspace.staged, "auto.cnf"), { force: true });
    await workspace.sweep();
    journal = await workspace.writeJournal({ phase: "installing" });
  }
  if (journal.phase === "installing") await workspace.moveEntries(workspace.staged, workspace.dataDir);
  await workspace.writeJournal({ phase: "swapped" });
  await liftGuard(workspace.dataDir);
}

/** Has a rebuilt replica follow its primary as it did before, and returns once it does. */
export async function attachReplica(
  { access, name, primary }: { access: Access; name: string; primary: string },
  context: AgentContext,
): Promise<void> {
  const { workspace, channelFile } = workspaceOf(context);
  const [own, source] = [name, primary].map((wanted) => access.members.find((member) => member.name === wanted));
  if (!own || !source) throw new Error(`${own ? primary : name} is not running`);
  const session = await connectWhenUp(own, access, context);
  try {
    const mariadb = await isMariadb(session);
    // An image's entrypoint, or an earlier attempt, may have made the channel.
    if ((await listChannels(session, mariadb)).length === 0) {
      const [channel, another] = (await readRecord<Channel[]>(channelFile)) ?? [];
      if (!channel || another) {
        const why = another
          ? "It had several channels."
          : "It is not known how it reached its primary: it had no channel, or did not run.";
        throw new Refusal(
          "ChannelUnknown",
          `${why} Set its replication up again, from the start of ${primary}'s binlogs.`,
        );
      }
      await refusePurgedStart(await connect(source, access, context.readSecret));
      await createChannel(session, channel);
    }
    await session.query(mariadb ? "START ALL SLAVES" : "START REPLICA");
    await awaitFollowing(session, mariadb, context);
  } finally {
    session.close();
  }
  await workspace.remove();
}

/** Without GTIDs, a replica would begin at whichever binlog is the oldest. */
async function refusePurgedStart(primary: Session): Promise<void> {
  const oldest = await primary.value("SHOW BINARY LOGS").finally(() => primary.close());
  if (!isFirstBinlog(oldest))
    throw new Refusal("BinlogsPurged", "The primary has purged the binlogs that it needs. Restore to latest.");
}

async function awaitFollowing(session: Session, mariadb: boolean, { signal }: AgentContext): Promise<void> {
  for (const deadline = performance.now() + CONNECT_PATIENCE_MS; ; await sleep(POLL_MS, undefined, { signal })) {
    const [channel = {}] = await listChannels(session, mariadb);
    const { Replica_IO_Running: reading, Replica_SQL_Running: applying, Source_Log_File: file } = channel;
    // The thread shows as running before the primary has accepted its position.
    if (reading === "Yes" && applying === "Yes" && file) return;
    const cause = channel.Last_SQL_Error || channel.Last_IO_Error;
    if ((cause && (reading === "No" || applying === "No")) || performance.now() > deadline)
      throw new Refusal("ReplicationFailed", cause || "It has not reached its primary.");
  }
}
