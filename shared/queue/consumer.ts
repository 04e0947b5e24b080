import { type Job, Worker } from "bullmq";
import type { Logger } from "pino";
import { messageOf } from "../errors.ts";
import { isConflict } from "../kube/kube-client.ts";
import { backoffMs } from "../time/backoff.ts";
import { withinMs } from "../time/time-limit.ts";
import { forgetFailures, noteFailure } from "./failures.ts";
import { noteLook } from "./looks.ts";
import type { JobName, Queues } from "./queues.ts";
import { repeatStrategy } from "./tick-pattern.ts";
import { keyText, type QueueName, type Reconcile, type WorkKey } from "./work-key.ts";

const CONCURRENCY = 16;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 30_000;
/** Inside the 30 s that Kubernetes gives a pod to stop. */
const DRAIN_MS = 20_000;

/** Together these hand a killed worker's keys to another within about 5 s, however often that happens. */
const RECOVERY = {
  lockDuration: 3000,
  lockRenewTime: 1000,
  stalledInterval: 1000,
  maxStalledCount: Number.MAX_SAFE_INTEGER,
  runRetryDelay: 500,
};

/** Runs the keys of one queue. */
export class Consumer {
  readonly #queues: Queues;
  readonly #name: QueueName;
  readonly #reconcile: Reconcile;
  readonly #log: Logger;
  readonly #worker: Worker<WorkKey, void, JobName>;
  /** The last run of each key that has one under way. */
  readonly #runs = new Map<string, Promise<unknown>>();
  #stopping = false;

  constructor(queues: Queues, name: QueueName, reconcile: Reconcile, log: Logger) {
    this.#queues = queues;
    this.#name = name;
    this.#reconcile = reconcile;
    this.#log = log.child({ queue: name });
    const options = { connection: queues.link.client, prefix: queues.prefix, concurrency: CONCURRENCY, ...RECOVERY };
    this.#worker = new Worker(name, (job) => this.#process(job), { ...options, settings: { repeatStrategy } });
    // These errors are lost connections, which `RedisLink` reports, and job locks that an emptied Redis forgot.
    this.#worker.on("error", (error) => this.#log.debug(messageOf(error)));
    this.#worker.on("failed", (job, error) => this.#log.error(job?.data, `Cannot requeue: ${messageOf(error)}`));
  }

  /** Takes no more keys, and lets those under way end. */
  async stop(): Promise<void> {
    this.#stopping = true;
    const closed = this.#worker.close(this.#queues.link.problem() !== undefined);
    try {
      await withinMs(DRAIN_MS, "Ending the runs under way", Promise.all(this.#runs.values()));
      await withinMs(3000, "Handing the last results to Redis", closed);
    } catch (error) {
      this.#log.warn(`${messageOf(error)}; the next worker will run those keys again`);
    }
  }

  async #process({ name, data: key }: Job<WorkKey, void, JobName>): Promise<void> {
    const wake = { queue: this.#name, key };
    // A closing worker may still be handed one more job, which goes back for the next.
    if (name !== "run" || this.#stopping) return this.#queues.addAfter(wake, 0);

    let delayMs: number | undefined;
    try {
      const result = await this.#runAlone(key);
      delayMs = result.recheckMs;
      await noteLook(this.#queues, key, result);
      if (!result.parked) await forgetFailures(this.#queues, wake);
    } catch (error) {
      delayMs = backoffMs(await noteFailure(this.#queues, wake, messageOf(error)), FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
      this.#log[isConflict(error) ? "debug" : "error"](key, `Retrying in ${delayMs} ms: ${messageOf(error)}`);
    }
    if (delayMs !== undefined) await this.#queues.addAfter(wake, delayMs);
  }

  /** Runs a key after its previous run has ended. Redis ensures that too, unless it was emptied or a lock expired. */
  async #runAlone(key: WorkKey): ReturnType<Reconcile> {
    const id = keyText(key);
    const run = (this.#runs.get(id) ?? Promise.resolve()).then(() => this.#reconcile(key));
    const ended = run.catch(() => undefined);
    this.#runs.set(id, ended);
    await ended;
    if (this.#runs.get(id) === ended) this.#runs.delete(id);
    return run;
  }
}
