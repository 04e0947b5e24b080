import type { Socket } from "node:net";
import { formatLsn } from "../../../../../shared/engines/postgres/lsn.ts";
import { codeOf } from "../../../../../shared/errors.ts";

/** A message of PostgreSQL's protocol, by its type's letter. */
export interface Message {
  type: string;
  body: Buffer;
}

/** A piece of WAL, or with no bytes, only a sign of life. */
export interface WalMessage {
  at: number;
  bytes: Buffer;
}

const FRAME = 5;
const WAL_HEADER = 25;
const WAL_REMOVED = "58P01";
const SILENCE_MS = 30_000;

/** A signed-in connection whose messages Refloat reads itself, since the driver would copy each one twice. */
export class Replication {
  /** The server's warnings so far. */
  readonly warnings: string[] = [];
  readonly #socket: Socket;

  constructor(socket: Socket) {
    socket.removeAllListeners("data");
    this.#socket = socket.pause();
  }

  /** Sends one command, and yields what each read brings, until the command has ended. Throws the server's error. */
  async *run(command: string, { isLast = true } = {}): AsyncGenerator<Message[]> {
    this.#send("Q", Buffer.from(`${command}\0`));
    let parts: Buffer[] = [];
    let missing = 0;
    for await (const read of this.#socket.iterator({ destroyOnReturn: isLast }) as AsyncIterable<Buffer>) {
      const messages: Message[] = [];
      let chunk = read;
      if (missing > 0) {
        parts.push(chunk.subarray(0, missing));
        [chunk, missing] = [chunk.subarray(missing), Math.max(0, missing - chunk.length)];
        if (missing > 0) continue;
        messages.push(messageIn(Buffer.concat(parts)));
      } else if (parts.length > 0) chunk = Buffer.concat([...parts, chunk]);
      let at = 0;
      while (chunk.length - at >= FRAME) {
        const end = at + 1 + chunk.readUInt32BE(at + 1);
        missing = Math.max(0, end - chunk.length);
        if (missing > 0) break;
        messages.push(messageIn(chunk.subarray(at, end)));
        at = end;
      }
      parts = at < chunk.length ? [chunk.subarray(at)] : [];
      for (const { type, body } of messages)
        if (type === "N" && this.warnings.length < 10) this.warnings.push(errorIn(body).message);
      yield messages;
      const last = messages.find(({ type }) => type === "E" || type === "Z");
      if (last?.type === "E") throw errorIn(last.body);
      if (last) return;
    }
    throw new Error("the server closed the connection");
  }

  /** Yields one timeline's WAL from an LSN on. It ends with a timeline that the server has left, and throws at any other end. */
  async *stream(from: number, timeline: number, heartbeatMs = 1000): AsyncGenerator<WalMessage> {
    let received = from;
    let waitingSince: number | undefined = performance.now();
    let isStreaming = false;
    const heartbeat = setInterval(() => {
      if (waitingSince && performance.now() - waitingSince > SILENCE_MS)
        this.#socket.destroy(new Error("the server has stopped answering"));
      else if (isStreaming) this.#report(received, true);
    }, heartbeatMs);
    try {
      // Before PostgreSQL 15, a replica streams nothing until it has been asked this.
      for await (const _ of this.run("IDENTIFY_SYSTEM", { isLast: false }));
      for await (const messages of this.run(`START_REPLICATION PHYSICAL ${formatLsn(from)} TIMELINE ${timeline}`)) {
        isStreaming = true;
        const copied = messages.filter(({ type }) => type === "d").map(({ body }) => body);
        const pieces = copied.filter((body) => body[0] === 0x77);
        const at = received;
        for (const piece of pieces) {
          if (Number(piece.readBigUInt64BE(1)) !== received) throw new Error("the server sent WAL out of order");
          received += piece.length - WAL_HEADER;
        }
        // A server that is shutting down waits for this.
        if (copied.some((body) => body[0] === 0x6b && body[17])) this.#report(received, false);
        waitingSince = undefined;
        if (copied.length > 0) yield { at, bytes: Buffer.concat(pieces.map((piece) => piece.subarray(WAL_HEADER))) };
        waitingSince = performance.now();
        if (messages.some(({ type }) => type === "c" || type === "T")) return;
      }
      throw new Error("the server is shutting down");
    } finally {
      clearInterval(heartbeat);
      this.close();
    }
  }

  close(): void {
    this.#socket.destroy();
  }

  /** It never claims to have flushed anything, so no server takes it for a synchronous standby. */
  #report(received: number, wantsReply: boolean): void {
    const body = Buffer.alloc(34);
    body.write("r");
    body.writeBigUInt64BE(BigInt(received), 1);
    body[33] = Number(wantsReply);
    this.#send("d", body);
  }

  #send(type: string, body: Buffer): void {
    const frame = Buffer.alloc(FRAME, type);
    frame.writeUInt32BE(4 + body.length, 1);
    if (this.#socket.writable) this.#socket.write(Buffer.concat([frame, body]));
  }
}

export function isWalRemoved(error: unknown): boolean {
  return codeOf(error) === WAL_REMOVED;
}

/** The columns of a row, as text. */
export function columnsIn(body: Buffer): (string | undefined)[] {
  let at = 2;
  return Array.from({ length: body.readUInt16BE() }, () => {
    const length = body.readInt32BE(at);
    at += 4 + Math.max(0, length);
    return length < 0 ? undefined : body.toString("utf8", at - length, at);
  });
}

function messageIn(bytes: Buffer): Message {
  return { type: String.fromCharCode(bytes[0] as number), body: bytes.subarray(FRAME) };
}

function errorIn(body: Buffer): Error {
  const fields = new Map(
    body
      .toString()
      .split("\0")
      .map((field) => [field[0], field.slice(1)]),
  );
  return Object.assign(new Error(fields.get("M")), { code: fields.get("C") });
}
