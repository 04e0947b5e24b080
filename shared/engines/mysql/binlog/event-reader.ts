import { CompressedTransaction } from "./compressed-transaction.ts";
import { CHECKSUM_SIZE, EVENT, HEADER_SIZE } from "./event-fields.ts";
import { BinlogDamaged } from "./scanner.ts";

/** `event` has no checksum. One that is not `whole` was cut to the reader's limit. */
export type OnEvent = (event: Buffer, whole: boolean) => void;

export interface EventReaderOptions {
  checksummed: boolean;
  /** No more than this many bytes of one event are held. */
  longest: number;
  /** A compressed transaction that unpacks to fewer bytes is passed over. */
  leastRawSize?: number;
}

/** Puts the `bytes` pieces of one transaction together into events, and unpacks a compressed one. */
export class EventReader {
  private readonly options: EventReaderOptions;
  private readonly onEvent: OnEvent;
  private trailer: number;
  private pieces = 0;
  private compressed?: CompressedTransaction;
  private held: Buffer[] = [];
  private heldBytes = 0;
  private wantedBytes = HEADER_SIZE;
  private toSkip = 0;

  constructor(options: EventReaderOptions, onEvent: OnEvent) {
    this.options = options;
    this.onEvent = onEvent;
    this.trailer = options.checksummed ? CHECKSUM_SIZE : 0;
  }

  /** The scanner gives the GTID event whole, and then the start of the next one. */
  push(bytes: Buffer): Promise<void> | undefined {
    if (++this.pieces === 2 && bytes.readUInt8(4) === EVENT.compressedTransaction) {
      this.trailer = 0;
      this.compressed = new CompressedTransaction(bytes, (events) => this.cut(events));
    }
    if (!this.compressed) return void this.cut(bytes);
    return this.compressed.rawSize < (this.options.leastRawSize ?? 0) ? undefined : this.compressed.write(bytes);
  }

  abandon(): void {
    this.compressed?.abandon();
  }

  private cut(bytes: Buffer): void {
    this.held.push(bytes);
    this.heldBytes += bytes.length;
    if (this.toSkip === 0 && this.heldBytes < this.wantedBytes) return;
    let rest = this.held.length > 1 ? Buffer.concat(this.held) : bytes;
    for (;;) {
      const skipped = Math.min(this.toSkip, rest.length);
      rest = rest.subarray(skipped);
      this.toSkip -= skipped;
      this.wantedBytes = HEADER_SIZE;
      if (rest.length < HEADER_SIZE) break;
      const size = rest.readUInt32LE(9);
      if (size < HEADER_SIZE) throw new BinlogDamaged("an event is shorter than its header");
      this.wantedBytes = Math.min(size - this.trailer, this.options.longest);
      if (rest.length < this.wantedBytes) break;
      this.onEvent(rest.subarray(0, this.wantedBytes), this.wantedBytes === size - this.trailer);
      this.toSkip = size;
    }
    this.held = rest.length > 0 ? [rest] : [];
    this.heldBytes = rest.length;
  }
}
