import { createHash } from "node:crypto";
import type { ObjectName } from "../../kube/kube-client.ts";

/*
 * A server's UUID cannot name the timeline of a database with replicas: each has its own, and MariaDB has none. So an
 * empty table does, by its name. It replicates, shows among a stopped server's files, and goes with the data.
 */

const TABLE_PREFIX = "refloat_timeline_";
const MARK = /^refloat_timeline_([0-9a-f]{8})([0-9a-f]{4})([0-9a-f]{4})([0-9a-f]{4})([0-9a-f]{12})$/;

/** For LIKE, and for a replication filter. */
export const MARK_PATTERN = `refloat\\_timeline\\_${"_".repeat(32)}`;

/** Begins each timeline of one database, so that a dump which is loaded into another does not bring its history along. */
export function timelinePrefix({ namespace, name }: ObjectName): string {
  return digest(`${namespace}/${name}`).slice(0, 8);
}

/** The same seed gives the same timeline. */
export function newTimeline(prefix: string, seed: string): string {
  return timelineOfMark(TABLE_PREFIX + prefix + digest(seed).slice(0, 24)) as string;
}

/** The table's name in the database `mysql`. */
export function markTable(timeline: string): string {
  return TABLE_PREFIX + timeline.replaceAll("-", "");
}

export function timelineOfMark(table: string): string | undefined {
  return MARK.exec(table)?.slice(1).join("-");
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}
