import { copyFile, mkdir, readdir } from "node:fs/promises";
import { join } from "node:path";
import { RouteReader } from "../../../../../shared/database/history/route-reader.ts";
import { noSafetyReplay } from "../../../../../shared/database/operations/safety-backups.ts";
import { messageOf, Refusal } from "../../../../../shared/errors.ts";
import { formatBytes } from "../../../../../shared/format.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { lastRange } from "../../../../../shared/recovery/route.ts";
import { segmentsUpTo } from "../../../../../shared/recovery/survey-route.ts";
import { pointSchema } from "../../../../../shared/repository/manifest-schema.ts";
import { openBackup, readThrough } from "../../../../../shared/repository/open-backup.ts";
import type { BackupFacts, StoredBackup } from "../../../../../shared/repository/stored-backup.ts";
import { flushingBehind } from "../../../files/flush-behind.ts";
import { folderBytes, freeBytes } from "../../../files/free-space.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { withTaskStore } from "../../../task-store.ts";
import { catchUp } from "../binlog/follow.ts";
import { cloneEngine } from "../copy/clone.ts";
import { engineFor } from "../copy/engines.ts";
import { TemporaryTableLost } from "../replay/exact-replay.ts";
import { holdsUserData, openKeptFiles } from "../safety/old-data.ts";
import { recoverFiles } from "../safety/recover-files.ts";
import { findInstallation, refuseIncompatible } from "../server/installation.ts";
import { fileSettings } from "../server/private-server.ts";
import { readStoredTimeline } from "../server/server-state.ts";
import { checkEnd, endToReach, readLiveEnds, serverAtEnd } from "./live-end.ts";
import type { CopySource, Purpose, RestoreInput } from "./request.ts";
import { type Checked, endAsText, type Replay, rollForward } from "./roll-forward.ts";
import { closeIn, followsOldData, replayTail } from "./tail.ts";
import { readTargetLayout, refuseOtherLayout } from "./target-layout.ts";
import { withPlan } from "./with-plan.ts";
import { type LiveEnd, type StagedCopy, syncTree, Workspace } from "./workspace.ts";

/** Room for the private server's redo log and temporary files, and for the serving database to go on writing. */
const HEADROOM_BYTES = 200 * 1024 * 1024;
/** How much a compressed binlog is taken to grow a database. */
const BINLOG_GROWTH = 4;
/** A backup of unknown size is taken to fit, without being measured, where this many times its stored size is free. */
const LIKELY_RATIO = 50;
/** These files belong to the server, not to its data: `SET PERSIST` values, its probes' password and its certificates. */
const SERVER_FILES = /^mysqld-auto\.cnf$|^\.my-healthcheck\.cnf$|\.pem$/;

/** Builds the restored database beside the one that is serving, or without room, only verifies the backup. */
export async function stageRestore(input: RestoreInput, context: AgentContext): Promise<{ inPlace: boolean }> {
  const workspace = new Workspace(input.owner, context);
  const journal = await workspace.readJournal();
  if (journal) return { inPlace: !journal.copy };

  const ends = await readLiveEnds(input, context);
  const layout = await readTargetLayout(input, context);
  await archiveNewest(
    input.live.filter(({ off }) => !off),
    context,
  );
  await workspace.remove();
  await mkdir(workspace.root, { recursive: true });
  try {
    // Set aside now, since a restore in place deletes the data folder before it builds the copy.
    await copyServerFiles(workspace.dataDir, workspace.serverFiles);
    const { built, ...known } = await withChecked(input, context, async (checked) => {
      refuseOtherLayout(checked.backup.facts.settings, layout);
      const end = endToReach(checked, ends);
      if (end) await refuseUnreachable(workspace, end, checked, input);
      const known = { end, settings: fileSettings({ ...checked.backup.facts.settings, ...layout }) };
      if (await hasRoom(workspace, input, checked, context))
        return { ...known, built: await buildCopy(workspace, input, checked, context) };
      await verifyInStorage(checked, context);
      return { ...known, built: undefined };
    });
    if (built) refuseOtherLayout(built.settings, layout);
    const copy = built && (await keepUp(workspace, built, input, context));
    await workspace.writeJournal({ phase: "staged", copy, ...known });
    return { inPlace: !copy };
  } catch (error) {
    await workspace.remove();
    throw error;
  }
}

