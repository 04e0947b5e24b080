import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

/** The stack's own files under $REFLOAT_HOME. The local platform keeps its files beside them. */
export interface Home {
  root: string;
  envFile: string;
  stateFile: string;
  bin: string;
  logs: string;
  /** The servers' data, configuration and credentials. */
  servers: string;
  /** One file for each process that the stack runs. */
  pids: string;
  /** Holds a link that names the process that has this home to itself: the stack, or a `refloat stop`. */
  lock: string;
}

export function homeAt(folder: string): Home {
  const root = resolve(folder);
  return {
    root,
    envFile: join(root, "env"),
    stateFile: join(root, "servers", "state.json"),
    bin: join(root, "bin"),
    logs: join(root, "logs"),
    servers: join(root, "servers"),
    pids: join(root, "stack", "pids"),
    lock: join(root, "stack", "lock"),
  };
}

export function createHome(home: Home): void {
  for (const folder of [home.root, home.bin, home.logs, home.servers, home.pids]) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  }
}

/** Only its owner can read the file, and nobody sees half of it. */
export function writePrivateFile(path: string, text: string): void {
  writeFileSync(`${path}.new`, text, { mode: 0o600, flush: true });
  renameSync(`${path}.new`, path);
}
