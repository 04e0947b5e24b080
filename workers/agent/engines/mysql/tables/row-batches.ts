import { type FileHandle, open } from "node:fs/promises";
import { BINLOG_MAGIC, EVENT, HEADER_SIZE } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";

/** Row events that one BINLOG statement applies. */
export interface RowBatch {
  /** The server must be given this before any rows. */
  format: Buffer;
  events: Buffer;
}

/** The type of a write-rows event in MariaDB and in MySQL. */
const WRITE_ROWS = [23, 30];
const TYPE_OFFSET = 4;
const SERVER_ID_OFFSET = 5;
const SIZE_OFFSET = 9;
/** A row event's flags follow the table's id. */
const ROWS_FLAGS_OFFSET = HEADER_SIZE + 6;
const ENDS_STATEMENT = 1;

/** Small enough for Galera to certify and apply without holding other writers up. */
const BATCH_BYTES = 512 * 1024;

/**
 * Cuts the rows that a binlog inserts into one table into statements of their own. The file has no checksums.
 * The events get `serverId`, since a later replay would pass over any that kept a private server's.
 */
export async function* rowBatches(path: string, serverId: number): AsyncGenerator<RowBatch> {
  let format: Buffer = Buffer.alloc(0);
  let tableMap: Buffer = Buffer.alloc(0);
  let rows: Buffer[] = [];
  let size = 0;
  const cut = (): RowBatch => {
    const last = rows.at(-1) as Buffer;
    last.writeUInt16LE(last.readUInt16LE(ROWS_FLAGS_OFFSET) | ENDS_STATEMENT, ROWS_FLAGS_OFFSET);
    const events = [tableMap, ...rows];
    for (const event of events) {
      event.writeUInt32LE(Math.floor(Date.now() / 1000), 0);
      event.writeUInt32LE(serverId, SERVER_ID_OFFSET);
    }
    [rows, size] = [[], 0];
    return { format, events: Buffer.concat(events) };
  };
  for await (const event of eventsOf(path)) {
    const type = event.readUInt8(TYPE_OFFSET);
    if (type === EVENT.formatDescription) format = event;
    if (type === EVENT.tableMap) tableMap = event;
    if (!WRITE_ROWS.includes(type)) continue;
    if (size > 0 && size + event.length > BATCH_BYTES) yield cut();
    rows.push(event);
    size += event.length;
  }
  if (size > 0) yield cut();
}

async function* eventsOf(path: string): AsyncGenerator<Buffer> {
  const file = await open(path);
  try {
    const { size } = await file.stat();
    for (let offset = BINLOG_MAGIC.length; offset < size; ) {
      const header = await readAt(file, offset, HEADER_SIZE);
      const event = await readAt(file, offset, Math.max(HEADER_SIZE, header.readUInt32LE(SIZE_OFFSET)));
      offset += event.length;
      yield event;
    }
  } finally {
    await file.close();
  }
}

async function readAt(file: FileHandle, offset: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, offset);
  if (bytesRead < length) throw new Error("The private server's binlog ends inside an event");
  return buffer;
}
