import { randomInt } from "node:crypto";
import { createServer } from "node:net";
import { join } from "node:path";
import { readIfPresent, replaceFile } from "../../platform/local/process-folder.ts";
import { type Inspection, isActive } from "../../platform/local/processes.ts";

export const LOOPBACK = "127.0.0.1";

const LOWEST_PORT = 10_000;
const HIGHEST_PORT = 65_535;
const ATTEMPTS = 1000;

/** 0 if the member has never been started. */
export function recordedPort(volume: string): number {
  return Number(readIfPresent(join(volume, "port")));
}

/** The member's port. It changes only when something else has taken it. */
export async function ensurePort(volume: string, server: Inspection | undefined): Promise<number> {
  const port = recordedPort(volume);
  if (port && (isActive(server) ? !lostItsPort(server, port) : await isFree(port))) return port;
  const picked = await pickPort();
  if (!picked) throw new Error("No free loopback port was found.");
  replaceFile(join(volume, "port"), String(picked));
  return picked;
}

function lostItsPort({ spec, announcedReady, lastExit }: Inspection, port: number): boolean {
  const failedToBind = !announcedReady && lastExit?.output.includes("Address already in use") === true;
  return failedToBind && spec.command.includes(`--port=${port}`);
}

/** Picks a port outside the ephemeral range, so that no outgoing connection takes it while the server is down. */
export async function pickPort(taken: readonly unknown[] = []): Promise<number | undefined> {
  const [low = 0, high = 0] = readIfPresent("/proc/sys/net/ipv4/ip_local_port_range").split(/\s+/).map(Number);
  // On some machines the range covers every port.
  const leavesRoom = low > LOWEST_PORT + ATTEMPTS || high < HIGHEST_PORT - ATTEMPTS;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const port = randomInt(LOWEST_PORT, HIGHEST_PORT + 1);
    if (leavesRoom && port >= low && port <= high) continue;
    if (!taken.includes(port) && (await isFree(port))) return port;
  }
  return undefined;
}

export function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy());
    server.on("error", () => resolve(false));
    server.listen(port, LOOPBACK, () => server.close(() => resolve(true)));
  });
}
