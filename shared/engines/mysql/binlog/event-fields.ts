import { crc32 } from "node:zlib";
import { formatGtid, type Gtid, GtidSet, type Interval } from "../../../recovery/gtid-set.ts";

/** The event types that are read, but for row events. All others pass through unread. */
export const EVENT = {
  query: 2,
  formatDescription: 15,
  xid: 16,
  loadData: 18,
  tableMap: 19,
  gtid: 33,
  anonymousGtid: 34,
  previousGtids: 35,
  xaPrepare: 38,
  compressedTransaction: 40,
  taggedGtid: 42,
  mariadbGtid: 162,
  mariadbGtidList: 163,
  mariadbCompressedQuery: 165,
} as const;

export const BINLOG_MAGIC = Buffer.from([0xfe, 0x62, 0x69, 0x6e]);
export const HEADER_SIZE = 19;

export const CHECKSUM_SIZE = 4;
export const FLAGS_OFFSET = 17;
const IGNORABLE = 0x80;

export interface Transaction {
  gtid: Gtid;
  /** Milliseconds since 1970, with a fraction. MariaDB records whole seconds. */
  committedAt: number;
  /** MySQL, on a replica: when the server that wrote it first committed it. */
  firstCommittedAt?: number;
  /** MariaDB: the id of the server that wrote it first. */
  server?: number;
  /** MySQL: the transaction's place in the logical clock, which restarts in each binlog file. */
  sequence?: number;
  /** MySQL: the transaction's size, including this first event. */
  length?: number;
  /** MariaDB: one statement, with no event to close it. */
  standalone?: boolean;
}

/** A transaction's GTID as its server writes it. */
export function showGtid({ gtid, server }: Transaction): string {
  return server === undefined ? formatGtid(gtid) : `${gtid.source}-${server}-${gtid.number}`;
}

/** Whether the events that follow this format description end with a CRC-32. */
export function hasChecksums(format: Buffer): boolean {
  return format.readUInt8(format.length - CHECKSUM_SIZE - 1) === 1;
}

/** An empty list of earlier GTIDs. MySQL takes no relay log that lacks one. */
export function noPreviousGtids(format: Buffer): Buffer {
  const size = HEADER_SIZE + 8;
  const event = Buffer.alloc(size + (hasChecksums(format) ? CHECKSUM_SIZE : 0));
  format.copy(event, 0, 0, 9);
  event.writeUInt8(EVENT.previousGtids, 4);
  event.writeUInt32LE(event.length, 9);
  event.writeUInt16LE(IGNORABLE, FLAGS_OFFSET);
  if (event.length > size) event.writeUInt32LE(crc32(event.subarray(0, size)), size);
  return event;
}

/** A copy of an event in which a field of four bytes has another value. */
export function withField(event: Buffer, at: number, value: number, checksummed: boolean): Buffer {
  const copy = Buffer.from(event);
  copy.writeUInt32LE(value, at);
  const end = copy.length - CHECKSUM_SIZE;
  if (checksummed) copy.writeUInt32LE(crc32(copy.subarray(0, end)), end);
  return copy;
}

/** A copy of a replica's GTID event that bears the time of the first commit. A tagged GTID's stays as it is. */
export function withFirstCommitTime(event: Buffer, checksummed: boolean): Buffer {
  if (event.readUInt8(4) !== EVENT.gtid) return event;
  const [own, first] = [HEADER_SIZE + 42, HEADER_SIZE + 49];
  const copy = Buffer.from(event);
  event.copy(copy, own, first, first + 7);
  copy.writeUInt8(copy.readUInt8(own + 6) | 0x80, own + 6);
  return withField(copy, 0, copy.readUInt32LE(0), checksummed);
}

export function readGtid(event: Buffer): Transaction {
  const body = event.subarray(HEADER_SIZE);
  const gtid = { source: formatUuid(body.subarray(1, 17)), number: Number(body.readBigUInt64LE(17)) };
  const stampAt = (at: number): bigint => BigInt(body.readUIntLE(at, 6)) | (BigInt(body.readUInt8(at + 6)) << 48n);
  const stamp = stampAt(42);
  // The top bit says that a second timestamp follows: the commit on the server that wrote it first.
  const hasOriginal = stamp >> 55n === 1n;
  const committedAt = Number(stamp & ((1n << 55n) - 1n)) / 1000;
  return {
    gtid,
    committedAt,
    sequence: Number(body.readBigUInt64LE(34)),
    ...(hasOriginal && { firstCommittedAt: Number(stampAt(49)) / 1000 }),
    length: readPacked(body, hasOriginal ? 56 : 49),
  };
}

