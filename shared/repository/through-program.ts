import type { Writable } from "node:stream";
import { execa } from "execa";

export type Source = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

/** Streams through a program on PATH. `failure` makes the error for one that gives up. */
export async function* throughProgram(
  program: string,
  args: string[],
  source: Source,
  failure: (problem: string) => Error,
): AsyncGenerator<Buffer> {
  const child = execa(program, args, { buffer: { stdout: false }, reject: false });
  let sourceFailure: { error: unknown } | undefined;
  feed(child.stdin, source).catch((error) => {
    sourceFailure = { error };
    child.kill("SIGKILL");
  });
  try {
    yield* child.stdout;
    const { exitCode, shortMessage, stderr } = await child;
    if (sourceFailure) throw sourceFailure.error;
    if (exitCode === undefined) throw new Error(shortMessage);
    if (exitCode !== 0) throw failure(stderr.trim());
  } finally {
    child.kill("SIGKILL");
    await child;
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
