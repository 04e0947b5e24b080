import type { Database } from "../../../../shared/database/database.ts";
import { formatTime } from "../../../../shared/format.ts";
import { ACCEPT_LOSS, type Seeding } from "./seeding.ts";

/** An archiver that runs writes its head at least once a minute, so after this long it has stopped. */
export function silenceMs(database: Database): number {
  return 120_000 + 2 * database.archive.intervalSeconds * 1000;
}

export interface MoveFacts {
  seeding: Seeding;
  /** `idle` answers, but has no member that serves. `silent` does not answer, or its Work has been deleted. */
  source: "serving" | "idle" | "paused" | "silent";
  /** Since when a silent member has not answered. */
  silentSince: number;
  archive: { mark: string; completeUntil: number; silenceMs: number; drained?: string };
  /** A person has given up what the old member has not archived. */
  approved: boolean;
  restoredAt: number;
  now: number;
}

export type MoveStep =
  { next: "restore" } | { next: "finish" } | { next: "wait"; message: string; note?: Partial<Seeding> };

/**
 * What a move does once a restore has succeeded. The old member served all through the first one, so it is stopped
 * only now, and the restore is repeated for as long as the archive has grown since it began. The move ends only
 * once the archive is proved to hold the old member's last commit, or a person approves.
 */
export function afterRestore({
  seeding,
  source,
  silentSince,
  archive,
  approved,
  restoredAt,
  now,
}: MoveFacts): MoveStep {
  const { from, stopping, drain, restore } = seeding;
  const catchUp: MoveStep = { next: archive.mark === restore?.mark ? "finish" : "restore" };
  const wait = (message: string, note?: Partial<Seeding>): MoveStep => ({ next: "wait", message, note });
  const approval = `To give up what it has not archived, set the binding's annotation ${ACCEPT_LOSS} to ${from}.`;

  const isStopped = stopping && drain !== undefined && (source === "paused" || source === "silent");
  if (isStopped && archive.drained === drain) return catchUp;
  if (isStopped && source === "paused") {
    if (approved) return catchUp;
    const why = `${from} has stopped. Waiting for it to archive its last transactions; its Events say if it cannot.`;
    return wait(`${why} ${approval}`);
  }
  if (source === "silent") {
    const why = `${from} does not answer, so it cannot be stopped, and it may still take commits.`;
    if (!approved)
      return wait(`${why} Its archive is whole until ${formatTime(new Date(archive.completeUntil))}. ${approval}`);
    if (now - Math.max(archive.completeUntil, silentSince) >= archive.silenceMs) return catchUp;
    return wait(
      `${why} The move ends once it has neither answered nor archived for ${Math.round(archive.silenceMs / 1000)} s.`,
    );
  }
  if (stopping || approved || source !== "serving" || archive.completeUntil >= restoredAt)
    return wait(`Waiting for ${from} to stop.`, { stopping: true, drain: drain ?? new Date(now).toISOString() });
  const mend = `If its archiver is stalled, mend that. ${approval}`;
  return wait(`${from} serves until its archive has caught up, which takes up to a minute when idle. ${mend}`);
}
