import type { Change } from "../../../../shared/database/history/changes.ts";
import type { HistoryBackup } from "../../../../shared/database/history/timeline.ts";
import { formatExactly, type Zone } from "../time.ts";
import { counted } from "../words.ts";

/** What was picked to restore to. For a change, that is the moment just before it. */
export type Point =
  | { type: "change"; change: Change }
  | { type: "backup"; backup: HistoryBackup }
  | { type: "date"; at: number }
  | { type: "latest" };

export function timeOf(point: Point, now: number): number {
  if (point.type === "change") return Date.parse(point.change.at);
  if (point.type === "backup") return Date.parse(point.backup.at);
  return point.type === "date" ? point.at : now;
}

export function keyOf(point: Point | undefined): string {
  if (point?.type === "change") return `${point.change.timeline}/${point.change.gtid}`;
  if (point?.type === "backup") return `${point.backup.kind}/${point.backup.name}`;
  return point?.type === "date" ? `${point.at}` : `${point?.type}`;
}

/** Reads as the end of "Restore to …". */
export function describePoint(point: Point, zone: Zone): string {
  if (point.type === "change") return `just before ${describeChange(point.change)}`;
  if (point.type === "backup") return `backup ${point.backup.name}`;
  return point.type === "date" ? formatExactly(point.at, zone) : "the latest transaction";
}

/** Such as `DROP TABLE shop.orders` or `DELETE of 1,200 rows in shop.orders`. */
export function describeChange({ operation, tables, object, rows, written }: Change): string {
  // `rows` counts only the tables that were searched for, and those come first.
  const others = written && rows !== undefined ? written.reduce((sum, one) => sum + one.rows, -rows) : 0;
  if (others > 0 && rows)
    return `${operation} of ${counted(rows, "row")} in ${tables[0]}, with ${counted(others, "row")} elsewhere`;
  const more = tables.length > 2 ? ` and ${tables.length - 2} more` : "";
  const names =
    tables
      .slice(0, 2)
      .map((name) => name.replace(/\.\*$/, ""))
      .join(", ") + more;
  return rows === undefined
    ? `${operation} ${object ?? names}`.trim()
    : `${operation} of ${counted(rows, "row")}${names && ` in ${names}`}`;
}

/** Whether a change destroyed something, and no restore has mended that since. */
export function isAccident({ destructive, undone }: Change): boolean {
  return destructive && !undone;
}
