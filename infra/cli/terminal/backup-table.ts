import type { HistoryBackup, HistoryView } from "../../../shared/database/history/timeline.ts";
import type { Proof } from "../../../shared/resources/policy/protection.ts";
import { columns, showTime } from "./text.ts";

/** One database's backups and what they restore to. `list -o json` prints these. */
export interface Listing<Backup extends HistoryBackup = HistoryBackup>
  extends Pick<HistoryView, "timelines" | "archiveProblem"> {
  namespace: string;
  database: string;
  backups: Backup[];
}

/** The columns that every listing has, then `more`, and after them the problems and the ranges. */
export function describeListings<Backup extends HistoryBackup>(
  listings: readonly Listing<Backup>[],
  withNamespace: boolean,
  more: Record<string, (backup: Backup) => string>,
): string[] {
  const nameOf = ({ namespace, database }: Listing): string => (withNamespace ? `${namespace}/${database}` : database);
  const rows = listings.flatMap((listing) =>
    listing.backups.map((backup) => [
      nameOf(listing),
      backup.name,
      showTime(backup.at),
      ...Object.values(more).map((cell) => cell(backup)),
    ]),
  );
  const notes = listings.flatMap((listing) => notesOn(listing, nameOf(listing)));
  return [
    ...columns([["DATABASE", "BACKUP", "TIME", ...Object.keys(more)], ...rows]),
    ...(notes.length > 0 ? ["", ...notes] : []),
  ];
}

export function showProof(proof: Proof | undefined): string {
  if (!proof) return "";
  return proof.passed ? "passed" : "FAILED";
}

function notesOn({ backups, timelines, archiveProblem }: Listing, name: string): string[] {
  // A range is shown in whole seconds that lie inside it.
  const nextSecond = (time: string): string => new Date(Math.ceil(Date.parse(time) / 1000) * 1000).toISOString();
  return [
    ...backups.flatMap((backup) => (backup.problem ? [`${backup.name}: ${backup.problem}`] : [])),
    ...backups.flatMap(({ name: backup, safety }) =>
      safety ? [`${backup} is the safety backup of the data that ${safety.restore.replace("/", " ")} replaced.`] : [],
    ),
    ...(archiveProblem ? [`The archive of ${name} cannot be read: ${archiveProblem}`] : []),
    ...timelines.flatMap(({ id, current, ranges, gaps }) => {
      const where = current ? "" : `, on timeline ${id}, which is no longer in use`;
      return [
        ...ranges
          .filter(({ from, until }) => nextSecond(from) <= until)
          .map(
            ({ from, until }) =>
              `${name} restores to any time from ${showTime(nextSecond(from))} to ${showTime(until)}${where}.`,
          ),
        ...gaps.map(({ from, missing }) => `${name} has a gap after ${showTime(from)}${where}: ${missing} is missing.`),
      ];
    }),
  ];
}
