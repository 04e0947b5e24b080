import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../../../../shared/errors.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import {
  claimReplica,
  type GuardInput,
  REPLICA_OWNER,
  type RebuildInput,
  replaceReplica,
  requireRestored,
  requireStillPrimary,
  unlessDown,
  whenUp,
} from "../../../restore/replicas.ts";
import { slotOf } from "../../../upgrade/pod/replica.ts";
import type { Access } from "../../access.ts";
import type { EngineContext } from "../../engine.ts";
import { createSlot } from "../archive/slot.ts";
import { type BaseBackup, streamBaseBackup } from "../backup/base-backup.ts";
import { readSystemId } from "../control-file.ts";
import { dataFolderAt } from "../programs.ts";
import { connectPrimary, withPrimary } from "../server/primary.ts";
import { Session } from "../server/session.ts";
import { recoverAsReplica } from "./recover.ts";
import { PostgresWorkspace } from "./workspace.ts";

const STREAMING_PATIENCE_MS = 60_000;
const POLL_MS = 200;

/** Before a restore in place, which may be meant to mend the very thing that keeps the primary from answering. */
export async function inspectServers(
  { access }: { access: Access },
  context: AgentContext,
): Promise<{ primary?: string }> {
  return { primary: await withPrimary(access, context, async ({ session }) => session.address.name).catch(unlessDown) };
}

/** Just before the stop. */
export async function guardMember(
  { owner, name, isPrimary, access }: GuardInput,
  context: EngineContext,
): Promise<void> {
  const workspace = new PostgresWorkspace(REPLICA_OWNER, context);
  const primary = isPrimary && access ? await connectPrimary(access, context.readSecret).catch(unlessDown) : undefined;
  try {
    if (primary) {
      requireStillPrimary(primary.session.address.name, name);
      if ((await readSystemId(workspace.dataDir).catch(() => undefined)) !== primary.systemId)
        throw new Refusal(
          "OtherDatabase",
          `${workspace.dataDir} is not the server's data folder. Set spec.connection.dataFolder in its BackupPolicy.`,
        );
      // The shutdown then has little left to write, and so has a replay to the end.
      await primary.session.run("CHECKPOINT").catch(() => {});
    }
  } finally {
    primary?.session.close();
  }
  if (!isPrimary) await claimReplica(workspace, owner);
  await workspace.placeGuard();
}

/** Returns once the server answers with the restored data. */
export async function awaitTimeline(
  { access, timeline }: { access: Access; timeline: string },
  context: AgentContext,
): Promise<void> {
  const { timelines } = await whenUp(() => withPrimary(access, context, async (primary) => primary), context);
  // Patroni starts a primary as a replica and promotes it, which begins one more timeline.
  requireRestored(timelines.find(({ id }) => id === timeline)?.id ?? "", timeline);
}

/** Gives a guarded replica a copy of the restored primary. It keeps its own configuration, and so knows whom to follow. */
export async function rebuildReplica(input: RebuildInput, context: EngineContext): Promise<void> {
  const workspace = new PostgresWorkspace(REPLICA_OWNER, context);
  const stage = (): Promise<void> =>
    withPrimary(input.access, context, async (primary) => {
      const { session } = primary;
      const slot = await slotOf({ path: workspace.dataDir });
      const isThere =
        slot && (await session.query("SELECT FROM pg_replication_slots WHERE slot_name = $1", [slot])).length > 0;
      if (slot && !isThere) await createSlot(session, slot, false);
      await workspace.remove(workspace.staged);
      const found: BaseBackup = { tablespaces: {}, tablespaceBytes: 0, position: 0 };
      await workspace.unpack(
        workspace.staged,
        streamBaseBackup(session, primary, found, context.signal),
        found.tablespaces,
      );
      // Patroni takes a raw copy for a primary that crashed, and recovers it onto a history of its own.
      await recoverAsReplica(await dataFolderAt(workspace.staged, primary.version), context.signal);
      await workspace.flushStaged();
    });
  await replaceReplica(workspace, input, { isVacated: false, stage }, context);
}

/** Returns once a rebuilt replica streams from the primary. */
export async function attachReplica(
  { access, name, primary }: { access: Access; name: string; primary: string },
  context: EngineContext,
): Promise<void> {
  const address = access.members.find((member) => member.name === name);
  if (!address) throw new Error(`${name} is not running`);
  const session = await whenUp(() => Session.open(address, access, context.readSecret), context);
  try {
    const isStreaming = async (): Promise<boolean> =>
      (await session.query("SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming'")).length > 0;
    for (
      const deadline = performance.now() + STREAMING_PATIENCE_MS;
      !(await isStreaming());
      await sleep(POLL_MS, undefined, { signal: context.signal })
    )
      if (performance.now() > deadline)
        throw new Refusal(
          "ReplicationFailed",
          `It has not reached ${primary}. Its log says why. Check its primary_conninfo.`,
        );
  } finally {
    session.close();
  }
  await new PostgresWorkspace(REPLICA_OWNER, context).remove();
}
