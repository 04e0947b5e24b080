/** Compressed input that is corrupt. */
export class DamagedData extends Error {
  readonly problem: string;

  constructor(problem: string) {
    super(`The compressed data is damaged: ${problem}.`);
    this.name = "DamagedData";
    this.problem = problem;
  }
}

/** Consecutive bytes of one frame. */
export interface FrameSlice {
  bytes: Uint8Array;
  skippable: boolean;
  endsFrame: boolean;
}

const FRAME_MAGIC = 0xfd2fb528;
const SKIPPABLE_MAGIC = 0x184d2a50;
const RUN_LENGTH_BLOCK = 1;

/** Read a little-endian number of up to four bytes, or pass over some bytes. */
type Step = { read: number } | { pass: number };

/** The layout of one frame (RFC 8878, section 3.1), after its magic number. */
function* frameLayout(skippable: boolean): Generator<Step, void, number> {
  if (skippable) {
    yield { pass: yield { read: 4 } };
    return;
  }
  const descriptor = yield { read: 1 };
  const singleSegment = (descriptor >> 5) & 1;
  const contentSizeBytes = descriptor >> 6 === 0 ? singleSegment : 1 << (descriptor >> 6);
  const dictionaryIdBytes = (1 << (descriptor & 3)) >> 1;
  yield { pass: 1 - singleSegment + dictionaryIdBytes + contentSizeBytes };
  for (let last = false; !last; ) {
    const header = yield { read: 3 };
    last = (header & 1) === 1;
    yield { pass: ((header >> 1) & 3) === RUN_LENGTH_BLOCK ? 1 : header >> 3 };
  }
  if (descriptor & 4) yield { pass: 4 };
}

/**
 * Cuts a stream at the ends of its frames, and throws unless it is one or more whole frames.
 * Node's decoder needs this: it takes a truncated frame for a whole one and stops after the first.
 */
export async function* sliceFrames(source: AsyncIterable<Uint8Array>): AsyncGenerator<FrameSlice> {
  let layout: Generator<Step, void, number> | undefined;
  let step: Step = { read: 4 };
  let done = 0;
  let value = 0;
  let skippable = false;
  let frames = 0;
  for await (const chunk of source) {
    let start = 0;
    for (let at = 0; ; ) {
      const wanted = "read" in step ? step.read : step.pass;
      const length = Math.min(wanted - done, chunk.length - at);
      if ("read" in step) for (let i = 0; i < length; i++) value += (chunk[at + i] ?? 0) * 256 ** (done + i);
      at += length;
      done += length;
      if (done < wanted) break;
      if (!layout) {
        skippable = value >>> 4 === SKIPPABLE_MAGIC >>> 4;
        if (!skippable && value !== FRAME_MAGIC)
          throw new DamagedData(`frame ${frames + 1} does not start as zstd does`);
        layout = frameLayout(skippable);
        // The magic number may have straddled chunks, so it was held back until its kind was known.
        const magic = Buffer.alloc(4);
        magic.writeUInt32LE(value);
        yield { bytes: magic, skippable, endsFrame: false };
        start = at;
      }
      const next = layout.next(value);
      step = next.done ? { read: 4 } : next.value;
      done = 0;
      value = 0;
      if (!next.done) continue;
      yield { bytes: chunk.subarray(start, at), skippable, endsFrame: true };
      layout = undefined;
      frames++;
    }
    if (layout && start < chunk.length) yield { bytes: chunk.subarray(start), skippable, endsFrame: false };
  }
  if (layout || done > 0 || frames === 0) throw new DamagedData("it is truncated");
}
