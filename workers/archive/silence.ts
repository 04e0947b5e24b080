import type { Head } from "../../shared/archive/timeline.ts";
import { formatTime } from "../../shared/format.ts";
import { msOf } from "../../shared/recovery/timeline.ts";
import type { PxcCluster } from "../../shared/resources/pxc-cluster.ts";
import type { ArchiverState } from "./run-archiver.ts";
import { uploadSeconds } from "./run-archiver.ts";

/** An idle archiver still writes its head each minute. The rest allows for clocks that differ. */
const SILENCE_MS = 300_000;

/** An archiver that hangs, or has fallen far behind, reports nothing. Only the live timeline's head shows it. */
export function unlessSilent(
  archiver: ArchiverState,
  cluster: PxcCluster,
  head: Head | undefined,
  now: number,
): ArchiverState {
  const completeUntil = head?.database.uid === cluster.metadata.uid ? msOf(head.completeUntil) : 0;
  const limitMs = SILENCE_MS + 2 * uploadSeconds(cluster) * 1000;
  if (archiver.state !== "working" || !completeUntil || now - completeUntil < limitMs) return archiver;
  const message = `The binlog archive ends at ${formatTime(new Date(completeUntil))}, although its archiver runs. Read the archiver's log, and restart it if it hangs.`;
  return { state: "stuck", reason: "ArchiverSilent", message };
}
