export interface Piece {
  /** Counted from 1. */
  number: number;
  bytes: Buffer;
}

/** Copies a stream into buffers from `allocate`. Each piece fills its buffer, except the last. */
export async function* cutIntoPieces(
  source: AsyncIterable<Uint8Array>,
  allocate: () => Buffer | Promise<Buffer>,
): AsyncGenerator<Piece> {
  let buffer: Buffer | undefined;
  let filled = 0;
  let number = 1;
  for await (const chunk of source) {
    for (let taken = 0; taken < chunk.length; ) {
      buffer ??= await allocate();
      const length = Math.min(chunk.length - taken, buffer.length - filled);
      buffer.set(chunk.subarray(taken, taken + length), filled);
      taken += length;
      filled += length;
      if (filled < buffer.length) continue;
      yield { number: number++, bytes: buffer };
      buffer = undefined;
      filled = 0;
    }
  }
  if (buffer) yield { number, bytes: buffer.subarray(0, filled) };
}

/** Reads a body that must be exactly `length` bytes long, into `room` if it fits there. */
export async function readExactly(body: AsyncIterable<Uint8Array>, length: number, room?: Buffer): Promise<Buffer> {
  const bytes = room && room.length >= length ? room.subarray(0, length) : Buffer.allocUnsafe(length);
  let filled = 0;
  for await (const chunk of body) {
    bytes.set(chunk, filled);
    filled += chunk.length;
  }
  if (filled !== length) throw new Error(`the reply ended after ${filled} of ${length} bytes`);
  return bytes;
}
