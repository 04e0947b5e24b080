import { abridged } from "../../../../../shared/format.ts";
import { GtidSet, type Interval } from "../../../../../shared/recovery/gtid-set.ts";
import { newTimeline } from "../../../../../shared/recovery/timeline-id.ts";
import type { DatabaseIdentity } from "../../../../../shared/repository/manifest-schema.ts";
import { writeFork, writeHead } from "../../../../../shared/repository/timeline.ts";
import type { ObjectStore } from "../../../../../shared/storage/object-store.ts";
import { NewTimeline } from "../../../archive/timeline-end.ts";
import { setMark, withMarkLock } from "../server/mark.ts";
import { type Connected, readRole } from "../server/roles.ts";
import { readPosition, readServerState, type ServerState } from "../server/server-state.ts";
import type { ArchiveWriter } from "./archive-writer.ts";

/*
 * Replication is asynchronous, so a replica may be promoted without the last transactions that were archived from the
 * old primary. The archive then holds two histories, and the new one becomes a timeline that forks where they part.
 */

/** The part of an archive that a MariaDB holds too. Only who wrote a number tells whether it is the same transaction. */
export function sharedByWriters(archived: GtidSet, writers: Record<string, number>, holds: GtidSet): GtidSet {
  const held = new Map([...holds.entries()].map(([writer, [, last]]) => [writer, last]));
  const lasts = [...archived.entries()].map(([domain, [, last]]): [string, Interval] => {
    const own = Object.entries(writers).filter(([writer]) => writer.startsWith(`${domain}-`));
    const reached = Math.max(0, ...[...held].map(([writer, number]) => (writer.startsWith(`${domain}-`) ? number : 0)));
    const shared = Math.max(0, ...own.map(([writer, number]) => Math.min(number, held.get(writer) ?? 0)));
    const hasNewest = shared === Math.max(0, ...own.map(([, number]) => number));
    return [domain, [1, Math.min(last, hasNewest ? reached : shared)]];
  });
  return GtidSet.of(lasts);
}

/** Returns if the primary can continue the archive. Otherwise it throws, with NewTimeline once it has begun one. */
export async function settleFailover(
  { address, session }: Connected,
  state: ServerState,
  writer: ArchiveWriter,
  { store, database }: { store: ObjectStore; database: DatabaseIdentity },
): Promise<void> {
  const {
    position: archived,
    marks: { writers = {} },
  } = writer;
  const position = await readPosition(session, state);
  const shared = state.mariadb
    ? sharedByWriters(archived, writers, (await readRole(session)).holds)
    : archived.intersection(position);
  const lacking = archived.minus(shared);
  if (lacking.isEmpty) return;
  const own = await session.value(`SELECT @@global.${state.mariadb ? "server_id" : "server_uuid"}`);
  const wroteThem = state.mariadb
    ? Object.entries(writers).some(
        ([name, number]) => name.endsWith(`-${own}`) && lacking.has({ source: name.split("-")[0] ?? "", number }),
      )
    : [...lacking.entries()].some(([source]) => source.startsWith(own));
  if (wroteThem || shared.isEmpty) await writer.seal();
  // Until it has taken a write, it may as well be an old primary, or a replica that somebody has stopped.
  if (shared.contains(position))
    throw new Error(
      `${address.name} lacks ${abridged(`${lacking}`)}, which the archive has. If it is the primary now, the archive goes on with its first write`,
    );

  const timeline = newTimeline(state.timeline.slice(0, 8), `${writer.timeline}/${shared}`);
  const { lastStoredCommit, completeUntil } = writer;
  const leftAt = Math.max(lastStoredCommit, completeUntil);
  const base = { database, timeline: state.timeline, consistentAt: new Date(leftAt).toISOString() };
  // The new history's first commits are older than this task's knowledge of them.
  const startedAt = new Date(leftAt + 1).toISOString();
  await withMarkLock(session, async () => {
    if ((await readServerState(session)).timeline !== state.timeline) return;
    const fork = { database, parent: state.timeline, forkedAt: shared, skipped: GtidSet.EMPTY, startedAt };
    await writeFork(store, timeline, { ...fork, replaced: state.timeline, base, promoted: address.name });
    await writeHead(store, timeline, { database, position: shared });
    await setMark(session, timeline);
  });
  throw new NewTimeline(`${address.name} was promoted without the old primary's last transactions`);
}
