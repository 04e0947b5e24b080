import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../../shared/errors.ts";
import { Pacer } from "../../shared/queue/throttles/rate-throttle.ts";
import { keyText, type Wake } from "../../shared/queue/work-key.ts";

const BATCH = 100;
const RETRY_MS = 250;
const FLOOD_STEP_MS = 50;
const REMINDER_STEP_MS = 200;

/** Holds keys until Redis has taken them. Repeats merge, so an outage costs one entry a key. */
export class Doorbell {
  readonly #add: (wake: Wake) => Promise<void>;
  readonly #log: Logger;
  readonly #pending = new Map<string, Wake>();
  readonly #pacer = new Pacer<Wake>((wake) => this.ring(wake), FLOOD_STEP_MS);
  readonly #reminders: Pacer<Wake>;
  #sending: Promise<void> | undefined;
  #problem: string | undefined;
  #stopped = false;

  constructor(add: (wake: Wake) => Promise<void>, log: Logger, remind = add) {
    // A reminder that is lost comes again with the next round.
    this.#reminders = new Pacer((wake) => void remind(wake).catch(() => {}), REMINDER_STEP_MS);
    this.#add = add;
    this.#log = log;
  }

  ring(wake: Wake): void {
    if (this.#stopped) return;
    this.#pending.set(idOf(wake), wake);
    this.#sending ??= this.#send();
  }

  /** For a routine look at an object that has not changed. A whole fleet of them holds up no event. */
  remind(wake: Wake): void {
    if (!this.#stopped) this.#reminders.offer("", idOf(wake), wake);
  }

  /** A flood in one lane waits here, where it is in nobody else's way. */
  ringInLane(lane: string, wake: Wake): void {
    if (!this.#stopped) this.#pacer.offer(lane, idOf(wake), wake);
  }

  problem(): string | undefined {
    return this.#problem;
  }

  /** Sends what is pending, unless Redis is away. The next watcher lists everything anyway. */
  async stop(): Promise<void> {
    this.#reminders.drain();
    for (const wake of this.#pacer.drain()) this.ring(wake);
    this.#stopped = true;
    await this.#sending;
  }

  async #send(): Promise<void> {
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

  /** Taken out before they are sent, so that a key which rings meanwhile is sent again. */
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
