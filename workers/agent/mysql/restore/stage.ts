import { copyFile, mkdir, readdir } from "node:fs/promises";
import { join } from "node:path";
import { GtidSet } from "../../../../shared/archive/gtid-set.ts";
import { openBackup, readThrough, type StoredBackup } from "../../../../shared/archive/stored-backup.ts";
import { segmentsUpTo } from "../../../../shared/archive/survey-route.ts";
import { messageOf, Refusal } from "../../../../shared/errors.ts";
import { formatBytes } from "../../../../shared/format.ts";
import { flushingBehind } from "../../flush-behind.ts";
import { folderBytes, freeBytes } from "../../free-space.ts";
import type { AgentContext } from "../../protocol.ts";
import { withTaskStore } from "../../task-store.ts";
import { catchUp } from "../binlog/follow.ts";
import { engineFor } from "../engines/engines.ts";
import { findInstallation, refuseIncompatible } from "../installation.ts";
import { RouteReader } from "./read-route.ts";
import type { CopySource, RestoreInput } from "./request.ts";
import { type Replay, rollForward, stagedCopy } from "./roll-forward.ts";
import { closeIn, followsOldData, replayTail } from "./tail.ts";
import { withPlan } from "./with-plan.ts";
import { type StagedCopy, syncTree, Workspace } from "./workspace.ts";

/** A backup and a route that have passed every check that needs no download. */
export interface Checked {
  backup: StoredBackup;
  replay?: Replay;
}

/** Room for the private server's redo log and temporary files, and for the serving database to go on writing. */
const HEADROOM_BYTES = 200 * 1024 * 1024;
/** How much a compressed binlog is taken to grow a database. */
const BINLOG_GROWTH = 4;
/** A backup of unknown size is taken to fit, without being measured, where this many times its stored size is free. */
const LIKELY_RATIO = 50;
/** These belong to the server, not to its data: `SET PERSIST` values and its certificates. */
const SERVER_FILES = /^mysqld-auto\.cnf$|\.pem$/;

/** Builds the restored database beside the one that is serving, or without room, only verifies the backup. */
export async function stageRestore(input: RestoreInput, context: AgentContext): Promise<{ inPlace: boolean }> {
  const workspace = new Workspace(input.owner, context);
  const journal = await workspace.readJournal();
  if (journal) return { inPlace: !journal.copy };

  await archiveNewest(input.live, context);
  await workspace.remove();
  await mkdir(workspace.root, { recursive: true });
  try {
    // Set aside now, since a restore in place deletes the data folder before it builds the copy.
    await copyServerFiles(workspace.dataDir, workspace.serverFiles);
    const built = await withChecked(input, context, async (checked) => {
      if (await hasRoom(workspace, checked, context)) return buildCopy(workspace, input, checked, context);
      await verifyInStorage(checked, context);
      return undefined;
    });
    const copy = built && (await keepUp(workspace, built, input, context));
    await workspace.writeJournal({ phase: "staged", copy });
    return { inPlace: !copy };
  } catch (error) {
    await workspace.remove();
    throw error;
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
    copy = await replayTail(workspace, copy, input, context);
  });
  return copy;
}

export async function archiveNewest(databases: RestoreInput["live"], context: AgentContext): Promise<void> {
  for (const live of databases) {
    // The database may be the very thing that is broken. The plan then goes by what is archived.
    await catchUp(live, context).catch((error) =>
      context.report({ message: `Could not read the newest binlogs: ${messageOf(error)}` }),
    );
  }
}

export function withChecked<T>(
  input: CopySource,
  context: AgentContext,
  use: (checked: Checked) => Promise<T>,
): Promise<T> {
  const { storage, folder } = input.backup;
  return withTaskStore(storage, context, async (store) => {
    const installation = await findInstallation();
    const backup = await openBackup(store, folder, (facts) => refuseIncompatible(facts, installation));
    return withPlan(input, backup.facts, context, (replay) => use({ backup, replay }));
  });
}

/** Downloads, verifies, prepares and replays into the staging folder. */
export async function buildCopy(
  workspace: Workspace,
  input: Pick<RestoreInput, "passwords">,
  checked: Checked,
  context: AgentContext,
): Promise<StagedCopy> {
  const { backup, replay } = checked;
  const { facts } = backup;
  await workspace.remove(workspace.staged);
  await mkdir(workspace.staged, { recursive: true });
  const onProgress = progressOf("Downloading the backup", backup, context);
  const engine = engineFor(await findInstallation());
  await flushingBehind(workspace.staged, (flushFailed) => {
    const signal = AbortSignal.any([context.signal, flushFailed]);
    return engine.unpack(workspace.staged, backup.read({ signal, onProgress }), signal);
  });

  const start = {
    timeline: facts.timeline,
    position: GtidSet.parse(facts.position),
    omitted: GtidSet.EMPTY,
    skipped: GtidSet.EMPTY,
  };
  const landing = await rollForward(
    workspace,
    { start, settings: facts.settings, passwords: input.passwords, replay },
    context,
  );
  await copyServerFiles(workspace.serverFiles, workspace.staged);
  await syncTree(workspace.staged);
  return stagedCopy(landing, facts.settings);
}

async function copyServerFiles(from: string, to: string): Promise<void> {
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

/** Throws if the backup would not fit even in place of the old data. */
async function hasRoom(workspace: Workspace, { backup, replay }: Checked, context: AgentContext): Promise<boolean> {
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
  const reclaimable = await folderBytes(workspace.dataDir);
  if (free + reclaimable >= needed) return false;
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
  for await (const _ of new RouteReader(replay.store, replay.target, replay).read(replay.route))
    context.signal.throwIfAborted();
}

export function progressOf(doing: string, { rawBytes }: StoredBackup, context: AgentContext): (done: number) => void {
  const total = rawBytes === undefined ? "so far" : `of ${formatBytes(rawBytes)}`;
  return (done) => context.report({ message: `${doing}: ${formatBytes(done)} ${total}.` });
}
