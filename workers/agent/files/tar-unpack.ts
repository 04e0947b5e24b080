import { type FileHandle, lstat, mkdir, open, symlink, unlink } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { type Extract, extract, type Header } from "tar-stream";
import { codeOf, messageOf, Refusal } from "../../../shared/errors.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";
import { PARALLEL_SYNCS } from "./durable-files.ts";

const WRITE_SIZE = 1024 * 1024;

const BLOCK = 512;
const END_MARK = Buffer.alloc(2 * BLOCK);

type Attributes = Partial<Pick<Header, "mode" | "mtime">>;

interface Entry {
  header: Header;
  content: AsyncIterable<Buffer>;
}

/** Sends an entry into another folder, which exists, under a name there. */
export type Redirect = (name: string) => Promise<{ root: string; name: string } | undefined>;

/** What has been made so far, by path. A folder listed here is known not to be a link. */
interface Tree {
  root: string;
  folders: Map<string, Attributes>;
  files: Map<string, Attributes>;
}

/**
 * Unpacks a tar archive into `dir`, which is made if need be, and replaces files of the same name.
 * Nothing is written outside it, and all is on disk when this returns.
 */
export async function unpackInto(dir: string, source: AsyncIterable<Uint8Array>, redirect?: Redirect): Promise<void> {
  const root = resolve(dir);
  const firstMade = await mkdir(root, { recursive: true, mode: 0o700 });
  const tree: Tree = { root, folders: new Map([[root, {}]]), files: new Map() };
  for await (const { header, content } of entriesOf(source)) {
    const { root: within = root, name = header.name } = (await redirect?.(header.name)) ?? {};
    if (!tree.folders.has(within)) tree.folders.set(within, {});
    await place({ ...tree, root: within }, { header: { ...header, name }, content });
  }

  // Syncing last lets the kernel write in the background meanwhile.
  await mapAll(tree.files, { limit: PARALLEL_SYNCS }, ([path, attributes]) => settle(path, attributes));
  for (const [path, attributes] of [...tree.folders].reverse()) await settle(path, attributes);
  for (let made = root; firstMade && made.length >= firstMade.length; made = dirname(made))
    await settle(dirname(made), {});
}

/** Throws the source's own failure as it is, and a Refusal if the archive is not whole. */
async function* entriesOf(source: AsyncIterable<Uint8Array>): AsyncGenerator<Entry> {
  const archive = extract();
  let sourceFailure: { error: unknown } | undefined;
  const explain = (error: unknown): unknown =>
    sourceFailure ? sourceFailure.error : damaged(`it is truncated or not tar (${messageOf(error)})`);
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
  if (!end || end.size < entriesEnd + END_MARK.length || !end.tail.equals(END_MARK)) throw damaged("it is truncated");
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

async function place(tree: Tree, { header, content }: Entry): Promise<void> {
  const { name, type, mode, mtime } = header;
  if (name.startsWith("/") || name.split("/").includes(".."))
    throw damaged(`its entry "${name}" leads outside the folder`);
  const path = resolve(join(tree.root, name));
  if (type === "directory") {
    await makeFolder(tree, path, name);
    if (path !== tree.root) tree.folders.set(path, { mode, mtime });
    return;
  }
  if (type !== "file" && type !== "symlink")
    throw damaged(`its entry "${name}" is a ${type}, which a backup never holds`);
  if (tree.folders.has(path)) throw damaged(`its entry "${name}" would replace a folder`);
  await makeFolder(tree, dirname(path), name);
  if (type === "symlink") {
    await replacing(path, () => symlink(header.linkname, path));
    tree.files.delete(path);
    return;
  }
  const file = await replacing(path, () => open(path, "wx", 0o600));
  await writeContent(file, content).finally(() => file.close());
  tree.files.set(path, { mode, mtime });
}

async function makeFolder(tree: Tree, path: string, entryName: string): Promise<void> {
  if (tree.folders.has(path)) return;
  await makeFolder(tree, dirname(path), entryName);
  await mkdir(path, 0o700).catch(async (error) => {
    if (codeOf(error) !== "EEXIST") throw error;
    if (!(await lstat(path)).isDirectory()) throw damaged(`its entry "${entryName}" leads through a link or a file`);
  });
  tree.folders.set(path, {});
}

/** What is in the way is unlinked, never opened: it may be a link to somewhere else. */
async function replacing<T>(path: string, create: () => Promise<T>): Promise<T> {
  try {
    return await create();
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
    await unlink(path);
    return create();
  }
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

async function settle(path: string, { mode, mtime }: Attributes): Promise<void> {
  const handle = await open(path);
  try {
    if (mode !== undefined) await handle.chmod(mode & 0o777);
    if (mtime) await handle.utimes(mtime, mtime);
    await handle.sync();
  } finally {
    await handle.close();
  }
}

function damaged(problem: string): Refusal {
  return new Refusal("ArchiveDamaged", `The tar archive cannot be unpacked: ${problem}. Use another backup.`);
}
