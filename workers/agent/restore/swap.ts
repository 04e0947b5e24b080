import { Refusal } from "../../../shared/errors.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { DeletionProof } from "../../../shared/repository/deletion/proof.ts";
import { openBackup } from "../../../shared/repository/open-backup.ts";
import type { EngineContext } from "../engines/engine.ts";
import { withTaskStore } from "../task-store.ts";
import { progressOf, withChecked } from "./checked.ts";
import { reachEnd } from "./last-transactions.ts";
import { checkEnd } from "./live-end.ts";
import { describeOldData, type KeptData, keptData } from "./old-data.ts";
import type { BackupPlace, RestoreInput } from "./request.ts";
import type { Journal, StagedCopy, Workspace } from "./workspace.ts";

export interface SwapResult {
  copy: Omit<StagedCopy, "settings">;
  stoppedAt: number;
  /** The UUID of the server that was replaced. */
  oldServer?: string;
  unarchived?: string;
  /** One of the database's own storages was down. */
  outage?: boolean;
}

/** The first half of a restore in place. The old data's safety backup then makes the room. */
export async function setDataAside(input: RestoreInput, context: EngineContext): Promise<{ kept?: KeptData }> {
  const workspace = context.engine.workspace(input.owner, context);
  const journal = await moveOldData(workspace, input, context);
  const replaced = journal.replaced ?? (await describeOldData(workspace.previous, journal, input.into, context));
  await workspace.writeJournal({ ...journal, replaced });
  return { kept: replaced && keptData(workspace, replaced) };
}

/** With the database stopped: archives its last transactions, and puts the staged copy in its place. */
export async function swapData(input: RestoreInput, context: EngineContext): Promise<SwapResult> {
  const workspace = context.engine.workspace(input.owner, context);
  let journal = await moveOldData(workspace, input, context);
  if (journal.phase === "removing") {
    if (!journal.copy) {
      // A safety backup has taken the old data away by now, unless there was none worth keeping.
      const proof = DeletionProof.worthless(await context.engine.files.holdsUserData(workspace.previous));
      journal = await workspace.writeJournal({ ...journal, erased: true });
      await workspace.deletePrevious(proof);
      const { end } = journal;
      journal.copy = await withChecked(input, context, (checked) => {
        const { replay } = checked;
        // The site that has the last transactions may have gone down since they were archived.
        if (end && replay?.reaches) journal.shortfall = checkEnd(GtidSet.parse(end.position), replay.reaches, replay);
        return context.engine.buildCopy(workspace, input, checked, context);
      });
    }
    await workspace.readyToInstall();
    journal = await workspace.writeJournal({ ...journal, phase: "installing" });
  }
  if (journal.phase === "installing") {
    await workspace.moveEntries(workspace.staged, workspace.dataDir);
    journal = await workspace.writeJournal({ ...journal, phase: "swapped" });
  }
  if (journal.phase !== "swapped" || !journal.copy) throw new Refusal("AlreadyUndone", "This restore has been undone.");
  await workspace.liftGuard();
  const { settings, ...copy } = journal.copy;
  const { stoppedAt = Date.now(), oldServer, unarchived, shortfall } = journal;
  if (shortfall) copy.remarks = [shortfall, ...(copy.remarks ?? [])];
  const { remarks = [], early } = journal.sites ?? {};
  const isNews = context.sites?.outage || remarks.length === 0;
  const ofSites = [...(isNews ? (context.sites?.remarks() ?? []) : remarks), ...(early ? [early] : [])];
  if (ofSites.length > 0) copy.remarks = [...ofSites, ...(copy.remarks ?? [])];
  return { copy, stoppedAt, oldServer, unarchived, outage: context.sites?.outage && true };
}

