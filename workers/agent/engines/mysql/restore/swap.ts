import { rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, Refusal } from "../../../../../shared/errors.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { deleteFiles } from "../../../../../shared/repository/deletion/delete.ts";
import { DeletionProof } from "../../../../../shared/repository/deletion/proof.ts";
import type { DatabaseIdentity } from "../../../../../shared/repository/manifest-schema.ts";
import { openBackup } from "../../../../../shared/repository/open-backup.ts";
import type { Storage } from "../../../../../shared/storage/object-store.ts";
import { unpackInto } from "../../../files/tar-unpack.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { withTaskStore } from "../../../task-store.ts";
import { drainBinlogs } from "../binlog/drain.ts";
import { hasCommits, readBinlogEnd } from "../binlog/stored-binlogs.ts";
import { describeOldData, holdsUserData, type KeptData, keptData } from "../safety/old-data.ts";
import { readStoredTimeline } from "../server/server-state.ts";
import { liftGuard, placeGuard } from "./guard.ts";
import { checkEnd } from "./live-end.ts";
import type { BackupPlace, RestoreInput } from "./request.ts";
import { advanceCopy, buildCopy, progressOf, withChecked } from "./stage.ts";
import { followsOldData } from "./tail.ts";
import { type Journal, type StagedCopy, Workspace } from "./workspace.ts";

export interface SwapResult {
  copy: Omit<StagedCopy, "settings">;
  stoppedAt: number;
  /** The UUID of the server that was replaced. */
  oldServer?: string;
  unarchived?: string;
}

/** The first half of a restore in place. The old data's safety backup then makes the room. */
export async function setDataAside(input: RestoreInput, context: AgentContext): Promise<{ kept?: KeptData }> {
  const workspace = new Workspace(input.owner, context);
  const journal = await moveOldData(workspace, input, context);
  const replaced = journal.replaced ?? (await describeOldData(workspace.previous, journal, input.into));
  await workspace.writeJournal({ ...journal, replaced });
  return { kept: replaced && keptData(workspace, replaced) };
}

/** With the database stopped: archives its last transactions, and puts the staged copy in its place. */
export async function swapData(input: RestoreInput, context: AgentContext): Promise<SwapResult> {
  const workspace = new Workspace(input.owner, context);
  let journal = await moveOldData(workspace, input, context);
  if (journal.phase === "removing") {
    if (!journal.copy) {
      // A safety backup has taken the old data away by now, unless there was none worth keeping.
      const proof = DeletionProof.worthless(await holdsUserData(workspace.previous));
      journal = await workspace.writeJournal({ ...journal, erased: true });
      await deleteFiles(workspace.previous, proof);
      journal.copy = await withChecked(input, context, (checked) => buildCopy(workspace, input, checked, context));
    }
    await workspace.sweep();
    // The server makes itself a new UUID, which names the new timeline.
    await rm(join(workspace.staged, "auto.cnf"), { force: true });
    journal = await workspace.writeJournal({ ...journal, phase: "installing" });
  }
  if (journal.phase === "installing") {
    await workspace.moveEntries(workspace.staged, workspace.dataDir);
    journal = await workspace.writeJournal({ ...journal, phase: "swapped" });
  }
  if (journal.phase !== "swapped" || !journal.copy) throw new Refusal("AlreadyUndone", "This restore has been undone.");
  await liftGuard(workspace.dataDir);
  const { settings, ...copy } = journal.copy;
  const { stoppedAt = Date.now(), oldServer, unarchived, shortfall } = journal;
  if (shortfall) copy.remarks = [shortfall, ...(copy.remarks ?? [])];
  return { copy, stoppedAt, oldServer, unarchived };
}

async function moveOldData(workspace: Workspace, input: RestoreInput, context: AgentContext): Promise<Journal> {
  let journal = await workspace.readJournal();
  if (!journal || journal.replaying) {
    throw new Refusal(
      "StagedCopyLost",
      "The staged copy is gone, or its last replay was interrupted. Create the restore again.",
    );
  }
  if (input.replicated && journal.phase !== "swapped") await placeGuard(workspace.dataDir);
  if (journal.phase === "staged") {
    const { stoppedAt = Date.now() } = journal;
    journal = {
      ...journal,
      stoppedAt,
      oldServer: (await readStoredTimeline(workspace.dataDir)) ?? input.oldTimeline,
      unarchived: await archiveOldData(workspace, journal, input, stoppedAt, context),
    };
    const follows = journal.copy ? await followsOldData(workspace, journal.copy, input) : true;
    if (journal.copy && follows) {
      const replaying = { ...journal, replaying: true };
      journal.copy = await advanceCopy(workspace, journal.copy, input, context, () =>
        workspace.writeJournal(replaying),
      );
    }
    const reached = journal.copy
      ? GtidSet.parse(journal.copy.position)
      : await withChecked(input, context, async ({ replay }) => replay?.reaches);
    if (journal.end && reached && input.pitr) {
      // The files need reading only where they have not just been archived to their end.
      const isOld = journal.oldServer === journal.end.server && (!follows || !input.ownArchive || journal.unarchived);
      const stopped = isOld ? (await readBinlogEnd(workspace.dataDir))?.position : undefined;
      journal.shortfall = checkEnd(
        GtidSet.parse(journal.end.position).union(stopped ?? GtidSet.EMPTY),
        reached,
        input.pitr,
        journal.unarchived,
      );
    }
    journal = await workspace.writeJournal({ ...journal, phase: "removing" });
  }
  if (journal.phase === "removing") await workspace.moveEntries(workspace.dataDir, workspace.previous);
  return journal;
}

