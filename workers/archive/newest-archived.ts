import { originSchema } from "../../shared/archive/origin.ts";
import type { BackupPoint } from "../../shared/archive/plan-restore.ts";
import { formatTime, kubeTime } from "../../shared/format.ts";
import { isConflict, KubeError } from "../../shared/kube/kube-client.ts";
import { readAnnotation } from "../../shared/kube/read-annotation.ts";
import { LAST_ARCHIVED, TIMELINE_ORIGIN } from "../../shared/resources/annotations.ts";
import type { PxcBackup } from "../../shared/resources/pxc-backup.ts";
import type { PxcCluster } from "../../shared/resources/pxc-cluster.ts";
import type { Run } from "../workflow/run.ts";
import type { Restorable } from "./restorable.ts";
import { type ArchiverState, uploadSeconds } from "./run-archiver.ts";

/** An idle archiver still writes its head each minute. The rest allows for clocks that differ. */
const SILENCE_MS = 300_000;

/** An archiver that hangs, or has fallen far behind, reports nothing. Only the archive shows it. */
export function unlessSilent(
  archiver: ArchiverState,
  cluster: PxcCluster,
  judged: readonly { point: BackupPoint; verdict?: Restorable }[],
  now: number,
): ArchiverState {
  const origin = readAnnotation(cluster, TIMELINE_ORIGIN, originSchema);
  // Other timelines have ended, so their heads stand still.
  const heads = judged.flatMap(({ point, verdict }) => {
    const end = verdict?.end;
    const isLive = end && (origin ? origin.timeline === end.timeline : point.database.uid === cluster.metadata.uid);
    return isLive && end.completeUntil ? [Date.parse(end.completeUntil)] : [];
  });
  const completeUntil = Math.max(...heads);
  const limitMs = SILENCE_MS + 2 * uploadSeconds(cluster) * 1000;
  if (archiver.state !== "working" || heads.length === 0 || now - completeUntil < limitMs) return archiver;
  const message = `The binlog archive ends at ${formatTime(new Date(completeUntil))}, although its archiver runs. Read the archiver's log, and restart it if it hangs.`;
  return { state: "stuck", reason: "ArchiverSilent", message };
}

/** In an annotation, since upstream's CRDs would prune it from status. */
export async function noteLastArchived(run: Run<PxcBackup>, lastCommit: number): Promise<void> {
  const value = kubeTime(new Date(lastCommit));
  if (lastCommit <= 0 || run.object.metadata.annotations?.[LAST_ARCHIVED] === value) return;
  await run.patchMetadata({ annotations: { [LAST_ARCHIVED]: value } }).catch((error) => {
    // The backup changed or went meanwhile, and that event brings another run.
    if (!isConflict(error) && !(error instanceof KubeError && error.status === 404)) throw error;
  });
}
