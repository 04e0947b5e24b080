import { readFileSync } from "node:fs";

const SAMPLE_MS = 50;

/**
 * `stop` gives an agent's peak in MiB: its own high-water mark plus the most that its zstd processes held at once.
 * The database's programs are not the agent's, and are left out.
 */
export function watchAgentMemory(pid: number) {
  let own = 0;
  let codecs = 0;
  const timer = setInterval(() => {
    const children = read(`/proc/${pid}/task/${pid}/children`).split(" ");
    const zstds = children.filter((child) => read(`/proc/${child}/comm`) === "zstd\n");
    own = Math.max(own, kibibytes(pid, "VmHWM"));
    codecs = Math.max(
      codecs,
      zstds.reduce((sum, child) => sum + kibibytes(Number(child), "VmRSS"), 0),
    );
  }, SAMPLE_MS);
  return {
    stop() {
      clearInterval(timer);
      if (own === 0) throw new Error("The agent ended before its memory was read.");
      return (own + codecs) / 1024;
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
