import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import type { Queues } from "./queues.ts";

export type Role = "worker" | "functions";

/** The processes of one role that are alive, and when any last was. */
export interface Presence {
  hosts: string[];
  seenAt?: number;
}

const BEAT_MS = 2000;
const SILENCE_MS = 10_000;
const ID_LENGTH = 36;

/** Tells readers that this process is alive, until the returned function is called. */
export function startHeartbeat({ link, prefix }: Queues, role: Role): () => void {
  const member = randomUUID() + hostname();
  const key = `${prefix}:alive:${role}`;
  const send = (isAlive: boolean): void => {
    if (link.problem()) return;
    const now = Date.now();
    const commands = link.client
      .multi()
      .set(`${key}:last`, now)
      .zremrangebyscore(key, "-inf", now - SILENCE_MS);
    // A failed heartbeat is ignored here: readers notice that it is missing.
    (isAlive ? commands.zadd(key, now, member) : commands.zrem(key, member)).exec().catch(() => {});
  };
  send(true);
  const timer = setInterval(send, BEAT_MS, true);
  return () => {
    clearInterval(timer);
    send(false);
  };
}

export async function readPresence({ link, prefix }: Queues, role: Role): Promise<Presence> {
  const key = `${prefix}:alive:${role}`;
  const [members, last] = await Promise.all([
    link.client.zrangebyscore(key, Date.now() - SILENCE_MS, "+inf"),
    link.client.get(`${key}:last`),
  ]);
  return { hosts: members.map((member) => member.slice(ID_LENGTH)).sort(), seenAt: last ? Number(last) : undefined };
}
