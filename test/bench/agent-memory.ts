import { readFileSync } from "node:fs";

const SAMPLE_MS = 50;

/** `stop` gives an agent's peak in MiB. The database's programs are not the agent's, and are left out. */
export function watchAgentMemory(pid: number) {
  let peak = 0;
  const timer = setInterval(() => {
    peak = Math.max(peak, kibibytes(pid, "VmHWM"));
  }, SAMPLE_MS);
  return {
    stop() {
      clearInterval(timer);
      if (peak === 0) throw new Error("The agent ended before its memory was read.");
      return peak / 1024;
    },
  };
}

function kibibytes(pid: number, field: string) {
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(read(`/proc/${pid}/status`))?.[1] ?? 0);
}

function read(path: string) {
  try {
    return readFileSync(path, "utf8");
  } catch {
    // The process has ended.
    return "";
  }
}
