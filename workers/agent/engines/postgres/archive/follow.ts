import { setTimeout as sleep } from "node:timers/promises";
import { formatBytes } from "../../../../../shared/format.ts";
import { timelineFolder } from "../../../../../shared/repository/timeline.ts";
import { IDLE_MS, keepArchiving, whileCompacting } from "../../../archive/keep-archiving.ts";
import { NewTimeline } from "../../../archive/timeline-end.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import type { ArchiverInput, LiveArchive } from "../../access.ts";
import { flushCommits, readFlushed } from "../server/primary.ts";
import { MemberSlots } from "./member-slots.ts";
import { walMerging } from "./merge-wal.ts";
import { NameBook } from "./name-book.ts";
import { followPrimary, type WalSource, withWalSource } from "./source.ts";

/** Once the archive has received `lsn`, it holds every commit before `time`. */
interface Mark {
  time: number;
  lsn: number;
}

const LONGEST_HEARTBEAT_MS = 1000;
/** A busy server sends each commit alone. Reading them in batches takes a fraction of the processor's time. */
const GATHER_MS = 50;
const SMALL_READ = 48 * 1024;
/** The share of the slot's bound at which the archiver reports a problem. */
const ALERT_SHARE = 0.5;

/** The archiver: streams WAL to storage until it is stopped. */
export function archiveWal(input: ArchiverInput, context: AgentContext): Promise<void> {
  const names = new NameBook();
  return keepArchiving("WAL is not being archived", context, () =>
    withWalSource(input, names, context, async (source) => {
      const slots = new MemberSlots(source.primary, input, context);
      try {
        await slots.own.ensure();
        await names.refresh(source.primary.session);
        await whileCompacting(
          source.store,
          source.writer,
          { merging: walMerging, compact: input.compact },
          context,
          () => follow(source, slots, input, context),
        );
      } finally {
        slots.close();
      }
    }),
  );
}

/** Stores all that a running database has committed so far, without waiting for its archiver's next upload. */
export function catchUpWal(input: LiveArchive, context: AgentContext): Promise<void> {
  return withWalSource(input, new NameBook(), context, async (source) => {
    const { writer, primary } = source;
    const { lsn, now } = await flushCommits(primary.session);
    const { lsn: flushed } = await readFlushed(primary.session);
    for await (const { bytes } of followPrimary(source)) {
      await writer.accept(bytes);
      if (writer.end >= lsn && writer.received >= flushed) break;
    }
    await writer.storeSegment();
    await writer.storeHead(now);
  });
}

async function follow(
  source: WalSource,
  slots: MemberSlots,
  input: ArchiverInput,
  context: AgentContext,
): Promise<void> {
  const { primary, writer, store, origin } = source;
  const { session, version, timeline } = primary;
  const intervalMs = input.intervalSeconds * 1000;
  const server = { timeline: timeline.id, version, primary: session.address.name, origin };
  // An asynchronous commit reaches the disk within three of the WAL writer's rounds.
  const { marginMs } = await session.row<{ marginMs: number }>(
    `SELECT 3 * setting::int AS "marginMs" FROM pg_settings WHERE name = 'wal_writer_delay'`,
  );
  let marks: Mark[] = [];
  let published = { position: writer.stored, at: 0, changedAt: Date.now(), inHead: true };
  let uploadedAt = 0;

  const upload = async (): Promise<void> => {
    uploadedAt = Date.now();
    await writer.storeSegment();
    slots.tend(writer.last?.start ?? writer.stored.size);
    const changedAt = writer.stored === published.position ? published.changedAt : Date.now();
    if (Date.now() - changedAt > IDLE_MS && Date.now() - published.at < IDLE_MS) return;
    const { lsn, now } = await readFlushed(session);
    // The oldest open mark is kept, so that an archiver which lags still gets to close one.
    marks = [...marks.slice(0, 1), { lsn, time: now - marginMs }];
    const reached = marks.filter((mark) => writer.received >= mark.lsn);
    marks = marks.filter((mark) => !reached.includes(mark));
    const inHead = await writer.storeHead(reached.at(-1)?.time, { routine: true });
    await writer.names.save(store, writer.timeline);
    published = { position: writer.stored, at: inHead ? Date.now() : published.at, changedAt, inHead };
    const [behind, bound] = [lsn - writer.stored.size, slots.own.boundBytes];
    if (behind > bound * ALERT_SHARE) {
      const message = `The archive is ${formatBytes(behind)} of WAL behind, and the server keeps ${formatBytes(bound)} at most. Past that, it has a gap. Speed its storage up, or raise spec.archive.maxWalSize.`;
      // Nothing else bounds a slot that ends with this session.
      if (behind > bound) await slots.own.advance(lsn - bound).catch(() => {});
      return context.report({ problem: "ArchiveFallingBehind", message, server });
    }
    context.report({
      message: `Archiving WAL from ${session.address.name ?? session.address.host} to ${store.url(timelineFolder(writer.timeline))}.`,
      server,
    });
  };

  try {
    for await (const { bytes } of followPrimary(source, Math.min(intervalMs / 4, LONGEST_HEARTBEAT_MS))) {
      await writer.accept(bytes);
      if (context.signal.aborted) return;
      slots.throwIfReplaced();
      writer.names.refreshSoon(session);
      // What a server that is stopping has sent is stored all the same, below.
      if (Date.now() - uploadedAt >= intervalMs) await upload();
      else if (bytes.length > 0 && bytes.length < SMALL_READ) await sleep(Math.min(GATHER_MS, intervalMs / 10));
    }
    throw new NewTimeline("the primary moved to a new timeline");
  } finally {
    // The server may be gone for good, and this is then the only copy of its last commits.
    await writer.storeSegment();
    if (writer.stored !== published.position || !published.inHead) await writer.storeHead();
  }
}
