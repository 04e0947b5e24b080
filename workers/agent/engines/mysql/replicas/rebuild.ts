import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../../../../shared/errors.ts";
import { abridged } from "../../../../../shared/format.ts";
import { readRecord, writeRecord } from "../../../files/durable-files.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { withChecked } from "../../../restore/checked.ts";
import {
  claimReplica,
  type GuardInput,
  REPLICA_OWNER,
  type RebuildInput,
  replaceReplica,
  requireStillPrimary,
} from "../../../restore/replicas.ts";
import type { Access } from "../../access.ts";
import type { EngineContext } from "../../engine.ts";
import { isFirstBinlog } from "../binlog/stored-binlogs.ts";
import { buildCopy } from "../restore/build-copy.ts";
import { isVacated, placeGuard } from "../restore/guard.ts";
import { MysqlWorkspace } from "../restore/workspace.ts";
import { refuseOtherFolder } from "../server/requirements.ts";
import { isMariadb, listChannels } from "../server/roles.ts";
import { connect, type Session } from "../server/session.ts";
import { type Channel, createChannel, readChannels } from "./channel.ts";
import { connectWhenUp, findPrimary } from "./inspect.ts";

const CONNECT_PATIENCE_MS = 60_000;
const POLL_MS = 200;

function workspaceOf(context: AgentContext): { workspace: MysqlWorkspace; channelFile: string } {
  const workspace = new MysqlWorkspace(REPLICA_OWNER, context);
  return { workspace, channelFile: join(workspace.root, "channels.json") };
}

/** Just before the stop. It also notes, on a replica's own volume, what is the replica's and not its data's. */
export async function guardMember(
  { owner, name, isPrimary, access }: GuardInput,
  context: EngineContext,
): Promise<void> {
  const { workspace, channelFile } = workspaceOf(context);
  const { dataDir } = workspace;
  const primary = access && (await findPrimary(access, context.readSecret));
  try {
    if (primary && isPrimary) requireStillPrimary(primary.address.name, name);
    if (primary && isPrimary) await refuseOtherFolder(primary.session, dataDir);
  } finally {
    primary?.session.close();
  }
  if (!isPrimary) {
    await claimReplica(workspace, owner);
    const address = access?.members.find((member) => member.name === name);
    const session = access && address && (await connect(address, access, context.readSecret).catch(() => undefined));
    const channels = await readChannels(dataDir, session).finally(() => session?.close());
    if (channels.length > 0) await writeRecord(channelFile, channels);
  }
  await placeGuard(dataDir);
}

/** Gives a guarded replica the data that its primary was restored to, from the same backup and binlogs. */
export async function rebuildReplica(input: RebuildInput, context: EngineContext): Promise<void> {
  const { workspace } = workspaceOf(context);
  const stage = async (): Promise<void> => {
    const copy = await withChecked(input, context, (checked) =>
      buildCopy(workspace, { ...input, replica: true, besideLive: true }, checked, context),
    );
    if (copy.position !== input.position)
      throw new Refusal(
        "ReplicaDiffers",
        `Its copy ends at ${abridged(copy.position)}, and the primary's at ${abridged(input.position)}.`,
      );
  };
  await replaceReplica(workspace, input, { isVacated: await isVacated(workspace.dataDir), stage }, context);
}

/** Has a rebuilt replica follow its primary as it did before, and returns once it does. */
export async function attachReplica(
  { access, name, primary }: { access: Access; name: string; primary: string },
  context: EngineContext,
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

async function awaitFollowing(session: Session, mariadb: boolean, { signal }: EngineContext): Promise<void> {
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
