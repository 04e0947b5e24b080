import { randomUUID } from "node:crypto";
import { unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { GtidSet } from "../../../../shared/archive/gtid-set.ts";
import type { DatabaseIdentity } from "../../../../shared/archive/manifest-schema.ts";
import { listSegments, readSegmentHeader, writeSegment } from "../../../../shared/archive/segment.ts";
import { readHead, writeHead } from "../../../../shared/archive/timeline.ts";
import type { Piece } from "../../../../shared/binlog/scanner.ts";
import { Refusal } from "../../../../shared/errors.ts";
import type { ObjectStore } from "../../../../shared/storage/object-store.ts";
import { BinlogFile } from "./binlog-file.ts";

const SEGMENT_SIZE = 32 * 1024 * 1024;

/**
 * Appends transactions to one timeline's archive, passing over those that it already holds.
 * Two writers at once are harmless: their segments overlap, and a reader takes each transaction once.
 */
export class ArchiveWriter {
  readonly timeline: string;
  /** What is stored, or known to be lost. */
  stored: GtidSet;
  /** The same, with the transactions that wait in the spool. */
  position: GtidSet;
  completeUntil: number;
  private readonly store: ObjectStore;
  private readonly database: DatabaseIdentity;
  private format?: Buffer;
  private spool?: BinlogFile;
  private rewritten?: true;
  private wanted = false;
  private lastCommit = 0;

  private constructor(
    store: ObjectStore,
    database: DatabaseIdentity,
    timeline: string,
    stored: GtidSet,
    completeUntil: number,
  ) {
    this.store = store;
    this.database = database;
    this.timeline = timeline;
    this.stored = stored;
    this.position = stored;
    this.completeUntil = completeUntil;
  }

  /** Picks up where the stored archive ends. */
  static async resume(store: ObjectStore, database: DatabaseIdentity, timeline: string): Promise<ArchiveWriter> {
    const head = await readHead(store, timeline);
    if (head?.rewritten) throw historyRewritten();
    let stored = head?.position ?? GtidSet.EMPTY;
    const newest = (await listSegments(store, timeline)).sort((a, b) => a.to - b.to).at(-1);
    if (newest && newest.to > stored.size) stored = stored.union((await readSegmentHeader(store, newest)).after);
    return new ArchiveWriter(
      store,
      database,
      timeline,
      stored,
      head?.completeUntil ? Date.parse(head.completeUntil) : 0,
    );
  }

  async accept(pieces: Iterable<Piece>): Promise<void> {
    for (const piece of pieces) {
      if (piece.kind === "bytes" && this.wanted) {
        this.spool?.append(piece.bytes);
        if (this.spool?.isFull) await this.spool.flush();
      } else if (piece.kind === "begin") {
        this.wanted = !this.position.has(piece.transaction.gtid);
        if (this.wanted) await this.readySpool();
      } else if (piece.kind === "commit" && this.wanted) {
        this.wanted = false;
        this.spool?.commit();
        this.position = this.position.advancedTo(piece.transaction.gtid);
        this.lastCommit = Math.max(this.lastCommit, piece.transaction.committedAt);
        if ((this.spool?.size ?? 0) >= SEGMENT_SIZE) await this.storeSegment();
      } else if (piece.kind === "format") {
        await this.storeSegment();
        this.format = piece.event;
      } else if (piece.kind === "previous") await this.passOver(piece.position);
    }
  }

  /** Moves past transactions that the server no longer has. The jump in position is how readers see the gap. */
  async passOver(lost: GtidSet): Promise<void> {
    if (this.position.contains(lost)) return;
    await this.storeSegment();
    this.position = this.position.union(lost);
    this.stored = this.position;
  }

  /** Stores the whole transactions in the spool. One that is half read is dropped, so call it between two. */
  async storeSegment(): Promise<void> {
    const { spool } = this;
    if (spool && this.position !== this.stored) {
      const lastCommitAt = new Date(this.lastCommit).toISOString();
      const header = { timeline: this.timeline, before: this.stored, after: this.position, lastCommitAt };
      // Not left to the reading, which a failed upload could leave under way while more is appended.
      await spool.flush();
      await writeSegment(this.store, header, { size: spool.size, bytes: spool.read() });
      this.stored = this.position;
      this.lastCommit = 0;
    }
    await this.close();
  }

  /** `completeUntil`: a moment before which every commit is known to be stored. */
  async storeHead(completeUntil = 0): Promise<void> {
    this.completeUntil = Math.max(this.completeUntil, completeUntil);
    const time = this.completeUntil ? new Date(this.completeUntil).toISOString() : undefined;
    await writeHead(this.store, this.timeline, {
      database: this.database,
      position: this.stored,
      completeUntil: time,
      rewritten: this.rewritten,
    });
  }

  /** Ends this timeline's archive for good, since the server's counter will soon look plausible again. */
  async seal(): Promise<never> {
    await this.storeSegment();
    this.rewritten = true;
    await this.storeHead();
    throw historyRewritten();
  }

  async close(): Promise<void> {
    const { spool } = this;
    this.spool = undefined;
    this.wanted = false;
    await spool?.close();
  }

  private async readySpool(): Promise<void> {
    if (this.spool) return this.spool.rollBack();
    if (!this.format) throw new Error("A transaction came before its binlog's format description");
    const path = join(tmpdir(), `refloat-spool-${randomUUID()}`);
    this.spool = await BinlogFile.create(path, this.format);
    // Without a name, the file goes with the process, however that ends.
    await unlink(path);
  }
}

function historyRewritten(): Refusal {
  const why =
    "The server no longer has transactions that were archived: its GTIDs were reset, or its files were replaced by older ones.";
  return new Refusal("HistoryRewritten", `${why} Take a backup and restore it, which starts a new timeline.`);
}
