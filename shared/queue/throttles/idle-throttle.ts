import type { Settings } from "../../settings.ts";
import type { QueueName } from "../work-key.ts";
import { keyText, type Reconcile } from "../work-key.ts";

/** How far apart a queue's looks at idle objects are, however many there are, and how long a round may take at most. */
const PACES: Partial<Record<QueueName, Pace>> = {
  // A backup that is gone must show within five minutes.
  archive: { spacingMs: 250, roundMs: 250_000 },
  protection: { spacingMs: 250, roundMs: 250_000 },
  // The dearest look, and its pods raise events of their own.
  cluster: { spacingMs: 720, roundMs: 720_000 },
};
const USUAL_PACE: Pace = { spacingMs: 200, roundMs: 300_000 };

interface Pace {
  spacingMs: number;
  roundMs: number;
}

/** Puts off looks at idle objects: as the settings ask, so that workers can scale to zero, and as the fleet grows. */
export function resting(
  reconcile: Reconcile,
  { idleSeconds }: Pick<Settings, "idleSeconds">,
  queue?: QueueName,
): Reconcile {
  const { spacingMs, roundMs } = (queue && PACES[queue]) ?? USUAL_PACE;
  /** When each idle key was last run here, oldest first. */
  const resting = new Map<string, number>();
  return async (key) => {
    const { recheckMs, idle, dueMs = Number.POSITIVE_INFINITY, look } = await reconcile(key);
    const now = performance.now();
    resting.delete(keyText(key));
    if (recheckMs === undefined) return Number.isFinite(dueMs) ? { recheckMs: dueMs, look } : { look };
    if (!idle) return { recheckMs: Math.min(dueMs, recheckMs), look };
    resting.set(keyText(key), now);
    // Another worker may have seen these go.
    for (const [id, at] of resting) {
      if (now - at < 2 * roundMs) break;
      resting.delete(id);
    }
    const spacedMs = Math.min(roundMs, resting.size * spacingMs);
    return { recheckMs: Math.min(dueMs, Math.max(recheckMs, idleSeconds * 1000, spacedMs)), look };
  };
}
