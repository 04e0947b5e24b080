import { LRUCache } from "lru-cache";
import type { KubeClient } from "../../kube/kube-client.ts";
import { databaseOfOperation, OPERATION_KINDS } from "../../resources/operations/operation-kinds.ts";
import { keyText, type Reconcile, type WorkKey } from "../work-key.ts";

/** How many of a queue's 16 concurrent runs one database may have. */
const PLACES_FOR_ONE_DATABASE = 4;
const SHORTEST_PARKED_MS = 1000;
const LONGEST_PARKED_MS = 30_000;
const PARKED_MS_EACH = 50;
/** How many keys' databases are cached. A stale entry only parks a key with another database's keys. */
const MOST_REMEMBERED = 10_000;

interface Turn {
  key: WorkKey;
  /** The key's database. It is looked up only once the queue is busy, since that costs a read. */
  database?: Promise<string>;
  admitted: boolean;
}

export interface Turns {
  databaseOf(key: WorkKey): Promise<string>;
  enqueue(key: WorkKey): Promise<void>;
}

/**
 * Keeps one database's operations from filling a queue, be they many or stuck on its storage. Its further keys are
 * parked, and each run of it that ends sends one to the back of the queue. A timer covers a worker that dies.
 */
export function throttleConcurrency(reconcile: Reconcile, { databaseOf, enqueue }: Turns): Reconcile {
  const turns = new Set<Turn>();
  const parked = new Map<string, Map<string, WorkKey>>();
  const asked = new LRUCache<string, Promise<string>>({ max: MOST_REMEMBERED });
  const ask = (turn: Turn): Promise<string> => {
    const id = keyText(turn.key);
    turn.database ??= asked.get(id) ?? databaseOf(turn.key).catch(() => id);
    asked.set(id, turn.database);
    return turn.database;
  };
  const known = new WeakMap<Turn, string>();

  /** Undefined if the turn may run. Otherwise how many keys of its database are parked. */
  async function park(turn: Turn): Promise<number | undefined> {
    await Promise.all([...turns].map(async (one) => known.set(one, await ask(one))));
    const database = await ask(turn);
    const line = parked.get(database) ?? new Map<string, WorkKey>();
    const running = [...turns].filter((one) => one.admitted && known.get(one) === database);
    turn.admitted = running.length < PLACES_FOR_ONE_DATABASE;
    if (turn.admitted) line.delete(keyText(turn.key));
    else parked.set(database, line.set(keyText(turn.key), turn.key));
    return turn.admitted ? undefined : line.size;
  }

  async function passOn(turn: Turn): Promise<void> {
    if (parked.size === 0) return;
    const database = await ask(turn);
    const line = parked.get(database);
    const [next] = line ?? [];
    if (next) line?.delete(next[0]);
    if (!line?.size) parked.delete(database);
    // If Redis is away, the key's timer brings it back.
    if (next) await enqueue(next[1]).catch(() => undefined);
  }

  return async (key) => {
    const turn: Turn = { key, admitted: turns.size < PLACES_FOR_ONE_DATABASE };
    turns.add(turn);
    try {
      const waiting = turn.admitted ? undefined : await park(turn);
      if (waiting === undefined) return await reconcile(key);
      return { recheckMs: Math.min(LONGEST_PARKED_MS, SHORTEST_PARKED_MS + waiting * PARKED_MS_EACH), parked: true };
    } finally {
      turns.delete(turn);
      if (turn.admitted) await passOn(turn);
    }
  };
}

/** The database that an operation's key is throttled under, or the key itself if it names none or is gone. */
export async function findDatabase(kube: KubeClient, key: WorkKey): Promise<string> {
  const kind = OPERATION_KINDS.find((candidate) => candidate.kind === key.kind);
  const operation = kind && (await kube.get(kind, key));
  return (operation && databaseOfOperation(operation)) || keyText(key);
}
