import { hash } from "node:crypto";
import type { FileEntry } from "./split-stream.ts";

/* A backup's page index is a pack of records in the stream's order: its entries, and spans of pages. docs/format.md has the layout. */

/** Bytes that are kept of a page's SHA-256. */
const HASH_SIZE = 16;
/** A page's pack, and its address there less its offset in the file, which stays the same along a run and so compresses away. */
const PLACE_SIZE = 8;
const HEADER_SIZE = 25;
const [FRAMING, PAGES, ENTRY] = [0, 1, 2];
export const MOST_PAGES_IN_SPAN = 256;

/** One character for each byte. A string is cheaper to make than a buffer. */
export function hashPage(bytes: Uint8Array): string {
  return hash("sha256", bytes, "binary").slice(0, HASH_SIZE);
}

export interface SpanHeader {
  /** Missing for bytes of the container. */
  file?: string;
  offset: number;
  length: number;
  pageSize: number;
  /** In a file's first span, InnoDB's number for it, which outlasts a rename. Otherwise 0. */
  space: number;
}

/** Consecutive pages of one file. The first and the last may be short. */
export class Span implements SpanHeader {
  readonly file?: string;
  readonly offset: number;
  readonly length: number;
  readonly pageSize: number;
  readonly space: number;
  readonly pages: number;
  readonly #record: Buffer;
  readonly #hashesAt: number;

  constructor(record: Buffer) {
    this.#record = record;
    this.#hashesAt = HEADER_SIZE + record.readUInt16LE(5);
    this.file = record[0] === PAGES ? record.toString("utf8", HEADER_SIZE, this.#hashesAt) : undefined;
    this.offset = record.readUIntLE(7, 6);
    this.length = record.readUInt32LE(13);
    this.pageSize = record.readUInt32LE(17);
    this.space = record.readUInt32LE(21);
    this.pages = (record.length - this.#hashesAt) / (HASH_SIZE + PLACE_SIZE);
  }

  /** Where a page begins in the file. With the number of pages, where the span ends. */
  offsetOf(page: number): number {
    const start = this.offset - (this.offset % this.pageSize) + page * this.pageSize;
    return Math.min(Math.max(start, this.offset), this.offset + this.length);
  }

  pageAt(offset: number): number {
    return Math.floor(offset / this.pageSize) - Math.floor(this.offset / this.pageSize);
  }

  hashOf(page: number): string {
    const at = this.#hashesAt + page * HASH_SIZE;
    return this.#record.toString("latin1", at, at + HASH_SIZE);
  }

  /** An index into the manifest's packs. */
  packOf(page: number): number {
    return this.#record.readUInt16LE(this.#placeOf(page));
  }

  addressOf(page: number): number {
    return this.#record.readIntLE(this.#placeOf(page) + 2, 6) + this.offsetOf(page);
  }

  #placeOf(page: number): number {
    return this.#hashesAt + this.pages * HASH_SIZE + page * PLACE_SIZE;
  }
}

/** Gathers pages into a span's record. */
export class SpanBuilder {
  readonly #hashes = Buffer.alloc(MOST_PAGES_IN_SPAN * HASH_SIZE);
  readonly #places = Buffer.alloc(MOST_PAGES_IN_SPAN * PLACE_SIZE);
  #header?: SpanHeader;
  #pages = 0;

  /** Whether a page that begins there can join the present span. */
  continuesAt(file: string | undefined, offset: number): boolean {
    const span = this.#header;
    const follows = span?.file !== undefined && span.file === file && span.offset + span.length === offset;
    return follows && offset % span.pageSize === 0 && this.#pages < MOST_PAGES_IN_SPAN;
  }

  add(page: SpanHeader, digest: string, pack: number, address: number): void {
    this.#header ??= { ...page, length: 0 };
    this.#header.length += page.length;
    this.#hashes.write(digest, this.#pages * HASH_SIZE, "latin1");
    this.#places.writeUInt16LE(pack, this.#pages * PLACE_SIZE);
    this.#places.writeIntLE(address - page.offset, this.#pages * PLACE_SIZE + 2, 6);
    this.#pages++;
  }

  /** Ends the span. Undefined if it has no page. */
  take(): Buffer | undefined {
    if (!this.#header) return undefined;
    const { file, offset, length, pageSize, space } = this.#header;
    const name = Buffer.from(file ?? "");
    const body = [
      this.#hashes.subarray(0, this.#pages * HASH_SIZE),
      this.#places.subarray(0, this.#pages * PLACE_SIZE),
    ];
    const record = newRecord(file === undefined ? FRAMING : PAGES, [Buffer.alloc(HEADER_SIZE - 5), name, ...body]);
    record.writeUInt16LE(name.length, 5);
    record.writeUIntLE(offset, 7, 6);
    record.writeUInt32LE(length, 13);
    record.writeUInt32LE(pageSize, 17);
    record.writeUInt32LE(space, 21);
    [this.#header, this.#pages] = [undefined, 0];
    return record;
  }
}

export function entryRecord(entry: FileEntry): Buffer {
  return newRecord(ENTRY, [Buffer.from(JSON.stringify(entry))]);
}

/** The records in one part of an index. Spans keep `bytes` in use. */
export function* recordsIn(bytes: Buffer): Generator<Span | FileEntry> {
  for (let at = 0; at < bytes.length; ) {
    const record = bytes.subarray(at, at + bytes.readUInt32LE(at + 1));
    yield record[0] === ENTRY ? (JSON.parse(record.toString("utf8", 5)) as FileEntry) : new Span(record);
    at += record.length;
  }
}

function newRecord(type: number, body: Buffer[]): Buffer {
  const record = Buffer.concat([Buffer.of(type, 0, 0, 0, 0), ...body]);
  record.writeUInt32LE(record.length, 1);
  return record;
}
