import { readCatalog } from "../../../../shared/archive/catalog.ts";
import { GtidSet } from "../../../../shared/archive/gtid-set.ts";
import { segmentsOf } from "../../../../shared/archive/survey-route.ts";
import type { AgentContext } from "../../protocol.ts";
import { withTaskStore } from "../../task-store.ts";
import { readStoredTimeline } from "../server-state.ts";
import type { RestoreInput } from "./request.ts";
import { rollForward, stagedCopy } from "./roll-forward.ts";
import { type StagedCopy, syncTree, type Workspace } from "./workspace.ts";

/** After a round this short, little is left for the downtime. */
const SHORT_ROUND_MS = 5000;
/** Rounds that shrink more slowly than this are being outrun by the database's writers. */
const LEAST_SHRINKING = 0.8;

/** "latest" and "skip" promise the end of history, and the database goes on taking writes during the staging. */
export async function followsOldData(
  workspace: Workspace,
  copy: StagedCopy,
  { pitr, oldTimeline }: RestoreInput,
): Promise<boolean> {
  const toTheEnd = pitr?.target.type === "latest" || pitr?.target.type === "skip";
  return toTheEnd && [oldTimeline, await readStoredTimeline(workspace.dataDir)].includes(copy.timeline);
}

/** Replays what has been archived since the copy's position, if anything. `beforeChange` runs first. */
export async function replayTail(
  workspace: Workspace,
  copy: StagedCopy,
  { pitr, ownArchive, passwords }: RestoreInput,
  context: AgentContext,
  beforeChange?: () => Promise<unknown>,
): Promise<StagedCopy> {
  if (!pitr || !ownArchive) return copy;
  return withTaskStore(ownArchive, context, async (store) => {
    const timeline = (await readCatalog(store, copy.timeline)).get(copy.timeline);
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
    const replay = { store, route, target: pitr.target, crossGaps: pitr.crossGaps };
    const landing = await rollForward(workspace, { start, settings: copy.settings, passwords, replay }, context);
    await syncTree(workspace.staged);
    return stagedCopy(landing, copy.settings);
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
