import { setTimeout as sleep } from "node:timers/promises";
import { backoffMs } from "../time/backoff.ts";
import type { Fault } from "./backend.ts";
import { isPassing } from "./faults.ts";

export interface Patience {
  /** A connection that moves no byte for this long is dropped. */
  stallMs: number;
  /** No new attempt starts later than this after the first. */
  retryForMs: number;
}

export interface RetryOptions {
  retryForMs: number;
  faultOf(error: unknown): Fault;
  signal?: AbortSignal;
  /** How long an attempt may go on after the signal. */
  graceMs?: number;
}

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;

/** The only retry loop of the storage layer: the SDKs' own are switched off. */
export async function retry<T>(attempt: (signal: AbortSignal) => Promise<T>, options: RetryOptions): Promise<T> {
  const { signal } = options;
  const deadline = performance.now() + options.retryForMs;
  for (let failures = 1; ; failures++) {
    signal?.throwIfAborted();
    try {
      return await attemptOnce(attempt, options);
    } catch (error) {
      signal?.throwIfAborted();
      const fault = options.faultOf(error);
      const pause = Math.max(backoffMs(failures, FIRST_PAUSE_MS, LONGEST_PAUSE_MS), fault.retryAfterMs ?? 0);
      if (!isPassing(fault) || performance.now() + pause > deadline) throw error;
      await sleep(pause, undefined, { signal }).catch(() => {});
    }
  }
}

async function attemptOnce<T>(
  attempt: (signal: AbortSignal) => Promise<T>,
  { signal, graceMs = 0 }: RetryOptions,
): Promise<T> {
  const stop = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const onAbort = (): void => {
    timer = setTimeout(() => stop.abort(), graceMs);
  };
  signal?.addEventListener("abort", onAbort);
  try {
    return await attempt(stop.signal);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", onAbort);
  }
}
