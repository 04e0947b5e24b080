import type { Database } from "../../../shared/database/database.ts";
import { formatTime, kubeTime } from "../../../shared/format.ts";
import type { Timeline } from "../../../shared/recovery/timeline.ts";
import { lastCommitOf, msOf } from "../../../shared/recovery/timeline.ts";
import type { Head } from "../../../shared/repository/timeline.ts";
import type { ArchiverState } from "./run-archiver.ts";

/** An idle archiver still writes its head each minute. The rest allows for clocks that differ. */
const SILENCE_MS = 300_000;
const IDLE_HEAD_MS = 60_000;
const SLOW_UPLOAD_MS = 15_000;

/** An archiver that hangs, or has fallen far behind, reports nothing. Only the live timeline's head shows it. */
export function unlessSilent(
  archiver: ArchiverState,
  database: Database,
  head: Head | undefined,
  now: number,
): ArchiverState {
  const completeUntil = head?.database.uid === database.metadata.uid ? msOf(head.completeUntil) : 0;
  const limitMs = SILENCE_MS + 2 * database.archive.intervalSeconds * 1000;
  if (archiver.state !== "working" || !completeUntil || now - completeUntil < limitMs) return archiver;
  const message = `The binlog archive ends at ${formatTime(new Date(completeUntil))}, although its archiver runs. Read the archiver's log, and restart it if it hangs.`;
  return { state: "stuck", reason: "ArchiverSilent", message };
}

/** Until when the archive is complete, if it should have come further by now. That is a lag long before it is a stall. */
export function fallenBehind(database: Database, live: Timeline | undefined, now: number): string | undefined {
  const completeUntil = live?.head?.database.uid === database.metadata.uid ? msOf(live.head.completeUntil) : 0;
  if (!live || !completeUntil) return undefined;
  const intervalMs = database.archive.intervalSeconds * 1000;
  // The last head before the archiver slows down comes up to two uploads before that minute is over.
  const isIdle = completeUntil - lastCommitOf(live) > IDLE_HEAD_MS - SLOW_UPLOAD_MS - 2 * intervalMs;
  const limitMs = SLOW_UPLOAD_MS + 2 * intervalMs + (isIdle ? IDLE_HEAD_MS : 0);
  return now - Math.max(completeUntil, lastCommitOf(live)) > limitMs ? kubeTime(new Date(completeUntil)) : undefined;
}