/** MySQL 8.3 and later write a GTID that has a tag as numbered fields of variable length. */
export function readTaggedGtid(event: Buffer): Transaction {
  const cursor = new VarintCursor(event, HEADER_SIZE);
  const first: Pick<Transaction, "firstCommittedAt"> = {};
  const field = (id: number): VarintCursor => {
    // The only optional field on the way is 7, the original commit's time.
    for (let found = cursor.unsigned(); found < id; found = cursor.unsigned()) {
      const value = cursor.unsigned();
      if (found === 7) first.firstCommittedAt = value / 1000;
    }
    return cursor;
  };
  for (const _ of ["version", "size", "last field that must be understood"]) cursor.unsigned();
  field(1);
  const uuid = formatUuid(Buffer.from(Array.from({ length: 16 }, () => cursor.unsigned())));
  const number = field(2).unsigned() / 2;
  const tag = field(3).text();
  const sequence = field(5).unsigned() / 2;
  const committedAt = field(6).unsigned() / 1000;
  return {
    gtid: { source: tag ? `${uuid}:${tag}` : uuid, number },
    committedAt,
    sequence,
    length: field(8).unsigned(),
    ...first,
  };
}

export function readMariadbGtid(event: Buffer): Transaction {
  const gtid = {
    source: String(event.readUInt32LE(HEADER_SIZE + 8)),
    number: Number(event.readBigUInt64LE(HEADER_SIZE)),
  };
  return {
    gtid,
    committedAt: event.readUInt32LE(0) * 1000,
    server: event.readUInt32LE(5),
    standalone: (event.readUInt8(HEADER_SIZE + 12) & 1) === 1,
  };
}

export function readPreviousGtids(event: Buffer): GtidSet {
  const tagged = event.readUInt8(HEADER_SIZE + 7) === 1;
  const sourceCount = event.readUIntLE(HEADER_SIZE + (tagged ? 1 : 0), 6);
  const cursor = new VarintCursor(event, HEADER_SIZE + 8);
  const entries: [string, Interval][] = [];
  for (let done = 0; done < sourceCount; done++) {
    const uuid = formatUuid(cursor.bytes(16));
    const tag = tagged ? cursor.text() : "";
    for (let left = cursor.fixed(); left > 0; left--)
      entries.push([tag ? `${uuid}:${tag}` : uuid, [cursor.fixed(), cursor.fixed() - 1]]);
  }
  return GtidSet.of(entries);
}

export function readMariadbGtidList(event: Buffer): GtidSet {
  const count = event.readUInt32LE(HEADER_SIZE) & 0x0fffffff;
  const entries: [string, Interval][] = [];
  for (let at = HEADER_SIZE + 4; entries.length < count; at += 16) {
    entries.push([String(event.readUInt32LE(at)), [1, Number(event.readBigUInt64LE(at + 8))]]);
  }
  return GtidSet.of(entries);
}

/** The start of a query event's SQL. `event` must not include the checksum. */
export function readStatement(event: Buffer): string {
  return readQuery(event).sql.toString("latin1", 0, 1024);
}

/** A query event's SQL, and its session's default database. `event` must not include the checksum. */
export function readQuery(event: Buffer): { database: string; sql: Buffer } {
  const start = HEADER_SIZE + 13 + event.readUInt16LE(HEADER_SIZE + 11);
  const end = start + event.readUInt8(HEADER_SIZE + 8);
  return { database: event.toString("utf8", start, end), sql: event.subarray(end + 1) };
}

function formatUuid(bytes: Buffer): string {
  const hex = bytes.toString("hex");
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20)}`;
}

/** How many bytes the packed integer at this place takes. */
export function packedSize(body: Buffer, at: number): number {
  const first = body.readUInt8(at);
  if (first < 251) return 1;
  return first === 254 ? 9 : first - 249;
}

export function readPacked(body: Buffer, at: number): number {
  const first = body.readUInt8(at);
  if (first < 251) return first;
  return first === 254 ? Number(body.readBigUInt64LE(at + 1)) : body.readUIntLE(at + 1, first - 250);
}

/** Reads past the end throw RangeError. */
class VarintCursor {
  private readonly buffer: Buffer;
  private at: number;

  constructor(buffer: Buffer, at: number) {
    this.buffer = buffer;
    this.at = at;
  }

  bytes(length: number): Buffer {
    if (this.at + length > this.buffer.length) throw new RangeError("a field runs past the end of its event");
    this.at += length;
    return this.buffer.subarray(this.at - length, this.at);
  }

  fixed(): number {
    return Number(this.bytes(8).readBigUInt64LE());
  }

  /** The low one-bits of the first byte count the bytes that follow. A signed value is stored doubled. */
  unsigned(): number {
    const first = this.buffer.readUInt8(this.at);
    let length = 1;
    while (length < 9 && first & (1 << (length - 1))) length++;
    const value = this.bytes(length).reduceRight((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
    return Number(value >> BigInt(Math.min(length, 8)));
  }

  text(): string {
    return this.bytes(this.unsigned()).toString("latin1");
  }
}
