import { once } from "node:events";
import { PassThrough } from "node:stream";
import { DamagedData, decompressStream } from "../../../repository/zstd.ts";
import { HEADER_SIZE, packedSize, readPacked } from "./event-fields.ts";
import { BinlogDamaged } from "./scanner.ts";

const FIELD = { end: 0, size: 1, method: 2, rawSize: 3 };
const ZSTD = 0;

/** The one event into which MySQL's binlog_transaction_compression packs all events of a transaction. */
export class CompressedTransaction {
  /** Bytes once unpacked. */
  readonly rawSize: number;
  private readonly packed: boolean;
  private readonly onBytes: (bytes: Buffer) => void;
  private headerLeft: number;
  private left: number;
  private unpacking?: { input: PassThrough; done: Promise<void> };

  /** `start` holds at least the event's fields. `onBytes` gets the events inside, which have no checksums. */
  constructor(start: Buffer, onBytes: (bytes: Buffer) => void) {
    const fields = new Map<number, number>();
    let at = HEADER_SIZE;
    for (; start.readUInt8(at) !== FIELD.end; at += 2 + start.readUInt8(at + 1))
      fields.set(start.readUInt8(at), readPacked(start, at + 2));
    this.headerLeft = at + packedSize(start, at);
    this.left = fields.get(FIELD.size) ?? 0;
    this.rawSize = fields.get(FIELD.rawSize) ?? this.left;
    this.packed = fields.get(FIELD.method) === ZSTD;
    this.onBytes = onBytes;
  }

  /** Takes the whole event, in pieces. The last one resolves when all has been unpacked. */
  async write(piece: Buffer): Promise<void> {
    const bytes = piece.subarray(this.headerLeft, this.headerLeft + this.left);
    this.headerLeft = 0;
    this.left -= bytes.length;
    if (bytes.length === 0) return;
    if (!this.packed) return this.onBytes(bytes);
    this.unpacking ??= this.startUnpacking();
    const { input, done } = this.unpacking;
    if (this.left === 0) {
      input.end(bytes);
      await done;
    } else if (!input.write(bytes)) await Promise.race([done, once(input, "drain")]);
  }

  /** Ends the unpacking of an event that will not be completed. */
  abandon(): void {
    this.unpacking?.input.destroy();
  }

  private startUnpacking(): { input: PassThrough; done: Promise<void> } {
    const input = new PassThrough();
    const unpack = async (): Promise<void> => {
      try {
        for await (const chunk of decompressStream(input)) this.onBytes(chunk);
      } catch (error) {
        throw error instanceof DamagedData ? new BinlogDamaged(`a compressed transaction: ${error.message}`) : error;
      }
    };
    const done = unpack();
    done.catch(() => {});
    return { input, done };
  }
}
