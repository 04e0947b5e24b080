import { readProgress } from "../resources/operations/progress.ts";
import type { PgUpgrade } from "../resources/operations/upgrade.ts";

/** The steps with which an upgrade's old version stops taking writes. The second comes first if it was found stopped. */
const STOPPING_STEPS = ["stop", "ship-wal", "upgrade"];

/** A moment up to which an upgrade's snapshot has every write. An undo discards all that came later. */
export function stopTimeOf(upgrade: PgUpgrade): Date {
  const progress = readProgress(upgrade);
  const past = progress?.past ?? [];
  const stop = past.findIndex(({ step }) => STOPPING_STEPS.includes(step));
  if (!progress || stop < 0) return new Date(upgrade.metadata.creationTimestamp);
  // Each step began when the one before it ended, and `since` is the end of the last.
  const seconds = past.slice(stop).reduce((sum, step) => sum + step.seconds, 0);
  return new Date(Date.parse(progress.since) - seconds * 1000);
}
