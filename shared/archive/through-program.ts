import { spawn } from "node:child_process";
import type { Writable } from "node:stream";
import { codeOf, Refusal } from "../errors.ts";

export type Source = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

/** Streams through a program on PATH. `failure` makes the error for one that gives up. */
export async function* throughProgram(
  program: string,
  args: string[],
  source: Source,
  failure: (problem: string) => Error,
): AsyncGenerator<Buffer> {
  const child = spawn(program, args);
  let complaint = "";
  let sourceFailure: { error: unknown } | undefined;
  const ended = new Promise<number | null>((resolve, reject) => {
    child.on("error", (error) => reject(codeOf(error) === "ENOENT" ? missingProgram(program) : error));
    child.on("close", resolve);
  });
  ended.catch(() => {});
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    complaint += text;
  });
  feed(child.stdin, source).catch((error) => {
    sourceFailure = { error };
    child.kill("SIGKILL");
  });
  try {
    yield* child.stdout;
    const status = await ended;
    if (sourceFailure) throw sourceFailure.error;
    if (status === null) throw new Error(`${program} was ended by ${child.signalCode}.`);
    if (status !== 0) throw failure(complaint.replace(/^.*stdin\S*\s*:/, "").trim());
  } finally {
    child.kill("SIGKILL");
    await ended;
  }
}

/**
 * Writes each chunk before it asks for the next, and rejects only if the source does.
 * False if the program stopped reading: its exit status tells why.
 */
export async function feed(stdin: Writable, source: Source): Promise<boolean> {
  stdin.on("error", () => {});
  for await (const chunk of source) {
    if (await new Promise((resolve) => stdin.write(chunk, resolve))) return false;
  }
  stdin.end();
  return true;
}

function missingProgram(program: string): Refusal {
  const otherwise = program === "zstd" ? ", or run Refloat on Node 22.15 or newer" : "";
  return new Refusal("ProgramMissing", `The program ${program} was not found. Put it on PATH${otherwise}.`);
}
