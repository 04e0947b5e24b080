import { LRUCache } from "lru-cache";
import { Rejection } from "../api/rejection.ts";

const MOST_CALLERS = 10_000;

/** A token bucket for each caller. */
export class RateLimit {
  readonly #buckets = new LRUCache<string, { left: number; at: number }>({ max: MOST_CALLERS });
  readonly #perSecond: number;
  readonly #burst: number;

  constructor({ perSecond, burst }: { perSecond: number; burst: number }) {
    this.#perSecond = perSecond;
    this.#burst = burst;
  }

  /** Throws when the caller has less left than the request costs. */
  spend(caller: string, cost = 1, now = performance.now()): void {
    const { left, at } = this.#buckets.get(caller) ?? { left: this.#burst, at: now };
    const refilled = Math.min(this.#burst, left + ((now - at) / 1000) * this.#perSecond);
    if (refilled < cost) throw new Rejection(429, "TooManyRequests", "Too many requests. Try again in a second.");
    this.#buckets.set(caller, { left: refilled - cost, at: now });
  }
}
