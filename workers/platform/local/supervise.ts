import { setTimeout as sleep } from "node:timers/promises";
import { execa, type Subprocess } from "execa";
import { backoffMs } from "../../../shared/time/backoff.ts";

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 15_000;
/** After a run this long, back-off starts again from its shortest pause. */
const STEADY_MS = 30_000;

export interface Command {
  command: [string, ...string[]];
  cwd?: string;
  /** Its whole environment. By default, this process's. */
  env?: NodeJS.ProcessEnv;
}

export interface Ending {
  /** Such as "ended with status 1". */
  how: string;
  succeeded: boolean;
}

/** Runs again and again until a run says `over`, or `stop` aborts. Only a crash lengthens the pause. */
export async function supervise(run: () => Promise<"over" | "crashed" | "again">, stop: AbortSignal): Promise<void> {
  for (let failures = 0; !stop.aborted; ) {
    const startedAt = Date.now();
    const outcome = await run();
    if (outcome === "over") return;
    failures = outcome === "crashed" && Date.now() - startedAt < STEADY_MS ? failures + 1 : 1;
    await sleep(backoffMs(failures, FIRST_PAUSE_MS, LONGEST_PAUSE_MS), undefined, { signal: stop }).catch(() => {});
  }
}

/**
 * Starts one run, which `stop` ends. Its own process group keeps a terminal's Ctrl-C from it. `exited` does not wait
 * for its output to close, which what it started may hold open; the child itself, as a promise, does.
 */
export function startRun(
  { command: [program, ...args], cwd, env = process.env }: Command,
  output: "pipe" | number,
  stop?: { signal: AbortSignal; stopSignal: NodeJS.Signals; graceMs: number },
): { child: Subprocess; exited: Promise<Ending> } {
  const child = execa(program, args, {
    cwd,
    env,
    extendEnv: false,
    detached: true,
    // execa passes on any descriptor, but its types name only the first few.
    stdio: ["ignore", output as "pipe", output as "pipe"],
    cancelSignal: stop?.signal,
    killSignal: stop?.stopSignal,
    forceKillAfterDelay: stop?.graceMs,
    buffer: false,
    reject: false,
  });
  const exited = new Promise<Ending>((resolve) => {
    child.on("exit", (status, signal) =>
      resolve({ how: signal ? `was killed by ${signal}` : `ended with status ${status}`, succeeded: status === 0 }),
    );
    child.then(({ originalMessage }) =>
      resolve({ how: `could not be started (${originalMessage})`, succeeded: false }),
    );
  });
  return { child, exited };
}
