import { LRUCache } from "lru-cache";
import { Rejection } from "../api/rejection.ts";

const MOST_CALLERS = 10_000;

/** Throws when the caller has less left than the request costs. */
export type Spend = (caller: string, cost?: number, now?: number) => void;

/** A token bucket for each caller. */
export function rateLimit({ perSecond, burst }: { perSecond: number; burst: number }): Spend {
  const buckets = new LRUCache<string, { left: number; at: number }>({ max: MOST_CALLERS });
  return (caller, cost = 1, now = performance.now()) => {
    const { left, at } = buckets.get(caller) ?? { left: burst, at: now };
    const refilled = Math.min(burst, left + ((now - at) / 1000) * perSecond);
    if (refilled < cost) throw new Rejection(429, "TooManyRequests", "Too many requests. Try again in a second.");
    buckets.set(caller, { left: refilled - cost, at: now });
  };
}
