import { keyText, type Reconcile } from "../shared/queue/work-key.ts";
import type { Settings } from "../shared/settings.ts";

/** A queue looks at five idle objects a second, however many there are. */
const SPACING_MS = 200;
const LONGEST_SPACED_MS = 300_000;

/** Puts off looks at idle objects: as the settings ask, so that workers can scale to zero, and as the fleet grows. */
export function resting(reconcile: Reconcile, { idleSeconds }: Pick<Settings, "idleSeconds">): Reconcile {
  /** When each idle key was last run here, oldest first. */
  const resting = new Map<string, number>();
  return async (key) => {
    const { recheckMs, idle, dueMs = Number.POSITIVE_INFINITY } = await reconcile(key);
    const now = performance.now();
    resting.delete(keyText(key));
    if (recheckMs === undefined) return Number.isFinite(dueMs) ? { recheckMs: dueMs } : {};
    if (!idle) return { recheckMs: Math.min(dueMs, recheckMs) };
    resting.set(keyText(key), now);
    // Another worker may have seen these go.
    for (const [id, at] of resting) {
      if (now - at < 2 * LONGEST_SPACED_MS) break;
      resting.delete(id);
    }
    const spacedMs = Math.min(LONGEST_SPACED_MS, resting.size * SPACING_MS);
    return { recheckMs: Math.min(dueMs, Math.max(recheckMs, idleSeconds * 1000, spacedMs)) };
  };
}
