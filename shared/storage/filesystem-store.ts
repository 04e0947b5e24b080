import { randomUUID } from "node:crypto";
import { type FileHandle, link, mkdir, open, readdir, rename, rm, rmdir, stat, unlink } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { Readable } from "node:stream";
import { codeOf } from "../errors.ts";
import { syncPath } from "./files.ts";
import { fullKey, fullKeyStart } from "./keys.ts";
import { mapInOrder } from "./map-in-order.ts";
import {
  type FilesystemStorage,
  type GetOptions,
  ObjectExists,
  ObjectMissing,
  type ObjectStore,
  type PutOptions,
  type StoredObject,
} from "./object-store.ts";
import { readExactly } from "./pieces.ts";
import { storageUrl } from "./storage-from-spec.ts";

/** An object is written under its key with this ending, and gets its real name only when it is whole. */
const UNFINISHED = /\.[0-9a-f-]{36}\.unfinished$/;
const READ_SIZE = 1024 * 1024;

/** Objects as files in the folder where a claim is mounted. A write is on disk when it returns. */
export class FilesystemStore implements ObjectStore {
  readonly #storage: FilesystemStorage;
  readonly #root: string;

  constructor(storage: FilesystemStorage, claimDir: string) {
    this.#storage = storage;
    this.#root = resolve(claimDir);
  }

  url(key?: string): string {
    return storageUrl(this.#storage, key);
  }

  put(key: string, body: Uint8Array, options?: PutOptions): Promise<void> {
    return this.putStream(key, Readable.from([body]), options);
  }

  async putStream(
    key: string,
    body: AsyncIterable<Uint8Array>,
    { createOnly, signal }: PutOptions = {},
  ): Promise<void> {
    signal?.throwIfAborted();
    const path = this.#pathOf(key);
    const draft = `${path}.${randomUUID()}.unfinished`;
    const file = await createFile(draft);
    try {
      for await (const _ of mapInOrder(body, { limit: 1, signal }, (chunk) => file.writeFile(chunk)));
      await file.sync();
      signal?.throwIfAborted();
      // Unlike a rename, a link fails if the name is taken.
      await (createOnly ? link(draft, path) : rename(draft, path));
    } catch (error) {
      signal?.throwIfAborted();
      if (codeOf(error) !== "EEXIST") throw error;
      // NFS reports a repeated link as a clash with itself.
      if ((await stat(path)).ino !== (await file.stat()).ino) throw new ObjectExists(this.url(key));
    } finally {
      await file.close();
      await rm(draft, { force: true });
    }
    for (const folder of this.#foldersAbove(path)) await syncPath(folder);
    await syncPath(this.#root);
  }

  async get(key: string, options: GetOptions = {}): Promise<Buffer> {
    const { stream, length } = await this.#read(key, options);
    return readExactly(stream, length, options.into);
  }

  async getStream(key: string, options: GetOptions = {}): Promise<Readable> {
    return (await this.#read(key, options)).stream;
  }

  async *list(prefix: string): AsyncGenerator<StoredObject> {
    const start = fullKeyStart(this.#storage.prefix, prefix);
    for await (const key of this.#walk("", start)) {
      const stats = UNFINISHED.test(key) ? undefined : await stat(join(this.#root, key)).catch(ignoreMissing);
      if (stats) yield { key: key.slice(start.length - prefix.length), size: stats.size, modifiedAt: stats.mtimeMs };
    }
  }

  async folders(parent: string): Promise<string[]> {
    const path = join(this.#root, fullKeyStart(this.#storage.prefix, parent));
    const entries = (await readdir(path, { withFileTypes: true }).catch(ignoreMissing)) ?? [];
    return entries.filter((entry) => entry.isDirectory() && entry.name !== "lost+found").map(({ name }) => name);
  }

  async delete(keys: readonly string[]): Promise<void> {
    await this.#remove(keys.map((key) => this.#pathOf(key)));
  }

  async abortUploads(prefix: string): Promise<void> {
    const drafts: string[] = [];
    for await (const key of this.#walk("", fullKeyStart(this.#storage.prefix, prefix))) {
      if (UNFINISHED.test(key)) drafts.push(join(this.#root, key));
    }
    await this.#remove(drafts);
  }

  close(): void {}

  #pathOf(key: string): string {
    return join(this.#root, fullKey(this.#storage.prefix, key));
  }

  /** A path's parent folders, nearest first, without the root. */
  #foldersAbove(path: string): string[] {
    const folder = dirname(path);
    return folder === this.#root ? [] : [folder, ...this.#foldersAbove(folder)];
  }

  async #read(key: string, { range, signal }: GetOptions): Promise<{ stream: Readable; length: number }> {
    signal?.throwIfAborted();
    const file = await open(this.#pathOf(key)).catch(ignoreMissing);
    const stats = await file?.stat();
    if (!file || !stats?.isFile()) {
      await file?.close();
      throw new ObjectMissing(this.url(key));
    }
    const start = range?.offset ?? 0;
    const length = Math.min(range?.length ?? stats.size, stats.size - start);
    if (length > 0)
      return {
        stream: file.createReadStream({ start, end: start + length - 1, highWaterMark: READ_SIZE, signal }),
        length,
      };
    await file.close();
    return { stream: Readable.from([], { objectMode: false }), length: 0 };
  }

  /** The files under `folder` whose keys begin with `start`, in the byte order in which buckets list. */
  async *#walk(folder: string, start: string): AsyncGenerator<string> {
    const entries = (await readdir(join(this.#root, folder), { withFileTypes: true }).catch(ignoreMissing)) ?? [];
    const keys = entries
      // Only root may look into the lost+found at the top of a volume.
      .filter((entry) => entry.isFile() || (entry.isDirectory() && folder + entry.name !== "lost+found"))
      .map((entry) => Buffer.from(folder + entry.name + (entry.isDirectory() ? "/" : "")))
      .sort(Buffer.compare)
      .map(String);
    for (const key of keys) {
      if (key.endsWith("/") && (key.startsWith(start) || start.startsWith(key))) yield* this.#walk(key, start);
      else if (key.startsWith(start)) yield key;
    }
  }

  /** Removes files for good, and then the folders that this leaves empty. */
  async #remove(paths: string[]): Promise<void> {
    for (const path of paths) await unlink(path).catch(ignoreMissing);
    for (const [folder, path] of new Map(paths.map((path) => [dirname(path), path]))) {
      await syncPath(folder).catch(ignoreMissing);
      for (const above of this.#foldersAbove(path)) await rmdir(above).catch(() => {});
    }
  }
}

async function createFile(path: string, triesLeft = 5): Promise<FileHandle> {
  try {
    await mkdir(dirname(path), { recursive: true });
    return await open(path, "wx", 0o660);
  } catch (error) {
    // A deletion nearby may remove the folder while it is still empty.
    if (codeOf(error) !== "ENOENT" || triesLeft === 0) throw error;
    return createFile(path, triesLeft - 1);
  }
}

/** Treats ENOENT, EISDIR and ENOTDIR as a missing object: a folder is no object, and no key lies under a file. */
function ignoreMissing(error: unknown): undefined {
  if (!["ENOENT", "ENOTDIR", "EISDIR"].includes(codeOf(error) ?? "")) throw error;
}
