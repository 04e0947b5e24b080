import { LRUCache } from "lru-cache";

interface Entry<T> {
  value: Promise<T>;
  until: number;
}

/** Keeps answers for a while. Callers who ask at once share one, and a failure is not kept. */
export class Memo<T> {
  readonly #entries: LRUCache<string, Entry<T>>;
  readonly #lifeMs: (value: T) => number;

  constructor(lifeMs: (value: T) => number, most = 10_000) {
    this.#lifeMs = lifeMs;
    this.#entries = new LRUCache({ max: most });
  }

  get(key: string, find: () => Promise<T>): Promise<T> {
    const known = this.#entries.get(key);
    if (known && known.until > performance.now()) return known.value;
    const entry = { value: find(), until: Number.POSITIVE_INFINITY };
    entry.value.then(
      (value) => {
        entry.until = performance.now() + this.#lifeMs(value);
      },
      () => {
        entry.until = 0;
      },
    );
    this.#entries.set(key, entry);
    return entry.value;
  }
}
