import { statSync } from "node:fs";
import { basename } from "node:path";
import type { ReadTaskLogs } from "../../../shared/api/views.ts";
import { readableLines } from "../agent-output.ts";
import { processFolders } from "./layout.ts";
import { readState } from "./process-folder.ts";
import { readLatestRun } from "./process-log.ts";

export function processLogs(home: string): ReadTaskLogs {
  return async ({ metadata: { namespace, uid } }, lines) => {
    const prefix = `task_${namespace}_`;
    const changedAt = (folder: string): number => statSync(folder, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    return processFolders(home, "task")
      .filter((folder) => basename(folder).startsWith(prefix) && readState(folder)?.spec.ownerUid === uid)
      .sort((a, b) => changedAt(a) - changedAt(b))
      .map((folder) => ({
        task: basename(folder).slice(prefix.length),
        lines: readableLines(readLatestRun(folder)).slice(-lines),
      }));
  };
}
