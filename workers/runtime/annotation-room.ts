import { Refusal } from "../../shared/errors.ts";
import { abridged, formatBytes } from "../../shared/format.ts";
import type { KubeObject } from "../../shared/kube/kube-client.ts";

// An object's annotations may have 256 KiB in all. A write past that is refused for ever, so an operation whose
// progress outgrew them would neither go on nor end. These three shares add up to less.

const MOST_GIVEN_BYTES = 120 * 1024;
const MOST_NOTED_BYTES = 96 * 1024;
const LONGEST_MESSAGE = 30_000;
/** Longer than any URL, and than any word that is not quoted from a request. */
const LONG_WORD = /\S{1500,}/g;

/** Refuses a new operation whose annotations leave no room for the progress annotation. */
export function refuseCrowded({ metadata }: KubeObject): { reason: string; message: string } | undefined {
  const sizes = Object.entries(metadata.annotations ?? {})
    .map(([name, value]) => ({ name, bytes: Buffer.byteLength(name + value) }))
    .sort((a, b) => b.bytes - a.bytes);
  const bytes = sizes.reduce((sum, size) => sum + size.bytes, 0);
  if (bytes <= MOST_GIVEN_BYTES) return undefined;
  const problem = `Its annotations have ${formatBytes(bytes)}, and may have ${formatBytes(MOST_GIVEN_BYTES)}.`;
  return {
    reason: "RequestTooLarge",
    message: `${problem} The longest is ${sizes[0]?.name}. Shorten it, or the spec that it copies.`,
  };
}

export function refuseLongNotes(notes: object): void {
  const bytes = Buffer.byteLength(JSON.stringify(notes));
  if (bytes <= MOST_NOTED_BYTES) return;
  const problem = `The request takes ${formatBytes(bytes)} to record, and may take ${formatBytes(MOST_NOTED_BYTES)}.`;
  throw new Refusal("RequestTooLarge", `${problem} Shorten its longest field or annotation.`);
}

export function briefly(message: string): string {
  return abridged(
    message.replace(LONG_WORD, (word) => abridged(word)),
    LONGEST_MESSAGE,
  );
}
