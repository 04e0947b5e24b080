import { mkdir } from "node:fs/promises";
import { Refusal } from "../../../shared/errors.ts";
import { formatBytes } from "../../../shared/format.ts";
import { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import type { BackupFacts } from "../../../shared/repository/stored-backup.ts";
import type { EngineContext } from "../engines/engine.ts";
import { type Room, spareBytes, withinRoom } from "../files/room.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { neededBytes, withChecked } from "./checked.ts";
import { checkEnd, endToReach } from "./live-end.ts";
import { mayEndEarly } from "./other-sites.ts";
import type { CopySource } from "./request.ts";
import type { LiveEnd, StagedCopy, Workspace } from "./workspace.ts";

function scratchRoom(folder: string): Room {
  const mend = "Free some room there, or give it a claim of its own with spec.drills.scratch in the BackupPolicy.";
  return {
    spareBytes: () => spareBytes(folder),
    refusal: (problem) => new Refusal("NoScratchSpace", `The scratch space ${problem}. ${mend}`),
  };
}

export interface Scratch<W> {
  workspace: W;
  copy: StagedCopy;
  facts: BackupFacts;
  /** Sentences on what the copy lacks or may lack, and on mirrors that stood in. */
  shortfall?: string;
  /** Its signal is also aborted when the scratch space runs out. */
  context: EngineContext;
}

/** Restores into the task's scratch space, and removes the copy after `use`. */
export async function inScratch<W extends Workspace, T>(
  source: CopySource,
  { ends = [], open }: { ends?: LiveEnd[]; open: new (owner: string, context: AgentContext) => W },
  task: EngineContext,
  use: (scratch: Scratch<W>) => Promise<T>,
): Promise<T> {
  const scratchDir = task.setting("scratchDir");
  // No path of the live database is known to what follows.
  const apart: EngineContext = {
    ...task,
    setting: (name) => (name === "dataDir" || name === "workDir" ? scratchDir : task.setting(name)),
  };
  const workspace = new open("scratch", apart);
  const room = scratchRoom(scratchDir);
  await workspace.remove();
  try {
    await mkdir(workspace.root, { recursive: true, mode: 0o700 });
    return await withinRoom(room, apart, async (context) => {
      const built = await withChecked(source, context, async (checked) => {
        const [end, { replay, backup }] = [endToReach(checked, ends), checked];
        const lost = end && replay?.reaches && checkEnd(GtidSet.parse(end.position), replay.reaches, replay);
        const [needed, spare] = [neededBytes(checked), Math.max(0, await room.spareBytes())];
        if (spare < needed)
          throw room.refusal(`has ${formatBytes(spare)} to spare, and the copy needs about ${formatBytes(needed)}`);
        const copy = await context.engine.buildCopy(workspace, { passwords: {} }, checked, context);
        const remarks = [lost, ...(context.sites?.remarks() ?? []), replay && mayEndEarly(replay, end, context)];
        const shortfall = remarks.filter(Boolean).join(" ") || undefined;
        return { copy, shortfall, facts: backup.facts };
      });
      context.report({ message: "Starting a server on the restored copy." });
      return use({ ...built, workspace, context });
    });
  } finally {
    await workspace.remove();
  }
}
