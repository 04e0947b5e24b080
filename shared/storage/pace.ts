import { setTimeout as sleep } from "node:timers/promises";

/** Waits until so many more bytes may be moved. */
export type Pace = (bytes: number, signal?: AbortSignal) => Promise<void>;

/** Each transfer waits out its own bytes before it starts, and idle time earns no burst. */
export function paceAt(bytesPerSecond: number): Pace {
  let bookedUntil = 0;
  return async (bytes, signal) => {
    const now = performance.now();
    bookedUntil = Math.max(bookedUntil, now) + (bytes / bytesPerSecond) * 1000;
    await sleep(bookedUntil - now, undefined, { signal }).catch(() => signal?.throwIfAborted());
  };
}
