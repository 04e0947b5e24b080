import { type FileHandle, open } from "node:fs/promises";
import { type Extract, extract, type Header } from "tar-stream";
import { messageOf } from "../../../shared/errors.ts";
import { archiveDamaged, FileTree, type Redirect, replacing } from "./file-tree.ts";

const WRITE_SIZE = 1024 * 1024;

const BLOCK = 512;
const END_MARK = Buffer.alloc(2 * BLOCK);

interface Entry {
  header: Header;
  content: AsyncIterable<Buffer>;
}

/**
 * Unpacks a tar archive into `dir`, which is made if need be, and replaces files of the same name.
 * Nothing is written outside it, and all is on disk when this returns.
 */
export async function unpackInto(dir: string, source: AsyncIterable<Uint8Array>, redirect?: Redirect): Promise<void> {
  const tree = await FileTree.in(dir, redirect);
  for await (const { header, content } of entriesOf(source)) {
    const path = await tree.place(header);
    const file = path && (await replacing(path, () => open(path, "wx", 0o600)));
    if (file) await writeContent(file, content).finally(() => file.close());
  }
  await tree.settle();
}

/** Throws the source's own failure as it is, and a Refusal if the archive is not whole. */
async function* entriesOf(source: AsyncIterable<Uint8Array>): AsyncGenerator<Entry> {
  const archive = extract();
  let sourceFailure: { error: unknown } | undefined;
  const explain = (error: unknown): unknown =>
    sourceFailure ? sourceFailure.error : archiveDamaged(`it is truncated or not tar (${messageOf(error)})`);
  const fed = feed(archive, source).catch((error) => {
    sourceFailure = { error };
    archive.destroy(error);
  });
  async function* contentOf(entry: AsyncIterable<unknown>): AsyncGenerator<Buffer> {
    try {
      yield* entry as AsyncIterable<Buffer>;
    } catch (error) {
      throw explain(error);
    }
  }

  let entriesEnd = 0;
  try {
    for await (const entry of archive) {
      const { byteOffset, size } = entry.header as Header & { byteOffset: number };
      entriesEnd = byteOffset + Math.ceil(size / BLOCK) * BLOCK;
      yield { header: entry.header, content: contentOf(entry) };
      entry.resume();
    }
  } catch (error) {
    throw explain(error);
  }
  // tar-stream accepts an archive that is cut between two entries.
  const end = await fed;
  if (sourceFailure) throw sourceFailure.error;
  if (!end || end.size < entriesEnd + END_MARK.length || !end.tail.equals(END_MARK))
    throw archiveDamaged("it is truncated");
}

async function feed(
  archive: Extract,
  source: AsyncIterable<Uint8Array>,
): Promise<{ size: number; tail: Buffer } | undefined> {
  let size = 0;
  let tail = Buffer.alloc(0);
  let wake = (): void => {};
  archive.on("drain", () => wake());
  archive.on("close", () => wake());
  for await (const chunk of source) {
    if (archive.destroyed) return undefined;
    size += chunk.length;
    tail = Buffer.concat([tail, chunk.subarray(-END_MARK.length)]).subarray(-END_MARK.length);
    if (archive.write(chunk)) continue;
    await new Promise<void>((resolve) => {
      wake = resolve;
    });
  }
  archive.end(undefined);
  return { size, tail };
}

async function writeContent(file: FileHandle, content: AsyncIterable<Buffer>): Promise<void> {
  let batch: Buffer[] = [];
  let size = 0;
  const flush = async (): Promise<void> => {
    const { bytesWritten } = await file.writev(batch);
    // A full disk shows first as a short write; writing the rest brings out the error.
    if (bytesWritten < size) await file.writeFile(Buffer.concat(batch).subarray(bytesWritten));
    batch = [];
    size = 0;
  };
  for await (const chunk of content) {
    batch.push(chunk);
    size += chunk.length;
    if (size >= WRITE_SIZE) await flush();
  }
  if (size > 0) await flush();
}
