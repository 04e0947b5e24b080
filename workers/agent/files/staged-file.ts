import { constants, writeSync } from "node:fs";
import { chmod, copyFile, type FileHandle, lstat, open, stat } from "node:fs/promises";
import { hashPage, type Span } from "../../../shared/repository/pages/page-index.ts";
import { unlessMissing } from "../../../shared/storage/files.ts";
import { replacing } from "./file-tree.ts";

/** A smaller file is flushed with all the others at the end. */
const FLUSHED_FROM = 1024 * 1024;
/** Copying fewer bytes into the page cache takes less time than a trip to the thread pool. */
const POOLED_FROM = 64 * 1024;

/** One file of a staged copy, which is filled page by page and in any order. */
export class StagedFile {
  readonly path: string;
  /** How long its spans say that it is. */
  size = 0;
  /** It began as what an earlier attempt left, or as a reflink of the live file. Any page of it may be right already. */
  readonly seed?: "attempt" | "reflink";
  /** The serving database's file of that name. It is only ever opened for reading. */
  readonly live?: string;

  private constructor(path: string, live?: string, seed?: StagedFile["seed"]) {
    this.path = path;
    this.live = live;
    this.seed = seed;
  }

  static async create(path: string, livePath: string | undefined): Promise<StagedFile> {
    const [left, liveStats] = await Promise.all([
      unlessMissing(lstat(path)),
      livePath ? stat(livePath).catch(() => undefined) : undefined,
    ]);
    const live = liveStats?.isFile() && liveStats.size > 0 ? livePath : undefined;
    // A file with another name as well may be a part of something else.
    if (left?.isFile() && left.nlink === 1) return new StagedFile(path, live, "attempt");
    const flags = constants.COPYFILE_FICLONE_FORCE | constants.COPYFILE_EXCL;
    // Most filesystems have no reflinks, and say so at once.
    if (
      live &&
      (await copyFile(live, path, flags).then(
        () => true,
        () => false,
      ))
    )
      return new StagedFile(path, undefined, "reflink");
    await (await replacing(path, () => open(path, "wx", 0o600))).close();
    return new StagedFile(path, live);
  }

  async open(): Promise<OpenFile> {
    // A seed may be read-only. The file gets its own mode at the end.
    if (this.seed) await chmod(this.path, 0o600);
    const handle = await open(this.path, constants.O_RDWR | constants.O_NOFOLLOW);
    return new OpenFile(this, handle, this.live ? await open(this.live, "r").catch(() => undefined) : undefined);
  }
}

export class OpenFile {
  /** Bytes that did not have to be downloaded, since the live file had them. */
  fromLive = 0;
  readonly #file: StagedFile;
  readonly #handle: FileHandle;
  readonly #live?: FileHandle;
  #written = 0;

  constructor(file: StagedFile, handle: FileHandle, live?: FileHandle) {
    this.#file = file;
    this.#handle = handle;
    this.#live = live;
  }

  /** Whether some of its pages may be on this machine. */
  get hasSources(): boolean {
    return this.#file.seed !== undefined || this.#live !== undefined;
  }

  readonly write = async (bytes: Buffer, offset: number): Promise<void> => {
    // A full disk shows first as a short write; writing the rest brings out the error.
    for (let done = 0; done < bytes.length; ) {
      const rest = [bytes, done, bytes.length - done, offset + done] as const;
      done +=
        bytes.length < POOLED_FROM
          ? writeSync(this.#handle.fd, ...rest)
          : (await this.#handle.write(...rest)).bytesWritten;
    }
    this.#written += bytes.length;
  };

  /** Puts in place each page of the span that this machine has, and marks it with a 1. The bytes that are hashed are those that are kept. */
  async takeLocal(span: Span, room: Buffer): Promise<Uint8Array> {
    const found = new Uint8Array(span.pages);
    const slice = (bytes: Buffer, from: number, to: number): Buffer =>
      bytes.subarray(span.offsetOf(from) - span.offset, span.offsetOf(to) - span.offset);
    for (const source of [this.#file.seed && this.#handle, this.#live]) {
      if (!source || !found.includes(0)) continue;
      // A live file that cannot be read is one more reason to restore.
      const { bytesRead } = await source.read(room, 0, span.length, span.offset).catch(() => ({ bytesRead: 0 }));
      const bytes = room.subarray(0, bytesRead);
      const isLive = source === this.#live;
      // Into a new file the pages that differ go too, and are overwritten later: that takes one write, and leaves no holes.
      const writesAll = isLive && !this.#file.seed;
      for (let page = 0, first = 0; page <= span.pages; page++) {
        if (found[page] === 0 && hashPage(slice(bytes, page, page + 1)) === span.hashOf(page)) continue;
        const run = slice(bytes, first, page);
        found.fill(1, first, page);
        if (isLive && !writesAll) await this.write(run, span.offsetOf(first));
        if (isLive || this.#file.seed === "reflink") this.fromLive += run.length;
        first = page + 1;
      }
      if (writesAll && found.includes(1)) await this.write(bytes, span.offset);
    }
    return found;
  }

  /** The kernel would hold gigabytes back, and flushing them at the end would stall the database that serves from that disk. */
  async flush(): Promise<void> {
    if (this.#written >= FLUSHED_FROM) await this.#handle.datasync();
  }

  async close(): Promise<void> {
    await Promise.all([this.#handle.close(), this.#live?.close()]);
  }
}
