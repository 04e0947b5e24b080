import { readIfPresent, replaceFile } from "../../workers/platform/local/process-folder.ts";
import { identify, isRunning, type ProcessId, signalProcess } from "../../workers/platform/local/process-table.ts";
import { poll } from "./poll.ts";

const GRACE_MS = 15_000;

/** Notes which process it is, so that a later one with the same pid is not taken for it. */
export function writePidFile(file: string, pid: number): void {
  const id = identify(pid);
  if (id) replaceFile(file, `${id.pid}@${id.started}`);
}

/** The process that the file names, if it still runs. */
export function readPidFile(file: string): ProcessId | undefined {
  const [pid, started = ""] = readIfPresent(file).split("@");
  const id = { pid: Number(pid), started };
  return isRunning(id) ? id : undefined;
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
