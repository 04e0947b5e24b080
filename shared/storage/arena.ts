export interface Lease {
  bytes: Buffer;
  /** Nothing may read or write the bytes afterwards. Calling it again does nothing. */
  release(): void;
}

interface Waiter {
  size: number;
  grant(lease: Lease): void;
}

/**
 * A fixed piece of memory that is lent out in ranges, first come first served. It bounds what a transfer holds,
 * and spares the garbage collector, which walks the whole heap for every 64 MiB of new buffers.
 */
export class Arena {
  readonly #memory: Buffer;
  /** In the order of their addresses. */
  readonly #lent: { start: number; end: number }[] = [];
  readonly #waiting: Waiter[] = [];

  /** Pages that are never lent cost nothing. */
  constructor(size: number) {
    this.#memory = Buffer.allocUnsafeSlow(size);
  }

  /** Waits for room. The bytes are whatever the last holder left. */
  lease(size: number, signal?: AbortSignal): Promise<Lease> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (size > this.#memory.length) throw new RangeError(`${size} bytes do not fit in ${this.#memory.length}`);
      const leave = (): void => {
        this.#waiting.splice(this.#waiting.indexOf(waiter), 1);
        reject(signal?.reason);
        this.#serve();
      };
      const waiter: Waiter = {
        size,
        grant(lease) {
          signal?.removeEventListener("abort", leave);
          resolve(lease);
        },
      };
      signal?.addEventListener("abort", leave);
      this.#waiting.push(waiter);
      this.#serve();
    });
  }

  #serve(): void {
    for (let next = this.#waiting[0]; next; next = this.#waiting[0]) {
      const lease = this.#firstFit(next.size);
      if (!lease) return;
      this.#waiting.shift();
      next.grant(lease);
    }
  }

  #firstFit(size: number): Lease | undefined {
    const lent = this.#lent;
    for (let index = 0; index <= lent.length; index++) {
      const start = lent[index - 1]?.end ?? 0;
      const range = { start, end: start + size };
      if (range.end > (lent[index]?.start ?? this.#memory.length)) continue;
      lent.splice(index, 0, range);
      const release = (): void => {
        if (lent.includes(range)) lent.splice(lent.indexOf(range), 1);
        this.#serve();
      };
      return { bytes: this.#memory.subarray(start, range.end), release };
    }
    return undefined;
  }
}
