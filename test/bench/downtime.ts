import { setTimeout as sleep } from "node:timers/promises";
import { poll } from "../../infra/stack/poll.ts";

/** One client's connection. `ask` gives an answer from the database, and rejects once the connection is lost. */
export interface Asker {
  ask(): Promise<unknown>;
  close(): unknown;
}

const PAUSE_MS = 20;

/** The longest that a client went without an answer during `work`, in seconds. It reconnects whenever it is cut off. */
export async function downtimeOf(connect: () => Promise<Asker>, work: () => Promise<unknown>) {
  let answeredAt = 0;
  let longest = 0;
  let watching = true;
  const watcher = (async () => {
    for (; watching; await sleep(PAUSE_MS)) {
      const client = await connect().catch(() => undefined);
      if (!client) continue;
      try {
        for (; watching; await sleep(PAUSE_MS)) {
          await client.ask();
          if (answeredAt) longest = Math.max(longest, performance.now() - answeredAt);
          answeredAt = performance.now();
        }
      } catch {
        // This is the stop that is being measured.
      } finally {
        await client.close();
      }
    }
  })();
  const nextAnswer = async () => {
    const since = performance.now();
    await poll("an answer", () => answeredAt > since, { intervalMs: PAUSE_MS });
  };
  try {
    await nextAnswer();
    await work();
    await nextAnswer();
  } finally {
    watching = false;
    await watcher;
  }
  return longest / 1000;
}
