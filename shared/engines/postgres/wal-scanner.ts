import { crc32c } from "./crc32c.ts";
import { formatLsn } from "./lsn.ts";

export const WAL_PAGE = 8192;
export const RECORD_HEADER = 24;
export const CRC_AT = 20;

const SHORT_PAGE_HEADER = 24;
const LONG_PAGE_HEADER = 40;
const CONTINUES_RECORD = 0x0001;
/** The record that led into this page was cut off by a crash, and never counts. */
const OVERWRITES_RECORD = 0x0008;
const LONGEST_RECORD = 1024 ** 3;
const XLOG_SWITCH = 0x40;

/** The bytes are not WAL that goes on from here. In a stopped server's files, that is where its WAL ends. */
export class WalDamaged extends Error {}

export interface WalRecord {
  start: number;
  /** Where the next record would begin, but for a page's header. A server's own positions are of this kind. */
  end: number;
  /** Without page headers. Valid only until the visit returns. */
  bytes: Buffer;
}

/** Cuts a stream of WAL into records, and checks that each page and each record follows the one before. */
export class WalScanner {
  /** The end of the last whole record. */
  end: number;
  /** How far the stream has been read. */
  at: number;
  readonly #segmentBytes: number;
  readonly #checksCrc: boolean;
  readonly #page = Buffer.alloc(LONG_PAGE_HEADER);
  #previous?: number;
  #start = 0;
  #parts: Buffer[] = [];
  #gathered = 0;
  #length = 0;
  /** A record that is whole, and waits for its padding. */
  #padded?: WalRecord;

  /** `from` is a record's start or end. */
  constructor(from: number, segmentBytes: number, { checksCrc = false } = {}) {
    this.end = this.at = from;
    this.#segmentBytes = segmentBytes;
    this.#checksCrc = checksCrc;
  }

  /** It may keep parts of the chunk, which must not change. */
  push(chunk: Buffer, visit: (record: WalRecord) => void): void {
    for (let offset = 0; offset < chunk.length; ) {
      const inPage = this.at % WAL_PAGE;
      const header = this.at % this.#segmentBytes < WAL_PAGE ? LONG_PAGE_HEADER : SHORT_PAGE_HEADER;
      let taken = chunk.length - offset;
      if (this.#padded) taken = Math.min(taken, this.#padded.end - this.at);
      else if (inPage < header) {
        taken = chunk.copy(this.#page, inPage, offset, Math.min(chunk.length, offset + header - inPage));
        if (inPage + taken === header) this.#enterPage(this.at - inPage);
      } else taken = this.#gather(chunk, offset, Math.min(taken, WAL_PAGE - inPage));
      offset += taken;
      this.at += taken;
      const record = this.#padded;
      if (record?.end !== this.at) continue;
      this.#padded = undefined;
      this.end = record.end;
      visit(record);
    }
  }

  #enterPage(address: number): void {
    const flags = this.#page.readUInt16LE(2);
    if (readLsn(this.#page, 8) !== address) throw new WalDamaged(`the page at ${formatLsn(address)} is another's`);
    if (flags & OVERWRITES_RECORD) this.#reset();
    const rest = flags & CONTINUES_RECORD ? this.#page.readUInt32LE(16) : 0;
    if (rest !== this.#length - this.#gathered)
      throw new WalDamaged(`the page at ${formatLsn(address)} does not go on from the one before`);
  }

  /** Takes what it can of one record, and returns how many bytes that was. */
  #gather(chunk: Buffer, offset: number, available: number): number {
    if (this.#gathered === 0) {
      this.#start = this.at;
      if (available >= 4) this.#expect(chunk.readUInt32LE(offset));
    }
    const taken = Math.min(available, (this.#length || 4) - this.#gathered);
    const part = chunk.subarray(offset, offset + taken);
    this.#gathered += taken;
    if (taken === this.#length) this.#complete(part, this.at + taken);
    else {
      this.#parts.push(part);
      if (!this.#length && this.#gathered === 4) this.#expect(Buffer.concat(this.#parts).readUInt32LE());
      if (this.#gathered === this.#length) this.#complete(Buffer.concat(this.#parts), this.at + taken);
    }
    return taken;
  }

  #expect(length: number): void {
    if (length < RECORD_HEADER || length > LONGEST_RECORD)
      throw new WalDamaged(`no record begins at ${formatLsn(this.#start)}`);
    this.#length = length;
  }

  #complete(bytes: Buffer, last: number): void {
    const start = this.#start;
    if (this.#previous !== undefined && readLsn(bytes, 8) !== this.#previous)
      throw new WalDamaged(`the record at ${formatLsn(start)} does not follow the one before`);
    if (this.#checksCrc && recordCrc(bytes) !== bytes.readUInt32LE(CRC_AT))
      throw new WalDamaged(`the record at ${formatLsn(start)} does not match its checksum`);
    const unit = bytes[17] === 0 && ((bytes[16] as number) & 0xf0) === XLOG_SWITCH ? this.#segmentBytes : 8;
    this.#padded = { start, end: Math.ceil(last / unit) * unit, bytes };
    this.#previous = start;
    this.#reset();
  }

  #reset(): void {
    if (this.#parts.length > 0) this.#parts = [];
    this.#gathered = this.#length = 0;
  }
}

export function recordCrc(bytes: Buffer): number {
  return crc32c(bytes.subarray(RECORD_HEADER), bytes.subarray(0, CRC_AT));
}

export function readLsn(bytes: Buffer, offset: number): number {
  return bytes.readUInt32LE(offset + 4) * 2 ** 32 + bytes.readUInt32LE(offset);
}

/** Where the first `count` bytes of a record lie in the stream, between the pages' headers. */
export function* placesOfRecord(start: number, count: number, segmentBytes: number): Generator<number> {
  for (let at = start, left = count; left > 0; left--) {
    if (at % WAL_PAGE === 0) at += at % segmentBytes === 0 ? LONG_PAGE_HEADER : SHORT_PAGE_HEADER;
    yield at++;
  }
}
