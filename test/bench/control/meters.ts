import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { inject } from "vitest";
import { homeAt } from "../../../infra/stack/home.ts";
import { pidIn } from "../../support/processes-in.ts";
import { programs } from "../../support/programs.ts";
import type { Sandbox } from "../../support/sandbox.ts";

const TICKS_A_SECOND = 100;

/** The API server's own count of the requests that it has answered. */
export function requestCounts({ servers }: Sandbox) {
  const args = ["--kubeconfig", servers.kubeconfig, "get", "--raw", "/metrics"];
  const metrics = execFileSync(join(programs.serversBin, "kubectl"), args, { encoding: "utf8", maxBuffer: 2 ** 27 });
  const counts = { reads: 0, writes: 0, readsOf: new Map<string, number>() };
  const line = /^apiserver_request_total\{.*,resource="(\w*)".*,verb="(\w+)".*\} (\S+)$/gm;
  for (const [, resource, verb = "", count] of metrics.matchAll(line)) {
    // The API server renews a Lease of its own that way. Refloat patches its Leases.
    if (resource === "leases" && verb === "PUT") continue;
    const isRead = ["GET", "LIST", "WATCH", "CONNECT"].includes(verb);
    counts[isRead ? "reads" : "writes"] += Number(count);
    if (isRead) counts.readsOf.set(resource, (counts.readsOf.get(resource) ?? 0) + Number(count));
  }
  if (counts.writes === 0) throw new Error("The API server's metrics show no write at all.");
  return counts;
}

export const serverUsage = (name: "etcd" | "kube-apiserver") =>
  usageOf({ home: join(inject("homes"), "servers") }, name);

export function usageOf({ home }: Pick<Sandbox, "home">, name: string) {
  const pid = pidIn(join(homeAt(home).pids, name));
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  const mebibytes = (field: string) => Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1]) / 1024;
  const [user = 0, system = 0] = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ").slice(13, 15).map(Number);
  return { memory: mebibytes("VmRSS"), peak: mebibytes("VmHWM"), cpuSeconds: (user + system) / TICKS_A_SECOND };
}
