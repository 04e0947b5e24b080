import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { readIfPresent } from "../../../../../shared/storage/files.ts";
import { identityOfDomain, USUAL_IDENTITY } from "../../../galera/identity.ts";

// Galera on MariaDB numbers transactions from a counter in InnoDB, which a replay without Galera does not move.
// Left alone, a restored cluster would give the replayed transactions' numbers to new ones.

const FILE = "timeline.start";

/** A table that never exists. Dropping it is a transaction that changes nothing. */
export const START_MARKER = "refloat_timeline_start";
export const MARKER_SQL = `DROP TABLE IF EXISTS mysql.${START_MARKER}`;

/** Leaves word of a restored data folder's position for the member that will start on it. */
export function noteTimelineStart(dataDir: string, position: string): Promise<void> {
  return writeFile(join(dataDir, FILE), position, { flush: true });
}

/** SQL for the server's init file, which moves the counter past that position before any client can write. */
export async function timelineStartSql(dataDir: string, domain: number): Promise<string> {
  const text = await readIfPresent(join(dataDir, FILE));
  if (!text) return "";
  const lasts = new Map([...GtidSet.parse(text).entries()].map(([source, [, last]]) => [Number(source), last]));
  const last = lasts.get(domain);
  const statements = [
    "SET SESSION sql_log_bin = 1",
    ...(domain === USUAL_IDENTITY ? [] : positionStatements([...lasts])),
    "SET SESSION wsrep_on = ON",
    // The counter cannot go back, and in a domain that has no transaction yet, any number will do.
    ...(last ? [`SET SESSION wsrep_gtid_seq_no = ${last + 1}`] : []),
    MARKER_SQL,
  ];
  return statements.map((statement) => `${statement};\n`).join("");
}

/** A replica goes on from its binlog's position, so that must name the last transaction of each domain. */
function positionStatements(lasts: [domain: number, last: number][]): string[] {
  return [
    // While it is on, no session may take another server id.
    "SET GLOBAL wsrep_gtid_mode = OFF",
    ...lasts.flatMap(([domain, last]) => [
      `SET SESSION gtid_domain_id = ${domain}, server_id = ${identityOfDomain(domain)}, gtid_seq_no = ${last}`,
      MARKER_SQL,
    ]),
    "SET SESSION gtid_domain_id = DEFAULT, server_id = DEFAULT",
    "SET GLOBAL wsrep_gtid_mode = ON",
  ];
}

export function forgetTimelineStart(dataDir: string): Promise<void> {
  return rm(join(dataDir, FILE), { force: true });
}
