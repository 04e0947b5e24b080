import { readIfPresent, replaceFile } from "../../workers/platform/local/process-folder.ts";
import { identify, isRunning, type ProcessId, signalProcess } from "../../workers/platform/local/process-table.ts";
import { poll } from "./poll.ts";

const GRACE_MS = 15_000;

/** Names a living process as `PID@BOOT-TICK`, which a later one with the same pid does not match. */
export function identityOf(pid: number): string | undefined {
  const id = identify(pid);
  return id && `${pid}@${id.started.replace(/-.*\//, "-")}`;
}

/** The process of that identity, if it still runs. */
export function processOf(identity: string): ProcessId | undefined {
  const pid = Number.parseInt(identity, 10);
  const id = identify(pid);
  return identityOf(pid) === identity ? id : undefined;
}

export function writePidFile(file: string, pid: number): void {
  const identity = identityOf(pid);
  if (identity) replaceFile(file, identity);
}

export function readPidFile(file: string): ProcessId | undefined {
  return processOf(readIfPresent(file));
}

/** Sends SIGTERM, and SIGKILL after `graceMs`; with 0, only SIGKILL. Returns once the process is gone. */
export async function endProcess(id: ProcessId | undefined, graceMs = GRACE_MS): Promise<void> {
  if (!id) return;
  const deadline = Date.now() + graceMs;
  if (graceMs > 0) signalProcess(id, "SIGTERM");
  const gone = (): boolean => {
    if (Date.now() >= deadline) signalProcess(id, "SIGKILL");
    return !isRunning(id);
  };
  await poll(`process ${id.pid} to end`, gone, { intervalMs: 25, timeoutMs: graceMs + 60_000 });
}