/** Refuses a copy that cannot reach the live end. The target's own end is checked by the swap, after it has stopped. */
async function refuseUnreachable(
  workspace: Workspace,
  end: LiveEnd,
  { replay }: Checked,
  input: RestoreInput,
): Promise<void> {
  if (!replay?.reaches) return;
  const isOwn = (await readStoredTimeline(workspace.dataDir)) === end.server;
  if (isOwn && input.ownArchive && isOpen(replay, input)) return;
  checkEnd(GtidSet.parse(end.position), replay.reaches, replay);
}

/** Whether more may be archived where the replay ends. */
function isOpen({ route, collected }: Replay, { archiveOff }: Pick<RestoreInput, "archiveOff">): boolean {
  return !lastRange(route).timeline.head?.rewritten && (!collected || !archiveOff);
}

/** Replays what has been archived since the copy was built. `beforeChange` runs first, if there is any. */
export async function advanceCopy(
  workspace: Workspace,
  copy: StagedCopy,
  input: RestoreInput,
  context: AgentContext,
  beforeChange?: () => Promise<unknown>,
): Promise<StagedCopy> {
  try {
    return await replayTail(workspace, copy, input, context, beforeChange);
  } catch (error) {
    if (!(error instanceof TemporaryTableLost)) throw error;
    context.report({ message: "A session's temporary table outlived the last replay, so the copy is built again." });
    return withChecked(input, context, (checked) => buildCopy(workspace, input, checked, context));
  }
}

/** Replays, while the database still serves, what it committed during the staging. That could be hours of writes. */
async function keepUp(
  workspace: Workspace,
  built: StagedCopy,
  input: RestoreInput,
  context: AgentContext,
): Promise<StagedCopy> {
  let copy = built;
  if (!(await followsOldData(workspace, copy, input))) return copy;
  await closeIn(async () => {
    await archiveNewest(input.live, context);
    copy = await advanceCopy(workspace, copy, input, context);
  });
  return copy;
}

export async function archiveNewest(databases: RestoreInput["live"], context: AgentContext): Promise<void> {
  for (const live of databases) {
    // The restore goes on, since it may be meant to replace a broken database. The plan goes by what is archived.
    await catchUp(live, context).catch((error) =>
      context.report({ message: `Could not read the newest binlogs: ${messageOf(error)}` }),
    );
  }
}

export async function withChecked<T>(
  input: CopySource,
  context: AgentContext,
  use: (checked: Checked) => Promise<T>,
): Promise<T> {
  const { backup: place } = input;
  const installation = await findInstallation();
  const admit = (facts: BackupFacts): void => refuseIncompatible(facts, installation);
  if ("keptBy" in place) return use({ backup: await openKeptFiles(place.keptBy, context, admit) });
  return withTaskStore(place.storage, context, async (store) => {
    const backup = await openBackup(store, place.folder, admit);
    if (backup.facts.safety && input.pitr) throw noSafetyReplay(store.url(place.folder));
    return withPlan(input, backup.facts, context, (replay) => use({ backup, replay }));
  });
}

