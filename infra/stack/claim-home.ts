import { mkdirSync, readdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import type { ProcessId } from "../../workers/platform/local/process-table.ts";
import { withLock } from "../bootstrap/lock.mjs";
import type { Home } from "./home.ts";
import { identityOf, processOf } from "./pid-file.ts";

/**
 * Takes the home unless a living process has it. The lock only guards that change: a stack that held it throughout
 * would lose it by being suspended, and keep it for a while after being killed.
 */
export function claimHome(home: Home): Promise<{ release(): Promise<void> } | { owner: ProcessId }> {
  return withLock(home.lock, async () => {
    mkdirSync(home.lock, { recursive: true });
    const links = readdirSync(home.lock).map((name) => join(home.lock, name));
    const owner = links.map((link) => processOf(readlinkSync(link))).find(Boolean);
    if (owner) return { owner };
    for (const link of links) rmSync(link);
    const own = join(home.lock, "1");
    symlinkSync(String(identityOf(process.pid)), own);
    return { release: () => withLock(home.lock, async () => rmSync(own, { force: true })) };
  });
}
