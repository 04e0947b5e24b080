const BURST = 8;
const STEP_MS = 50;

interface Lane<T> {
  /** How many more may pass at once. */
  credit: number;
  waiting: Map<string, T>;
}

/** Lets a short burst through each lane at once, and the rest at 20 a second. Repeats of a waiting item merge. */
export class Pacer<T> {
  readonly #send: (item: T) => void;
  readonly #lanes = new Map<string, Lane<T>>();
  #timer: NodeJS.Timeout | undefined;

  constructor(send: (item: T) => void) {
    this.#send = send;
  }

  offer(name: string, id: string, item: T): void {
    const lane = this.#lanes.get(name) ?? { credit: BURST, waiting: new Map() };
    this.#lanes.set(name, lane);
    this.#timer ??= setInterval(() => this.#step(), STEP_MS);
    if (lane.credit === 0) return void lane.waiting.set(id, item);
    lane.credit--;
    this.#send(item);
  }

  /** Sends all that waits at once, except in one lane, and stops. */
  flush(except: string): void {
    for (const [name, lane] of this.#lanes)
      if (name !== except) for (const item of lane.waiting.values()) this.#send(item);
    this.#lanes.clear();
    this.#stop();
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
