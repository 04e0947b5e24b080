import { DamagedData } from "../zstd.ts";

/*
 * The agent runs in other people's images, where neither a native addon nor an lz4 program can be counted on.
 * The frames' own checksums are passed over: the xbstream chunks around them have a CRC.
 */

const MAGIC = 0x184d2204;
const LARGEST_BLOCK = 4 * 1024 * 1024;
/** How far back a block may reach into those before it. */
const WINDOW = 64 * 1024;
const FLAG = { independent: 0x20, blockChecksum: 0x10, contentSize: 0x08, contentChecksum: 0x04, dictionary: 0x01 };

/** Reads any number of LZ4 frames. Throws DamagedData. */
export async function* decompressLz4(source: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  const input = new ByteReader(source);
  const output = Buffer.allocUnsafe(WINDOW + LARGEST_BLOCK);
  try {
    while (await input.hasMore()) {
      const header = await input.take(6);
      const flags = header.readUInt8(4);
      if (header.readUInt32LE(0) !== MAGIC || flags >> 6 !== 1 || flags & FLAG.dictionary)
        throw new DamagedData("it is not an LZ4 frame");
      const rest = await input.take(flags & FLAG.contentSize ? 9 : 1);
      let [total, kept] = [0, 0];
      for (;;) {
        const word = (await input.take(4)).readUInt32LE();
        if (word === 0) break;
        const size = word & 0x7fffffff;
        if (size > LARGEST_BLOCK) throw new DamagedData("an LZ4 block is too large");
        const block = await input.take(size);
        const end = word === size ? expand(block, output, kept) : kept + block.copy(output, kept);
        yield Buffer.from(output.subarray(kept, end));
        total += end - kept;
        kept = flags & FLAG.independent ? 0 : output.copy(output, 0, Math.max(0, end - WINDOW), end);
        if (flags & FLAG.blockChecksum) await input.take(4);
      }
      if (flags & FLAG.contentChecksum) await input.take(4);
      if (flags & FLAG.contentSize && Number(rest.readBigUInt64LE()) !== total)
        throw new DamagedData("an LZ4 frame is not of its stated size");
    }
  } finally {
    await input.close();
  }
}

/** Writes a compressed block into `output` from `start` on, and returns where it ends. */
function expand(block: Buffer, output: Buffer, start: number): number {
  let [from, to] = [0, start];
  const lengthAfter = (nibble: number): number => {
    let length = nibble;
    for (let more = nibble === 15; more; ) {
      const byte = block[from++] ?? 0;
      length += byte;
      more = byte === 255;
    }
    return length;
  };
  for (;;) {
    const token = block[from++] ?? 0;
    const literals = lengthAfter(token >> 4);
    if (from + literals > block.length || to + literals > output.length) break;
    if (literals > 32) {
      to += block.copy(output, to, from, from + literals);
      from += literals;
    } else for (const end = from + literals; from < end; ) output[to++] = block[from++] as number;
    if (from === block.length) return to;
    const distance = (block[from++] ?? 0) | ((block[from++] ?? 0) << 8);
    const end = to + lengthAfter(token & 15) + 4;
    if (distance === 0 || distance > to || end > output.length) break;
    // A byte at a time, since a match may overlap its own output.
    for (; to < end; to++) output[to] = output[to - distance] as number;
  }
  throw new DamagedData("an LZ4 block is malformed");
}

class ByteReader {
  readonly #source: AsyncIterator<Uint8Array>;
  #held: Buffer = Buffer.alloc(0);

  constructor(source: AsyncIterable<Uint8Array>) {
    this.#source = source[Symbol.asyncIterator]();
  }

  async hasMore(): Promise<boolean> {
    while (this.#held.length === 0) {
      const next = await this.#source.next();
      if (next.done) return false;
      this.#held = Buffer.from(next.value.buffer, next.value.byteOffset, next.value.length);
    }
    return true;
  }

  async take(length: number): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for (let left = length; left > 0; ) {
      if (!(await this.hasMore())) throw new DamagedData("it ends inside an LZ4 frame");
      const piece = this.#held.subarray(0, left);
      this.#held = this.#held.subarray(piece.length);
      left -= piece.length;
      pieces.push(piece);
    }
    return pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces);
  }

  async close(): Promise<void> {
    await this.#source.return?.();
  }
}
