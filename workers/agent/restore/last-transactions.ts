import { messageOf, Refusal } from "../../../shared/errors.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import type { DatabaseIdentity } from "../../../shared/repository/manifest-schema.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";
import type { EngineContext } from "../engines/engine.ts";
import { withChecked } from "./checked.ts";
import { checkEnd } from "./live-end.ts";
import { blameOutage, writeArchive } from "./other-sites.ts";
import type { RestoreInput } from "./request.ts";
import { finished, followsOldData, replayTail } from "./tail.ts";
import type { Journal, LiveEnd, Workspace } from "./workspace.ts";

/** Archives what a stopped member holds. One other than the first may hold more than the first does. */
export function drainMember(
  input: { database: DatabaseIdentity; storage: Storage; stoppedAt?: number; drained?: string },
  context: EngineContext,
): Promise<LiveEnd> {
  return writeArchive(input.storage, context, (store) =>
    context.engine.files.drain(store, input.database, context.setting("dataDir"), input),
  );
}

/** With the database stopped: archives its last transactions, and gives them to a copy that must end with them. */
export async function reachEnd(
  workspace: Workspace,
  staged: Journal,
  input: RestoreInput,
  context: EngineContext,
): Promise<Journal> {
  const { files } = context.engine;
  const { stoppedAt = Date.now() } = staged;
  const oldServer = (await files.timeline(workspace.dataDir, input.into)) ?? input.oldTimeline;
  const follows = staged.copy ? await followsOldData(workspace, staged.copy, input, context) : true;
  const archive = (): Promise<Archived> => archiveOldData(workspace, input, { stoppedAt, follows }, context);
  const { drained, unarchived } = await archive();
  const journal = { ...staged, stoppedAt, oldServer, unarchived };
  const beforeChange = (): Promise<Journal> => workspace.writeJournal({ ...journal, replaying: true });

  if (journal.copy && follows) {
    journal.copy = await replayTail(workspace, journal.copy, input, context, { archiveAgain: archive, beforeChange });
    // Should the copy prove short, the next attempt goes on from here.
    await workspace.writeJournal(journal);
  }
  const reached = journal.copy
    ? GtidSet.parse(journal.copy.position)
    : await withChecked(input, context, async ({ replay }) => replay?.reaches);
  const { end } = journal;
  const ends = [...(input.drained ?? []), ...(drained ? [drained] : [])].filter(({ server }) => server === end?.server);
  if (end && reached && input.pitr) {
    // The files need reading only where they have not just been archived to their end.
    const stopped = oldServer === end.server && !drained ? await files.end(workspace.dataDir) : undefined;
    // A read of the archive is short if the site that has its end has gone down, so only its writers can vouch for it.
    const needed = [end, ...ends].reduce(
      (all, { position }) => all.union(GtidSet.parse(position)),
      stopped ?? GtidSet.EMPTY,
    );
    try {
      journal.shortfall = checkEnd(needed, reached, input.pitr, unarchived);
    } catch (error) {
      blameOutage(context)(error);
    }
    journal.end = { ...end, position: `${needed}` };
  }
  // The stopped server's own files have shown where history ends.
  if (journal.sites && follows && ends.length > 0 && !unarchived) journal.sites.early = undefined;
  journal.copy &&= await finished(workspace, journal.copy, input, context, beforeChange);
  return journal;
}

interface Archived {
  drained?: LiveEnd;
  /** Why that failed. The restore goes on, since the safety backup has those transactions too. */
  unarchived?: string;
}

async function archiveOldData(
  workspace: Workspace,
  { ownArchive: storage, archiveOff, into }: RestoreInput,
  { stoppedAt, follows }: { stoppedAt: number; follows: boolean },
  context: EngineContext,
): Promise<Archived> {
  if (!storage || (archiveOff && !follows) || (await workspace.entriesOf(workspace.dataDir)).length === 0) return {};
  context.report({ message: "Archiving the database's last transactions." });
  try {
    return { drained: await drainMember({ database: into, storage, stoppedAt }, context) };
  } catch (error) {
    context.signal.throwIfAborted();
    // After a passing fault, a restore that needs those transactions tries again.
    if (!(error instanceof Refusal) && follows) throw error;
    return { unarchived: messageOf(error) };
  }
}
