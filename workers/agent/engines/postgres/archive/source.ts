import { ARCHIVE_SLOT } from "../../../../../shared/engines/postgres/archive-slot.ts";
import type { WalTimeline } from "../../../../../shared/engines/postgres/history-file.ts";
import { formatLsn, parseLsn } from "../../../../../shared/engines/postgres/lsn.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import type { TimelineOrigin } from "../../../../../shared/recovery/origin.ts";
import { recordOrigin } from "../../../../../shared/repository/catalog.ts";
import type { DatabaseIdentity } from "../../../../../shared/repository/manifest-schema.ts";
import { readFork, readHead, writeFork } from "../../../../../shared/repository/timeline.ts";
import type { ObjectStore } from "../../../../../shared/storage/object-store.ts";
import { readPromotion } from "../../../archive/promotion.ts";
import { acrossReset } from "../../../archive/timeline-end.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { withTaskStore } from "../../../task-store.ts";
import type { LiveArchive } from "../../access.ts";
import { type Primary, promotionOf, readFlushed, withPrimary } from "../server/primary.ts";
import { isWalRemoved, type WalMessage } from "../server/replication.ts";
import type { Session } from "../server/session.ts";
import type { NameBook } from "./name-book.ts";
import { WalWriter } from "./wal-writer.ts";

/** A primary, and the writer of the timeline that it is on. */
export interface WalSource {
  primary: Primary;
  writer: WalWriter;
  store: ObjectStore;
  /** How a fail-over began that timeline, if one did. */
  origin?: TimelineOrigin;
}

/** Finishes the timelines that the primary has left by fail-overs, and opens the one that it is on. */
export function withWalSource(
  input: LiveArchive,
  names: NameBook,
  context: AgentContext,
  use: (source: WalSource) => Promise<void>,
): Promise<void> {
  const { database, access } = input;
  return withTaskStore(input.storage, context, (store) =>
    acrossReset(() =>
      withPrimary(access, context, async (primary) => {
        const { systemId, major: version, segmentBytes, timelines, session } = primary;
        const resume = async ({ id, number }: WalTimeline): Promise<WalWriter> => {
          const writer = await WalWriter.resume(
            store,
            { database, systemId, version, segmentBytes, id, number },
            names,
          );
          writer.refreshNames = () => names.refresh(session);
          return writer;
        };
        const recorded = input.origin;
        if (recorded && timelines.some(({ id }) => id === recorded.timeline))
          await recordOrigin(store, database, recorded);
        const left = await timelinesLeft(store, timelines);
        for (const [at, parent] of left.entries()) {
          const child = left[at + 1] ?? primary.timeline;
          const writer = await resume(parent);
          await finishTimeline(primary, writer, parent, child.begin);
          await recordPromotion(store, database, writer, parent, child, session.address.name);
        }
        const writer = await resume(primary.timeline);
        const origin = (await readPromotion(store, primary.timeline.id)) ?? (await promotionOf(primary));
        await use({ primary, writer, store, origin });
      }),
    ),
  );
}

/** The ancestors from the newest that the archive knows. None if it knows how the primary's own began, or knows none at all. */
async function timelinesLeft(store: ObjectStore, timelines: WalTimeline[]): Promise<WalTimeline[]> {
  for (let at = timelines.length - 1; at >= 0; at--) {
    const { id, restored } = timelines[at] as WalTimeline;
    // The primary's own may have been archived before its parent was known.
    const isKnown = (await readFork(store, id)) || (at < timelines.length - 1 && (await readHead(store, id)));
    if (isKnown) return timelines.slice(at, -1);
    if (restored) break;
  }
  return [];
}

/** A promoted replica has its old primary's WAL up to the switch. What it no longer has stays a gap. */
async function finishTimeline(
  { session }: Primary,
  writer: WalWriter,
  { number }: WalTimeline,
  end: number,
): Promise<void> {
  if (writer.stored.size >= end || writer.stored.isEmpty) return;
  try {
    for await (const { at, bytes } of streamTo(writer, session, number))
      await writer.accept(bytes.subarray(0, Math.max(0, end - at)));
  } catch (error) {
    if (!isWalRemoved(error)) throw error;
  }
  await writer.storeSegment();
  await writer.storeHead();
}

async function recordPromotion(
  store: ObjectStore,
  database: DatabaseIdentity,
  writer: WalWriter,
  parent: WalTimeline,
  child: WalTimeline,
  promoted = "A replica",
): Promise<void> {
  const leftAt = Math.floor(Math.max(writer.lastCommit, writer.completeUntil));
  await writeFork(store, child.id, {
    database,
    parent: parent.id,
    replaced: parent.id,
    forkedAt: GtidSet.upToLsn(child.begin),
    skipped: GtidSet.EMPTY,
    // The new timeline's first commits are older than this task's knowledge of them.
    startedAt: new Date(leftAt + 1).toISOString(),
    base: { database, timeline: parent.id, consistentAt: new Date(leftAt).toISOString() },
    promoted,
    lossless: writer.committed <= child.begin || undefined,
  });
}

/** The primary's WAL from where the writer stands. Where that is gone, it records a gap and goes on from a checkpoint. */
export async function* followPrimary({ primary, writer }: WalSource, heartbeatMs?: number): AsyncGenerator<WalMessage> {
  const { session, number } = primary;
  if ((await readFlushed(session)).lsn < writer.stored.size) await writer.seal();
  for (let isThere = !writer.stored.isEmpty; ; isThere = false) {
    if (!isThere) {
      const { lsn, at } = await session.row<{ lsn: string; at: Date }>(OLDEST_START, [
        ARCHIVE_SLOT,
        formatLsn(writer.end),
      ]);
      await writer.passOver(parseLsn(lsn), at.getTime());
    }
    try {
      return yield* streamTo(writer, session, number, heartbeatMs);
    } catch (error) {
      if (!isWalRemoved(error)) throw error;
      await writer.storeSegment();
    }
  }
}

/** A record's start that the server still has. The time is one before which nothing later was committed, if it is the checkpoint's. */
const OLDEST_START = `SELECT least(redo_lsn, kept)::text AS lsn, CASE WHEN kept < redo_lsn THEN 'epoch' ELSE checkpoint_time END AS at
  FROM pg_control_checkpoint(),
  (SELECT min(restart_lsn) AS kept FROM pg_replication_slots WHERE slot_name = $1 AND wal_status = 'reserved' AND restart_lsn > $2) AS slot`;

async function* streamTo(
  writer: WalWriter,
  session: Session,
  timeline: number,
  heartbeatMs?: number,
): AsyncGenerator<WalMessage> {
  try {
    yield* (await session.replication()).stream(writer.begin(), timeline, heartbeatMs);
  } catch (error) {
    if (!isWalRemoved(error) || !writer.last || writer.received > writer.stored.size) throw error;
    // The record that was to be compared may be the last of a file that has gone.
    writer.last = undefined;
    yield* (await session.replication()).stream(writer.begin(), timeline, heartbeatMs);
  }
}
