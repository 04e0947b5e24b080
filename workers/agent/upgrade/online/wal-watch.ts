import { formatLsn } from "../../../../shared/engines/postgres/lsn.ts";
import { readEvent, sequenceFileIn } from "../../../../shared/engines/postgres/wal-records.ts";
import { type WalRecord, WalScanner } from "../../../../shared/engines/postgres/wal-scanner.ts";
import { StoredWal } from "../../engines/postgres/restore/stored-wal.ts";
import type { DataFolder } from "../site.ts";

/** The files that a stretch of WAL writes to. */
export class Touches {
  readonly written = new Set<string>();
  /** Those with an update or a delete. */
  readonly altered = new Set<string>();
  /** The OIDs of databases whose catalogs a commit has changed. 0 stands for the shared ones. */
  readonly redefined = new Set<string>();
}

/** Reads the live server's WAL from its files. It shows exactly what logical replication has left out. */
export class WalWatch {
  readonly #folder: DataFolder;
  readonly #segmentBytes: number;
  readonly #scanner: WalScanner;
  readonly #touches = { sync: new Touches(), patrol: new Touches() };
  #reading: Promise<void> = Promise.resolve();

  constructor(folder: DataFolder, segmentBytes: number, from: number) {
    this.#folder = folder;
    this.#segmentBytes = segmentBytes;
    this.#scanner = new WalScanner(from, segmentBytes);
  }

  get position(): number {
    return this.#scanner.end;
  }

  /** What was touched since this reader last asked, up to an LSN that the server has flushed. */
  async take(reader: "sync" | "patrol", flushed: number): Promise<Touches> {
    this.#reading = this.#reading.then(() => this.#readTo(flushed));
    await this.#reading;
    const taken = this.#touches[reader];
    this.#touches[reader] = new Touches();
    return taken;
  }

  async #readTo(end: number): Promise<void> {
    const scanner = this.#scanner;
    if (scanner.at >= end) return;
    const wal = await StoredWal.open(this.#folder.path, { segmentBytes: this.#segmentBytes });
    for await (const chunk of wal.read(scanner.at)) {
      scanner.push(chunk.subarray(0, end - scanner.at), (record) => this.#note(record));
      if (scanner.at >= end) return;
    }
    throw new Error(`The server has removed its WAL at ${formatLsn(scanner.at)}. Raise max_slot_wal_keep_size.`);
  }

  #note(record: WalRecord): void {
    const { version } = this.#folder;
    const event = readEvent(record, version);
    const file = event?.kind === "rows" ? event.file : sequenceFileIn(record, version);
    for (const { written, altered, redefined } of [this.#touches.sync, this.#touches.patrol]) {
      if (file) written.add(file);
      if (event?.kind === "rows" && event.operation !== 0) altered.add(event.file);
      if (event?.kind === "commit") for (const name of event.altered) redefined.add(name.split("/")[0] as string);
    }
  }
}
