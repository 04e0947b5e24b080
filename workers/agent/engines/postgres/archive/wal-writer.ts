import { visitWal, walFactsOf } from "../../../../../shared/engines/postgres/scan-wal.ts";
import { alteredKey, Tallies, type WalFacts, type WalNotes } from "../../../../../shared/engines/postgres/wal-notes.ts";
import { readEvent } from "../../../../../shared/engines/postgres/wal-records.ts";
import { CRC_AT, WalDamaged, type WalRecord, WalScanner } from "../../../../../shared/engines/postgres/wal-scanner.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { lastCommitOf, msOf } from "../../../../../shared/recovery/timeline.ts";
import type { DatabaseIdentity } from "../../../../../shared/repository/manifest-schema.ts";
import { openSegment, readWalNotes, type Segment, writeSegment } from "../../../../../shared/repository/segment.ts";
import { type Head, readFork, writeHead } from "../../../../../shared/repository/timeline.ts";
import { streamOf } from "../../../../../shared/repository/zstd.ts";
import type { ObjectStore } from "../../../../../shared/storage/object-store.ts";
import { NewTimeline, readTimelineEnd, withGap } from "../../../archive/timeline-end.ts";
import type { NameBook } from "./name-book.ts";

/** WAL is held in memory until it is stored, so a segment ends here at the latest. */
const SEGMENT_BYTES = 16 * 1024 * 1024;

/** One of PostgreSQL's timelines, on a server or in its files. */
export interface ArchivedTimeline extends Pick<WalFacts, "systemId" | "version" | "segmentBytes"> {
  database: DatabaseIdentity;
  id: string;
  number: number;
}

/** What has come since the last segment. */
interface Pending extends Pick<WalNotes, "open" | "restorePoints">, Pick<WalFacts, "committed" | "xids"> {
  chunks: Buffer[];
  touched: Set<string>;
  dropped: Set<string>;
}

/** Appends WAL to one timeline's archive. Two writers at once are harmless: their segments overlap. */
export class WalWriter {
  readonly timeline: string;
  readonly names: NameBook;
  /** Reads the names that have changed, where a server can be asked. */
  refreshNames?: () => Promise<void>;
  stored = GtidSet.EMPTY;
  completeUntil = 0;
  /** The newest commit's time and end. */
  lastCommit = 0;
  committed = 0;
  /** The last record that is stored. */
  last?: WalFacts["last"];
  readonly #store: ObjectStore;
  readonly #source: ArchivedTimeline;
  #marks: Pick<Head, "reset" | "rewritten" | "gaps"> = {};
  #tallies = new Tallies();
  #scanner?: WalScanner;
  #newest?: WalFacts["last"];
  #pending: Pending;

  private constructor(store: ObjectStore, source: ArchivedTimeline, timeline: string, names: NameBook) {
    this.#store = store;
    this.#source = source;
    this.timeline = timeline;
    this.names = names;
    this.#pending = this.#nothingPending([]);
  }

  /** Picks up where the stored archive ends, or where the timeline began. With neither, `stored` is empty. */
  static async resume(store: ObjectStore, source: ArchivedTimeline, names: NameBook): Promise<WalWriter> {
    const { timeline, head, segments, newest } = await readTimelineEnd(store, source.id);
    const writer = new WalWriter(store, source, timeline, names);
    const fork = await readFork(store, timeline);
    writer.stored = GtidSet.upToLsn(Math.max(head?.position.size ?? 0, newest?.to ?? 0, fork?.forkedAt.size ?? 0));
    writer.completeUntil = msOf(head?.completeUntil);
    writer.lastCommit = Math.max(lastCommitOf({ id: timeline, segments }), msOf(fork?.startedAt));
    const reset =
      timeline === source.id ? undefined : (head?.reset ?? { server: source.id, at: new Date().toISOString() });
    writer.#marks = { gaps: head?.gaps, reset };
    writer.committed = writer.stored.size;
    if (newest?.to === writer.stored.size) await writer.#recall(newest);
    writer.#pending = writer.#nothingPending([]);
    await names.load(store, timeline);
    return writer;
  }

