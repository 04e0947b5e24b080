import { randomUUID } from "node:crypto";
import { unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  hasChecksums,
  type Transaction,
  withFirstCommitTime,
} from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import type { Piece } from "../../../../../shared/engines/mysql/binlog/scanner.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { lastCommitOf, msOf } from "../../../../../shared/recovery/timeline.ts";
import type { DatabaseIdentity } from "../../../../../shared/repository/manifest-schema.ts";
import { readSegmentHeader, writeSegment } from "../../../../../shared/repository/segment.ts";
import { type Head, writeHead } from "../../../../../shared/repository/timeline.ts";
import type { ObjectStore } from "../../../../../shared/storage/object-store.ts";
import { NewTimeline, readTimelineEnd, withGap } from "../../../archive/timeline-end.ts";
import { BinlogFile } from "./binlog-file.ts";
import type { ColumnBook } from "./column-book.ts";
import { NOTABLE_MS } from "./commit-times.ts";
import { createdAt, isFirstBinlog } from "./stored-binlogs.ts";

const SEGMENT_SIZE = 32 * 1024 * 1024;
/** Bounds the head's size too. Past it, the two oldest ranges become one. */
const MOST_UNTIMED = 64;
/** Bounds it as well: some images give MariaDB a new server id at each start. */
const MOST_WRITERS = 32;

/** The server whose binlogs are archived. */
export interface ArchivedServer {
  database: DatabaseIdentity;
  /** The server's UUID, or its mark. */
  timeline: string;
  /** Galera allows no reset, and each of its members has binlogs and a clock of its own. */
  galera: boolean;
  /** The server is one of a primary and its replicas, which share the timeline and have binlog files of their own. */
  replicated?: boolean;
  /** For MariaDB: no archiver noted when the server committed before this time. */
  timedSince?: number;
  /** The time by the server's clock, in milliseconds since 1970. */
  now: number;
}

/**
 * Appends transactions to one timeline's archive, passing over those that it already holds.
 * Two writers at once are harmless: their segments overlap, and a reader takes each transaction once.
 */
export class ArchiveWriter {
  readonly timeline: string;
  /** What is stored, or known to be lost. */
  stored = GtidSet.EMPTY;
  /** `stored`, plus the transactions that wait in the spool. */
  position = GtidSet.EMPTY;
  completeUntil = 0;
  /** When the newest transaction that was stored before this writer began was committed, or 0. */
  lastStoredCommit = 0;
  /** What every head of this timeline says. */
  readonly marks: Pick<Head, "firstBinlogAt" | "reset" | "rewritten" | "drained" | "gaps" | "untimed" | "writers"> = {};
  /** Given where a server runs that can be asked for its columns. */
  columns?: ColumnBook;
  private readonly store: ObjectStore;
  private readonly server: ArchivedServer;
  /** What was stored when this writer began, and a time by which all of that had been committed. */
  private found?: { position: GtidSet; until: number };

  private inFirstBinlog = false;
  private format?: Buffer;
  private spool?: BinlogFile;
  private wanted = false;
  private lastCommit = 0;
  private hasBegun = false;
  /** The GTID event that comes next is a replica's, and is to bear the time of its first commit. */
  private restamps = false;
  /** `marks.writers`, with the transactions that wait in the spool. */
  private writers: Record<string, number> = {};

  private constructor(store: ObjectStore, server: ArchivedServer, timeline: string) {
    this.store = store;
    this.server = server;
    this.timeline = timeline;
  }

  /** Picks up where the stored archive ends, on the last of the server's numberings. */
  static async resume(store: ObjectStore, server: ArchivedServer): Promise<ArchiveWriter> {
    const { timeline, head, segments, newest } = await readTimelineEnd(store, server.timeline);
    const writer = new ArchiveWriter(store, server, timeline);

    writer.stored = head?.position ?? GtidSet.EMPTY;
    if (newest && newest.to > writer.stored.size)
      writer.stored = writer.stored.union((await readSegmentHeader(store, newest)).after);
    writer.lastStoredCommit = lastCommitOf({ id: timeline, segments });
    writer.position = writer.stored;
    writer.completeUntil = msOf(head?.completeUntil);
    if (!server.galera && newest?.to === writer.stored.size) {
      const until = Math.max(writer.completeUntil, lastCommitOf({ id: timeline, segments }));
      writer.found = { position: writer.stored, until };
    }
    writer.marks.firstBinlogAt = head?.firstBinlogAt;
    writer.marks.gaps = head?.gaps;
    writer.marks.untimed = head?.untimed;
    writer.marks.writers = head?.writers;
    writer.writers = { ...head?.writers };
    if (timeline !== server.timeline)
      writer.marks.reset = head?.reset ?? { server: server.timeline, at: new Date(server.now).toISOString() };
    return writer;
  }

  /** Call it before the pieces of a file, or of a stream that begins with that file. */
  beginFile(name: string): void {
    this.inFirstBinlog = !this.server.galera && !this.server.replicated && isFirstBinlog(name);
  }

