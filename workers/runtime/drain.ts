import { setTimeout as sleep } from "node:timers/promises";
import { demandOf, readDepths } from "../../shared/queue/depth.ts";
import type { Queues } from "../../shared/queue/queues.ts";
import type { QueueName } from "../../shared/queue/work-key.ts";

const LOOK_MS = 100;
/** The queues must stay empty this long: a run's own write comes back as an event, which is not worth a new process. */
const QUIET_MS = 300;
const OUTAGE_MS = 30_000;

/** Returns once no job is waiting, active or due, or the signal aborts. It throws if Redis stays away. */
export async function untilDrained(queues: Queues, names: readonly QueueName[], signal: AbortSignal): Promise<void> {
  let busyAt = performance.now();
  let answeredAt = busyAt;
  while (!signal.aborted) {
    try {
      const { jobs } = demandOf(await readDepths(queues, names));
      answeredAt = performance.now();
      if (jobs > 0) busyAt = answeredAt;
      else if (answeredAt - busyAt >= QUIET_MS) return;
    } catch (error) {
      busyAt = performance.now();
      if (busyAt - answeredAt > OUTAGE_MS) throw error;
    }
    await sleep(LOOK_MS);
  }
}
