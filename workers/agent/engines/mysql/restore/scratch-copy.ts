import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { CopySource } from "../../../restore/request.ts";
import { inScratch } from "../../../restore/scratch.ts";
import type { LiveEnd, StagedCopy } from "../../../restore/workspace.ts";
import type { EngineContext } from "../../engine.ts";
import { findInstallation } from "../server/installation.ts";
import { type PrivateServer, withPrivateServer } from "../server/private-server.ts";
import { MysqlWorkspace } from "./workspace.ts";

export interface ScratchCopy {
  server: PrivateServer;
  copy: StagedCopy;
  shortfall?: string;
  /** Where the server writes binlogs, if it was asked to. */
  binlogDir: string;
  /** Its signal is also aborted when the scratch space runs out. */
  context: EngineContext;
}

/** Their tables are other servers' tables, or any file. MySQL has its one such engine off already. */
const OUTWARD_ENGINES = ["federated", "spider", "connect", "sphinx", "s3"];

/** Restores into the task's scratch space and starts a server on the result, which `use` may spoil. */
export function withScratchCopy<T>(
  source: CopySource,
  options: { binlog: boolean; ends?: LiveEnd[] },
  task: EngineContext,
  use: (scratch: ScratchCopy) => Promise<T>,
): Promise<T> {
  return inScratch(
    source,
    { ends: options.ends, open: MysqlWorkspace },
    task,
    async ({ workspace, copy, shortfall, context }) => {
      const tmpDir = join(workspace.root, "tmp");
      const noFiles = join(workspace.root, "no-files");
      const binlogDir = join(workspace.root, "binlogs");
      for (const folder of [tmpDir, noFiles, binlogDir]) await mkdir(folder, { recursive: true, mode: 0o700 });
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
    },
  );
}

function binlogArgs(folder: string): string[] {
  return [`--log-bin=${join(folder, "rows")}`, "--binlog-format=ROW", "--binlog-checksum=NONE", "--sync-binlog=0"];
}