  /** The end of the last whole record that has come. */
  get end(): number {
    return Math.max(this.stored.size, this.#scanner?.end ?? 0);
  }

  /** How far WAL has come, in whole records or not. */
  get received(): number {
    return Math.max(this.stored.size, this.#scanner?.at ?? 0);
  }

  /** Returns the LSN that `accept` must be given WAL from. The last stored record comes again, to be compared. */
  begin(options?: { checksCrc: boolean }): number {
    const from = this.last?.start ?? this.stored.size;
    this.#scanner = new WalScanner(from, this.#source.segmentBytes, options);
    this.#pending.chunks = [];
    return from;
  }

  /** Throws WalDamaged at bytes that are no WAL. */
  async accept(bytes: Buffer): Promise<void> {
    const scanner = this.#scanner as WalScanner;
    const stored = this.stored.size;
    this.#pending.chunks.push(bytes.subarray(Math.max(0, stored - scanner.at)));
    try {
      scanner.push(bytes, (record) => {
        if (record.start >= stored) return this.#take(record);
        if (record.end !== stored || record.bytes.readUInt32LE(CRC_AT) !== this.last?.crc)
          throw new WalDamaged("it is other WAL");
      });
    } catch (error) {
      if (error instanceof WalDamaged && scanner.end < stored) await this.seal();
      throw error;
    }
    if (scanner.end - stored >= SEGMENT_BYTES) await this.storeSegment();
  }

  /** Moves past WAL that the server no longer has. The jump in position is how readers see the gap. */
  async passOver(lsn: number, knownBefore: number): Promise<void> {
    await this.storeSegment();
    if (this.stored.isEmpty) this.lastCommit = knownBefore;
    else this.#marks.gaps = withGap(this.#marks.gaps, this.stored, this.completeUntil);
    [this.stored, this.committed, this.last, this.#scanner] = [GtidSet.upToLsn(lsn), lsn, undefined, undefined];
    this.#pending = this.#nothingPending([]);
    await this.storeHead();
  }

  /** Stores the whole records that have come. */
  async storeSegment(): Promise<void> {
    const [from, to, last] = [this.stored.size, this.end, this.#newest];
    if (to === from || !last) return;
    await this.refreshNames?.();
    const { chunks, open, restorePoints, committed, xids, touched, dropped } = this.#pending;
    const [whole, rest] = splitAt(chunks, to - from);
    const { systemId, version, segmentBytes, number } = this.#source;
    const wal = { systemId, timeline: number, version, segmentBytes, committed, last, xids };
    const notes: WalNotes = {
      open,
      restorePoints,
      names: [[from, this.names.describe([...touched, ...dropped], dropped)]],
    };
    const after = GtidSet.upToLsn(to);
    const header = {
      timeline: this.timeline,
      before: this.stored,
      after,
      lastCommitAt: new Date(this.lastCommit).toISOString(),
      wal,
    };
    // Its size is given as none, so that it is compressed first and sent in one request.
    await writeSegment(this.#store, header, { size: 0, bytes: streamOf(Buffer.concat(whole)), notes });
    this.names.forget(dropped);
    [this.stored, this.last, this.#pending] = [after, last, this.#nothingPending(rest)];
  }

  /** `completeUntil`: a moment before which every commit is known to be stored. The rest is as for `writeHead`. */
  storeHead(completeUntil = 0, options?: { routine: boolean }): Promise<boolean> {
    this.completeUntil = Math.max(this.completeUntil, Math.floor(completeUntil));
    const time = this.completeUntil ? new Date(this.completeUntil).toISOString() : undefined;
    const head = { database: this.#source.database, position: this.stored, completeUntil: time, ...this.#marks };
    return writeHead(this.#store, this.timeline, head, options);
  }

  /** Ends this timeline's archive for good, since the server has other WAL at the same LSNs. */
  async seal(): Promise<never> {
    this.#marks.rewritten = true;
    await this.storeHead();
    throw new NewTimeline("the server's files were replaced by older ones");
  }

  #take(record: WalRecord): void {
    this.#newest = { start: record.start, crc: record.bytes.readUInt32LE(CRC_AT) };
    const event = readEvent(record, this.#source.version);
    if (!event) return;
    const pending = this.#pending;
    const tally = this.#tallies.take(event, record.start);
    if (event.kind === "restorePoint") pending.restorePoints.push(event.name);
    if (event.kind !== "commit" && event.kind !== "prepare") return;
    [this.lastCommit, this.committed] = [Math.max(this.lastCommit, event.at), record.end];
    if (event.kind === "prepare" || !tally) return;
    const [lowest, highest] = pending.xids ?? [event.xid, event.xid];
    pending.xids = [Math.min(lowest, event.xid), Math.max(highest, event.xid)];
    for (const file in tally.rows) pending.touched.add(file);
    for (const relation of event.altered) pending.touched.add(alteredKey(relation));
    for (const key of [...event.dropped, ...(tally.droppedDatabase ? [tally.droppedDatabase] : [])])
      pending.dropped.add(key);
    this.names.noteCommit(event);
  }

  /** Reads the newest segment again, for the transactions that were open at its end. */
  async #recall(newest: Segment): Promise<void> {
    try {
      const open = await openSegment(this.#store, newest);
      ({ last: this.last, committed: this.committed } = walFactsOf(this.#store, newest, open.header));
      this.#tallies = new Tallies((await readWalNotes(this.#store, newest, open.header)).open);
      await visitWal(this.#store, newest, open, (record) => {
        const event = readEvent(record, this.#source.version);
        if (event) this.#tallies.take(event, record.start);
        if (event?.kind === "commit" || event?.kind === "prepare") this.committed = record.end;
      });
    } catch (error) {
      // A segment that is damaged, or under a key that is gone, must not keep later WAL from being archived.
      if (!(error instanceof Refusal) || error.reason === "NewerFormat") throw error;
      this.committed = newest.to;
    }
  }

  #nothingPending(chunks: Buffer[]): Pending {
    return {
      chunks,
      open: this.#tallies.snapshot(),
      committed: this.committed,
      restorePoints: [],
      touched: new Set(),
      dropped: new Set(),
    };
  }
}

function splitAt(chunks: Buffer[], length: number): [Buffer[], Buffer[]] {
  const [before, after]: [Buffer[], Buffer[]] = [[], []];
  let left = length;
  for (const chunk of chunks) {
    if (left > 0) before.push(chunk.subarray(0, left));
    if (left < chunk.length) after.push(chunk.subarray(Math.max(0, left)));
    left -= chunk.length;
  }
  return [before, after];
}