/** Downloads, verifies, prepares and replays into the staging folder. */
export async function buildCopy(
  workspace: Workspace,
  input: Purpose & Pick<RestoreInput, "archiveOff">,
  checked: Checked,
  context: AgentContext,
): Promise<StagedCopy> {
  const { backup, replay } = checked;
  const { facts } = backup;
  await workspace.remove(workspace.staged);
  await mkdir(workspace.staged, { recursive: true });
  const onProgress = progressOf("Downloading the backup", backup, context);
  const engine = facts.safety ? cloneEngine : engineFor(await findInstallation());
  await flushingBehind(workspace.staged, (flushFailed) => {
    const signal = AbortSignal.any([context.signal, flushFailed]);
    return engine.unpack(workspace.staged, backup.read({ signal, onProgress }), signal);
  });

  const start = {
    timeline: facts.timeline,
    position: facts.safety ? await recoverFiles(workspace.staged, facts, context) : GtidSet.parse(facts.position),
    omitted: GtidSet.EMPTY,
    skipped: GtidSet.EMPTY,
  };
  const settings = { ...facts.settings, ...replay?.settings };
  const landing = await rollForward(workspace, { start, settings, purpose: input, replay, backup }, context);
  await copyServerFiles(workspace.serverFiles, workspace.staged);
  await syncTree(workspace.staged);
  return {
    ...endAsText(landing),
    remarks: landing.remarks,
    settings: landing.settings,
    server: serverAtEnd(facts, replay),
    base: pointSchema.parse(facts),
    open: replay && isOpen(replay, input),
  };
}

export async function copyServerFiles(from: string, to: string): Promise<void> {
  await mkdir(to, { recursive: true });
  for (const name of await readdir(from).catch(() => [])) {
    if (SERVER_FILES.test(name)) await copyFile(join(from, name), join(to, name));
  }
}

/** About the room that building the copy takes. */
export function neededBytes({ backup, replay }: Checked): number {
  const segments = replay ? segmentsUpTo(replay.route, replay.target) : [];
  return (
    (backup.rawBytes ?? backup.storedBytes) +
    BINLOG_GROWTH * segments.reduce((sum, { size }) => sum + size, 0) +
    HEADROOM_BYTES
  );
}

/** Throws if the backup would not fit even in place of the old data, or if that could be kept nowhere. */
async function hasRoom(
  workspace: Workspace,
  input: RestoreInput,
  { backup, replay }: Checked,
  context: AgentContext,
): Promise<boolean> {
  let { rawBytes } = backup;
  if (
    rawBytes === undefined &&
    (await freeBytes(workspace.root)) < LIKELY_RATIO * backup.storedBytes + HEADROOM_BYTES
  ) {
    const onProgress = progressOf("Measuring the compressed backup", backup, context);
    rawBytes = await readThrough(backup, { signal: context.signal, onProgress });
  }
  const needed = neededBytes({ backup: { ...backup, rawBytes }, replay });
  const free = await freeBytes(workspace.root);
  if (free >= needed) return true;
  // The work folder may lie inside the data folder, and what earlier restores have kept there stays.
  const kept = workspace.workDir.startsWith(`${workspace.dataDir}/`) ? await folderBytes(workspace.workDir) : 0;
  const reclaimable = (await folderBytes(workspace.dataDir)) - kept;
  if (free + reclaimable >= needed) {
    if (input.canStore || !(await holdsUserData(workspace.dataDir))) return false;
    const why = `The restore needs about ${formatBytes(needed)}, and the volume has ${formatBytes(free)} free. The present data would have to make room, and the cluster has no storage for its safety backup.`;
    throw new Refusal("NoSpace", `${why} Enlarge the volume, or give it a storage.`);
  }
  const sizes = `The restore needs about ${formatBytes(needed)}, and the volume has ${formatBytes(free + reclaimable)} even without the present data.`;
  throw new Refusal("NoSpace", `${sizes} Enlarge the volume, or restore into another cluster.`);
}

/** Reads every byte that the restore will need, since the old data is about to be deleted for it. */
async function verifyInStorage({ backup, replay }: Checked, context: AgentContext): Promise<void> {
  const onProgress = progressOf(
    "No room to stage, so the restore will be in place. Verifying the backup first",
    backup,
    context,
  );
  await readThrough(backup, { signal: context.signal, onProgress });
  if (!replay) return;
  for await (const _ of new RouteReader(replay.archives, replay.target, replay).read(replay.route))
    context.signal.throwIfAborted();
}

export function progressOf(doing: string, { rawBytes }: StoredBackup, context: AgentContext): (done: number) => void {
  const total = rawBytes === undefined ? "so far" : `of ${formatBytes(rawBytes)}`;
  return (done) => context.report({ message: `${doing}: ${formatBytes(done)} ${total}.` });
}
