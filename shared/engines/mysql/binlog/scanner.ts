import { crc32 } from "node:zlib";
import { Refusal } from "../../../errors.ts";
import type { GtidSet } from "../../../recovery/gtid-set.ts";
import * as fields from "./event-fields.ts";
import { BINLOG_MAGIC, CHECKSUM_SIZE, EVENT, FLAGS_OFFSET, HEADER_SIZE, type Transaction } from "./event-fields.ts";

export type Piece =
  /** A binlog file starts, with this format description. */
  | { kind: "format"; event: Buffer }
  /** What the server had executed when that file started. */
  | { kind: "previous"; position: GtidSet }
  | { kind: "begin"; transaction: Transaction }
  /** The start of the SQL in the bytes that follow, unless it is compressed, and their event for `readLoggedSql`. */
  | { kind: "statement"; sql: string; event: Buffer }
  | { kind: "bytes"; bytes: Buffer }
  | { kind: "commit"; transaction: Transaction };

export class BinlogDamaged extends Error {}

/** Longer events pass through in pieces, so that memory does not grow with a row's size. */
const LONGEST_HELD = 1024 * 1024;

/** Cuts a stream of binlog events into transactions, and checks each event's CRC on the way. */
export class BinlogScanner {
  private held: Buffer = Buffer.alloc(0);
  private awaitsMagic: boolean;
  private checksummed = false;
  private transaction?: Transaction;
  private transactionBytes = 0;
  /** The event whose body is passing through. */
  private event?: { left: number; crc: number; closes: boolean };

  /** A file starts with a magic number, and a server's stream does not. */
  constructor(source: "file" | "stream") {
    this.awaitsMagic = source === "file";
  }

  /** False while an event or a transaction is incomplete. */
  get atBoundary(): boolean {
    return !this.transaction && !this.event && this.held.length === 0;
  }

  *push(chunk: Buffer): Generator<Piece> {
    this.held = this.held.length > 0 ? Buffer.concat([this.held, chunk]) : chunk;
    try {
      if (this.awaitsMagic && !this.readMagic()) return;
      while ((this.event || (yield* this.startEvent())) && (yield* this.passBody()));
    } catch (error) {
      throw error instanceof RangeError ? new BinlogDamaged("an event is shorter than its fields") : error;
    }
  }

  private readMagic(): boolean {
    if (this.held.length < BINLOG_MAGIC.length) return false;
    if (!this.take(BINLOG_MAGIC.length).equals(BINLOG_MAGIC))
      throw new BinlogDamaged("it is encrypted, or not a binlog");
    this.awaitsMagic = false;
    return true;
  }

  private *startEvent(): Generator<Piece, boolean> {
    if (this.held.length < HEADER_SIZE) return false;
    const size = this.held.readUInt32LE(9);
    if (size < HEADER_SIZE + (this.checksummed ? CHECKSUM_SIZE : 0))
      throw new BinlogDamaged("an event is shorter than its header");
    if (this.held.length < Math.min(size, LONGEST_HELD)) return false;
    const start = this.held.subarray(0, Math.min(size, LONGEST_HELD));
    const closes = this.transaction
      ? yield* this.readInside(start, size, this.transaction)
      : yield* this.readOutside(start);
    this.event = { left: size, crc: 0, closes };
    return true;
  }

  private *readOutside(event: Buffer): Generator<Piece, false> {
    const type = event.readUInt8(4);
    if (type === EVENT.formatDescription) {
      this.checksummed = fields.hasChecksums(event);
      // The server clears the "file in use" flag before it computes this event's checksum.
      event.writeUInt8(event.readUInt8(FLAGS_OFFSET) & ~1, FLAGS_OFFSET);
      yield { kind: "format", event: Buffer.from(event) };
    }
    if (type === EVENT.anonymousGtid) {
      throw new Refusal(
        "GtidsOff",
        "The binlog holds a transaction without a GTID. Set gtid_mode=ON, purge the older binlogs, and take a new backup.",
      );
    }
    const readPosition = POSITION_READERS[type];
    if (readPosition) yield { kind: "previous", position: readPosition(event) };
    this.transaction = GTID_READERS[type]?.(event);
    this.transactionBytes = 0;
    if (this.transaction) yield { kind: "begin", transaction: this.transaction };
    return false;
  }

  /** Returns whether the event closes a MariaDB transaction. MySQL's are closed by their length. */
  private *readInside(event: Buffer, size: number, transaction: Transaction): Generator<Piece, boolean> {
    const type = event.readUInt8(4);
    if (GTID_READERS[type] || type === EVENT.formatDescription) {
      // A crashed server left this transaction unfinished, and rolled it back. Consumers drop it at the next `begin`.
      this.transaction = undefined;
      return yield* this.readOutside(event);
    }
    let sql: string | undefined;
    if (type === EVENT.query || type === EVENT.mariadbCompressedQuery) {
      const query = event.subarray(0, size - (this.checksummed ? CHECKSUM_SIZE : 0));
      sql = type === EVENT.query ? fields.readStatement(query) : "";
      yield { kind: "statement", sql, event: query };
    }
    if (transaction.length !== undefined) return false;
    if (transaction.standalone) return type === EVENT.query || type === EVENT.mariadbCompressedQuery;
    return type === EVENT.xid || type === EVENT.xaPrepare || sql === "COMMIT" || sql === "ROLLBACK";
  }

  /** Returns true once the current event has passed whole. */
  private *passBody(): Generator<Piece, boolean> {
    const { event, transaction } = this;
    if (!event) return true;
    const checked = this.checksummed && transaction !== undefined;
    const trailer = checked ? CHECKSUM_SIZE : 0;
    const complete = this.held.length >= event.left;
    const bytes = this.take(complete ? event.left : Math.min(this.held.length, event.left - trailer));
    event.left -= bytes.length;
    if (checked) {
      const covered = complete ? bytes.subarray(0, bytes.length - trailer) : bytes;
      if (covered.length > 0) event.crc = crc32(covered, event.crc);
      if (complete && event.crc !== bytes.readUInt32LE(covered.length))
        throw new BinlogDamaged("an event fails its checksum");
    }
    this.transactionBytes += bytes.length;
    if (transaction && bytes.length > 0) yield { kind: "bytes", bytes };
    if (!complete) return false;
    this.event = undefined;
    if (transaction && (event.closes || this.transactionBytes === transaction.length)) {
      this.transaction = undefined;
      yield { kind: "commit", transaction };
    }
    return true;
  }

  private take(length: number): Buffer {
    const taken = this.held.subarray(0, length);
    this.held = this.held.subarray(length);
    return taken;
  }
}

const GTID_READERS: Record<number, ((event: Buffer) => Transaction) | undefined> = {
  [EVENT.gtid]: fields.readGtid,
  [EVENT.taggedGtid]: fields.readTaggedGtid,
  [EVENT.mariadbGtid]: fields.readMariadbGtid,
};

const POSITION_READERS: Record<number, ((event: Buffer) => GtidSet) | undefined> = {
  [EVENT.previousGtids]: fields.readPreviousGtids,
  [EVENT.mariadbGtidList]: fields.readMariadbGtidList,
};
