/** Large enough to cost few calls, and small enough to be collected young. */
const COPY_SIZE = 512 * 1024;

const LENT = Symbol("lent");

type Bytes = AsyncIterable<Uint8Array> & { [LENT]?: AsyncIterable<Uint8Array> };

/** Makes a stream that reuses its buffers safe for any reader: only one that calls `borrow` gets no copies. */
export function lend(reused: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  async function* copies(): AsyncGenerator<Buffer> {
    for await (const chunk of reused)
      for (let at = 0; at < chunk.length; at += COPY_SIZE) yield Buffer.from(chunk.subarray(at, at + COPY_SIZE));
  }
  return Object.assign(copies(), { [LENT]: reused });
}

/** For a reader that is done with each chunk before it asks for the next. It takes any stream. */
export function borrow(bytes: Bytes): AsyncIterable<Uint8Array> {
  return bytes[LENT] ?? bytes;
}
