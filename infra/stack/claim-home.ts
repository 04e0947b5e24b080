import { rmSync } from "node:fs";
import type { ProcessId } from "../../workers/platform/local/process-table.ts";
import { withLock } from "../bootstrap/lock.mjs";
import type { Home } from "./home.ts";
import { readPidFile, writePidFile } from "./pid-file.ts";

/**
 * Takes the home unless a living process has it. The lock only guards that change: a stack that held it throughout
 * would lose it by being suspended, and keep it for a while after being killed.
 */
export function claimHome(home: Home): Promise<{ release(): void } | { owner: ProcessId }> {
  return withLock(home.owner, async () => {
    const owner = readPidFile(home.owner);
    if (owner) return { owner };
    writePidFile(home.owner, process.pid);
    return { release: () => rmSync(home.owner, { force: true }) };
  });
}
