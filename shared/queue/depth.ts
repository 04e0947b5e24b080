import { withinMs } from "../time/time-limit.ts";
import type { Queues } from "./queues.ts";
import type { QueueName, Wake } from "./work-key.ts";

export interface Depth {
  queue: QueueName;
  waiting: number;
  active: number;
  /** Timers and ticks whose time has come. Only a worker moves them to `waiting`. */
  due: number;
  /** Timers and ticks whose time has not come. */
  delayed: number;
}

/** BullMQ scores a delayed job by its time in milliseconds, and keeps the low 12 bits for order. */
const DELAY_SCORE = 4096;
const READ_MS = 3000;

/** Counts all queues in one transaction, so that a job which moves between states or queues is not missed. */
export async function readDepths(queues: Queues, names: readonly QueueName[]): Promise<Depth[]> {
  const later = (Date.now() + 1) * DELAY_SCORE;
  const reads = queues.link.client.multi();
  for (const name of names) {
    const key = (set: string): string => queues.queue(name).toKey(set);
    reads.llen(key("wait")).zcard(key("prioritized")).llen(key("active"));
    reads.zcount(key("delayed"), "-inf", `(${later}`).zcard(key("delayed"));
  }
  const answers = await whileUp(queues, () => reads.exec());
  const counts = (answers ?? []).map(([error, count]) => {
    if (error) throw error;
    return Number(count);
  });
  return names.map((queue) => {
    const [waiting = 0, prioritized = 0, active = 0, due = 0, timers = 0] = counts.splice(0, 5);
    return { queue, waiting: waiting + prioritized, active, due, delayed: timers - due };
  });
}

/** The jobs that need a worker now. */
export function demandOf(depths: Depth[]): { waiting: number; active: number; due: number; jobs: number } {
  const sum = (state: "waiting" | "active" | "due"): number => depths.reduce((all, depth) => all + depth[state], 0);
  const [waiting, active, due] = [sum("waiting"), sum("active"), sum("due")];
  return { waiting, active, due, jobs: waiting + active + due };
}

/** A key that is ready to run, and since when. */
export type Waiting = Wake & { since: number };

export async function oldestWaiting(queues: Queues, name: QueueName): Promise<Waiting | undefined> {
  const queue = queues.queue(name);
  const [firsts, [timerId, score]] = await Promise.all([
    queue.getJobs(["waiting", "prioritized"], 0, 0, true),
    queues.link.client.zrange(queue.toKey("delayed"), "0", "0", "WITHSCORES"),
  ]);
  const ready = firsts
    .filter(Boolean)
    .map(({ data, timestamp, opts }) => ({ key: data, since: timestamp + (opts.delay ?? 0) }));
  const dueAt = Number(score) / DELAY_SCORE;
  const timer = timerId && dueAt <= Date.now() ? await queue.getJob(timerId) : undefined;
  const [first] = [...ready, ...(timer ? [{ key: timer.data, since: dueAt }] : [])].sort((a, b) => a.since - b.since);
  return first && { queue: name, ...first };
}

/** Throws, rather than hangs, while Redis is away. */
export async function whileUp<T>({ link }: Queues, read: () => Promise<T>, limitMs = READ_MS): Promise<T> {
  const problem = link.problem();
  if (problem) throw new Error(problem);
  return withinMs(limitMs, "Reading the queues", read());
}
