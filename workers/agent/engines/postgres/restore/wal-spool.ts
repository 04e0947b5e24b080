import { appendFile, copyFile, mkdir, open, readdir, rename, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { historyFileName, walFileName } from "../../../../../shared/engines/postgres/lsn.ts";
import type { WalChunk } from "../../../../../shared/engines/postgres/wal-route.ts";
import {
  CRC_AT,
  placesOfRecord,
  recordCrc,
  type WalRecord,
} from "../../../../../shared/engines/postgres/wal-scanner.ts";
import { exists, remove } from "../../../files/durable-files.ts";
import type { StoredWal } from "./stored-wal.ts";

/** How many files may wait for the server. */
const FILES_AHEAD = 4;
const POLL_MS = 10;

/** One byte of the WAL that is to be another. */
export type Patch = [lsn: number, byte: number];

/**
 * Replaying CREATE TABLESPACE would write into the location that it names, where the live server has its files. With the
 * location cut to nothing, the server makes the tablespace inside its own folder.
 */
export function defused({ start, bytes }: WalRecord, locationAt: number, segmentBytes: number): Patch[] {
  const changed = Buffer.from(bytes);
  changed[locationAt] = 0;
  changed.writeUInt32LE(recordCrc(changed), CRC_AT);
  return [...placesOfRecord(start, locationAt + 1, segmentBytes)].flatMap((lsn, at): Patch[] =>
    changed[at] === bytes[at] ? [] : [[lsn, changed[at] as number]],
  );
}

export async function applyPatch(path: string, [lsn, byte]: Patch, segmentBytes: number): Promise<void> {
  const file = await open(path, "r+");
  await file.write(Buffer.of(byte), 0, 1, lsn % segmentBytes).finally(() => file.close());
}

/** Hands WAL to a private server file by file, so that a long replay needs room for only a few. */
export class WalSpool {
  /** PostgreSQL's number of the timeline that the WAL has reached, and that one's history. */
  timeline: number;
  history: string;
  readonly #folder: string;
  readonly #segmentBytes: number;
  /** By their first LSN, the files that are not handed over yet, each with the latest timeline in it. */
  readonly #drafts = new Map<number, number>();
  #handed: string[] = [];

  constructor(folder: string, segmentBytes: number, timeline: number, history: string) {
    this.#folder = folder;
    this.#segmentBytes = segmentBytes;
    this.timeline = timeline;
    this.history = history;
  }

  /**
   * For `restore_command`. It waits until a file's place has been passed, and fails for one that the spool lacks. It
   * gives up with the task. The server runs it in the data folder.
   */
  static command(fromDataDir: string): string {
    const wait = `until [ -e "passed-\${name#????????}" ] || [ -e done ]; do kill -0 ${process.pid} || exit 127; sleep 0.01; done`;
    return `name=%f; to="$PWD/%p"; cd ${fromDataDir} || exit 127; case $name in *.history) cp $name "$to";; *) ${wait}; mv $name "$to";; esac 2>/dev/null`;
  }

  /** Goes on from the WAL that the copy has. The file that holds its end comes through the spool again. */
  async begin(wal: StoredWal, end: number): Promise<void> {
    await remove(this.#folder);
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    const first = end - (end % this.#segmentBytes);
    const place = walFileName(0, first, this.#segmentBytes).slice(8);
    const partial = end > first ? wal.pathOf(end) : undefined;
    if (partial) {
      await copyFile(partial, this.#draft(first));
      await truncate(this.#draft(first), end - first);
      this.#drafts.set(first, this.timeline);
    }
    for (const name of await readdir(wal.folder)) {
      if (!/^[0-9A-F]{24}$/.test(name)) continue;
      if (name.slice(8) < place) await writeFile(join(this.#folder, `passed-${name.slice(8)}`), "");
      // A server that was killed recovers from its own files first, and its checkpoint may be in the last.
      else if (join(wal.folder, name) !== partial) await remove(join(wal.folder, name));
    }
  }

  async write({ bytes, at, timeline, visited }: WalChunk, patches: Patch[], signal: AbortSignal): Promise<void> {
    for (let done = 0; done < bytes.length; ) {
      const inFile = (at + done) % this.#segmentBytes;
      const [first, piece] = [at + done - inFile, bytes.subarray(done, done + this.#segmentBytes - inFile)];
      await appendFile(this.#draft(first), piece, { mode: 0o600 });
      this.#drafts.set(first, timeline);
      done += piece.length;
    }
    for (const patch of patches)
      await applyPatch(this.#draft(patch[0] - (patch[0] % this.#segmentBytes)), patch, this.#segmentBytes);
    // A record that goes on in the next file may still have to be patched.
    for (const first of this.#drafts.keys()) if (first + this.#segmentBytes <= visited) await this.#hand(first, signal);
  }

  /** Nothing more comes. The server takes the zeros that follow for the WAL's end. */
  async end(signal: AbortSignal): Promise<void> {
    for (const first of this.#drafts.keys()) await this.#hand(first, signal);
    await writeFile(join(this.#folder, "done"), "");
  }

  /** The server takes the first number after the last timeline's that has no history file. */
  async offerHistory(taken: number): Promise<void> {
    for (let number = this.timeline; number <= Math.max(this.timeline, taken); number++)
      await writeFile(join(this.#folder, historyFileName(number)), this.history);
  }

  async #hand(first: number, signal: AbortSignal): Promise<void> {
    const name = walFileName(this.#drafts.get(first) as number, first, this.#segmentBytes);
    while (this.#handed.length >= FILES_AHEAD) {
      if (await exists(this.#handed[0] as string)) await sleep(POLL_MS, undefined, { signal });
      else this.#handed.shift();
    }
    await truncate(this.#draft(first), this.#segmentBytes);
    await rename(this.#draft(first), join(this.#folder, name));
    await writeFile(join(this.#folder, `passed-${name.slice(8)}`), "");
    this.#handed.push(join(this.#folder, name));
    this.#drafts.delete(first);
  }

  #draft(first: number): string {
    return join(this.#folder, `draft-${first}`);
  }
}
