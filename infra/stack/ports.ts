import { randomInt } from "node:crypto";
import { connect, createServer } from "node:net";
import { Refusal } from "../../shared/errors.ts";
import { readIfPresent } from "../../workers/platform/local/process-folder.ts";

export const LOOPBACK = "127.0.0.1";

const LOWEST_PORT = 10_000;
const ATTEMPTS = 1000;

/** A free loopback port for each name: its former one if that is still free. */
export async function choosePorts<Name extends string>(
  names: readonly Name[],
  former: Partial<Record<Name, number>> = {},
): Promise<Record<Name, number>> {
  const ports = {} as Record<Name, number>;
  for (const name of names) {
    const port = former[name];
    const kept = port !== undefined && (await isFree(port));
    ports[name] = kept ? port : await freePort(Object.values<number | undefined>({ ...former, ...ports }));
  }
  return ports;
}

// Any outgoing connection may take a port in the ephemeral range while its server restarts.
async function freePort(taken: readonly (number | undefined)[]): Promise<number> {
  const range = readIfPresent("/proc/sys/net/ipv4/ip_local_port_range") || "32768 65535";
  const [low = 0, high = 0] = range.trim().split(/\s+/).map(Number);
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const port = randomInt(LOWEST_PORT, 65_536);
    // On some machines the range covers every port.
    const avoided = port >= low && port <= high && attempt < ATTEMPTS / 2;
    if (!avoided && !taken.includes(port) && (await isFree(port))) return port;
  }
  throw new Refusal("NoFreePort", `No free port was found on ${LOOPBACK}. Check that the loopback interface is up.`);
}

function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().on("error", () => resolve(false));
    server.listen(port, LOOPBACK, () => server.close(() => resolve(true)));
  });
}

export function isListening(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(port, LOOPBACK, () => {
      socket.destroy();
      resolve(true);
    }).on("error", () => resolve(false));
  });
}
