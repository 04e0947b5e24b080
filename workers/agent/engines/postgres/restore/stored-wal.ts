import { createReadStream } from "node:fs";
import { join } from "node:path";
import { parseLsn, walFileName } from "../../../../../shared/engines/postgres/lsn.ts";
import { WalDamaged, type WalRecord, WalScanner } from "../../../../../shared/engines/postgres/wal-scanner.ts";
import { readIfPresent } from "../../../../../shared/storage/files.ts";
import { namesIn } from "../../../files/durable-files.ts";
import type { ControlFile } from "../control-file.ts";

const WAL_FILE = /^[0-9A-F]{24}$/;
const READ_SIZE = 1024 * 1024;

/** Where a folder's recovery begins. A running server's control file may name a later checkpoint than its copy's label. */
export async function replayStart(dataDir: string, { redo }: Pick<ControlFile, "redo">): Promise<number> {
  const label = await readIfPresent(join(dataDir, "backup_label"));
  return parseLsn(/^START WAL LOCATION: (\S+)/m.exec(label ?? "")?.[1] ?? redo);
}

/** The files of a folder's `pg_wal`. */
export class StoredWal {
  readonly folder: string;
  readonly segmentBytes: number;
  /** By the part of its name that gives its place in the WAL, each file of the latest timeline that has one. */
  readonly files = new Map<string, string>();

  private constructor(folder: string, segmentBytes: number, names: string[]) {
    this.folder = folder;
    this.segmentBytes = segmentBytes;
    for (const name of names.filter((one) => WAL_FILE.test(one)).sort()) this.files.set(name.slice(8), name);
  }

  static async open(dataDir: string, { segmentBytes }: Pick<ControlFile, "segmentBytes">): Promise<StoredWal> {
    const folder = join(dataDir, "pg_wal");
    return new StoredWal(folder, segmentBytes, await namesIn(folder));
  }

  /** The latest timeline that has a file. */
  get timeline(): number {
    return Number.parseInt([...this.files.values()].sort().at(-1)?.slice(0, 8) ?? "0", 16);
  }

  pathOf(lsn: number): string | undefined {
    const name = this.files.get(walFileName(0, lsn, this.segmentBytes).slice(8));
    return name && join(this.folder, name);
  }

  /** From an LSN until a file is missing. Past the WAL's end, the files hold zeros or older WAL. */
  async *read(from: number): AsyncGenerator<Buffer> {
    for (let at = from, path = this.pathOf(at); path; path = this.pathOf(at)) {
      const start = at;
      for await (const chunk of createReadStream(path, { start: at % this.segmentBytes, highWaterMark: READ_SIZE })) {
        at += chunk.length;
        yield chunk;
      }
      if (at === start || at % this.segmentBytes !== 0) return;
    }
  }

  /** Visits the sound records from an LSN on, and returns where they end. */
  async scan(from: number, visit: (record: WalRecord) => void = () => {}): Promise<number> {
    const scanner = new WalScanner(from, this.segmentBytes, { checksCrc: true });
    try {
      for await (const chunk of this.read(from)) scanner.push(chunk, visit);
    } catch (error) {
      if (!(error instanceof WalDamaged)) throw error;
    }
    return scanner.end;
  }
}
