import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { signalProcess } from "../../workers/platform/local/process-table.ts";
import { stopLocalProcesses } from "../../workers/platform/local/stop-all.ts";
import { claimHome } from "./claim-home.ts";
import type { Home } from "./home.ts";
import { endProcess, readPidFile } from "./pid-file.ts";
import { SERVER_GRACE_MS } from "./server-specs.ts";

/** Stops whatever still runs in a home whose stack has gone. The caller has claimed the home. */
export async function stopLeftovers(home: Home): Promise<void> {
  rmSync(home.envFile, { force: true });
  const names = existsSync(home.pids) ? readdirSync(home.pids) : [];
  const end = async (name: string): Promise<void> => {
    await endProcess(readPidFile(join(home.pids, name)), SERVER_GRACE_MS[name]);
    rmSync(join(home.pids, name), { force: true });
  };
  // The worker goes first, or it would start the databases again.
  await Promise.all(names.filter((name) => !(name in SERVER_GRACE_MS)).map(end));
  await stopLocalProcesses(home.root);
  await Promise.all(names.filter((name) => name in SERVER_GRACE_MS).map(end));
}

/** Asks the home's stack to stop, if it runs, and returns once nothing of it is left. */
export async function stopHome(home: Home): Promise<void> {
  let claim = await claimHome(home);
  if ("owner" in claim) signalProcess(claim.owner, "SIGTERM");
  while ("owner" in claim) {
    await sleep(100);
    claim = await claimHome(home);
  }
  await stopLeftovers(home).finally(claim.release);
}
