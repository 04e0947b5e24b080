import type { Archives } from "../archive/archives.ts";
import type { ScheduledEvent } from "../archive/inventory.ts";
import { showEvent } from "../archive/inventory.ts";
import { readLoggedSql, TRANSACTION_CONTROL } from "../binlog/logged-sql.ts";
import { readEventChange, withEventChange } from "../binlog/scheduled-events.ts";
import { firstFew, formatTime } from "../format.ts";
import type { Route } from "../recovery/route.ts";
import type { Target } from "../recovery/target.ts";
import { RouteReader } from "./route-reader.ts";

/** A plan must come quickly, however long the replay is. */
const SEARCH_LIMIT_MS = 2000;

/** The binlogs that a restore would replay. */
interface Stretch {
  archives: Archives;
  route: Route;
  target: Target;
}

/** The plan's warning about the scheduled events that a restore leaves enabled. `inBackup` are those of its backup. */
export async function runningEventsWarning(inBackup: ScheduledEvent[], replay?: Stretch): Promise<string[]> {
  const { events, searchedTo } = replay ? await followEvents(inBackup, replay) : { events: inBackup };
  const names = events
    .filter(({ enabled }) => enabled)
    .map((event) => `${showEvent(event)}${event.once ? " (once, unless its time has passed)" : ""}`);
  if (names.length === 0) return [];
  const more = searchedTo ? ` Changes to events after ${formatTime(new Date(searchedTo))} were not looked for.` : "";
  return [`After a restore of the whole database, these scheduled events go on running: ${firstFew(names)}.${more}`];
}

async function followEvents(
  inBackup: ScheduledEvent[],
  { archives, route, target }: Stretch,
): Promise<{ events: ScheduledEvent[]; searchedTo?: number }> {
  const deadline = Date.now() + SEARCH_LIMIT_MS;
  let events = inBackup;
  let searchedTo: number | undefined;
  try {
    for await (const pieces of new RouteReader(archives, target, { crossGaps: false }).read(route)) {
      for (const piece of pieces) {
        if (piece.kind === "commit") searchedTo = piece.transaction.committedAt;
        if (piece.kind !== "statement" || TRANSACTION_CONTROL.test(piece.sql)) continue;
        const change = readEventChange(readLoggedSql(piece.event));
        if (change) events = withEventChange(events, change);
      }
      if (Date.now() > deadline) return { events, searchedTo };
    }
    return { events };
  } catch {
    // A list of events is not worth a refusal, as when this machine lacks a segment's key.
    return { events, searchedTo };
  }
}
