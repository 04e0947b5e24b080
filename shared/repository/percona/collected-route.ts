import type { Refusal } from "../../errors.ts";
import { formatTime } from "../../format.ts";
import { GtidSet } from "../../recovery/gtid-set.ts";
import { cannotRestore, chooseRoute, type Route } from "../../recovery/route.ts";
import { isToTheEnd, type RecoveryTarget } from "../../recovery/target.ts";
import { UNSAFE_PITR } from "../../resources/annotations.ts";
import type { ObjectStore } from "../../storage/object-store.ts";
import type { BackupPoint } from "../manifest-schema.ts";
import type { Segment } from "../segment.ts";
import { ARCHIVE_FORMAT, readHead } from "../timeline.ts";
import { type CollectedFile, listCollected, readLastCollected, readLastCommit } from "./collected-binlogs.ts";

/**
 * Shows the binlogs of Percona's collector as one timeline of segments, so that they meet the same continuity
 * check and the same replay as Refloat's own. Undefined if none continues the backup.
 */
export async function collectedRoute(
  store: ObjectStore,
  backup: BackupPoint,
  target: RecoveryTarget,
  crossGaps = false,
): Promise<Route | undefined> {
  const start = GtidSet.parse(backup.position);
  const { segments, position, newest, foreign } = chain(await listCollected(store, start), backup, start);
  const toTheEnd = isToTheEnd(target);
  if (foreign && toTheEnd) {
    const why = `from ${formatTime(new Date(foreign.startedAt))} on, ${store.url()} holds binlogs of another history (${foreign.holds}), as a restore or a second cluster leaves them.`;
    throw cannotRestore(
      target,
      "AmbiguousTimeline",
      `${why} Give a date or a transaction before that, or use a later backup.`,
    );
  }
  if (segments.length === 0) return undefined;
  if (toTheEnd) await refuseOvertaken(store, position, target);
  const last = await readLastCollected(store, [...lastNumbers(newest).keys()]);
  if (!last && toTheEnd && !crossGaps) throw endUnknown(store, position, target);
  // The collector's record of its last file acts as a head: if the newest files are gone, that shows as a gap.
  const end = last ? position.union(last).union(leadingUpTo(last, position)) : position;

  const gap = segments.findIndex(({ from }, index) => from > (segments[index - 1]?.to ?? start.size));
  const lastUnbroken = gap < 0 ? segments.at(-1) : segments[gap - 1];
  if (lastUnbroken) lastUnbroken.lastCommit = await readLastCommit(store, lastUnbroken);
  const head = { format: ARCHIVE_FORMAT, database: backup.database, position: end } as const;
  const catalog = new Map([[backup.timeline, { id: backup.timeline, head, segments }]]);
  return chooseRoute(catalog, { backup, target, into: backup.database });
}

function endUnknown(store: ObjectStore, end: GtidSet, target: RecoveryTarget): Refusal {
  const why = `${store.url()} lacks the collector's last-binlog-set object, so nothing shows that its binlogs, which end at ${end}, are the last.`;
  const mend = `Put that object back, or give a date or a transaction. To go as far as they do, set the annotation ${UNSAFE_PITR}.`;
  return cannotRestore(target, "ArchiveDamaged", `${why} ${mend}`);
}

/** After a restore by Percona's operator, Refloat archives under a timeline that the backup does not name. */
async function refuseOvertaken(store: ObjectStore, end: GtidSet, target: RecoveryTarget): Promise<void> {
  for (const source of lastNumbers(end).keys()) {
    const reached = /^[\da-f-]{36}$/.test(source) ? (await readHead(store, source))?.position : undefined;
    if (!reached?.contains(end) || end.contains(reached)) continue;
    const why = `the binlogs of Percona's collector end at ${end}, and Refloat's archive of timeline ${source} goes on to ${reached}.`;
    throw cannotRestore(target, "AmbiguousTimeline", `${why} Give a date or a transaction, or use a later backup.`);
  }
}

/** `newest` is what the last file holds. `foreign` is the first file of another history that is newer than that. */
function chain(
  files: CollectedFile[],
  { timeline, consistentAt }: BackupPoint,
  start: GtidSet,
): { segments: Segment[]; position: GtidSet; newest: GtidSet; foreign?: CollectedFile } {
  const segments: Segment[] = [];
  let position = start;
  let newest = GtidSet.EMPTY;
  let foreign: CollectedFile | undefined;
  const isSource = [start, ...files.map(({ holds }) => holds)].some((gtids) => lastNumbers(gtids).has(timeline));
  const marks = isSource ? [timeline] : [...lastNumbers(start).keys()];
  for (const file of files) {
    const { key, size, holds, previous, startedAt } = file;
    if (position.contains(holds)) continue;
    const known = previous.union(holds);
    // Files of a history that an earlier restore abandoned also continue the position, but lack the backup's source.
    const abandoned = startedAt < Date.parse(consistentAt) && marks.some((source) => !lastNumbers(known).has(source));
    if (abandoned || !continues(known, position, timeline)) {
      foreign ??= file;
      continue;
    }
    foreign = undefined;
    newest = holds;
    const before = position.union(previous).union(leadingUpTo(holds, position));
    position = before.union(holds);
    const lastCommitAt = new Date(startedAt).toISOString();
    const header = { format: ARCHIVE_FORMAT, timeline, before, after: position, lastCommitAt } as const;
    segments.push({ key, size, from: before.size, to: position.size, lastCommit: startedAt, plain: header });
  }
  return { segments, position, newest, foreign };
}

/** Whether a file continues a position: it shares a GTID source with it, and lags in none of its sources. */
function continues(known: GtidSet, position: GtidSet, timeline: string): boolean {
  const ours = lastNumbers(position);
  const shared = [...lastNumbers(known)].filter(([source]) => ours.has(source) || source === timeline);
  if (shared.length === 0) return position.isEmpty;
  return shared.every(([source, last]) => last >= (ours.get(source) ?? 0));
}

/** A source numbers its transactions without gaps, so these came between a position and a file. */
function leadingUpTo(holds: GtidSet, position: GtidSet): GtidSet {
  const reached = lastNumbers(position);
  const all = [...lastNumbers(holds)].map(
    ([source, last]) => [source, [(reached.get(source) ?? 0) + 1, last]] as const,
  );
  return GtidSet.of(all).minus(holds);
}

function lastNumbers(gtids: GtidSet): Map<string, number> {
  return new Map([...gtids.entries()].map(([source, [, last]]) => [source, last]));
}
