import { cutIntoPieces } from "../storage/pieces.ts";
import { type DataKey, NotAuthentic, TAG_SIZE } from "./data-key.ts";

const CHUNK_SIZE = 256 * 1024;

/** Encrypts a stream as numbered chunks. Only the last is short, even if that leaves it empty, so a cut shows. */
export async function* encryptStream(key: DataKey, source: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  const buffer = Buffer.allocUnsafe(CHUNK_SIZE);
  let count = 0;
  for await (const { number, bytes } of cutIntoPieces(source, () => buffer)) {
    yield key.encrypt(number, bytes);
    if (bytes.length < CHUNK_SIZE) return;
    count = number;
  }
  yield key.encrypt(count + 1, Buffer.alloc(0));
}

/** Yields no byte before its chunk is authenticated. Throws NotAuthentic. */
export async function* decryptStream(key: DataKey, source: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer> {
  const buffer = Buffer.allocUnsafe(CHUNK_SIZE + TAG_SIZE);
  for await (const { number, bytes } of cutIntoPieces(source, () => buffer)) {
    yield key.decrypt(number, bytes);
    if (bytes.length < buffer.length) return;
  }
  throw new NotAuthentic("it was cut short after it was encrypted");
}
