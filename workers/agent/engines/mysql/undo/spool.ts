import { closeSync, openSync, readSync, unlinkSync, writeSync } from "node:fs";
import { HEADER_SIZE } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import {
  type MappedTable,
  ROW_EVENTS,
  type RowEventType,
  readTableMap,
} from "../../../../../shared/engines/mysql/binlog/row-events.ts";
import type { RowEvent } from "../../../../../shared/engines/mysql/binlog/transaction-events.ts";
import type { TableColumns } from "../../../../../shared/engines/mysql/rows/columns.ts";

/** A table map, and how many DDL statements had been read when it was. */
export interface Source {
  table: MappedTable;
  epoch: number;
  /** Its columns at that time, as far as they are known. */
  noted?: TableColumns;
}

export interface Spooled {
  event: Buffer;
  type: RowEventType;
  source: Source;
}

const BLOCK_BYTES = 64 * 1024;
const PREFIX_BYTES = 8;

/** Row events in a file, so that any number of them can be read backwards. */
export class Spool {
  readonly sources: Source[] = [];
  readonly #numbers = new Map<string, number>();
  readonly #file: number;
  readonly #blocks: { offset: number; length: number; count: number }[] = [];
  #pending: Buffer[] = [];
  #pendingBytes = 0;
  #size = 0;

  constructor(path: string) {
    this.#file = openSync(path, "w+", 0o600);
    // Without a name, the rows go with the process, however that ends.
    unlinkSync(path);
  }

  add({ event, tableMap }: RowEvent, epoch: number, noted?: TableColumns): void {
    // A table's id, which is left out here, changes whenever the server opens it again.
    const id = `${epoch} ${noted?.columns.map(({ name }) => name)}  ${tableMap.toString("latin1", HEADER_SIZE + 8)}`;
    if (!this.#numbers.has(id)) {
      this.#numbers.set(id, this.sources.length);
      this.sources.push({ table: readTableMap(Buffer.from(tableMap)), epoch, noted });
    }
    const prefix = Buffer.allocUnsafe(PREFIX_BYTES);
    prefix.writeUInt32LE(event.length);
    prefix.writeUInt32LE(this.#numbers.get(id) as number, 4);
    this.#pending.push(prefix, event);
    this.#pendingBytes += PREFIX_BYTES + event.length;
    if (this.#pendingBytes >= BLOCK_BYTES) this.#flush();
  }

  /** `skip` leaves out so many of the last events. */
  *backwards(skip = 0): Generator<Spooled> {
    this.#flush();
    let left = skip;
    for (const { offset, length, count } of this.#blocks.toReversed()) {
      if (left >= count) {
        left -= count;
        continue;
      }
      const block = Buffer.allocUnsafe(length);
      for (let at = 0; at < length; ) at += readSync(this.#file, block, at, length - at, offset + at);
      const events: Spooled[] = [];
      for (let at = 0; at < length; at += PREFIX_BYTES + block.readUInt32LE(at)) {
        const event = block.subarray(at + PREFIX_BYTES, at + PREFIX_BYTES + block.readUInt32LE(at));
        const type = ROW_EVENTS.get(event.readUInt8(4)) as RowEventType;
        events.push({ event, type, source: this.sources[block.readUInt32LE(at + 4)] as Source });
      }
      yield* events.reverse().slice(left);
      left = 0;
    }
  }

  close(): void {
    closeSync(this.#file);
  }

  #flush(): void {
    const block = Buffer.concat(this.#pending);
    for (let at = 0; at < block.length; ) at += writeSync(this.#file, block, at, block.length - at, this.#size + at);
    if (block.length > 0)
      this.#blocks.push({ offset: this.#size, length: block.length, count: this.#pending.length / 2 });
    this.#size += block.length;
    [this.#pending, this.#pendingBytes] = [[], 0];
  }
}
