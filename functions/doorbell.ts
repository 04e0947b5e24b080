import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../shared/errors.ts";
import { keyText, type Wake } from "../shared/queue/work-key.ts";

const BATCH = 100;
const RETRY_MS = 250;
const REMINDER_MS = 50;

/** Holds keys until Redis has taken them. Repeats merge, so an outage costs one entry a key. */
export class Doorbell {
  readonly #add: (wake: Wake) => Promise<void>;
  readonly #log: Logger;
  readonly #pending = new Map<string, Wake>();
  readonly #reminders = new Map<string, Wake>();
  #reminding: NodeJS.Timeout | undefined;
  #sending: Promise<void> | undefined;
  #problem: string | undefined;
  #stopped = false;

  constructor(add: (wake: Wake) => Promise<void>, log: Logger) {
    this.#add = add;
    this.#log = log;
  }

  ring(wake: Wake): void {
    if (this.#stopped) return;
    this.#reminders.delete(idOf(wake));
    this.#pending.set(idOf(wake), wake);
    this.#sending ??= this.#send();
  }

  /** Rings in its turn, 20 keys a second, so that a routine look at a whole fleet holds up no event. */
  remind(wake: Wake): void {
    if (this.#stopped) return;
    this.#reminders.set(idOf(wake), wake);
    this.#reminding ??= setInterval(() => {
      const [next] = this.#reminders.values();
      if (next) return this.ring(next);
      clearInterval(this.#reminding);
      this.#reminding = undefined;
    }, REMINDER_MS);
  }

  problem(): string | undefined {
    return this.#problem;
  }

  /** Sends what is pending, unless Redis is away. The next watcher lists everything anyway. */
  async stop(): Promise<void> {
    this.#stopped = true;
    clearInterval(this.#reminding);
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
