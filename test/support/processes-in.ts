import { readdirSync, readFileSync, readlinkSync } from "node:fs";

/** The living processes whose arguments, environment or working folder mention `folder`. Linux only. */
export function processesIn(folder: string) {
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        const argv = readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ").trim();
        const traces = [argv, readFileSync(`/proc/${pid}/environ`, "utf8"), readlinkSync(`/proc/${pid}/cwd`)];
        return traces.some((trace) => trace.includes(folder)) ? [{ pid: Number(pid), argv }] : [];
      } catch {
        // It has ended, or is another user's.
        return [];
      }
    });
}

/** The process that a stack's pid file names, whether or not it still runs. */
export function pidIn(pidFile: string) {
  return Number.parseInt(readFileSync(pidFile, "utf8"), 10);
}
