import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { poll } from "../../../infra/stack/poll.ts";
import type { Commit } from "../checks/rows.ts";

/** A connection that appends to the ledger. Each commit takes the next number under one row lock. */
export interface Appender {
  /** Tells apart the servers that a restore or an upgrade puts at one address. */
  server: string;
  append(token: string): Promise<number>;
  close(): unknown;
}

export type Writers = ReturnType<typeof writersOf>;

const PAUSE_MS = 300;

/** Two clients that commit and reconnect until they are stopped, and record all that they send. */
export function writersOf(connect: () => Promise<Appender>) {
  const commits: Commit[] = [];
  let loops: Promise<void>[] = [];
  let isWriting = false;
  let lastError: unknown;

  async function write() {
    while (isWriting) {
      let client: Appender | undefined;
      try {
        for (client = await connect(); isWriting; await sleep(PAUSE_MS * Math.random() * 2)) {
          const commit: Commit = { token: randomUUID(), server: client.server, sentAt: Date.now() };
          commits.push(commit);
          commit.acknowledged = { number: await client.append(commit.token), at: Date.now() };
        }
      } catch (error) {
        lastError = error;
        await sleep(PAUSE_MS);
      } finally {
        await client?.close();
      }
    }
  }

  return {
    commits,
    start() {
      if (isWriting) return;
      isWriting = true;
      loops = [write(), write()];
    },
    async stop() {
      isWriting = false;
      await Promise.all(loops);
    },
    /** Waits until some more commits have been acknowledged. */
    async grow(count = 3) {
      const before = commits.length;
      await poll("the writers to commit", () => {
        if (commits.slice(before).filter(({ acknowledged }) => acknowledged).length >= count) return true;
        throw lastError ?? new Error("no answer");
      });
    },
  };
}
