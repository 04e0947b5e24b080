import type { Queues } from "./queues.ts";
import { keyText, type RunResult, type WorkKey } from "./work-key.ts";

/* Kept in Redis, since a time on the database itself would rewrite an idle one at each look. */

/** When a worker last looked at what a database restores from, and when the next look is due, if one is. */
export interface Look {
  at: number;
  dueAt?: number;
}

export async function noteLook({ link, prefix }: Queues, key: WorkKey, { look, recheckMs }: RunResult): Promise<void> {
  const at = Date.now();
  const made: Look = { at, dueAt: recheckMs === undefined ? undefined : at + Math.ceil(recheckMs) };
  if (look === "made") await link.client.hset(`${prefix}:looks`, keyText(key), JSON.stringify(made));
  if (look === "gone") await link.client.hdel(`${prefix}:looks`, keyText(key));
}

/** By the text of each database's key. */
export async function readLooks({ link, prefix }: Queues): Promise<Record<string, Look>> {
  const fields = Object.entries(await link.client.hgetall(`${prefix}:looks`));
  return Object.fromEntries(fields.map(([key, text]) => [key, JSON.parse(text)]));
}
