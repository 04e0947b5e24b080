import { mkdir } from "node:fs/promises";
import { codeOf, Refusal } from "../../../shared/errors.ts";
import { formatBytes } from "../../../shared/format.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { readThrough } from "../../../shared/repository/open-backup.ts";
import type { EngineContext } from "../engines/engine.ts";
import { folderBytes, freeBytes } from "../files/free-space.ts";
import { HEADROOM_BYTES, isOpen, neededBytes, progressOf, withChecked } from "./checked.ts";
import { isDownloading } from "./download.ts";
import { archiveForPlan, archiveNewest, checkEnd, endToReach, readLiveEnds } from "./live-end.ts";
import { awaitSafetyStorage, mayEndEarly } from "./other-sites.ts";
import type { Checked, RestoreInput } from "./request.ts";
import { closeIn, finished, followsOldData, replayTail } from "./tail.ts";
import { readTargetLayout, refuseOtherLayout } from "./target-layout.ts";
import type { LiveEnd, StagedCopy, Workspace } from "./workspace.ts";

/** A backup of unknown size is taken to fit, without being measured, where this many times its stored size is free. */
const LIKELY_RATIO = 50;

/** Builds the restored database beside the one that is serving, or without room, only verifies the backup. */
export async function stageRestore(input: RestoreInput, context: EngineContext): Promise<{ inPlace: boolean }> {
  const workspace = context.engine.workspace(input.owner, context);
  const journal = await workspace.readJournal();
  if (journal) return { inPlace: !journal.copy };

  const ends = await readLiveEnds(input, context);
  const layout = await readTargetLayout(input, context);
  await archiveForPlan(input, context);
  if (!(await isDownloading(workspace))) await workspace.remove();
  await mkdir(workspace.root, { recursive: true });
  try {
    await workspace.keepServerFiles();
    const { built, early, ...known } = await withChecked(input, context, async (checked) => {
      refuseOtherLayout(checked.backup.facts.settings, layout);
      const end = endToReach(checked, ends);
      if (end) await refuseUnreachable(workspace, end, checked, input, context);
      const early = checked.replay && mayEndEarly(checked.replay, end, context);
      const known = {
        end,
        early,
        settings: context.engine.fileSettings({ ...checked.backup.facts.settings, ...layout }),
      };
      if (await hasRoom(workspace, input, checked, context))
        return {
          ...known,
          built: await context.engine.buildCopy(
            workspace,
            { ...input, mayFollow: true, besideLive: true },
            checked,
            context,
          ),
        };
      await verifyInStorage(checked, context);
      if (await context.engine.files.holdsUserData(workspace.dataDir)) await awaitSafetyStorage(input, context);
      return { ...known, built: undefined };
    });
    if (built) refuseOtherLayout(built.settings, layout);
    const copy = built && (await keepUp(workspace, built, input, context));
    const sites = { remarks: context.sites?.remarks() ?? [], early };
    await workspace.writeJournal({ phase: "staged", copy, sites, ...known });
    return { inPlace: !copy };
  } catch (error) {
    // After a passing fault the next attempt goes on with the download. If there is none, the restore's undo tidies up.
    if (error instanceof Refusal || codeOf(error) === "ENOSPC" || !(await isDownloading(workspace)))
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
  { engine }: EngineContext,
): Promise<void> {
  if (!replay?.reaches) return;
  const isOwn = (await engine.files.timeline(workspace.dataDir, input.into)) === end.server;
  if (isOwn && input.ownArchive && isOpen(replay, input)) return;
  checkEnd(GtidSet.parse(end.position), replay.reaches, replay);
}

/** Replays, while the database still serves, what it committed during the staging. That could be hours of writes. */
async function keepUp(
  workspace: Workspace,
  built: StagedCopy,
  input: RestoreInput,
  context: EngineContext,
): Promise<StagedCopy> {
  let copy = built;
  if (!(await followsOldData(workspace, copy, input, context))) return finished(workspace, copy, input, context);
  const archive = (): Promise<void> => archiveNewest(input.live, context);
  await closeIn(async () => {
    await archive();
    copy = await replayTail(workspace, copy, input, context, { archiveAgain: archive });
  });
  return copy;
}

/** Throws if the backup would not fit even in place of the old data, or if that could be kept nowhere. */
async function hasRoom(
  workspace: Workspace,
  input: RestoreInput,
  { backup, replay }: Checked,
  context: EngineContext,
): Promise<boolean> {
  let { rawBytes } = backup;
  if (
    rawBytes === undefined &&
    (await freeBytes(workspace.root)) < LIKELY_RATIO * backup.storedBytes + HEADROOM_BYTES
  ) {
    const onProgress = progressOf("Measuring the compressed backup", backup, context);
    rawBytes = await readThrough(backup, { signal: context.signal, onProgress });
  }
  const needed = neededBytes({ backup: { ...backup, rawBytes }, replay }, { apart: true });
  // What an earlier attempt has downloaded is a part of the need.
  const free = (await freeBytes(workspace.root)) + (await folderBytes(workspace.staged));
  if (free >= needed) return true;
  await workspace.remove(workspace.staged);
  // The work folder may lie inside the data folder, and what earlier restores have kept there stays.
  const kept = workspace.workDir.startsWith(`${workspace.dataDir}/`) ? await folderBytes(workspace.workDir) : 0;
  const reclaimable = (await folderBytes(workspace.dataDir)) - kept;
  if (free + reclaimable >= needed) {
    if (input.canStore || !(await context.engine.files.holdsUserData(workspace.dataDir))) return false;
    const why = `The restore needs about ${formatBytes(needed)}, and the volume has ${formatBytes(free)} free. The present data would have to make room, and the cluster has no storage for its safety backup.`;
    throw new Refusal("NoSpace", `${why} Enlarge the volume, or give it a storage.`);
  }
  const sizes = `The restore needs about ${formatBytes(needed)}, and the volume has ${formatBytes(free + reclaimable)} even without the present data.`;
  throw new Refusal("NoSpace", `${sizes} Enlarge the volume, or restore into another cluster.`);
}

/** Reads every byte that the restore will need, since the old data is about to be deleted for it. */
async function verifyInStorage({ backup, replay }: Checked, context: EngineContext): Promise<void> {
  const onProgress = progressOf(
    "No room to stage, so the restore will be in place. Verifying the backup first",
    backup,
    context,
  );
  await readThrough(backup, { signal: context.signal, onProgress });
  if (!replay) return;
  for await (const _ of context.engine.readLog(replay)) context.signal.throwIfAborted();
}
