import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { cannotRestore } from "../../../shared/recovery/route.ts";
import { segmentsOf } from "../../../shared/recovery/survey-route.ts";
import { isToTheEnd } from "../../../shared/recovery/target.ts";
import { withArchive } from "../../../shared/repository/archives.ts";
import type { EngineContext } from "../engines/engine.ts";
import { blameOutage } from "./other-sites.ts";
import type { RestoreInput } from "./request.ts";
import { readHistory, withTaskArchives } from "./with-plan.ts";
import type { StagedCopy, Workspace } from "./workspace.ts";

/** After a round this short, little is left for the downtime. */
const SHORT_ROUND_MS = 5000;
/** Rounds that shrink more slowly than this are being outrun by the database's writers. */
const LEAST_SHRINKING = 0.8;

/** Whether the copy must also get the old data's last transactions: `latest` and `skip` promise the end of history. */
export async function followsOldData(
  workspace: Workspace,
  copy: StagedCopy,
  { pitr, oldTimeline, into }: RestoreInput,
  { engine }: EngineContext,
): Promise<boolean> {
  if (!pitr || !isToTheEnd(pitr.target) || !copy.open) return false;
  return [oldTimeline, await engine.files.timeline(workspace.dataDir, into)].includes(copy.server);
}

/**
 * Replays what has been archived since the copy's position, if anything. `beforeChange` runs first. `archiveAgain`
 * gives a mirror the newest transactions if the first site goes down meanwhile, since a replay cannot be begun again.
 */
export async function replayTail(
  workspace: Workspace,
  copy: StagedCopy,
  input: RestoreInput,
  context: EngineContext,
  { archiveAgain, beforeChange }: { archiveAgain(): Promise<unknown>; beforeChange?(): Promise<unknown> },
): Promise<StagedCopy> {
  const { pitr, ownArchive } = input;
  if (!pitr || !ownArchive) return copy;
  return withTaskArchives(withArchive(pitr.archives, ownArchive), context, async (archives) => {
    archives.refill = async () => context.sites?.outage && archiveAgain();
    const timeline = (await readHistory(archives, pitr, copy.base)).catalog.get(copy.timeline);
    if (timeline?.head?.rewritten) {
      const why = "the server's GTIDs were reset after this backup, so it does not lead to the present data.";
      throw cannotRestore(pitr.target, "HistoryRewritten", `${why} Take a new backup.`);
    }
    const position = GtidSet.parse(copy.position);
    const route = timeline ? [{ timeline, from: position, skipped: GtidSet.EMPTY }] : [];
    // A head past the copy with no segment to show for it is a gap, which the replay refuses.
    const isAtEnd = position.contains(timeline?.head?.position ?? GtidSet.EMPTY);
    if (isAtEnd && route.flatMap(segmentsOf).length === 0) return copy;
    await beforeChange?.();
    const replay = { archives, route, target: pitr.target, crossGaps: pitr.crossGaps };
    return context.engine.rollOn(workspace, copy, input, replay, context);
  }).catch(blameOutage(context));
}

/** Each round replays what was committed during the one before. Repeats it for as long as that pays. */
export async function closeIn(round: () => Promise<void>, now: () => number = () => performance.now()): Promise<void> {
  for (let lastMs = Number.POSITIVE_INFINITY; ; ) {
    const startedAt = now();
    await round();
    const tookMs = now() - startedAt;
    if (tookMs < SHORT_ROUND_MS || tookMs > LEAST_SHRINKING * lastMs) return;
    lastMs = tookMs;
  }
}

/** The copy, ready to serve. `beforeChange` runs first, if that takes a change. */
export async function finished(
  workspace: Workspace,
  copy: StagedCopy,
  input: RestoreInput,
  context: EngineContext,
  beforeChange?: () => Promise<unknown>,
): Promise<StagedCopy> {
  if (!copy.unfinished || !context.engine.finishCopy) return copy;
  await beforeChange?.();
  return context.engine.finishCopy(workspace, copy, input, context);
}
