import { basename } from "node:path";
import type { Readable } from "node:stream";
import { execa, type Options, type Subprocess } from "execa";
import { Refusal } from "../errors.ts";

export interface ProgramOptions {
  cwd?: string;
  /** Added to the agent's environment, which holds no secret by then. */
  env?: Record<string, string>;
  signal?: AbortSignal;
}

export interface Program {
  child: Subprocess;
  /** Settles when the program has ended, and rejects with ProgramFailed unless its status is 0. */
  ended: Promise<void>;
  /** The end of what it has printed to stderr. */
  errors(): string;
}

export class ProgramFailed extends Error {
  /** The end of its stderr, after its stdout where that was collected. */
  readonly output: string;
  /** Null if a signal ended it. */
  readonly status: number | null;

  constructor(program: string, status: number | null, output: string) {
    const ending = status === null ? "was killed" : `ended with status ${status}`;
    super(`${basename(program)} ${ending}: ${lastLines(output, 8)}`);
    this.name = "ProgramFailed";
    this.output = output;
    this.status = status;
  }
}

const KEPT_OUTPUT = 64 * 1024;

/** Starts a program whose stdin and stdout the caller streams. */
export function startProgram(
  program: string,
  args: readonly string[],
  options: ProgramOptions & { stdio?: Options["stdio"] } = {},
): Program {
  options.signal?.throwIfAborted();
  const child = execa(program, args, {
    cwd: options.cwd,
    env: options.env,
    stdio: options.stdio ?? "pipe",
    cancelSignal: options.signal,
    // A server's clean shutdown may take minutes.
    forceKillAfterDelay: false,
    buffer: false,
    reject: false,
  });
  // execa throws away output that nobody has begun to read by the next tick.
  child.stdout?.pause();
  const errors = keepTail(child.stderr);
  const ended = child.then((result) => {
    if (result.exitCode === 0) return;
    if (child.pid === undefined) throw result.code === "ENOENT" ? missingProgram(program) : result.cause;
    throw new ProgramFailed(program, result.exitCode ?? null, errors());
  });
  // Callers await this after their streams; until then a failure must not count as unhandled.
  ended.catch(() => {});
  return { child, ended, errors };
}

/** Runs a program to its end and returns the end of its stdout. */
export async function runProgram(
  program: string,
  args: readonly string[],
  options: ProgramOptions & { input?: string } = {},
): Promise<string> {
  const { child, ended } = startProgram(program, args, options);
  const output = keepTail(child.stdout);
  child.stdout?.resume();
  child.stdin?.end(options.input);
  try {
    await ended;
  } catch (error) {
    if (error instanceof ProgramFailed) throw new ProgramFailed(program, error.status, output() + error.output);
    throw error;
  }
  return output();
}

export function lastLines(text: string, count: number): string {
  const lines = text.split("\n").map((line) => line.trim());
  return lines.filter(Boolean).slice(-count).join(" | ");
}

function keepTail(stream: Readable | null): () => string {
  let tail = "";
  stream?.setEncoding("utf8").on("data", (text: string) => {
    tail = (tail + text).slice(-KEPT_OUTPUT);
  });
  return () => tail;
}

function missingProgram(program: string): Refusal {
  return new Refusal(
    "ProgramMissing",
    `The program ${program} was not found. Use a database image, or a program folder, that has it.`,
  );
}
