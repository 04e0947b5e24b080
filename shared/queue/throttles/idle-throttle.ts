import type { Settings } from "../../settings.ts";
import { keyText, type QueueName, type Reconcile } from "../work-key.ts";

/** For each queue, the time between two rechecks of idle objects, and the longest that a round over all may take. */
const PACES: Partial<Record<QueueName, Pace>> = {
  // A backup that is gone must show within five minutes.
  archive: { spacingMs: 250, roundMs: 250_000 },
  protection: { spacingMs: 250, roundMs: 250_000 },
  // The costliest recheck, and least needed, since a cluster's pods raise events of their own.
  cluster: { spacingMs: 720, roundMs: 720_000 },
};
const USUAL_PACE: Pace = { spacingMs: 200, roundMs: 300_000 };

interface Pace {
  spacingMs: number;
  roundMs: number;
}

/** Delays rechecks of idle objects: as the settings ask, so that workers can scale to zero, and as the fleet grows. */
export function throttleIdle(
  reconcile: Reconcile,
  { idleSeconds }: Pick<Settings, "idleSeconds">,
  queue?: QueueName,
): Reconcile {
  const { spacingMs, roundMs } = (queue && PACES[queue]) ?? USUAL_PACE;
  /** When each idle key was last run here, oldest first. */
  const lastRuns = new Map<string, number>();
  return async (key) => {
    const { recheckMs, idle, dueMs = Number.POSITIVE_INFINITY, look } = await reconcile(key);
    const now = performance.now();
    lastRuns.delete(keyText(key));
    if (recheckMs === undefined) return Number.isFinite(dueMs) ? { recheckMs: dueMs, look } : { look };
    if (!idle) return { recheckMs: Math.min(dueMs, recheckMs), look };
    lastRuns.set(keyText(key), now);
    // Keys not run for two rounds are forgotten, since another worker may have seen their objects deleted.
    for (const [id, at] of lastRuns) {
      if (now - at < 2 * roundMs) break;
      lastRuns.delete(id);
    }
    const spacedMs = Math.min(roundMs, lastRuns.size * spacingMs);
    return { recheckMs: Math.min(dueMs, Math.max(recheckMs, idleSeconds * 1000, spacedMs)), look };
  };
}