async function moveOldData(workspace: Workspace, input: RestoreInput, context: EngineContext): Promise<Journal> {
  let journal = await workspace.readJournal();
  if (!journal || journal.replaying) {
    throw new Refusal(
      "StagedCopyLost",
      "The staged copy is gone, or its last replay was interrupted. Create the restore again.",
    );
  }
  if (input.replicated && journal.phase !== "swapped") await workspace.placeGuard();
  if (journal.phase === "staged")
    journal = await workspace.writeJournal({
      ...(await reachEnd(workspace, journal, input, context)),
      phase: "removing",
    });
  if (journal.phase === "removing") await workspace.moveEntries(workspace.dataDir, workspace.previous);
  return journal;
}

export interface UndoResult {
  /** A server without a database was deleted for a restore in place, so there was nothing to put back. */
  erased: boolean;
  /** Where the restored data was kept, since clients had already written to it. */
  keptAt?: string;
}

/** Puts the old data back from wherever `swapData` got to, and drops the staged copy. */
export async function undoSwap(
  input: { owner: string; safety?: BackupPlace; guarded?: boolean },
  context: EngineContext,
): Promise<UndoResult> {
  const workspace = context.engine.workspace(input.owner, context);
  let journal = await workspace.readJournal();
  if (input.guarded && journal && journal.phase !== "staged" && journal.phase !== "returning")
    await workspace.placeGuard();
  if (journal?.phase === "installing" || journal?.phase === "swapped")
    journal = await workspace.writeJournal({ ...journal, phase: "withdrawing" });
  if (journal?.phase === "withdrawing") await workspace.moveEntries(workspace.dataDir, workspace.staged);
  if (journal && journal.phase !== "staged") {
    journal = await workspace.writeJournal({ ...journal, phase: "returning" });
    if (journal.erased && journal.replaced) journal = await fetchOldData(workspace, journal, input.safety, context);
    if (!journal.erased) await workspace.moveEntries(workspace.previous, workspace.dataDir);
  }
  await workspace.liftGuard();
  const erased = journal?.erased === true;
  if (journal?.phase === "returning" && (await context.engine.files.hasCommits(workspace.staged).catch(() => false)))
    return { erased, keptAt: workspace.staged };
  // Where the old data is gone, the journal stays, so that running this again gives the same answer.
  await workspace.remove(erased ? workspace.staged : workspace.root);
  return { erased };
}

/** Gives a member other than the first the files that were set aside before the swap. False if it has others. */
export async function returnKeptData(
  input: { owner: string; safety?: BackupPlace },
  context: EngineContext,
): Promise<{ returned: boolean }> {
  const workspace = context.engine.workspace(input.owner, context);
  const found = await workspace.readJournal();
  // The journal goes with the files once they are stored. Files without it were never moved, or came with a rejoin.
  if (!found && (!input.safety || (await workspace.entriesOf(workspace.dataDir)).length > 0))
    return { returned: false };
  const journal = await workspace.writeJournal({ ...(found ?? { erased: true }), phase: "returning" });
  if (journal.erased) await fetchOldData(workspace, journal, input.safety, context);
  await workspace.moveEntries(workspace.previous, workspace.dataDir);
  await workspace.remove();
  return { returned: true };
}

/** Brings back from its safety backup what a restore had to delete. */
async function fetchOldData(
  workspace: Workspace,
  journal: Journal,
  safety: BackupPlace | undefined,
  context: EngineContext,
): Promise<Journal> {
  if (!safety) throw new Refusal("SafetyBackupMissing", "The old data's safety backup is not known.");
  if (!(await context.engine.files.hasCommits(workspace.staged).catch(() => false)))
    await workspace.remove(workspace.staged);
  await workspace.remove(workspace.relay);
  await withTaskStore(safety.storage, context, async (store) => {
    const backup = await openBackup(store, safety.folder);
    const onProgress = progressOf("Downloading the safety backup", backup, context);
    await workspace.unpackPrevious(backup, { signal: context.signal, onProgress });
  });
  return workspace.writeJournal({ ...journal, erased: false });
}