  async accept(pieces: Iterable<Piece>): Promise<void> {
    for (const piece of pieces) {
      const reading = this.wanted && this.columns?.read(piece, this.format as Buffer);
      if (reading) await reading;
      if (piece.kind === "bytes" && this.wanted) {
        this.spool?.append(
          this.restamps ? withFirstCommitTime(piece.bytes, hasChecksums(this.format as Buffer)) : piece.bytes,
        );
        this.restamps = false;
        if (this.spool?.isFull) await this.spool.flush();
      } else if (piece.kind === "begin") {
        this.columns?.begin();
        if (this.server.replicated) await this.beginReplicated(piece.transaction);
        const { gtid, committedAt } = piece.transaction;
        this.wanted = !this.position.has(gtid);
        if (this.wanted && !this.hasBegun) await this.noteUntimed(committedAt);
        if (this.wanted) await this.readySpool();
        // A GTID archived before its own commit time was reused after a reset. Records hold whole milliseconds.
        else if (this.found?.position.has(gtid) && Math.floor(committedAt) > this.found.until) await this.seal();
      } else if (piece.kind === "commit" && this.wanted) {
        this.wanted = false;
        this.spool?.commit();
        this.position = this.position.advancedTo(piece.transaction.gtid);
        this.lastCommit = Math.max(this.lastCommit, piece.transaction.committedAt);
        const { gtid, server } = piece.transaction;
        if (this.server.replicated && server !== undefined) this.writers[`${gtid.source}-${server}`] = gtid.number;
        if ((this.spool?.size ?? 0) >= SEGMENT_SIZE) await this.storeSegment();
      } else if (piece.kind === "format") {
        await this.storeSegment();
        this.format = piece.event;
        if (this.inFirstBinlog) await this.noteFirstBinlog(createdAt(piece.event));
        this.inFirstBinlog = false;
      } else if (piece.kind === "previous") await this.passOver(piece.position);
    }
  }

  /** Moves past transactions that the server no longer has. The jump in position is how readers see the gap. */
  async passOver(lost: GtidSet): Promise<void> {
    if (this.position.contains(lost)) return;
    await this.storeSegment();
    this.passOverUnlogged(lost);
  }

  /** `passOver` for transactions that were in no binlog. They may precede the spool's, so the gap is put first. */
  passOverUnlogged(lost: GtidSet): void {
    if (this.position.contains(lost)) return;
    this.marks.gaps = withGap(this.marks.gaps, this.stored, this.completeUntil);
    const isSpooling = this.position !== this.stored;
    this.stored = this.stored.union(lost);
    this.position = isSpooling ? this.position.union(lost) : this.stored;
  }

  /** Stores the whole transactions in the spool. One that is half read is dropped, so call it between two. */
  async storeSegment(): Promise<void> {
    const { spool } = this;
    if (spool && this.position !== this.stored) {
      const lastCommitAt = new Date(this.lastCommit).toISOString();
      const header = { timeline: this.timeline, before: this.stored, after: this.position, lastCommitAt };
      // Flushed here and not by `read`, which a failed upload could leave running while more is appended.
      await spool.flush();
      await writeSegment(this.store, header, { size: spool.size, notes: this.columns?.notes(), bytes: spool.read() });
      this.columns?.forgetNotes();
      this.stored = this.position;
      this.lastCommit = 0;
      const writers = Object.entries(this.writers)
        .sort(([, a], [, b]) => a - b)
        .slice(-MOST_WRITERS);
      if (writers.length > 0) this.marks.writers = Object.fromEntries(writers);
    }
    await this.close();
  }

  /** `completeUntil`: a moment before which every commit is known to be stored. The rest is as for `writeHead`. */
  storeHead(completeUntil = 0, options?: { routine: boolean }): Promise<boolean> {
    this.completeUntil = Math.max(this.completeUntil, completeUntil);
    const time = this.completeUntil ? new Date(this.completeUntil).toISOString() : undefined;
    const head = { database: this.server.database, position: this.stored, completeUntil: time, ...this.marks };
    return writeHead(this.store, this.timeline, head, options);
  }

  /** Ends this timeline's archive for good, since the server's counter will soon look plausible again. */
  async seal(): Promise<never> {
    await this.storeSegment();
    this.marks.rewritten = true;
    await this.storeHead();
    throw new NewTimeline("the server's GTIDs were reset, or its files were replaced by older ones");
  }

  async close(): Promise<void> {
    const { spool } = this;
    this.spool = undefined;
    this.wanted = false;
    await spool?.close();
  }

  /** Makes a transaction the same whichever member it is read from. */
  private async beginReplicated(transaction: Transaction): Promise<void> {
    const { gtid, firstCommittedAt, server } = transaction;
    this.restamps = firstCommittedAt !== undefined;
    transaction.committedAt = firstCommittedAt ?? transaction.committedAt;
    // A promoted MariaDB need not have logged what it replicated, and only the leap in its numbers shows that.
    if (server !== undefined && gtid.number > 1)
      await this.passOver(GtidSet.EMPTY.advancedTo({ ...gtid, number: gtid.number - 1 }));
  }

  /** Records the range of time whose MariaDB commit times are unknown, in the head, before its segments are stored. */
  private async noteUntimed(firstStamp: number): Promise<void> {
    this.hasBegun = true;
    const { timedSince = 0 } = this.server;
    const from = Math.max(firstStamp, this.completeUntil);
    if (timedSince - from < NOTABLE_MS) return;
    const earlier = this.marks.untimed ?? [];
    const [apart, joined] = [
      earlier.filter(({ until }) => msOf(until) < from),
      earlier.find(({ until }) => msOf(until) >= from),
    ];
    const start = Math.min(from, joined ? msOf(joined.from) : from);
    const end = Math.max(timedSince, msOf(earlier.at(-1)?.until));
    const all = [...apart, { from: new Date(start).toISOString(), until: new Date(end).toISOString() }];
    const [oldest, next] = all;
    if (oldest && next && all.length > MOST_UNTIMED) all.splice(0, 2, { from: oldest.from, until: next.until });
    this.marks.untimed = all;
    await this.storeHead();
  }

  private async noteFirstBinlog(at: string): Promise<void> {
    const known = this.marks.firstBinlogAt;
    if (known ? known !== at : this.found && msOf(at) > this.found.until) await this.seal();
    this.marks.firstBinlogAt = at;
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
