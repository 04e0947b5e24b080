import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../../../shared/errors.ts";
import { isShuttingDown } from "../../engines/postgres/private-server.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import { carryTransactionId } from "./carry.ts";
import { Fence } from "./fence.ts";
import type { Link } from "./links.ts";
import type { Patrol } from "./patrol.ts";
import { pausePooler, resumePooler } from "./pgbouncer.ts";
import type { OnlineInput } from "./request.ts";
import type { Mark, Source } from "./source.ts";
import { type Origin, readOrigins } from "./suspend.ts";
import type { Pairs, Sync } from "./sync.ts";

/** The copy has all that the live server has, and no client can add to that. */
export interface CutOver {
  fence: Fence;
  mark: Mark;
  pairs: Pairs;
  origins: Origin[];
}

interface Parts {
  source: Source;
  sync: Sync;
  patrol: Patrol;
  input: OnlineInput;
  context: AgentContext;
}

/** Each try may pause clients, or end their sessions. */
const TRIES = 5;
const BETWEEN_TRIES_MS = 2000;
const LAST_COMMIT_MS = 10_000;
/** A round that took longer has let much gather for the next, which runs while the database is down. */
const SHORT_ROUND_MS = 3000;
const MOST_ROUNDS = 3;
const STOP_WAIT_MS = 60_000;
const PREPARED = "SELECT FROM pg_prepared_xacts";

/** Fences the clients out, and completes the copy. `use` runs behind the fence. If it throws, they are let in again. */
export async function cutOver<T>(
  parts: Parts,
  onNear: (isNear: boolean) => Promise<void>,
  use: (cut: CutOver) => Promise<T>,
): Promise<T> {
  const { source, sync, patrol, context } = parts;
  for (let tries = 1; ; tries++) {
    await comeClose(sync);
    const outcome = await sync.withPairs(async (pairs) => {
      const holder = await source.links.open(source.endpoint, "postgres");
      await warmUp(source, pairs, holder);
      await sync.catchUp();
      await onNear(true);
      return patrol.alone(() => behindFence(parts, pairs, holder, use));
    });
    if (typeof outcome !== "string") return outcome.result;
    if (tries === TRIES)
      throw new Refusal(
        "SwapRefused",
        `The swap was tried ${TRIES} times, and at the last ${outcome}. Try again at a quieter time.`,
      );
    await onNear(false);
    context.report({ message: `The swap will be tried again, since ${outcome}.` });
    await sleep(BETWEEN_TRIES_MS, undefined, { signal: context.signal });
  }
}

/** Returns what stood in the way, if anything did. */
async function behindFence<T>(
  parts: Parts,
  pairs: Pairs,
  holder: Link,
  use: (cut: CutOver) => Promise<T>,
): Promise<{ result: T } | string> {
  const { source, input, context } = parts;
  const { pgbouncer } = input.online;
  let fence: Fence | undefined;
  let isDone = false;
  try {
    if (pgbouncer && !(await pausePooler(pgbouncer, context))) return "a transaction kept PgBouncer from pausing";
    fence = await Fence.close(source, holder);
    if (!fence) return "a transaction had changed a role's settings";
    const cut = await complete(parts, fence, pairs);
    if (typeof cut === "string") return cut;
    const result = await use(cut);
    isDone = true;
    return { result };
  } finally {
    if (!isDone) {
      fence?.open();
      holder.close();
      if (pgbouncer) await resumePooler(pgbouncer, context);
    }
  }
}

async function comeClose(sync: Sync): Promise<void> {
  for (let rounds = 0, tookMs = Number.POSITIVE_INFINITY; tookMs > SHORT_ROUND_MS && rounds < MOST_ROUNDS; rounds++) {
    await sync.catchUp();
    const start = performance.now();
    await sync.round();
    tookMs = performance.now() - start;
  }
}

/** Leaves little for the two shutdowns to write, and for the last check to load. */
async function warmUp(source: Source, pairs: Pairs, holder: Link): Promise<void> {
  const copy = anyCopy(pairs);
  await carryTransactionId(copy, (await source.mark()).xid);
  await Promise.all([
    copy.query("CHECKPOINT"),
    source.control.query("CHECKPOINT"),
    source.requireSameServer(holder.query),
  ]);
}

export function anyCopy(pairs: Pairs): Link {
  const [pair] = pairs.values();
  if (!pair) throw new Error("The server has no database.");
  return pair.copy;
}

async function complete({ source, sync }: Parts, fence: Fence, pairs: Pairs): Promise<CutOver | string> {
  const { query } = fence.holder;
  // This is seen first, so that no session is ended in vain.
  if ((await query(PREPARED)).length > 0) return "a prepared transaction was open";
  await fence.evict();
  let mark: Mark;
  // A session that was just starting when the fence closed may show only later.
  do {
    if ((await query(PREPARED)).length > 0) return "a prepared transaction was open";
    mark = await source.mark();
    const { lsn } = mark;
    const late = AbortSignal.timeout(LAST_COMMIT_MS);
    const applied = source.relays.map((relay) => relay.reach(lsn, AbortSignal.any([late, source.links.signal])));
    try {
      await Promise.all([...applied, source.requireSameServer(query)]);
    } catch (error) {
      if (late.aborted) return "the copy was slow to apply the last commit";
      throw error;
    }
    await sync.finish(pairs, lsn);
  } while (await fence.evict());
  await carryTransactionId(anyCopy(pairs), mark.xid);
  return { fence, mark, pairs, origins: await readOrigins(query) };
}

/** Holds the fence until the live server takes no more connections. */
export async function untilShuttingDown({ folder, links }: Source, fence: Fence): Promise<void> {
  const deadline = performance.now() + STOP_WAIT_MS;
  while (!(await isShuttingDown(folder))) {
    if (performance.now() > deadline)
      throw new Error(`The server was not stopped within ${STOP_WAIT_MS / 1000} s of the fence.`);
    await sleep(5, undefined, { signal: links.signal });
  }
  await fence.turnAway();
}
