import { GtidSet } from "../archive/gtid-set.ts";
import {
  type BackupPoint,
  cannotRestore,
  isArchived,
  planRestore,
  type RestoreRequest,
} from "../archive/plan-restore.ts";
import { checkReach, segmentsUpTo, surveyRoute } from "../archive/survey-route.ts";
import type { Target } from "../archive/target.ts";
import { Refusal } from "../errors.ts";
import { formatTime } from "../format.ts";
import type { PxcBackup } from "../resources/pxc-backup.ts";
import { type Archive, type Era, erasOf, type Records, usableBackups } from "./records.ts";

/** A backup, and the replay that leads from it to a target. */
export interface Way {
  backup: PxcBackup;
  point: BackupPoint;
  replay?: {
    timeline: string;
    abandoned: boolean;
    otherTimelines: string[];
    segments: number;
    bytes: number;
    transactions: number;
    until?: number;
  };
}

/** These say only that a backup is not on the way to the target, so any other cause is the better one to report. */
const OFF_THE_WAY = ["UnknownTimeline", "TargetBeforeBackup"];

/**
 * The timeline is settled before the backup: after a restore, the newest backup may lie on the history that was left,
 * and `latest` from there would bring the accident back.
 */
export async function chooseWay(
  records: Records,
  candidates: readonly Way[],
  target: Target,
  timeline?: string,
): Promise<Way> {
  const { archive, database } = records;
  if (!archive) {
    const mend = "Restore a backup as it is, and set spec.backup.pitr on the cluster for next time.";
    throw cannotRestore(target, "BinlogsNotFound", `cluster ${database.name} does not archive its binlogs. ${mend}`);
  }
  const eras = erasOf(records);
  const holding = erasHolding(eras, target);
  const era = timeline ? namedEra(eras, timeline, target) : (holding[0] ?? eras.at(-1));
  const refusals: Refusal[] = [];
  for (const { backup, point } of candidates) {
    if (!era) break;
    try {
      const replay = await replayFrom(archive, { backup: point, into: database, target, timeline: era.timeline.id });
      const otherTimelines = holding.filter((other) => other !== era).map((other) => other.timeline.id);
      return { backup, point, replay: { ...replay, abandoned: era !== eras.at(-1), otherTimelines } };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      refusals.push(error);
    }
  }
  const cause = candidates.length === 1 ? refusals[0] : refusals.find(({ reason }) => !OFF_THE_WAY.includes(reason));
  throw cause && cause.reason !== "UnknownTimeline" ? cause : noBackupBefore(records, target);
}

/** The timelines on which a target can be meant, the likeliest first. */
function erasHolding(eras: Era[], target: Target): Era[] {
  const newestFirst = eras.toReversed();
  if (target.type === "latest") return newestFirst.slice(0, 1);
  if (target.type === "date") {
    const live = newestFirst.find(({ startedAt }) => startedAt < target.at) ?? eras[0];
    return live ? [live] : [];
  }
  const positionOf = ({ timeline }: Era): GtidSet => timeline.head?.position ?? GtidSet.EMPTY;
  if (target.type === "skip") {
    const gtids = GtidSet.parse(target.gtids);
    return newestFirst.filter((era) => !positionOf(era).intersection(gtids).isEmpty).slice(0, 1);
  }
  // MariaDB gives a number again after a restore, so several timelines may each have a transaction of their own there.
  return newestFirst.filter((era) => positionOf(era).has(target.gtid) && !era.timeline.fork?.forkedAt.has(target.gtid));
}

function namedEra(eras: Era[], id: string, target: Target): Era {
  const era = eras.find(({ timeline }) => timeline.id === id.trim().toLowerCase());
  if (era) return era;
  const known = eras.map(({ timeline }) => timeline.id).join(", ");
  throw cannotRestore(target, "UnknownTimeline", `the database has no timeline "${id}". Choose one of: ${known}.`);
}

async function replayFrom(
  archive: Archive,
  request: Required<RestoreRequest>,
): Promise<Omit<NonNullable<Way["replay"]>, "abandoned" | "otherTimelines">> {
  const { backup, target, timeline } = request;
  const isOurs = [...archive.catalog.values()].some(({ id, head }) => head && id === backup.timeline);
  const collected = isOurs || timeline !== backup.timeline ? undefined : await archive.collected?.(backup, target);
  const route = collected ?? planRestore(archive.catalog, request);
  if (!isArchived(route)) {
    const why = `${archive.url} holds no binlogs of timeline ${timeline}. Restore a backup as it is.`;
    throw cannotRestore(target, "BinlogsNotFound", why);
  }
  const reach = await surveyRoute(route, backup, archive.readHeader);
  checkReach(reach, target, archive.url, { crossGaps: false });

  const segments = segmentsUpTo(route, target);
  const later =
    target.type === "transaction"
      ? GtidSet.of([[target.gtid.source, [target.gtid.number, Number.MAX_SAFE_INTEGER]]])
      : GtidSet.EMPTY;
  const end = Math.min(segments.at(-1)?.to ?? 0, reach.position.minus(later).size);
  return {
    timeline,
    segments: segments.length,
    bytes: segments.reduce((sum, { size }) => sum + size, 0),
    transactions: Math.max(0, end - GtidSet.parse(backup.position).size),
    until: reach.until,
  };
}

function noBackupBefore({ backups }: Records, target: Target): Refusal {
  const oldest = usableBackups(backups).at(-1);
  const since = oldest && formatTime(new Date(Math.ceil(Date.parse(oldest.point.consistentAt) / 1000) * 1000));
  const mend = oldest ? ` The oldest, ${oldest.backup.metadata.name}, restores to ${since} or later.` : "";
  return cannotRestore(target, "TargetBeforeBackup", `no usable backup comes before it on its timeline.${mend}`);
}
