import { WAL } from "../engines/postgres/lsn.ts";
import { formatTime } from "../format.ts";
import { isWalSegment } from "../repository/segment.ts";
import type { ArchiveReader } from "./archive-reader.ts";
import { namedTimeline } from "./choose-timeline.ts";
import type { History, KnownBackup } from "./history.ts";
import { cannotRestore, routeTo } from "./route.ts";
import { coverOf } from "./survey-route.ts";
import { beforeLsn, type RecoveryTarget } from "./target.ts";
import { ancestryOf, segmentAt, type Timeline } from "./timeline.ts";

interface Asked {
  target: RecoveryTarget;
  timeline?: string;
  backup?: KnownBackup;
}

interface Place {
  timeline: Timeline;
  lsn: number;
}

/**
 * Turns a transaction's id or a restore point into an LSN on a timeline. PostgreSQL gives ids and LSNs again after a
 * restore, so one that several timelines have is refused. Of several restore points of one name, the newest is meant.
 */
export async function locateMark(
  history: History,
  archive: ArchiveReader,
  request: Asked,
): Promise<{ target: RecoveryTarget; timeline: string } | undefined> {
  const { target, timeline } = request;
  if (target.type === "transaction" && target.gtid.source === WAL && !timeline) {
    const places = history.timelines.toReversed().map((one) => ({ timeline: one, lsn: target.gtid.number }));
    const place = onlyPlace(
      history,
      request,
      places.filter(({ timeline, lsn }) => segmentAt(timeline, lsn)),
    );
    return place && { target, timeline: place.timeline.id };
  }
  if (target.type !== "mark") return undefined;
  const searched: Timeline[] = timeline
    ? ancestryOf(history.catalog, namedTimeline(history, timeline, target))
    : history.timelines.toReversed();
  const places: Place[] = [];
  for (const [at, one] of searched.entries()) {
    // What an ancestor did after the named timeline left it is not that one's history.
    const fork = timeline ? searched[at - 1]?.fork : undefined;
    const end = fork && !fork.upgraded ? fork.forkedAt.size : Number.POSITIVE_INFINITY;
    const lsn = await archive.findMark?.(coverOf(one.segments.filter(isWalSegment), 0, end), target);
    if (lsn === undefined || lsn > end) continue;
    places.push({ timeline: one, lsn });
    if (timeline || target.name !== undefined) break;
  }
  const place = onlyPlace(history, request, places) ?? places[0];
  if (place) return { target: beforeLsn(place.lsn), timeline: place.timeline.id };
  if (!searched.some(({ segments }) => segments.some(isWalSegment)))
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

/** A named backup rules out the timelines that it does not lead to. */
function onlyPlace({ catalog, live }: History, { target, backup }: Asked, all: Place[]): Place | undefined {
  const places = all.filter(({ timeline }) => !backup || routeTo(catalog, backup.point, timeline.id));
  if (places.length < 2) return places[0];
  const shown = places.map((place) => {
    const at = formatTime(
      new Date((segmentAt(place.timeline, place.lsn + 1) ?? segmentAt(place.timeline, place.lsn))?.lastCommit ?? 0),
    );
    return `${place.timeline.id} (${place.timeline.id === live?.id ? "the present one, " : ""}by ${at})`;
  });
  const why = `that was given again after a restore, and these timelines each have it: ${shown.join(", ")}.`;
  throw cannotRestore(target, "AmbiguousTimeline", `${why} Name the one that you mean as the timeline.`);
}
