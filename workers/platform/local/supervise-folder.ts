import { existsSync, renameSync, rmSync } from "node:fs";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { messageOf } from "../../../shared/errors.ts";
import { type Exit, type ProcessState, statePath, writeState } from "./process-folder.ts";
import { appendToLog, logNewRun } from "./process-log.ts";
import { identify, killMarked } from "./process-table.ts";
import { startRun, supervise } from "./supervise.ts";

const KEPT_OUTPUT = 16 * 1024;

/** Runs the command of a folder that this process has claimed, until it is done or asked to stop. */
export async function superviseFolder(folder: string, state: ProcessState, stop: AbortSignal): Promise<void> {
  const record = (change: Partial<ProcessState>): void => {
    Object.assign(state, change);
    try {
      if (existsSync(statePath(folder))) writeState(folder, state);
    } catch (error) {
      appendToLog(folder, `The supervisor could not write its state: ${messageOf(error)}`);
    }
  };
  stop.addEventListener("abort", () => record({ stopAsked: true }));

  const { restarts, builds } = state.spec;
  await supervise(async () => {
    const lastExit = await (builds ? build : runOnce)(folder, state, stop, record);
    const over = stop.aborted || !restarts || (builds && lastExit.succeeded);
    record({ child: undefined, announcedReady: false, lastExit, crashes: state.crashes + (over ? 0 : 1) });
    return over ? "over" : "crashed";
  }, stop);
  record({ ended: true });
}

type Recorder = (change: Partial<ProcessState>) => void;

async function build(folder: string, state: ProcessState, stop: AbortSignal, record: Recorder): Promise<Exit> {
  const { staging, target } = state.spec.builds as { staging: string; target: string };
  const discard = (): void => rmSync(staging, { recursive: true, force: true });
  discard();
  const exit = await runOnce(folder, state, stop, record);
  try {
    // A rename never replaces a folder that has entries.
    if (exit.succeeded && !stop.aborted) renameSync(staging, target);
    return exit;
  } catch (error) {
    return { how: "could not be put in place", succeeded: false, output: messageOf(error) };
  } finally {
    discard();
  }
}

async function runOnce(folder: string, state: ProcessState, stop: AbortSignal, record: Recorder): Promise<Exit> {
  const { readyText } = state.spec;
  logNewRun(folder);
  const { child, exited } = startRun(state.spec, "pipe", { ...state.spec, signal: stop });
  record({ child: child.pid === undefined ? undefined : identify(child.pid) });

  let output = "";
  const onLine = (line: string): void => {
    appendToLog(folder, line);
    output = `${output}${line}\n`.slice(-KEPT_OUTPUT);
    if (readyText && !state.announcedReady && line.includes(readyText)) record({ announcedReady: true });
  };
  for (const input of [child.stdout, child.stderr] as Readable[]) createInterface({ input }).on("line", onLine);

  const ending = await exited;
  await killMarked(state.mark, Number.POSITIVE_INFINITY);
  await child;
  return { ...ending, output };
}
