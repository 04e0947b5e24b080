import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../../shared/errors.ts";
import { RateThrottle } from "../../shared/queue/throttles/rate-throttle.ts";
import { keyText, type Wake } from "../../shared/queue/work-key.ts";

const BATCH = 100;
const RETRY_MS = 250;
const FLOOD_STEP_MS = 50;
const RESYNC_STEP_MS = 200;

/** Holds keys until Redis has taken them. Repeats merge, so an outage costs one entry a key. */
export class KeySender {
  readonly #add: (wake: Wake) => Promise<void>;
  readonly #log: Logger;
  readonly #pending = new Map<string, Wake>();
  readonly #floods = new RateThrottle<Wake>((wake) => this.send(wake), FLOOD_STEP_MS);
  readonly #resyncs: RateThrottle<Wake>;
  #sending: Promise<void> | undefined;
  #problem: string | undefined;
  #stopped = false;

  constructor(add: (wake: Wake) => Promise<void>, log: Logger, resync = add) {
    // A resync that is lost comes again with the next round.
    this.#resyncs = new RateThrottle((wake) => void resync(wake).catch(() => {}), RESYNC_STEP_MS);
    this.#add = add;
    this.#log = log;
  }

  send(wake: Wake): void {
    if (this.#stopped) return;
    this.#pending.set(idOf(wake), wake);
    this.#sending ??= this.#flush();
  }

  /** Queues a routine run for an unchanged object. These are throttled, so that a whole fleet's delay no event. */
  resync(wake: Wake): void {
    if (!this.#stopped) this.#resyncs.offer("", idOf(wake), wake);
  }

  /** A flood of one database's events waits here, so that other databases' keys do not queue behind it. */
  sendThrottled(database: string, wake: Wake): void {
    if (!this.#stopped) this.#floods.offer(database, idOf(wake), wake);
  }

  problem(): string | undefined {
    return this.#problem;
  }

  /** Sends what is pending, unless Redis is away. The next watcher lists everything anyway. */
  async stop(): Promise<void> {
    this.#resyncs.drain();
    for (const wake of this.#floods.drain()) this.send(wake);
    this.#stopped = true;
    await this.#sending;
  }

  async #flush(): Promise<void> {
    while (this.#pending.size > 0) {
      const batch = this.#takeBatch();
      try {
        await Promise.all(batch.map(([, wake]) => this.#add(wake)));
        this.#problem = undefined;
      } catch (error) {
        if (this.#stopped) break;
        const problem = `Cannot queue keys: ${messageOf(error)}`;
        if (!this.#problem) this.#log.warn(problem);
        this.#problem = problem;
        for (const [id, wake] of batch) this.#pending.set(id, wake);
        await sleep(RETRY_MS);
      }
    }
    this.#sending = undefined;
  }

  /** Keys are taken out before they are sent, so that a key which changes meanwhile is sent again. */
  #takeBatch(): [string, Wake][] {
    const batch: [string, Wake][] = [];
    for (const entry of this.#pending) {
      this.#pending.delete(entry[0]);
      if (batch.push(entry) === BATCH) break;
    }
    return batch;
  }
}

function idOf({ queue, key }: Wake): string {
  return `${queue}/${keyText(key)}`;
}
