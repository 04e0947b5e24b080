import { readLoggedSql, TRANSACTION_CONTROL } from "../../engines/mysql/binlog/logged-sql.ts";
import { readEventChange, withEventChange } from "../../engines/mysql/binlog/scheduled-events.ts";
import { classifyStatement } from "../../engines/mysql/binlog/statements.ts";
import { TableSet } from "../../engines/mysql/binlog/table-set.ts";
import { showTable, type TableName } from "../../engines/mysql/table-name.ts";
import { showRelation } from "../../engines/postgres/relation-name.ts";
import { firstFew, formatTime } from "../../format.ts";
import type { Route } from "../../recovery/route.ts";
import type { RecoveryTarget } from "../../recovery/target.ts";
import type { Archives } from "../../repository/archives.ts";
import { type Inventory, type ScheduledEvent, showEvent } from "../../repository/inventory.ts";
import { RouteReader } from "./route-reader.ts";

/** A plan must come quickly, however long the replay is. */
const SEARCH_LIMIT_MS = 2000;

/** The binlogs that a restore would replay. */
export interface ReplaySource {
  archives: Archives;
  route: Route;
  target: RecoveryTarget;
}

/** What a restore gives. `tables` is missing unless the backup records its own and the whole replay was read. */
export interface Contents {
  events: ScheduledEvent[];
  tables?: TableName[];
  /** Where the reading of the replay stopped short. */
  searchedTo?: number;
}

/** Follows a backup's inventory through the DDL of a replay. */
export async function contentsAt(inventory: Inventory | undefined, replay?: ReplaySource): Promise<Contents> {
  let events = inventory?.events ?? [];
  // WAL holds no statements, so only a backup as it is has a known list.
  if (replay?.route[0]?.from.isWal) return { events };
  if (!replay) return { events, tables: inventory?.tables };
  const tables = new TableSet(inventory?.tables ?? []);
  const deadline = Date.now() + SEARCH_LIMIT_MS;
  let searchedTo: number | undefined;
  try {
    for await (const pieces of new RouteReader(replay.archives, replay.target, { crossGaps: false }).read(
      replay.route,
    )) {
      for (const piece of pieces) {
        if (piece.kind === "commit") searchedTo = piece.transaction.committedAt;
        if (piece.kind !== "statement" || TRANSACTION_CONTROL.test(piece.sql)) continue;
        const logged = readLoggedSql(piece.event);
        const change = readEventChange(logged);
        if (change) events = withEventChange(events, change);
        tables.follow(classifyStatement(logged.sql, logged.database));
      }
      if (Date.now() > deadline) return { events, searchedTo };
    }
    return { events, tables: inventory && tables.list() };
  } catch {
    // The lists of tables and events must not fail the plan, as when this machine lacks a segment's key.
    return { events, searchedTo };
  }
}

/** The plan's warning about the scheduled events that a restore leaves enabled. */
export function runningEventsWarning({ events, searchedTo }: Contents): string[] {
  const names = events
    .filter(({ enabled }) => enabled)
    .map((event) => `${showEvent(event)}${event.once ? " (once, unless its time has passed)" : ""}`);
  if (names.length === 0) return [];
  const more = searchedTo ? ` Changes to events after ${formatTime(new Date(searchedTo))} were not looked for.` : "";
  return [`After a restore of the whole database, these scheduled events go on running: ${firstFew(names)}.${more}`];
}

export function unloggedWarning({ unlogged = [] }: Partial<Inventory> = {}): string[] {
  return unlogged.length > 0 ? [`Unlogged tables come back empty. The backup has these: ${firstFew(unlogged)}.`] : [];
}

export function showListed(name: Inventory["tables"][number]): string {
  return name.database === undefined ? showTable(name) : showRelation(name);
}
