import type { z } from "zod";
import { formatBytes } from "../../shared/format.ts";
import { Rejection } from "./rejection.ts";

/** Stops reading at the limit, whatever length the request declares. */
export async function readBody(request: Request, mostBytes: number): Promise<string> {
  const tooLarge = (): Rejection =>
    new Rejection(413, "TooLarge", `The body is larger than ${formatBytes(mostBytes)}. Send less.`);
  if (Number(request.headers.get("content-length")) > mostBytes) throw tooLarge();
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  // Cancelling the stream would drop the connection before the answer is sent.
  for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
    bytes += chunk.length;
    if (bytes > mostBytes) throw tooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

export function mediaTypeOf(request: Request): string {
  return request.headers.get("content-type")?.split(";")[0]?.trim().toLowerCase() ?? "";
}

export function parseJson(text: string, what: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message quotes the text, which may hold a token.
    throw new Rejection(400, "BadRequest", `${what} is not valid JSON.`);
  }
}

/** `what` names the input in the refusal, such as "The body". */
export function parseInput<T>(schema: z.ZodType<T>, input: unknown, what: string): T {
  const { data, error } = schema.safeParse(input);
  if (!error) return data;
  const faults = error.issues
    .slice(0, 5)
    .map(({ path, message }) => [path.join("."), message].filter(Boolean).join(": "));
  throw new Rejection(400, "BadRequest", `${what} is not valid. ${faults.join("; ")}.`);
}