/** Archives what a stopped member other than the first holds, which may be more than the first does. */
export async function drainMember(
  input: { database: DatabaseIdentity; storage: Storage; drained?: string },
  context: AgentContext,
): Promise<{ oldTimeline: string }> {
  const dataDir = context.setting("dataDir");
  return {
    oldTimeline: await withTaskStore(input.storage, context, (store) =>
      drainBinlogs(store, input.database, dataDir, { drained: input.drained }),
    ),
  };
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
  context: AgentContext,
): Promise<UndoResult> {
  const workspace = new Workspace(input.owner, context);
  let journal = await workspace.readJournal();
  if (input.guarded && journal && journal.phase !== "staged" && journal.phase !== "returning")
    await placeGuard(workspace.dataDir);
  if (journal?.phase === "installing" || journal?.phase === "swapped")
    journal = await workspace.writeJournal({ ...journal, phase: "withdrawing" });
  if (journal?.phase === "withdrawing") await workspace.moveEntries(workspace.dataDir, workspace.staged);
  if (journal && journal.phase !== "staged") {
    journal = await workspace.writeJournal({ ...journal, phase: "returning" });
    if (journal.erased && journal.replaced) journal = await fetchOldData(workspace, journal, input.safety, context);
    if (!journal.erased) await workspace.moveEntries(workspace.previous, workspace.dataDir);
  }
  await liftGuard(workspace.dataDir);
  const erased = journal?.erased === true;
  if (journal?.phase === "returning" && (await hasCommits(workspace.staged).catch(() => false)))
    return { erased, keptAt: workspace.staged };
  // Where the old data is gone, the journal stays, so that running this again gives the same answer.
  await workspace.remove(erased ? workspace.staged : workspace.root);
  return { erased };
}

/** Gives a member other than the first the files that were set aside before the swap. False if it has others. */
export async function returnKeptData(
  input: { owner: string; safety?: BackupPlace },
  context: AgentContext,
): Promise<{ returned: boolean }> {
  const workspace = new Workspace(input.owner, context);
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
  context: AgentContext,
): Promise<Journal> {
  if (!safety) throw new Refusal("SafetyBackupMissing", "The old data's safety backup is not known.");
  if (!(await hasCommits(workspace.staged).catch(() => false))) await workspace.remove(workspace.staged);
  await workspace.remove(workspace.relay);
  await withTaskStore(safety.storage, context, async (store) => {
    const backup = await openBackup(store, safety.folder);
    const onProgress = progressOf("Downloading the safety backup", backup, context);
    await unpackInto(workspace.previous, backup.read({ signal: context.signal, onProgress }));
  });
  return workspace.writeJournal({ ...journal, erased: false });
}

/** Returns why it failed, if it did. The restore goes on, since the safety backup has those transactions too. */
async function archiveOldData(
  workspace: Workspace,
  { copy }: Journal,
  input: RestoreInput,
  stoppedAt: number,
  context: AgentContext,
): Promise<string | undefined> {
  if (!input.ownArchive || (await workspace.entriesOf(workspace.dataDir)).length === 0) return undefined;
  if (input.archiveOff && copy && !(await followsOldData(workspace, copy, input))) return undefined;
  context.report({ message: "Archiving the database's last transactions." });
  try {
    await withTaskStore(input.ownArchive, context, (store) =>
      drainBinlogs(store, input.into, workspace.dataDir, { stoppedAt }),
    );
    return undefined;
  } catch (error) {
    context.signal.throwIfAborted();
    // After a passing fault, a restore that needs those transactions tries again.
    if (!(error instanceof Refusal) && (!copy || (await followsOldData(workspace, copy, input)))) throw error;
    return messageOf(error);
  }
}
