import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Endpoint } from "../../engines/postgres/session.ts";
import { type Link, type Links, onlyRow } from "./links.ts";

const POLL_MS = 2;
const ASK_EVERY_MS = 20;
/** Offsets in a whole message of the replication protocol. */
const AT = { kind: 5, position: 6, change: 30, commitLsn: 31 };
const [COPY_DATA, COPY_BOTH, WAL_DATA, KEEPALIVE, STATUS, BEGIN] = [..."dWwkrB"].map((letter) => letter.charCodeAt(0));

/**
 * Stands between the copy's subscription and the live server, for one database. A subscription cannot stop at a position,
 * nor use a temporary slot. Through the relay it does both, and it never learns the password.
 */
export class Relay {
  readonly slot: string;
  /** The copy has applied every commit before this LSN. */
  applied = 0;
  readonly #link: Link;
  readonly #signal: AbortSignal;
  /** Every commit before this LSN has been passed on. */
  #passed = 0;
  #limit = Number.POSITIVE_INFINITY;
  #streams?: { live: Socket; copy: Socket };
  #isClosed = false;

  private constructor(link: Link, slot: string, signal: AbortSignal) {
    this.#link = link;
    this.slot = slot;
    this.#signal = signal;
  }

  /** Makes the slot, which waits for the transactions that are open. */
  static async open(links: Links, live: Endpoint, database: string, slot: string): Promise<Relay> {
    const link = await links.open(live, database, { replication: "database" });
    await link.query(`CREATE_REPLICATION_SLOT ${slot} TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT`);
    return new Relay(link, slot, links.signal);
  }

  /** Takes the subscription's one connection at this socket. `onEnd` is told which side has ended it. */
  async listen(path: string, onEnd: (side: "live" | "copy", cause: unknown) => void): Promise<void> {
    const { version, encoding } = await onlyRow<{ version: string; encoding: string }>(
      this.#link,
      "SELECT current_setting('server_version') AS version, set_config('client_encoding', getdatabaseencoding(), false) AS encoding",
    );
    const live = (this.#link.client.connection.stream as Socket).removeAllListeners("data").pause();
    const ended = (side: "live" | "copy") => (cause: unknown) => this.#isClosed || onEnd(side, cause);
    const listener = createServer((copy) => {
      listener.close();
      copy.on("error", () => {});
      copy.once("data", () => {
        copy.pause().write(welcome({ server_version: version, client_encoding: encoding }));
        this.#toCopy(live, copy).then(ended("live"), ended("live"));
        this.#toLive(copy, live).then(ended("copy"), ended("copy"));
      });
    });
    await once(listener.listen({ path, signal: this.#signal }), "listening");
  }

  /** Passes on no commit at or after this LSN. */
  stopAt(lsn: number): void {
    this.#limit = lsn;
  }

  /** Returns once the copy has applied every commit before an LSN that the live server has flushed. */
  async reach(lsn: number, signal: AbortSignal = this.#signal): Promise<void> {
    for (let askedAt = 0, isTold = false; this.applied < lsn; await sleep(POLL_MS, undefined, { signal })) {
      if (!this.#streams || isTold) continue;
      isTold = this.#passed >= lsn;
      if (isTold) this.#streams.copy.write(request("k", 18, lsn));
      else if (performance.now() - askedAt > ASK_EVERY_MS) {
        this.#streams.live.write(request("r", 34, 0));
        askedAt = performance.now();
      }
    }
  }

  /** The slot goes with it. */
  close(): void {
    this.#isClosed = true;
    this.#link.client.connection.stream.destroy();
    this.#streams?.copy.destroy();
  }

  async #toCopy(live: Socket, copy: Socket): Promise<string> {
    const signal = this.#signal;
    const complaint = "it closed the connection";
    for await (const messages of messagesOf(live)) {
      copy.cork();
      for (const message of messages) {
        const kind = message[0] === COPY_DATA ? message[AT.kind] : undefined;
        if (kind === KEEPALIVE) this.#passed = Math.max(this.#passed, lsnAt(message, AT.position));
        else if (kind === WAL_DATA && message[AT.change] === BEGIN) {
          this.#passed = lsnAt(message, AT.commitLsn);
          if (this.#passed >= this.#limit) {
            copy.uncork();
            while (this.#passed >= this.#limit) await sleep(POLL_MS, undefined, { signal });
            copy.cork();
          }
        } else if (message[0] === COPY_BOTH) this.#streams = { live, copy };
        else if (message.toString("latin1", 0, 1) === "E")
          return /\0M([^\0]*)/.exec(message.toString())?.[1] ?? complaint;
        copy.write(message);
      }
      copy.uncork();
      if (copy.writableNeedDrain) await once(copy, "drain", { signal });
    }
    return complaint;
  }

  async #toLive(copy: Socket, live: Socket): Promise<void> {
    for await (const messages of messagesOf(copy)) {
      for (const message of messages) {
        if (message[0] === COPY_DATA && message[AT.kind] === STATUS) this.applied = lsnAt(message, AT.position);
        // A goodbye would end the live side first, and hide which one failed.
        if (message.toString("latin1", 0, 1) === "X") return;
        live.write(message);
      }
    }
  }
}

/** The whole messages that each read completes. */
async function* messagesOf(socket: Socket): AsyncGenerator<Buffer[]> {
  let [parts, size, needed] = [[] as Buffer[], 0, 0];
  for await (const read of socket as AsyncIterable<Buffer>) {
    parts.push(read);
    size += read.length;
    if (size < needed) continue;
    let bytes = Buffer.concat(parts);
    const messages: Buffer[] = [];
    for (;;) {
      needed = bytes.length < 5 ? 5 : 1 + bytes.readUInt32BE(1);
      if (bytes.length < needed) break;
      messages.push(bytes.subarray(0, needed));
      bytes = bytes.subarray(needed);
    }
    [parts, size] = [[bytes], bytes.length];
    yield messages;
  }
}

function framed(type: string, body: Buffer): Buffer {
  const head = Buffer.alloc(5, type);
  head.writeUInt32BE(4 + body.length, 1);
  return Buffer.concat([head, body]);
}

/** What a server says to a client that needs no password. */
function welcome(parameters: Record<string, string>): Buffer {
  const all = Object.entries({ ...parameters, standard_conforming_strings: "on", integer_datetimes: "on" });
  return Buffer.concat([
    framed("R", Buffer.alloc(4)),
    ...all.map(([name, value]) => framed("S", Buffer.from(`${name}\0${value}\0`))),
    framed("K", Buffer.alloc(8)),
    framed("Z", Buffer.from("I")),
  ]);
}

/** A keepalive or a status message that asks for an answer at once. */
function request(kind: "k" | "r", length: number, lsn: number): Buffer {
  const body = Buffer.alloc(length);
  body.write(kind);
  body.writeBigUInt64BE(BigInt(lsn), 1);
  body[length - 1] = 1;
  return framed("d", body);
}

function lsnAt(message: Buffer, offset: number): number {
  return Number(message.readBigUInt64BE(offset));
}
