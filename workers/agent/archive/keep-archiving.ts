import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, Refusal } from "../../../shared/errors.ts";
import type { GtidSet } from "../../../shared/recovery/gtid-set.ts";
import { timelineFolder } from "../../../shared/repository/timeline.ts";
import type { ObjectStore } from "../../../shared/storage/object-store.ts";
import { backoffMs } from "../../../shared/time/backoff.ts";
import type { AgentContext } from "../protocol/protocol.ts";
import { Compactor } from "./compact.ts";
import type { Merging } from "./merge-segments.ts";

const LONGEST_RETRY_MS = 5000;

/** An idle database's head is rewritten only this often, since each write is a billed request. */
export const IDLE_MS = 60_000;

/** Runs `follow` until the task is stopped, through restarts and fail-overs. `stalled` begins the report of a fault. */
export async function keepArchiving(
  stalled: string,
  context: AgentContext,
  follow: () => Promise<void>,
): Promise<void> {
  for (let failures = 0; !context.signal.aborted; ) {
    const startedAt = Date.now();
    try {
      await follow();
    } catch (error) {
      if (context.signal.aborted) return;
      failures = Date.now() - startedAt > LONGEST_RETRY_MS ? 1 : failures + 1;
      const problem = error instanceof Refusal ? error.reason : "ArchiverRetrying";
      context.report({ problem, message: `${stalled}: ${messageOf(error)}` });
      await sleep(backoffMs(failures, 200, LONGEST_RETRY_MS), undefined, { signal: context.signal }).catch(() => {});
    }
  }
}

/** Compacts the writer's timeline for as long as `follow` runs. */
export async function whileCompacting(
  store: ObjectStore,
  writer: { timeline: string; stored: GtidSet },
  { merging, compact }: { merging: Merging; compact?: boolean },
  context: AgentContext,
  follow: () => Promise<void>,
): Promise<void> {
  await store.abortUploads(`${timelineFolder(writer.timeline)}/`);
  const stop = new AbortController();
  const compactor = new Compactor(
    store,
    writer.timeline,
    stop.signal,
    (message) => context.report({ message }),
    merging,
  );
  const compacting = compact === false ? undefined : compactor.run(() => writer.stored.size);
  try {
    await follow();
  } finally {
    stop.abort();
    await compacting;
  }
}
