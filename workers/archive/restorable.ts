import type { Catalog } from "../../shared/archive/catalog.ts";
import type { DatabaseIdentity } from "../../shared/archive/manifest-schema.ts";
import { type BackupPoint, isArchived, lastLeg, planRestore, type Route } from "../../shared/archive/plan-restore.ts";
import type { Segment, SegmentHeader } from "../../shared/archive/segment.ts";
import { surveyRoute } from "../../shared/archive/survey-route.ts";
import { Refusal } from "../../shared/errors.ts";
import { kubeTime } from "../../shared/format.ts";
import type { Condition } from "../../shared/kube/conditions.ts";

/** What a backup's status says of the binlog archive. */
export interface Restorable {
  latestRestorableTime?: string;
  condition: Omit<Condition, "lastTransitionTime">;
  /** The far end of the backup's route, past any gap. `lastCommit` is 0 while nothing is archived. */
  end?: { timeline: string; completeUntil?: string; lastCommit: number };
}

/** On a quiet database the time stops this long after the last change, so that an idle fleet causes no writes. */
export const SETTLE_MS = 30_000;

export const EXPIRED: Restorable = {
  condition: {
    type: "PITRReady",
    status: "False",
    reason: "BinlogsExpired",
    message: "Retention keeps binlogs for its window only, so this backup restores as it was taken, without spec.pitr.",
  },
};

export async function judgeBackup(
  catalog: Catalog,
  request: { backup: BackupPoint; into: DatabaseIdentity; archive: string },
  readHeader: (segment: Segment) => Promise<SegmentHeader>,
): Promise<Restorable> {
  const { backup, into, archive } = request;
  const condition = (
    status: "True" | "False" | "Unknown",
    reason: string,
    message: string,
  ): Restorable["condition"] => ({ type: "PITRReady", status, reason, message });
  let route: Route;
  try {
    route = planRestore(catalog, { backup, into, target: { type: "latest" } });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return {
      condition: condition(error.reason === "HistoryRewritten" ? "False" : "Unknown", error.reason, error.message),
    };
  }
  if (!isArchived(route))
    return { condition: condition("Unknown", "NotArchived", `${archive} holds no binlogs of this backup's timeline.`) };

  const reach = await surveyRoute(route, backup, readHeader);
  // Rounded down, since the next whole second may not be covered.
  const second = Math.floor(Math.min(reach.until ?? 0, reach.changedAt + SETTLE_MS) / 1000) * 1000;
  const latestRestorableTime = second >= Date.parse(backup.consistentAt) ? kubeTime(new Date(second)) : undefined;
  const { id: timeline, head } = lastLeg(route).timeline;
  const lastCommit = route
    .flatMap((leg) => leg.timeline.segments)
    .reduce((newest, segment) => Math.max(newest, segment.lastCommit), 0);
  const end = { timeline, completeUntil: head?.completeUntil, lastCommit };
  if (!reach.missing)
    return {
      end,
      latestRestorableTime,
      condition: condition("True", "ArchiveContinuous", `The binlogs in ${archive} follow this backup without a gap.`),
    };
  const mend = "This backup cannot be rolled forward past that. Take a new backup.";
  return {
    end,
    latestRestorableTime,
    condition: condition(
      "False",
      "BinlogGapDetected",
      `Binlog with GTID set ${reach.missing} not found in ${archive}. ${mend}`,
    ),
  };
}
