import { lstat, mkdir, open, symlink, unlink } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { codeOf, Refusal } from "../../../shared/errors.ts";
import { mapAll } from "../../../shared/storage/map-in-order.ts";
import { PARALLEL_SYNCS } from "./durable-files.ts";

/** Sends an entry into another folder, which exists, under a name there. */
export type Redirect = (name: string) => Promise<{ root: string; name: string } | undefined>;

interface Attributes {
  mode?: number;
  mtime?: Date;
}

export interface TreeEntry extends Attributes {
  name: string;
  type: string;
  linkname?: string;
}

/** The folders, links and files that an archive makes in `root`. Nothing is written outside it, or where `redirect` says. */
export class FileTree {
  readonly #root: string;
  readonly #redirect?: Redirect;
  readonly #firstMade?: string;
  /** What has been made so far, by path. A folder listed here is known not to be a link. */
  readonly #folders = new Map<string, Attributes>();
  readonly #files = new Map<string, Attributes>();

  private constructor(root: string, firstMade?: string, redirect?: Redirect) {
    this.#root = root;
    this.#firstMade = firstMade;
    this.#redirect = redirect;
    this.#folders.set(root, {});
  }

  static async in(dir: string, redirect?: Redirect): Promise<FileTree> {
    const root = resolve(dir);
    return new FileTree(root, await mkdir(root, { recursive: true, mode: 0o700 }), redirect);
  }

  /** Makes a folder or a link. For a file it gives the path, where the caller makes it. */
  async place({ type, mode, mtime, linkname = "", ...entry }: TreeEntry): Promise<string | undefined> {
    const { root = this.#root, name = entry.name } = (await this.#redirect?.(entry.name)) ?? {};
    if (!this.#folders.has(root)) this.#folders.set(root, {});
    if (name.startsWith("/") || name.split("/").includes(".."))
      throw archiveDamaged(`its entry "${name}" leads outside the folder`);
    const path = resolve(join(root, name));
    if (type === "directory") {
      await this.#makeFolder(path, name);
      if (path !== root) this.#folders.set(path, { mode, mtime });
      return undefined;
    }
    if (type !== "file" && type !== "symlink")
      throw archiveDamaged(`its entry "${name}" is a ${type}, which a backup never holds`);
    if (this.#folders.has(path)) throw archiveDamaged(`its entry "${name}" would replace a folder`);
    await this.#makeFolder(dirname(path), name);
    if (type === "file") {
      this.#files.set(path, { mode, mtime });
      return path;
    }
    await replacing(path, () => symlink(linkname, path));
    this.#files.delete(path);
    return undefined;
  }

  /** Gives everything its mode and time, and flushes it. Doing that last lets the kernel write in the background meanwhile. */
  async settle(): Promise<void> {
    await mapAll(this.#files, { limit: PARALLEL_SYNCS }, ([path, attributes]) => settle(path, attributes));
    for (const [path, attributes] of [...this.#folders].reverse()) await settle(path, attributes);
    for (let made = this.#root; this.#firstMade && made.length >= this.#firstMade.length; made = dirname(made))
      await settle(dirname(made), {});
  }

  async #makeFolder(path: string, entryName: string): Promise<void> {
    if (this.#folders.has(path)) return;
    await this.#makeFolder(dirname(path), entryName);
    await mkdir(path, 0o700).catch(async (error) => {
      if (codeOf(error) !== "EEXIST") throw error;
      if (!(await lstat(path)).isDirectory())
        throw archiveDamaged(`its entry "${entryName}" leads through a link or a file`);
    });
    this.#folders.set(path, {});
  }
}

/** What is in the way is unlinked, never opened: it may be a link to somewhere else. */
export async function replacing<T>(path: string, create: () => Promise<T>): Promise<T> {
  try {
    return await create();
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
    await unlink(path);
    return create();
  }
}

export function archiveDamaged(problem: string): Refusal {
  return new Refusal("ArchiveDamaged", `The tar archive cannot be unpacked: ${problem}. Use another backup.`);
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
