import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { cannotRestore } from "../../../../../shared/recovery/route.ts";
import { segmentsOf } from "../../../../../shared/recovery/survey-route.ts";
import { isToTheEnd } from "../../../../../shared/recovery/target.ts";
import { withArchive } from "../../../../../shared/repository/archives.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { readStoredTimeline } from "../server/server-state.ts";
import type { RestoreInput } from "./request.ts";
import { endAsText, rollForward } from "./roll-forward.ts";
import { readHistory, withTaskArchives } from "./with-plan.ts";
import { type StagedCopy, syncTree, type Workspace } from "./workspace.ts";

/** After a round this short, little is left for the downtime. */
const SHORT_ROUND_MS = 5000;
/** Rounds that shrink more slowly than this are being outrun by the database's writers. */
const LEAST_SHRINKING = 0.8;

/** Whether the copy must also get the old data's last transactions: `latest` and `skip` promise the end of history. */
export async function followsOldData(
  workspace: Workspace,
  copy: StagedCopy,
  { pitr, oldTimeline }: RestoreInput,
): Promise<boolean> {
  if (!pitr || !isToTheEnd(pitr.target) || !copy.open) return false;
  return [oldTimeline, await readStoredTimeline(workspace.dataDir)].includes(copy.server);
}

/** Replays what has been archived since the copy's position, if anything. `beforeChange` runs first. */
export async function replayTail(
  workspace: Workspace,
  copy: StagedCopy,
  input: RestoreInput,
  context: AgentContext,
  beforeChange?: () => Promise<unknown>,
): Promise<StagedCopy> {
  const { pitr, ownArchive } = input;
  if (!pitr || !ownArchive) return copy;
  return withTaskArchives(withArchive(pitr.archives, ownArchive), context, async (archives) => {
    const timeline = (await readHistory(archives, pitr, copy.base)).catalog.get(copy.timeline);
    if (timeline?.head?.rewritten) {
      const why = "the server's GTIDs were reset after this backup, so it does not lead to the present data.";
      throw cannotRestore(pitr.target, "HistoryRewritten", `${why} Take a new backup.`);
    }
    const start = {
      timeline: copy.timeline,
      position: GtidSet.parse(copy.position),
      omitted: GtidSet.parse(copy.omitted),
      skipped: GtidSet.parse(copy.skipped),
    };
    const route = timeline ? [{ timeline, from: start.position, skipped: GtidSet.EMPTY }] : [];
    // A head past the copy with no segment to show for it is a gap, which the replay refuses.
    const isAtEnd = start.position.contains(timeline?.head?.position ?? GtidSet.EMPTY);
    if (isAtEnd && route.flatMap(segmentsOf).length === 0) return copy;
    await beforeChange?.();
    const replay = { archives, route, target: pitr.target, crossGaps: pitr.crossGaps };
    const landing = await rollForward(workspace, { start, settings: copy.settings, purpose: input, replay }, context);
    await syncTree(workspace.staged);
    return { ...copy, ...endAsText(landing), remarks: landing.remarks };
  });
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
