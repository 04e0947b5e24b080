import { newTimeline } from "../../recovery/timeline-id.ts";
import { formatLsn, parseLsn } from "./lsn.ts";

/*
 * PostgreSQL numbers its timelines, and two restores of one backup may give the same number to different data. So a
 * restore ends the timeline's history file with a comment that names it. Replicas and later timelines copy that file.
 */

const MARK = "# refloat timeline ";

/** One of PostgreSQL's timelines, up to the one that a server is on. */
export interface WalTimeline {
  id: string;
  number: number;
  /** Where it left the one before. 0 for the first. */
  begin: number;
  /** A restore of this very database began it. */
  restored: boolean;
}

/** Oldest first. `prefix` begins each of the database's timelines, and `history` is the text of the last one's file. */
export function walTimelines(prefix: string, systemId: string, current: number, history: string): WalTimeline[] {
  const entries: { parent: number; begin: number; mark?: string }[] = [];
  for (const line of history.split("\n")) {
    const [, parent, lsn] = /^\s*(\d+)\s+(\w+\/\w+)/.exec(line) ?? [];
    const last = entries.at(-1);
    if (lsn) entries.push({ parent: Number(parent), begin: parseLsn(lsn) });
    else if (last && line.startsWith(MARK)) last.mark = line.slice(MARK.length).trim();
  }
  return [undefined, ...entries].map((entry, at) => {
    const number = entries[at]?.parent ?? current;
    const restored = entry?.mark?.startsWith(prefix) === true;
    const seed = JSON.stringify([
      systemId,
      number,
      entries.slice(0, at).map(({ parent, begin, mark }) => [parent, begin, mark]),
    ]);
    return {
      id: restored ? (entry?.mark as string) : newTimeline(prefix, seed),
      number,
      begin: entry?.begin ?? 0,
      restored,
    };
  });
}

/** The timeline of a database that initdb or pg_upgrade has just made. */
export function firstTimeline(prefix: string, systemId: string): string {
  return (walTimelines(prefix, systemId, 1, "")[0] as WalTimeline).id;
}

export function markLine(timeline: string): string {
  return `${MARK}${timeline}\n`;
}

export function historyLine(parent: number, begin: number): string {
  return `${parent}\t${formatLsn(begin)}\tno recovery target specified\n`;
}
