import { appendFileSync, closeSync, openSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Refusal } from "../../shared/errors.ts";
import { readIfPresent } from "../../workers/platform/local/process-folder.ts";
import { startRun, supervise } from "../../workers/platform/local/supervise.ts";
import type { Home } from "./home.ts";
import { endProcess, readPidFile, writePidFile } from "./pid-file.ts";
import { poll } from "./poll.ts";

export interface ProcessSpec {
  /** Names its log and its pid file. */
  name: string;
  program: string;
  args: string[];
  env: NodeJS.ProcessEnv;
  cwd?: string;
}

export interface KeptProcess {
  /** Throws the end of its log if the process keeps ending. */
  assertStarts(): void;
  /** Waits until `answers`, unless the process keeps ending. */
  ready(answers: () => Promise<unknown>, signal?: AbortSignal): Promise<void>;
  /** Sends SIGTERM, and SIGKILL after `graceMs`. With 0 it sends only SIGKILL. */
  stop(graceMs?: number): Promise<void>;
}

/** A process that ends sooner than this has failed to start. */
const SETTLED_MS = 10_000;
const CRASHES_TO_GIVE_UP = 3;

/** Runs a process, and starts it again whenever it ends. */
export function keepRunning(home: Home, spec: ProcessSpec, say: (line: string) => void): KeptProcess {
  const logFile = join(home.logs, `${spec.name}.log`);
  const pidFile = join(home.pids, spec.name);
  const stopping = new AbortController();
  let crashes = 0;

  const command = [spec.program, ...spec.args] as [string, ...string[]];
  const supervised = supervise(async () => {
    const startedAt = Date.now();
    // The log is a file and not a pipe, so that the servers outlive a stack that is killed.
    const log = openSync(logFile, "a", 0o600);
    const { child, exited } = startRun({ ...spec, command }, log);
    closeSync(log);
    if (child.pid !== undefined) writePidFile(pidFile, child.pid);
    const { how } = await exited;
    if (stopping.signal.aborted) return "over";
    if (child.pid === undefined) appendFileSync(logFile, `${spec.name} ${how}\n`);
    say(`${spec.name} ${how} and is being restarted. Its log is ${logFile}`);
    // Whoever kills it outright expects no pause; back-off is for a process that cannot start.
    crashes = child.signalCode !== "SIGKILL" && Date.now() - startedAt < SETTLED_MS ? crashes + 1 : 0;
    return crashes > 0 ? "crashed" : "again";
  }, stopping.signal);

  const assertStarts = (): void => {
    if (crashes < CRASHES_TO_GIVE_UP) return;
    throw new Refusal("StartFailed", `${spec.name} does not start. ${logFile} ends:\n${tailOf(logFile, 10)}`);
  };

  return {
    assertStarts,
    async ready(answers, signal) {
      const attempt = (): Promise<unknown> => {
        assertStarts();
        return answers();
      };
      await poll(`${spec.name} to answer (its log is ${logFile})`, attempt, { signal });
    },
    async stop(graceMs) {
      if (stopping.signal.aborted) return supervised;
      stopping.abort();
      await endProcess(readPidFile(pidFile), graceMs);
      await supervised;
      rmSync(pidFile, { force: true });
    },
  };
}

export function tailOf(file: string, lines: number): string {
  return readIfPresent(file).trimEnd().split("\n").slice(-lines).join("\n");
}
