import { readdirSync, readFileSync } from "node:fs";

/** The agents of one home that run now: those of one action, or else all but the long-lived ones. */
export function runningAgents(home: string, action?: string) {
  return readdirSync("/proc").flatMap((pid) => {
    try {
      if (!/^\d+$/.test(pid) || !isAgent(pid)) return [];
      // Between fork and exec, a program that an agent starts looks like that agent.
      if (isAgent(/PPid:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1] ?? "")) return [];
      const env = readFileSync(`/proc/${pid}/environ`, "utf8").split("\0");
      const task = JSON.parse(env.find((entry) => entry.startsWith("REFLOAT_TASK="))?.slice(13) ?? "{}");
      const ours =
        env.some((entry) => entry.includes(`=${home}/`)) &&
        (action ? task.action === action : !["archiveBinlogs", "keepMirrors"].includes(task.action));
      return ours ? [{ pid: Number(pid), action: task.action as string }] : [];
    } catch {
      // It ended meanwhile.
      return [];
    }
  });
}

export function killAgents(home: string) {
  const agents = runningAgents(home);
  for (const { pid } of agents) process.kill(pid, "SIGKILL");
  return agents.length;
}

function isAgent(pid: string) {
  return readFileSync(`/proc/${pid}/cmdline`, "utf8").endsWith("agent.mjs\0");
}
