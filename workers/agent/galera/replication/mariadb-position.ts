import { GtidSet } from "../../../../shared/recovery/gtid-set.ts";
import type { Session } from "../../engines/mysql/server/session.ts";
import { MARKER_SQL } from "../../engines/mysql/server/timeline-start.ts";
import { USUAL_IDENTITY } from "../identity.ts";
import type { Offer } from "./probe.ts";

// MariaDB's GTIDs are bare numbers in a domain, so a replica's own must never be taken for its source's.

export const SEED = "Restore a fresh backup of the source into this cluster, with the channel in its spec";

function lastIn(position: string | undefined, domain: number): number {
  const entries = [...GtidSet.parsePosition(position ?? "").entries()];
  return entries.find(([source]) => source === String(domain))?.[1][1] ?? 0;
}

/**
 * Why the source cannot continue from this position, if so. A transaction in the cluster's own domain shows that it
 * was restored as a replica, or has passed this check before. Without one, those in the usual domain are its own work,
 * and only a source that was once its replica has the same.
 */
export function positionProblem(position: string, identity: number, offer: Offer): string | undefined {
  const own = lastIn(position, USUAL_IDENTITY);
  if (own === 0 || lastIn(position, identity) > 0) return undefined;
  if (offer.domain !== String(USUAL_IDENTITY) && lastIn(offer.position, USUAL_IDENTITY) === own) return undefined;
  return `This cluster has transactions of its own, whose GTIDs would pass for the source's. ${SEED}`;
}

/** All that the cluster has committed, through whichever member. */
export async function clusterPosition(session: Session): Promise<string> {
  return replicated(session, async () => {
    for (const sql of ["SET SESSION wsrep_sync_wait = 1", "BEGIN", "COMMIT"]) await session.query(sql);
    return session.value("SELECT @@global.gtid_binlog_pos");
  });
}

/** No channel may run. The last replicator may have been another member, so this one's own record is stale. */
export async function takePosition(session: Session, identity: number, offer: Offer): Promise<void> {
  const position = await clusterPosition(session);
  const problem = positionProblem(position, identity, offer);
  if (problem) throw new Error(problem);
  if (lastIn(position, identity) === 0) await replicated(session, () => session.query(MARKER_SQL));
  // Otherwise a source that lacks the replica's last transaction would go on from its next one.
  await session.query("SET GLOBAL gtid_strict_mode = ON");
  await session.query("SET GLOBAL gtid_slave_pos = ?", [await clusterPosition(session)]);
}

async function replicated<T>(session: Session, act: () => Promise<T>): Promise<T> {
  await session.query("SET SESSION wsrep_on = ON, sql_log_bin = 1");
  try {
    return await act();
  } finally {
    await session.query("SET SESSION wsrep_on = OFF, sql_log_bin = 0");
  }
}
