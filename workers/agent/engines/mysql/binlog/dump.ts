import { randomInt } from "node:crypto";
import type { Socket } from "node:net";
import { QUERY_TIMEOUT_MS, type Session } from "../server/session.ts";

const COM_BINLOG_DUMP = 0x12;
const STOP_AT_END = 1;
const FIRST_EVENT = 4;
const LONGEST_PACKET = 0xffffff;
const SILENCE_LIMIT_MS = 30_000;
const PACKET = { event: 0x00, end: 0xfe } as const;

export interface DumpOptions {
  file: string;
  /** Follow the server without end, with a heartbeat at this interval. Without it, stop at the present end. */
  heartbeatMs?: number;
  /** Asked before each wait for the server: a shorter time than usual after which its silence ends the stream. */
  patienceMs?(): number | undefined;
}

/**
 * The server's binlog events from the start of one file on, as a replica gets them. It takes the session's
 * socket over for good: the driver would gather each event in memory, and one event can be a gigabyte.
 */
export async function* dumpBinlogs(session: Session, options: DumpOptions): AsyncGenerator<Buffer> {
  const { file, heartbeatMs, patienceMs } = options;
  const nanoseconds = (heartbeatMs ?? 0) * 1e6;
  // MySQL 8.4 reads the "source" names, and older servers the "master" ones.
  await session.query(
    `SET @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = @@global.binlog_checksum,
         @master_heartbeat_period = ?, @source_heartbeat_period = ?, @mariadb_slave_capability = 4,
         SESSION net_write_timeout = 3600`,
    [nanoseconds, nanoseconds],
    QUERY_TIMEOUT_MS,
  );
  const socket = session.takeSocket();
  socket.write(dumpCommand(file, heartbeatMs === undefined ? STOP_AT_END : 0));
  try {
    yield* unframe(readUntilSilent(socket, () => patienceMs?.() ?? SILENCE_LIMIT_MS));
  } finally {
    socket.destroy();
  }
}

function dumpCommand(file: string, flags: number): Buffer {
  const packet = Buffer.concat([Buffer.alloc(15), Buffer.from(file)]);
  packet.writeUIntLE(packet.length - 4, 0, 3);
  packet.writeUInt8(COM_BINLOG_DUMP, 4);
  packet.writeUInt32LE(FIRST_EVENT, 5);
  packet.writeUInt16LE(flags, 9);
  // A server drops the older of two readers that share a server id.
  packet.writeUInt32LE(randomInt(2 ** 31, 2 ** 32 - 1), 11);
  return packet;
}

/** Only time spent waiting for the server counts as silence, not time spent by the consumer. */
async function* readUntilSilent(socket: Socket, limitMs: () => number): AsyncGenerator<Buffer> {
  const watch = (): NodeJS.Timeout =>
    setTimeout(() => socket.destroy(new Error("the server sent no heartbeat")), limitMs());
  let timer = watch();
  try {
    for await (const chunk of socket) {
      clearTimeout(timer);
      yield chunk;
      timer = watch();
    }
  } finally {
    clearTimeout(timer);
  }
}

/** Strips the packets' headers and status bytes, which leaves the events as they stand in a file. */
async function* unframe(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let held: Buffer = Buffer.alloc(0);
  let left = 0;
  let continues = false;
  for await (const chunk of chunks) {
    held = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
    const events: Buffer[] = [];
    let ending: Buffer | undefined;
    while (held.length > 0) {
      if (left === 0) {
        const headerSize = continues ? 4 : 5;
        if (held.length < headerSize) break;
        const length = held.readUIntLE(0, 3);
        if (!continues && held.readUInt8(4) !== PACKET.event) {
          if (held.length >= 4 + length) ending = held.subarray(4, 4 + length);
          break;
        }
        left = length + 4 - headerSize;
        continues = length === LONGEST_PACKET;
        held = held.subarray(headerSize);
      }
      const bytes = held.subarray(0, left);
      events.push(bytes);
      left -= bytes.length;
      held = held.subarray(bytes.length);
    }
    yield Buffer.concat(events);
    if (ending?.readUInt8(0) === PACKET.end) return;
    // An error packet has a code and an SQL state before its text.
    if (ending) throw new Error(`the server stopped sending binlogs: ${ending.toString("utf8", 9)}`);
  }
  throw new Error("the server closed the connection");
}
