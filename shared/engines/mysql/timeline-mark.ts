/*
 * A server's UUID cannot name the timeline of a database with replicas: each has its own, and MariaDB has none. So an
 * empty table does, by its name. It replicates, shows among a stopped server's files, and goes with the data.
 */

const TABLE_PREFIX = "refloat_timeline_";
const MARK = /^refloat_timeline_([0-9a-f]{8})([0-9a-f]{4})([0-9a-f]{4})([0-9a-f]{4})([0-9a-f]{12})$/;

/** For LIKE, and for a replication filter. */
export const MARK_PATTERN = `refloat\\_timeline\\_${"_".repeat(32)}`;

/** The table's name in the database `mysql`. */
export function markTable(timeline: string): string {
  return TABLE_PREFIX + timeline.replaceAll("-", "");
}

export function timelineOfMark(table: string): string | undefined {
  return MARK.exec(table)?.slice(1).join("-");
}
