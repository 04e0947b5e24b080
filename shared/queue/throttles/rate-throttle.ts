const BURST = 8;

interface Lane<T> {
  /** How many more items may pass without waiting. */
  credit: number;
  waiting: Map<string, T>;
}

/** Sends a short burst of each name's items at once, and the rest one a step. Repeats of a waiting item merge. */
export class RateThrottle<T> {
  readonly #send: (item: T) => void;
  readonly #stepMs: number;
  readonly #lanes = new Map<string, Lane<T>>();
  #timer: NodeJS.Timeout | undefined;

  constructor(send: (item: T) => void, stepMs: number) {
    this.#send = send;
    this.#stepMs = stepMs;
  }

  offer(name: string, id: string, item: T): void {
    const lane = this.#lanes.get(name) ?? { credit: BURST, waiting: new Map() };
    this.#lanes.set(name, lane);
    this.#timer ??= setInterval(() => this.#step(), this.#stepMs);
    if (lane.credit === 0) return void lane.waiting.set(id, item);
    lane.credit--;
    this.#send(item);
  }

  /** Stops, and returns all that was waiting. */
  drain(): T[] {
    const waiting = [...this.#lanes.values()].flatMap((lane) => [...lane.waiting.values()]);
    this.#lanes.clear();
    this.#stop();
    return waiting;
  }

  #stop(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #step(): void {
    for (const [name, lane] of this.#lanes) {
      const [next] = lane.waiting;
      if (next) {
        lane.waiting.delete(next[0]);
        this.#send(next[1]);
      } else if (++lane.credit === BURST) this.#lanes.delete(name);
    }
    if (this.#lanes.size === 0) this.#stop();
  }
}
