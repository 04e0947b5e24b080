import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { entriesOf } from "../../workers/platform/local/layout.ts";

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

/** Whether the connection from this loopback port is the process's. */
export function connectsFrom(pid: number, port: number) {
  const local = `0100007F:${port.toString(16).toUpperCase().padStart(4, "0")}`;
  const sockets = readFileSync("/proc/net/tcp", "utf8")
    .split("\n")
    .map((line) => line.trim().split(/\s+/))
    .flatMap((fields) => (fields[1] === local ? [`socket:[${fields[9]}]`] : []));
  return entriesOf(`/proc/${pid}/fd`).some((fd) => {
    try {
      return sockets.includes(readlinkSync(`/proc/${pid}/fd/${fd}`));
    } catch {
      // It was closed meanwhile.
      return false;
    }
  });
}

function isAgent(pid: string) {
  return readFileSync(`/proc/${pid}/cmdline`, "utf8").endsWith("agent.mjs\0");
}
