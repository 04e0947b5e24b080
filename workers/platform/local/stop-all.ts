import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { type ProcessKind, processFolders, socketRoot } from "./layout.ts";
import { readState } from "./process-folder.ts";
import { signalProcess } from "./process-table.ts";
import { stopProcess } from "./processes.ts";

/** How long past its own grace period a supervisor may take before it is killed too. */
const SUPERVISOR_GRACE_MS = 5000;

/** Stops every process of a home and waits for it. Stop the workers first, or they start the servers again. */
export async function stopLocalProcesses(home: string): Promise<void> {
  const stopAll = (...kinds: ProcessKind[]): Promise<unknown> =>
    Promise.all(kinds.flatMap((kind) => processFolders(home, kind)).map(stopAndWait));
  // Agents go first, so that none takes its server's end for a lasting failure.
  await stopAll("task", "archiver", "mirror");
  await stopAll("mysql", "postgres");
  rmSync(socketRoot(home), { recursive: true, force: true });
}

async function stopAndWait(folder: string): Promise<void> {
  const since = Date.now();
  while (!(await stopProcess(folder))) {
    const state = readState(folder);
    if (state && Date.now() - since > state.spec.graceMs + SUPERVISOR_GRACE_MS)
      signalProcess(state.supervisor, "SIGKILL");
    await sleep(50);
  }
}
