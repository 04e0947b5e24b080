import fc from "fast-check";
import { expect, onTestFinished } from "vitest";

/** REFLOAT_FUZZ_RUNS and REFLOAT_FUZZ_SEED make a longer or another campaign. */
export function campaign(usualRuns: number) {
  const { REFLOAT_FUZZ_RUNS: runs, REFLOAT_FUZZ_SEED: seed } = process.env;
  return { numRuns: Number(runs ?? usualRuns), seed: Number(seed ?? 1), endOnFailure: true };
}

const TELLING = [
  "ffffffff",
  "ffffff7f",
  "00000000",
  "feffffffffffffff7f",
  "01000000",
  "00000008",
  "2e2e2f",
  "2f",
  "fc",
];

const edit = fc.record({
  how: fc.constantFrom("overwrite", "overwrite", "overwrite", "insert", "remove", "cut"),
  // Lengths and types stand near the start, so half of the edits go there.
  at: fc.oneof(fc.nat(120), fc.noBias(fc.nat(2 ** 24))),
  bytes: fc.oneof(
    fc.constantFrom(...TELLING).map((hex) => Buffer.from(hex, "hex")),
    fc.uint8Array({ minLength: 1, maxLength: 4 }).map((bytes) => Buffer.from(bytes)),
  ),
});

/** Each spoils a copy of the bytes in a few places. */
export const mutation = fc.array(edit, { minLength: 1, maxLength: 4 }).map((edits) => {
  const apply = (original: Buffer) =>
    edits.reduce((data, { how, at: anywhere, bytes }) => {
      const at = anywhere % (data.length + 1);
      const added = how === "overwrite" || how === "insert" ? [bytes] : [];
      const rest = how === "cut" ? [] : [data.subarray(at + (how === "insert" ? 0 : bytes.length))];
      return Buffer.concat([data.subarray(0, at), ...added, ...rest]);
    }, original);
  return { edits, apply };
});

/** Fails the test if a length that was read from the input becomes a large allocation. */
export function capAllocations(mostBytes: number) {
  let largest = 0;
  for (const name of ["alloc", "allocUnsafe"] as const) {
    const allocate = Buffer[name] as (...args: unknown[]) => Buffer<ArrayBuffer>;
    const watched = (size: number, ...rest: unknown[]) => {
      largest = Math.max(largest, size);
      return allocate(Math.min(size, mostBytes), ...rest);
    };
    Object.assign(Buffer, { [name]: watched });
    onTestFinished(() => void Object.assign(Buffer, { [name]: allocate }));
  }
  onTestFinished(() => {
    expect(largest).toBeLessThanOrEqual(mostBytes);
  });
}

/** The result, or undefined for one of the errors that the reader is meant to throw. Any other is a crash. */
export async function unlessRefused<T>(read: () => Promise<T> | T, ...meant: (new (...args: never[]) => Error)[]) {
  try {
    return await read();
  } catch (error) {
    if (meant.some((type) => error instanceof type)) return undefined;
    throw error;
  }
}
