import { createHash } from "node:crypto";
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { execa } from "execa";
import { codeOf, Refusal } from "../../../shared/errors.ts";
import { lastLines } from "../../../shared/process/run-program.ts";
import {
  claimFolder,
  LAUNCH_ENV,
  type Launch,
  type ProcessSpec,
  type ProcessState,
  readState,
  statePath,
} from "./process-folder.ts";
import { isRunning, killMarked, newMark, signalProcess, withMark } from "./process-table.ts";

const ORPHAN_WAIT_MS = 1000;
const NO_PRLIMIT = "The local platform needs Linux and the program prlimit. Install util-linux.";

export type Environment = Record<string, string>;

export interface Inspection extends ProcessState {
  /** `lost`: its supervisor died without a last record. In that phase and in `ended`, nothing of it runs. */
  phase: "running" | "stopping" | "ended" | "lost";
}

/** Reads a process's state, and kills whatever a dead supervisor left behind. */
export async function inspectProcess(folder: string): Promise<Inspection | undefined> {
  const state = readState(folder);
  if (!state) return undefined;
  if (isRunning(state.supervisor)) return { ...state, phase: state.stopAsked || state.ended ? "stopping" : "running" };
  if (state.ended) return { ...state, phase: "ended" };
  // The supervisor may have written its last record, or been replaced, since the first reading.
  const latest = readState(folder);
  if (latest?.ended || latest?.mark !== state.mark) return inspectProcess(folder);
  return { ...latest, phase: (await killMarked(latest.mark, ORPHAN_WAIT_MS)) ? "lost" : "stopping" };
}

export function isActive(found: Inspection | undefined): found is Inspection & { phase: "running" | "stopping" } {
  return found?.phase === "running" || found?.phase === "stopping";
}

/** Returns once a supervisor has the folder, be it this one or another. `env` is the command's whole environment. */
export async function startProcess(
  bundleDir: string,
  folder: string,
  spec: ProcessSpec,
  env: Environment,
): Promise<void> {
  mkdirSync(dirname(folder), { recursive: true, mode: 0o700 });
  const launch: Launch = { folder, spec, mark: newMark() };
  const [program, ...args] = withMark(launch.mark, [process.execPath, join(bundleDir, "supervisor.mjs")]);
  const child = execa(program, args, {
    cwd: "/",
    detached: true,
    extendEnv: false,
    buffer: false,
    reject: false,
    env: { ...env, [LAUNCH_ENV]: JSON.stringify(launch) },
    stdio: ["ignore", "ignore", "pipe", "pipe"],
  });
  let errors = "";
  child.stderr.on("data", (bytes) => {
    errors += bytes;
  });
  try {
    await new Promise<void>((resolve, reject) => {
      child.on("error", (error) =>
        reject(codeOf(error) === "ENOENT" ? new Refusal("ProgramMissing", NO_PRLIMIT) : error),
      );
      (child.stdio[3] as Readable).resume().on("close", () => readState(folder)?.mark === launch.mark && resolve());
      child.on("close", (status) =>
        status === 0 ? resolve() : reject(new Error(`The supervisor did not start: ${lastLines(errors, 12)}`)),
      );
    });
  } finally {
    child.stderr.destroy();
    child.unref();
  }
}

/**
 * Takes the next step towards running exactly this; false while an earlier process is still stopping.
 * `secrets` are those that reach the command by another way than `env`.
 */
export async function keepRunning(
  bundleDir: string,
  folder: string,
  spec: ProcessSpec,
  env: Environment,
  secrets = "",
): Promise<boolean> {
  const fingerprint = createHash("sha256")
    .update(JSON.stringify([spec, env, secrets]))
    .digest("hex");
  const found = await inspectProcess(folder);
  if (found?.phase === "running" && found.spec.fingerprint === fingerprint) return true;
  if (!(await stopProcess(folder))) return false;
  await startProcess(bundleDir, folder, { ...spec, restarts: true, fingerprint }, env);
  return true;
}

/** Asks a process to stop, without waiting. True once nothing of it runs. */
export async function stopProcess(folder: string): Promise<boolean> {
  const found = await inspectProcess(folder);
  if (!isActive(found)) return true;
  if (found.phase === "running") signalProcess(found.supervisor, "SIGTERM");
  return false;
}

/** Stops a process and deletes its folder, without waiting. True once it is gone. */
export async function removeProcess(folder: string): Promise<boolean> {
  if (!existsSync(folder)) return true;
  if (!(await stopProcess(folder))) return false;
  const claim = await claimFolder(folder);
  if (!claim) return false;
  try {
    // The state file is deleted first, since a state without its log would give a wrong status.
    rmSync(statePath(folder), { force: true });
    rmSync(folder, { recursive: true, force: true });
    return true;
  } finally {
    claim.release();
  }
}
