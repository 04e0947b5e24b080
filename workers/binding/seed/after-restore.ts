import type { PxcCluster } from "../../../shared/resources/pxc-cluster.ts";
import { uploadSeconds } from "../../archive/run-archiver.ts";
import type { Seeding } from "./seeding.ts";

/** The archiver stores its last transactions just after the members have stopped. */
const LAST_UPLOAD_MS = 5000;
/** A slow bucket gets this long to take them, before an archive that has not grown counts as whole. */
const SLOW_UPLOAD_MS = 30_000;

/** An archiver that runs writes its head at least once a minute, so after this long it has stopped. */
export function silenceMs(cluster: PxcCluster): number {
  return 120_000 + 2 * uploadSeconds(cluster) * 1000;
}

export interface MoveFacts {
  seeding: Seeding;
  /** `idle` answers, but has no member that serves. `silent` does not answer, or its Work has been deleted. */
  source: "serving" | "idle" | "paused" | "silent";
  /** Since when a silent member has not answered. */
  silentSince: number;
  archive: { mark: string; completeUntil: number; silenceMs: number };
  restoredAt: number;
  now: number;
}

export type MoveStep =
  | { next: "restore" }
  | { next: "finish" }
  | { next: "wait"; message: string; note?: Partial<Seeding>; recheckMs?: number };

/**
 * What a move does once a restore has succeeded. The old member served all through the first one, so it is stopped
 * only now, and the restore is repeated for as long as the archive has grown since it began.
 */
export function afterRestore({ seeding, source, silentSince, archive, restoredAt, now }: MoveFacts): MoveStep {
  const { from, stopping, stoppedAt, restore } = seeding;
  const catchUp: MoveStep = { next: archive.mark === restore?.mark ? "finish" : "restore" };
  const wait = (message: string, note?: Partial<Seeding>): MoveStep => ({ next: "wait", message, note });

  if (stopping && source === "paused") {
    const message = `${from} has stopped. Waiting for its last transactions to reach the archive.`;
    const recheckMs = (stoppedAt ?? now) + (catchUp.next === "finish" ? SLOW_UPLOAD_MS : LAST_UPLOAD_MS) - now;
    return recheckMs > 0
      ? { next: "wait", message, note: { stoppedAt: stoppedAt ?? now }, recheckMs: Math.min(recheckMs, LAST_UPLOAD_MS) }
      : catchUp;
  }
  if (source === "silent") {
    if (now - Math.max(archive.completeUntil, silentSince) >= archive.silenceMs) return catchUp;
    const why = `${from} does not answer, so it cannot be stopped, and it may still take commits.`;
    return wait(
      `${why} The move ends once it has neither answered nor archived for ${Math.round(archive.silenceMs / 1000)} s.`,
    );
  }
  if (stopping || source !== "serving" || archive.completeUntil >= restoredAt)
    return wait(`Waiting for ${from} to stop.`, { stopping: true, stoppedAt: undefined });
  const mend = "If its archiver is stalled, mend that: what it has not archived would stay behind.";
  return wait(`${from} serves until its archive has caught up, which takes up to a minute when idle. ${mend}`);
}
