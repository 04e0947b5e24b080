import type { Queues } from "./queues.ts";
import { keyText, type QueueName, type Wake, type WorkKey } from "./work-key.ts";

/* Failure counts are kept in Redis, since any worker may run a key. A key that throws is retried by a timer. */

/** A key whose last run threw. */
export interface Failure {
  key: WorkKey;
  /** How many runs in a row threw. */
  count: number;
  message: string;
  at: number;
}

/** Prefixes the hash field with a key's last failure. Kinds begin with a letter, so it cannot clash with a count. */
const LAST = "#last/";

/** Returns how many of the key's runs have failed in a row. */
export async function noteFailure(queues: Queues, { queue, key }: Wake, message: string): Promise<number> {
  const { client } = queues.link;
  const count = await client.hincrby(hashOf(queues, queue), keyText(key), 1);
  const failure: Failure = { key, count, message, at: Date.now() };
  await client.hset(hashOf(queues, queue), LAST + keyText(key), JSON.stringify(failure));
  return count;
}

export async function forgetFailures(queues: Queues, { queue, key }: Wake): Promise<void> {
  await queues.link.client.hdel(hashOf(queues, queue), keyText(key), LAST + keyText(key));
}

/** The latest first. */
export async function listFailures(queues: Queues, queue: QueueName): Promise<Failure[]> {
  const fields = Object.entries(await queues.link.client.hgetall(hashOf(queues, queue)));
  const failures = fields.flatMap(([field, value]): Failure[] => (field.startsWith(LAST) ? [JSON.parse(value)] : []));
  return failures.sort((a, b) => b.at - a.at);
}

function hashOf({ prefix }: Queues, queue: QueueName): string {
  return `${prefix}:${queue}:failures`;
}
