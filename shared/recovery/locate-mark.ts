import { isWalSegment } from "../repository/segment.ts";
import type { ArchiveReader } from "./archive-reader.ts";
import { namedTimeline, timelinesHolding } from "./choose-timeline.ts";
import type { History } from "./history.ts";
import { cannotRestore } from "./route.ts";
import { coverOf } from "./survey-route.ts";
import { beforeLsn, type RecoveryTarget } from "./target.ts";
import { ancestryOf } from "./timeline.ts";

/** Turns a transaction's id or a restore point into an LSN on a timeline. Where there are several, the newest is meant. */
export async function locateMark(
  history: History,
  archive: ArchiveReader,
  { target, timeline }: { target: RecoveryTarget; timeline?: string },
): Promise<{ target: RecoveryTarget; timeline: string } | undefined> {
  if (target.type !== "mark") return undefined;
  const searched = timeline
    ? ancestryOf(history.catalog, namedTimeline(history, timeline, target))
    : timelinesHolding(history, target);
  const candidates = searched.filter(({ segments }) => segments.some(isWalSegment));
  for (const { id, segments } of candidates) {
    const lsn = await archive.findMark?.(coverOf(segments, 0, Number.POSITIVE_INFINITY), target);
    if (lsn !== undefined) return { target: beforeLsn(lsn), timeline: id };
  }
  if (candidates.length === 0)
    throw cannotRestore(
      target,
      "InvalidTarget",
      `only PostgreSQL has such a target, and ${archive.url} holds no WAL of this database. For MySQL or MariaDB, give the whole GTID.`,
    );
  const what =
    target.name === undefined
      ? "no commit of that transaction. `refloat find` lists them"
      : "no restore point of that name. Check its spelling";
  throw cannotRestore(target, "TargetPastArchive", `the archive in ${archive.url} holds ${what}.`);
}
