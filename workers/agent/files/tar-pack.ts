import { type FileHandle, lstat, open, readdir, readlink, stat } from "node:fs/promises";
import { join } from "node:path";
import { type Pack, pack } from "tar-stream";
import { codeOf } from "../../../shared/errors.ts";

export interface PackOptions {
  /** Gets paths such as `base/1/1259`. Leaving out a folder leaves out all that it holds. */
  exclude?(relativePath: string): boolean;
}

export interface PackedFile {
  /** Its path inside the archive. */
  name: string;
  /** A file or a folder, whose content is not added with it. A link is followed. */
  path: string;
  /** The file may vanish or change meanwhile. It is stored at its first size, padded with zeros if need be. */
  live?: boolean;
}

const READ_SIZE = 1024 * 1024;

/** A tar archive of what `dir` holds: files, folders and symbolic links. Its buffers stay valid. */
export function packFolder(dir: string, { exclude }: PackOptions = {}): AsyncGenerator<Buffer> {
  return archiveOf((archive) => addFolder(archive, dir, "", exclude));
}

/** A tar archive of the given files. The next is asked for only when the last has been read. */
export function packFiles(files: Iterable<PackedFile> | AsyncIterable<PackedFile>): AsyncGenerator<Buffer> {
  return archiveOf(async (archive) => {
    for await (const file of files) await addFile(archive, file);
  });
}

async function* archiveOf(fill: (archive: Pack) => Promise<void>): AsyncGenerator<Buffer> {
  const archive = pack();
  fill(archive).then(
    () => archive.finalize(),
    (error) => archive.destroy(error),
  );
  yield* archive as AsyncIterable<Buffer>;
}

async function addFile(archive: Pack, { name, path, live }: PackedFile): Promise<void> {
  const unlessGone = (error: unknown): undefined => {
    if (!live || codeOf(error) !== "ENOENT") throw error;
  };
  const stats = await stat(path).catch(unlessGone);
  const header = { name, mode: stats?.mode, mtime: stats?.mtime };
  if (stats?.isDirectory()) return addEntry(archive, { ...header, name: `${name}/`, type: "directory" });
  if (!stats?.isFile()) return;
  const { size } = stats;
  if (!live) return addEntry(archive, { ...header, type: "file", size }, readFileOfSize(path, size));
  const file = await open(path).catch(unlessGone);
  if (file)
    await addEntry(archive, { ...header, type: "file", size }, readPadded(file, size)).finally(() => file.close());
}

async function* readPadded(file: FileHandle, size: number): AsyncGenerator<Buffer> {
  for (let done = 0; done < size; ) {
    const buffer = Buffer.alloc(Math.min(size - done, READ_SIZE));
    const { bytesRead } = await file.read(buffer, 0, buffer.length, done);
    const chunk = bytesRead > 0 ? buffer.subarray(0, bytesRead) : buffer;
    done += chunk.length;
    yield chunk;
  }
}

async function addFolder(archive: Pack, root: string, folder: string, exclude: PackOptions["exclude"]): Promise<void> {
  for (const child of (await readdir(join(root, folder))).sort()) {
    const name = folder + child;
    if (exclude?.(name)) continue;
    const path = join(root, name);
    const stats = await lstat(path);
    const header = { name, mode: stats.mode, mtime: stats.mtime };
    if (stats.isDirectory()) {
      await addEntry(archive, { ...header, name: `${name}/`, type: "directory" });
      await addFolder(archive, root, `${name}/`, exclude);
    } else if (stats.isSymbolicLink()) {
      await addEntry(archive, { ...header, type: "symlink", linkname: await readlink(path) });
    } else if (stats.isFile()) {
      await addEntry(archive, { ...header, type: "file", size: stats.size }, readFileOfSize(path, stats.size));
    }
  }
}

async function addEntry(
  archive: Pack,
  header: Parameters<Pack["entry"]>[0],
  content?: AsyncIterable<Buffer>,
): Promise<void> {
  let wake = (): void => {};
  const entry = archive.entry(header);
  // The archive reports an entry's failure itself.
  entry.on("error", () => {});
  entry.on("drain", () => wake());
  entry.on("close", () => wake());
  if (!content) return;
  const closed = new Promise<void>((resolve) => entry.on("close", resolve));
  let drained: Promise<void> | undefined;
  for await (const chunk of content) {
    await drained;
    if (entry.destroyed) break;
    if (entry.write(chunk)) continue;
    drained = new Promise((resolve) => {
      wake = resolve;
    });
  }
  entry.end(undefined);
  await closed;
}

async function* readFileOfSize(path: string, size: number): AsyncGenerator<Buffer> {
  const file = await open(path);
  try {
    let left = size;
    while (left > 0) {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(Math.min(left, READ_SIZE)));
      if (bytesRead === 0) break;
      left -= bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
    if (left > 0 || (await file.stat()).size !== size)
      throw new Error(`${path} changed size while it was being archived.`);
  } finally {
    await file.close();
  }
}
