import { Refusal } from "../errors.ts";
import type { ArchiveReader } from "./archive-reader.ts";
import { basesOf, type History, type KnownBackup, type OwnTimeline } from "./history.ts";
import { isArchived, routeTo } from "./route.ts";
import { type ReplayLimit, surveyRoute } from "./survey-route.ts";
import { msOf } from "./timeline.ts";

/** Times are milliseconds since 1970. */
export interface Range {
  from: number;
  until: number;
}

/** The times that one backup restores to on a timeline. Without `replayLimit`, only the moment that it holds. */
export interface Span extends Range {
  backup: KnownBackup;
  replayLimit?: ReplayLimit;
}

export interface RecoveryWindow {
  /** The span that reaches furthest comes first. */
  spans: Span[];
  /** The moments of the timeline that can be restored to, oldest first. */
  ranges: Range[];
  /** `until` is where the next range begins, once a backup has been taken after the gap. */
  gaps: { from: number; until?: number; missing: string }[];
}

/** A restore or a fail-over stops the database for a moment, which is no hole in its history. */
const LONGEST_SWAP_MS = 120_000;

/** The one answer to what can be restored of a timeline. Without an archive, that is its backups as they are. */
export async function recoveryWindow(
  history: History,
  timeline: OwnTimeline,
  archive?: ArchiveReader,
): Promise<RecoveryWindow> {
  const spans: Span[] = [];
  for (const backup of basesOf(history, timeline)) {
    const route = routeTo(history.catalog, backup.point, timeline.id) ?? [];
    // Retention let its binlogs go, which is no gap.
    const rollsForward = archive && !backup.binlogsExpired && !backup.point.unlogged && isArchived(route);
    const replayLimit = rollsForward ? await surveyRoute(route, backup.point, archive) : undefined;
    const from = msOf(backup.point.consistentAt);
    spans.push({ backup, replayLimit, from, until: Math.max(from, replayLimit?.until ?? 0) });
  }
  const isWhole = ({ replayLimit }: Span): number => Number(replayLimit !== undefined && !replayLimit.missing);
  spans.sort((a, b) => isWhole(b) - isWhole(a) || b.until - a.until);
  return { spans, ...coverageOf(spans, timeline) };
}

/**
 * Since when, at the earliest `from`, each date restores up to the live timeline's start. A backup from before a restore
 * leads into that timeline, but a date in between is on the one that was live then.
 */
export async function unbrokenSince(history: History, from: number, archive?: ArchiveReader): Promise<number> {
  let since = history.live?.startedAt ?? from;
  for (const timeline of history.timelines.slice(0, -1).reverse()) {
    if (since <= from) break;
    const window = await recoveryWindow(history, timeline, archive).catch((error) =>
      error instanceof Refusal ? undefined : Promise.reject(error),
    );
    const last = window?.ranges.at(-1);
    if (!last || since - last.until > LONGEST_SWAP_MS) break;
    since = Math.min(since, last.from);
    if (since > timeline.startedAt) break;
  }
  return Math.max(from, since);
}

/** A range is a time that some backup rolls forward over. A gap begins where all earlier backups stop short. */
function coverageOf(spans: readonly Span[], { startedAt }: OwnTimeline): Omit<RecoveryWindow, "spans"> {
  const ranges: Range[] = [];
  const stops = new Map<number, string>();
  for (const { replayLimit, ...span } of spans.toSorted((a, b) => a.from - b.from)) {
    if (!replayLimit) continue;
    const from = Math.max(startedAt, span.from);
    const until = replayLimit.brokenEarly ? from : Math.max(from, span.until);
    if (replayLimit.missing) stops.set(until, `${replayLimit.missing}`);
    if (until === from) continue;
    const last = ranges.at(-1);
    if (last && from <= last.until) last.until = Math.max(last.until, until);
    else ranges.push({ from, until });
  }
  const gaps = [...stops]
    .filter(([time]) => !ranges.some(({ from, until }) => from <= time && time < until))
    .sort(([a], [b]) => a - b)
    .map(([from, missing]) => ({ from, until: ranges.find((range) => range.from > from)?.from, missing }))
    .filter(({ until }, index, all) => index === 0 || all[index - 1]?.until !== until);
  return { ranges, gaps };
}
