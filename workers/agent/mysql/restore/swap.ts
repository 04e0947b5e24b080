import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { DatabaseIdentity } from "../../../../shared/archive/manifest-schema.ts";
import { messageOf, Refusal } from "../../../../shared/errors.ts";
import type { Storage } from "../../../../shared/storage/object-store.ts";
import type { AgentContext } from "../../protocol.ts";
import { withTaskStore } from "../../task-store.ts";
import { drainBinlogs, hasCommits } from "../binlog/drain.ts";
import type { RestoreInput } from "./request.ts";
import { buildCopy, withChecked } from "./stage.ts";
import { followsOldData, replayTail } from "./tail.ts";
import { type Journal, type StagedCopy, Workspace } from "./workspace.ts";

export interface SwapResult {
  copy: Omit<StagedCopy, "settings">;
  stoppedAt: number;
  unarchived?: string;
}

/** With the database stopped: archives its last transactions, and puts the staged copy in its place. */
export async function swapData(input: RestoreInput, context: AgentContext): Promise<SwapResult> {
  const workspace = new Workspace(input.owner, context);
  let journal = await workspace.readJournal();
  if (!journal || journal.replaying) {
    throw new Refusal(
      "StagedCopyLost",
      "The staged copy is gone, or its last replay was interrupted. Create the restore again.",
    );
  }
  if (journal.phase === "staged") {
    const stoppedAt = Date.now();
    journal = {
      ...journal,
      stoppedAt,
      unarchived: await archiveOldData(workspace, journal, input, stoppedAt, context),
    };
    if (!journal.copy) await checkBeforeErasing(journal, input, context);
    else if (await followsOldData(workspace, journal.copy, input)) {
      const replaying = { ...journal, replaying: true };
      journal.copy = await replayTail(workspace, journal.copy, input, context, () => workspace.writeJournal(replaying));
    }
    journal = await workspace.writeJournal({ ...journal, phase: "removing" });
  }
  if (journal.phase === "removing") {
    await workspace.moveEntries(workspace.dataDir, workspace.previous);
    if (!journal.copy) {
      journal = await workspace.writeJournal({ ...journal, erased: true });
      await workspace.remove(workspace.previous);
      journal.copy = await withChecked(input, context, (checked) => buildCopy(workspace, input, checked, context));
    }
    // The server makes itself a new UUID, which names the new timeline.
    await rm(join(workspace.staged, "auto.cnf"), { force: true });
    journal = await workspace.writeJournal({ ...journal, phase: "installing" });
  }
  if (journal.phase === "installing") {
    await workspace.moveEntries(workspace.staged, workspace.dataDir);
    journal = await workspace.writeJournal({ ...journal, phase: "swapped" });
  }
  if (journal.phase !== "swapped" || !journal.copy) throw new Refusal("AlreadyUndone", "This restore has been undone.");
  const { settings, ...copy } = journal.copy;
  return {
    copy,
    stoppedAt: journal.stoppedAt ?? Date.now(),
    unarchived: journal.unarchived,
  };
}

/** Archives what a stopped member other than the first holds, which may be more than the first does. */
export async function drainMember(
  input: { database: DatabaseIdentity; storage: Storage },
  context: AgentContext,
): Promise<{ oldTimeline: string }> {
  const dataDir = context.setting("dataDir");
  return {
    oldTimeline: await withTaskStore(input.storage, context, (store) =>
      drainBinlogs(store, input.database, dataDir, 0),
    ),
  };
}

export interface UndoResult {
  /** The old data was deleted for a restore in place, so there was none to put back. */
  erased: boolean;
  /** Where the restored data was kept, since clients had already written to it. */
  keptAt?: string;
}

/** Puts the old data back from wherever `swapData` got to, and drops the staged copy. */
export async function undoSwap(input: { owner: string }, context: AgentContext): Promise<UndoResult> {
  const workspace = new Workspace(input.owner, context);
  let journal = await workspace.readJournal();
  if (journal?.phase === "installing" || journal?.phase === "swapped")
    journal = await workspace.writeJournal({ ...journal, phase: "withdrawing" });
  if (journal?.phase === "withdrawing") await workspace.moveEntries(workspace.dataDir, workspace.staged);
  if (journal && journal.phase !== "staged") {
    journal = await workspace.writeJournal({ ...journal, phase: "returning" });
    if (!journal.erased) await workspace.moveEntries(workspace.previous, workspace.dataDir);
  }
  const erased = journal?.erased === true;
  if (journal?.phase === "returning" && (await hasCommits(workspace.staged).catch(() => false)))
    return { erased, keptAt: workspace.staged };
  // Where the old data is gone, the journal stays, so that running this again gives the same answer.
  await workspace.remove(erased ? workspace.staged : workspace.root);
  return { erased };
}

/** Returns why it failed, if it did. The restore goes on, but the old data is then kept. */
async function archiveOldData(
  workspace: Workspace,
  { copy }: Journal,
  input: RestoreInput,
  stoppedAt: number,
  context: AgentContext,
): Promise<string | undefined> {
  if (!input.ownArchive || (await workspace.entriesOf(workspace.dataDir)).length === 0) return undefined;
  context.report({ message: "Archiving the database's last transactions." });
  try {
    await withTaskStore(input.ownArchive, context, (store) =>
      drainBinlogs(store, input.into, workspace.dataDir, stoppedAt),
    );
    return undefined;
  } catch (error) {
    context.signal.throwIfAborted();
    // After a passing fault, a restore that needs those transactions tries again.
    if (!(error instanceof Refusal) && (!copy || (await followsOldData(workspace, copy, input)))) throw error;
    return messageOf(error);
  }
}

async function checkBeforeErasing({ unarchived }: Journal, input: RestoreInput, context: AgentContext): Promise<void> {
  if (unarchived) {
    const why = `A restore in place would delete the only copy of the last transactions, which could not be archived: ${unarchived}.`;
    throw new Refusal(
      "LastTransactionsUnarchived",
      `${why} Mend that, enlarge the volume, or turn spec.backup.pitr off to give them up.`,
    );
  }
  await withChecked(input, context, async () => {});
}
