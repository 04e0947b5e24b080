import type { Queues } from "./queues.ts";
import { keyText, type RunResult, type WorkKey } from "./work-key.ts";

/* The times of storage checks are kept in Redis, since an annotation would rewrite an idle database at each check. */

/** When a worker last checked a database's backups and archive, and when the next check is due, if one is. */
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

/** The last storage check of each database, by the text of its key. */
export async function readLooks({ link, prefix }: Queues): Promise<Record<string, Look>> {
  const fields = Object.entries(await link.client.hgetall(`${prefix}:looks`));
  return Object.fromEntries(fields.map(([key, text]) => [key, JSON.parse(text)]));
}
