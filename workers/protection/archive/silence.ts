import type { Database } from "../../../shared/database/database.ts";
import { formatTime, kubeTime } from "../../../shared/format.ts";
import { lastCommitOf, msOf, type Timeline } from "../../../shared/recovery/timeline.ts";
import type { Head } from "../../../shared/repository/timeline.ts";
import type { ArchiverState } from "./run-archiver.ts";

/** An idle archiver still writes its head each minute. The rest allows for clocks that differ. */
const SILENCE_MS = 300_000;
const IDLE_HEAD_MS = 60_000;
const SLOW_UPLOAD_MS = 15_000;

/** Turns `working` into `stuck` if the archive's head is too old, since a hung archiver reports no problem itself. */
export function unlessSilent(
  archiver: ArchiverState,
  database: Database,
  head: Head | undefined,
  now: number,
): ArchiverState {
  const completeUntil = head?.database.uid === database.metadata.uid ? msOf(head.completeUntil) : 0;
  const limitMs = SILENCE_MS + 2 * database.archive.intervalSeconds * 1000;
  if (archiver.state !== "working" || !completeUntil || now - completeUntil < limitMs) return archiver;
  const message = `The archive ends at ${formatTime(new Date(completeUntil))}, although its archiver runs. Read the archiver's log, and restart it if it hangs.`;
  return { state: "stuck", reason: "ArchiverSilent", message };
}

/** The time up to which the archive is complete, if that is overdue. It shows a lag long before a stall is reported. */
export function fallenBehind(database: Database, live: Timeline | undefined, now: number): string | undefined {
  const completeUntil = live?.head?.database.uid === database.metadata.uid ? msOf(live.head.completeUntil) : 0;
  if (!live || !completeUntil) return undefined;
  const intervalMs = database.archive.intervalSeconds * 1000;
  // An idle archiver slows down after a minute, and its last head before that may be up to two uploads early.
  const isIdle = completeUntil - lastCommitOf(live) > IDLE_HEAD_MS - SLOW_UPLOAD_MS - 2 * intervalMs;
  const limitMs = SLOW_UPLOAD_MS + 2 * intervalMs + (isIdle || live.head?.seldom ? IDLE_HEAD_MS : 0);
  return now - Math.max(completeUntil, lastCommitOf(live)) > limitMs ? kubeTime(new Date(completeUntil)) : undefined;
}
