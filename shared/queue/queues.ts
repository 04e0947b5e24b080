import { randomUUID } from "node:crypto";
import { Queue } from "bullmq";
import type { Logger } from "pino";
import { messageOf, Refusal } from "../errors.ts";
import type { Settings } from "../settings.ts";
import { withinMs } from "../time/time-limit.ts";
import { RedisLink } from "./redis-link.ts";
import { repeatStrategy, tickPattern } from "./tick-pattern.ts";
import { keyText, type QueueName, type Wake, type WorkKey } from "./work-key.ts";

/** A `run` job runs its key. A `timer` or a `tick` only enqueues it, so a delay never holds back an event. */
export type JobName = "run" | "timer" | "tick";
type KeyQueue = Queue<WorkKey, void, JobName>;

const ADD_MS = 5000;

/** Opens the queues, even while Redis is down. */
export async function openQueues(settings: Pick<Settings, "redis" | "queuePrefix">, log: Logger): Promise<Queues> {
  if (!settings.redis) {
    throw new Refusal("BadSetting", "REFLOAT_REDIS_URL is not set. Set it to Valkey or Redis, as redis://HOST:PORT.");
  }
  const link = new RedisLink(settings.redis, log);
  await link.settled();
  return new Queues(link, settings.queuePrefix, log);
}

/** The adding side of the work queues. */
export class Queues {
  readonly link: RedisLink;
  readonly prefix: string;
  readonly #log: Logger;
  readonly #queues = new Map<QueueName, KeyQueue>();

  constructor(link: RedisLink, prefix: string, log: Logger) {
    this.link = link;
    this.prefix = prefix;
    this.#log = log;
  }

  /** Throws, rather than hangs, while Redis is away. */
  async add(wake: Wake): Promise<void> {
    const problem = this.link.problem();
    if (problem) throw new Error(problem);
    await withinMs(ADD_MS, "Adding a key to Redis", this.addAfter(wake, 0));
  }

  /**
   * Without a delay, merges with a waiting run of the key, or follows an active one.
   * With one, keeps the earlier of this timer and the key's pending one. It waits for as long as Redis is away.
   */
  async addAfter({ queue: name, key }: Wake, delayMs: number): Promise<void> {
    const queue = this.queue(name);
    const data = { kind: key.kind, namespace: key.namespace, name: key.name };
    // BullMQ's own ids start again at 1 when Redis is emptied, and would be those of jobs that still run.
    const options = { jobId: randomUUID(), removeOnComplete: true, removeOnFail: true };
    if (delayMs <= 0) {
      await queue.add("run", data, {
        ...options,
        deduplication: { id: `run/${keyText(key)}`, keepLastIfActive: true },
      });
      return;
    }
    const id = `timer/${keyText(key)}`;
    // Only the key's own run sets its timer, so no other is set between this read and the add.
    if ((await dueTime(queue, id)) <= Date.now() + delayMs) return;
    const deduplication = { id, replace: true, keepLastIfActive: true };
    // BullMQ takes jobs with a priority after all others, so a crowd of timers never holds up an event.
    await queue.add("timer", data, { ...options, delay: Math.ceil(delayMs), priority: 1, deduplication });
  }

  /** Queues a routine run, unless the key's own timer will bring one within that time. */
  async resync(wake: Wake, soonMs: number): Promise<void> {
    if (this.link.problem()) return;
    const dueAt = await dueTime(this.queue(wake.queue), `timer/${keyText(wake.key)}`);
    if (dueAt > Date.now() + soonMs) await this.add(wake);
  }

  /** Gives the key one job scheduler, which enqueues it at every tick of these schedules. An overdue tick is discarded. */
  async setTicks({ queue: name, key }: Wake, schedules: readonly string[]): Promise<void> {
    const queue = this.queue(name);
    const id = keyText(key).replaceAll(":", "_");
    const known = await queue.getJobScheduler(id);
    if (schedules.length === 0) {
      if (known) await queue.removeJobScheduler(id);
      return;
    }
    const pattern = tickPattern(schedules);
    // A worker whose clock is ahead may have moved the scheduler past a tick that is not yet due by this clock.
    if (known?.pattern === pattern && known.next === repeatStrategy(Date.now(), { pattern })) return;
    const opts = { removeOnComplete: true, removeOnFail: true };
    // BullMQ's types take a scheduler's id for a job's name.
    await queue.upsertJobScheduler(id as JobName, { pattern }, { name: "tick", data: key, opts });
  }

  async close(): Promise<void> {
    const closing = [...this.#queues.values()].map((queue) => queue.close());
    this.link.close();
    await withinMs(1000, "Closing the queues", Promise.all(closing)).catch((error) =>
      this.#log.debug(messageOf(error)),
    );
  }

  /** BullMQ's own handle, for reading. Keys are added through the methods above. */
  queue(name: QueueName): KeyQueue {
    const known = this.#queues.get(name);
    if (known) return known;
    const options = { connection: this.link.client, prefix: this.prefix, streams: { events: { maxLen: 100 } } };
    const queue: KeyQueue = new Queue(name, { ...options, settings: { repeatStrategy } });
    // These are the connection's errors, which `RedisLink` reports.
    queue.on("error", (error) => this.#log.debug({ queue: name }, messageOf(error)));
    this.#queues.set(name, queue);
    return queue;
  }
}

/** Infinity unless a timer is pending that has not begun to fire. */
async function dueTime(queue: KeyQueue, deduplicationId: string): Promise<number> {
  const jobId = await queue.getDeduplicationJobId(deduplicationId);
  const job = jobId ? await queue.getJob(jobId) : undefined;
  return job && !job.processedOn ? job.timestamp + (job.opts.delay ?? 0) : Number.POSITIVE_INFINITY;
}
