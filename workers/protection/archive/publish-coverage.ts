import { isDeepStrictEqual } from "node:util";
import { type Coverage, coverageSchema, readCoverage } from "../../../shared/database/history/coverage.ts";
import { refOf } from "../../../shared/database/kinds.ts";
import { msOf } from "../../../shared/recovery/timeline.ts";
import { COVERAGE } from "../../../shared/resources/annotations.ts";
import type { DatabaseRun } from "../../runtime/run.ts";

/** A busy database's window grows every second. Showing each step would rewrite its objects as often. */
const WINDOW_STEP_MS = 10_000;

/** Puts the coverage where the protection workflow reads it. */
export async function publishCoverage(run: DatabaseRun, coverage: Coverage | undefined): Promise<void> {
  if (coverage && canWait(coverage, readCoverage(run.database), Date.now())) return;
  const text = coverage && JSON.stringify(coverageSchema.parse(coverage));
  const { metadata } = run.database;
  if (metadata.annotations?.[COVERAGE] === text) return;
  await run.patchMetadata({ annotations: { [COVERAGE]: text ?? null } });
  // The storage check is recorded as done, so the protection status must be updated even if no watch is running.
  await run.services.enqueue({ queue: "protection", key: refOf(run.database) });
}

/** Whether all that has changed is that a recent window has grown. */
export function canWait(coverage: Coverage, shown: Coverage | undefined, now: number): boolean {
  if (!shown) return false;
  const { restorableUntil, lastArchivedAt } = shown;
  const hasGrown = msOf(coverage.restorableUntil) >= msOf(restorableUntil);
  const asShown = JSON.parse(JSON.stringify({ ...coverage, restorableUntil, lastArchivedAt }));
  return hasGrown && now < msOf(restorableUntil) + WINDOW_STEP_MS && isDeepStrictEqual(asShown, shown);
}
