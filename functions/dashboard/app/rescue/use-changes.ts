import { useState } from "preact/hooks";
import type { FoundChanges } from "../../../../shared/database/history/changes.ts";
import { ofDatabase } from "../api.ts";
import type { Named } from "../routes.ts";
import { SECOND } from "../time.ts";
import { type Resource, useResource } from "../use-resource.ts";
import { mergeChanges } from "./merge-changes.ts";

export interface ChangeFilter {
  period: number;
  table: string;
  /** Of one row of that table. */
  rowKey: string;
  minRows: number;
}

export interface ChangeSearch extends Resource<FoundChanges> {
  /** Goes on from where the search stopped early. */
  searchFurther(): void;
  searchingFurther: boolean;
}

const LIMIT = 200;

/**
 * A search reads the binlogs themselves, so the period is read once, and after that only what was archived since.
 * A restore makes old changes undone, so a new `timeline` starts afresh. Without one, there is nothing to search.
 */
export function useChanges(database: Named, timeline: string | undefined, filter: ChangeFilter): ChangeSearch {
  const { period, table, minRows } = filter;
  const rowKey = table.trim() && filter.rowKey.trim();
  const [furtherFrom, setFurtherFrom] = useState<FoundChanges["stoppedEarly"]>();

  async function load(signal: AbortSignal, known?: FoundChanges): Promise<FoundChanges> {
    const search = (since: number, until?: string): Promise<FoundChanges> => {
      const query = {
        since: new Date(Math.max(0, since)).toISOString(),
        until,
        table: table.trim(),
        key: rowKey,
        minRows: rowKey ? undefined : minRows,
        limit: LIMIT,
      };
      return ofDatabase(database, "changes", query)(signal);
    };
    if (!known) return search(Date.now() - period);
    if (furtherFrom && furtherFrom === known.stoppedEarly)
      return mergeChanges(known, await search(Date.parse(known.since), furtherFrom.searchedBackTo));
    const readUntil = Math.min(Date.parse(known.archivedTo ?? known.since), Date.parse(known.until));
    const newer = await search(Math.max(Date.parse(known.since), readUntil - SECOND));
    return newer.stoppedEarly ? { ...newer, since: known.since } : mergeChanges(newer, known);
  }

  const key = timeline && JSON.stringify([timeline, period, table.trim(), rowKey, minRows]);
  const found = useResource(key, load, { everyMs: 5 * SECOND, delayMs: table ? 400 : 0 });
  return {
    ...found,
    searchingFurther: furtherFrom !== undefined && furtherFrom === found.data?.stoppedEarly,
    searchFurther() {
      setFurtherFrom(found.data?.stoppedEarly);
      found.reload();
    },
  };
}
