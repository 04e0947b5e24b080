import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { Refusal } from "../../../../../shared/errors.ts";
import { formatBytes } from "../../../../../shared/format.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { type Room, spareBytes, withinRoom } from "../../../files/room.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { findInstallation } from "../server/installation.ts";
import { type PrivateServer, withPrivateServer } from "../server/private-server.ts";
import { checkEnd, endToReach } from "./live-end.ts";
import type { CopySource } from "./request.ts";
import { buildCopy, neededBytes, withChecked } from "./stage.ts";
import { type LiveEnd, type StagedCopy, Workspace } from "./workspace.ts";

export interface ScratchCopy {
  server: PrivateServer;
  copy: StagedCopy;
  shortfall?: string;
  /** Where the server writes binlogs, if it was asked to. */
  binlogDir: string;
  /** Its signal is also aborted when the scratch space runs out. */
  context: AgentContext;
}

/** Their tables are other servers' tables, or any file. MySQL has its one such engine off already. */
const OUTWARD_ENGINES = ["federated", "spider", "connect", "sphinx", "s3"];

/** Restores into the task's scratch space and starts a server on the result, which `use` may spoil. */
export async function withScratchCopy<T>(
  source: CopySource,
  options: { binlog: boolean; ends?: LiveEnd[] },
  task: AgentContext,
  use: (scratch: ScratchCopy) => Promise<T>,
): Promise<T> {
  const scratchDir = task.setting("scratchDir");
  // No path of the live database is known to what follows.
  const inScratch: AgentContext = {
    ...task,
    setting: (name) => (name === "dataDir" || name === "workDir" ? scratchDir : task.setting(name)),
  };
  const workspace = new Workspace("scratch", inScratch);
  const room = scratchRoom(scratchDir);
  const tmpDir = join(workspace.root, "tmp");
  const noFiles = join(workspace.root, "no-files");
  const binlogDir = join(workspace.root, "binlogs");
  await workspace.remove();
  try {
    for (const folder of [tmpDir, noFiles, binlogDir]) await mkdir(folder, { recursive: true, mode: 0o700 });
    return await withinRoom(room, inScratch, async (context) => {
      let shortfall: string | undefined;
      const copy = await withChecked(source, context, async (checked) => {
        const [end, { replay }] = [endToReach(checked, options.ends ?? []), checked];
        if (end && replay?.reaches) shortfall = checkEnd(GtidSet.parse(end.position), replay.reaches, replay);
        const [needed, spare] = [neededBytes(checked), Math.max(0, await room.spareBytes())];
        if (spare < needed)
          throw room.refusal(`has ${formatBytes(spare)} to spare, and the copy needs about ${formatBytes(needed)}`);
        return buildCopy(workspace, { passwords: {} }, checked, context);
      });
      context.report({ message: "Starting a server on the restored copy." });
      const installation = await findInstallation();
      const args = [
        `--tmpdir=${tmpDir}`,
        `--secure-file-priv=${noFiles}`,
        "--local-infile=OFF",
        ...(installation.engine === "mariadb" ? OUTWARD_ENGINES.map((name) => `--loose-plugin-${name}=OFF`) : []),
        ...(options.binlog ? binlogArgs(binlogDir) : []),
      ];
      return withPrivateServer(
        { installation, dataDir: workspace.staged, settings: copy.settings, args, signal: context.signal },
        (server) => use({ server, copy, shortfall, binlogDir, context }),
      );
    });
  } finally {
    await workspace.remove();
  }
}

function binlogArgs(folder: string): string[] {
  return [`--log-bin=${join(folder, "rows")}`, "--binlog-format=ROW", "--binlog-checksum=NONE", "--sync-binlog=0"];
}

function scratchRoom(folder: string): Room {
  const mend = "Free some room there, or give it a claim of its own with spec.drills.scratch in the BackupPolicy.";
  return {
    spareBytes: () => spareBytes(folder),
    refusal: (problem) => new Refusal("NoScratchSpace", `The scratch space ${problem}. ${mend}`),
  };
}
