interface Entry<T> {
  value: Promise<T>;
  until: number;
}

/** Keeps answers for a while. Callers who ask at once share one, and a failure is not kept. */
export class Memo<T> {
  readonly #entries = new Map<string, Entry<T>>();
  readonly #lifeMs: (value: T) => number;
  readonly #most: number;

  constructor(lifeMs: (value: T) => number, most = 10_000) {
    this.#lifeMs = lifeMs;
    this.#most = most;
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
    setRecent(this.#entries, key, entry, this.#most);
    return entry.value;
  }
}

/** Sets an entry as the newest, and drops the oldest of a map that is over its size. */
export function setRecent<T>(map: Map<string, T>, key: string, value: T, most: number): void {
  map.delete(key);
  map.set(key, value);
  if (map.size > most) map.delete(map.keys().next().value as string);
}
