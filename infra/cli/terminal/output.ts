import { stringify } from "yaml";
import { inert, inertDocument } from "./text.ts";

export interface OutputOptions {
  output?: "json" | "yaml";
}

/** Results go to standard output. */
export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${inert(line)}\n`).join(""));
}

/** Plans, progress and remarks go to standard error, so that a pipe gets only the result. */
export function remark(...lines: string[]): void {
  process.stderr.write(lines.map((line) => `${inert(line)}\n`).join(""));
}

/** Prints the value in the format that `-o` asks for, or else calls `forPeople`. */
export async function show(value: unknown, { output }: OutputOptions, forPeople?: () => void): Promise<void> {
  if (!output && forPeople) return forPeople();
  const text = output === "json" ? `${JSON.stringify(value, null, 2)}\n` : stringify(value);
  process.stdout.write(inertDocument(text));
}
