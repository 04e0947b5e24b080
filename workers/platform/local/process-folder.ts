import { createHash } from "node:crypto";
import { readFileSync, realpathSync, renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { basename, dirname, join } from "node:path";
import { codeOf } from "../../../shared/errors.ts";
import type { Wake } from "../../../shared/queue/work-key.ts";
import type { ProcessId } from "./process-table.ts";
import type { Command, Ending } from "./supervise.ts";

/** What to run. It is stored, so it holds no secret. */
export interface ProcessSpec extends Omit<Command, "env"> {
  cwd: string;
  /** Unless this is set, the command runs once, and its folder never runs another. */
  restarts?: boolean;
  stopSignal: NodeJS.Signals;
  graceMs: number;
  /** Part of the line with which a server announces that it is ready. */
  readyText?: string;
  /** The command fills `staging`, which becomes `target` once it succeeds. Then it is not run again. */
  builds?: { staging: string; target: string };
  wake: Wake;
  ownerUid?: string;
  /** Changes whenever the process has to be replaced. */
  fingerprint?: string;
}

/** What a worker hands a new supervisor, in the variable LAUNCH_ENV. */
export interface Launch {
  folder: string;
  spec: ProcessSpec;
  mark: number;
}

export const LAUNCH_ENV = "REFLOAT_LAUNCH";

export interface Exit extends Ending {
  /** The end of what that run printed. */
  output: string;
}

/** The record of one supervised process. Only its supervisor writes it. */
export interface ProcessState {
  spec: ProcessSpec;
  supervisor: ProcessId;
  mark: number;
  /** Absent between runs. */
  child?: ProcessId;
  announcedReady?: boolean;
  crashes: number;
  lastExit?: Exit;
  stopAsked?: boolean;
  /** Set once nothing of the process runs any more. */
  ended?: boolean;
}

export const SUPERVISOR_LOST = "lost its supervisor and was killed";

export function statePath(folder: string): string {
  return join(folder, "state.json");
}

export function readState(folder: string): ProcessState | undefined {
  const text = readIfPresent(statePath(folder));
  return text ? JSON.parse(text) : undefined;
}

export function writeState(folder: string, state: ProcessState): void {
  replaceFile(statePath(folder), JSON.stringify(state, null, 2));
}

/** Empty if the file is missing. */
export function readIfPresent(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (codeOf(error) === "ENOENT") return "";
    throw error;
  }
}

/** Readers see the old text or the new. Only the owner may read it. */
export function replaceFile(path: string, text: string): void {
  const draft = `${path}.${process.pid}.tmp`;
  writeFileSync(draft, text, { mode: 0o600 });
  renameSync(draft, path);
}

/**
 * Takes the sole right to run in a folder or to remove it, or returns undefined if another has it.
 * The claim is an abstract socket, which the kernel frees however its holder dies.
 */
export function claimFolder(folder: string): Promise<{ release(): void } | undefined> {
  const path = join(realpathSync(dirname(folder)), basename(folder));
  // Releases of Node pad a shorter address differently.
  const address = `\0refloat-${createHash("sha256").update(path).digest("hex")}`.padEnd(107, "-");
  return new Promise((resolve, reject) => {
    const server = createServer((socket) => socket.destroy());
    server.on("error", (error) => (codeOf(error) === "EADDRINUSE" ? resolve(undefined) : reject(error)));
    server.listen(address, () => resolve({ release: () => void server.close() }));
  });
}
