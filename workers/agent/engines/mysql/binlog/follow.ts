import { BinlogScanner } from "../../../../../shared/engines/mysql/binlog/scanner.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import { recordOrigin } from "../../../../../shared/repository/catalog.ts";
import { timelineFolder } from "../../../../../shared/repository/timeline.ts";
import { expireReports } from "../../../../../shared/repository/undo-report.ts";
import type { ObjectStore } from "../../../../../shared/storage/object-store.ts";
import { IDLE_MS, keepArchiving, whileCompacting } from "../../../archive/keep-archiving.ts";
import { readPromotion } from "../../../archive/promotion.ts";
import { acrossReset, NewTimeline } from "../../../archive/timeline-end.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { withTaskStore } from "../../../task-store.ts";
import type { ArchiverInput, LiveArchive } from "../../access.ts";
import { watchPrimary } from "../server/roles.ts";
import { readClock, readPosition, readServerState, type ServerState } from "../server/server-state.ts";
import { connect, QUERY_TIMEOUT_MS, type Session } from "../server/session.ts";
import { ArchiveWriter } from "./archive-writer.ts";
import { ColumnBook } from "./column-book.ts";
import { CommitTimes } from "./commit-times.ts";
import { type DumpOptions, dumpBinlogs } from "./dump.ts";
import { binlogMerging } from "./merge-binlogs.ts";
import {
  chooseSource,
  isFollowed,
  primarySource,
  readUnlogged,
  refuseRewrittenHistory,
  type Source,
} from "./source.ts";

/** Once the archive holds `position`, it holds every commit before `time`. */
interface Mark {
  time: number;
  position: GtidSet;
}

const LONGEST_HEARTBEAT_MS = 1000;
const KILL_TIMEOUT_MS = 1000;
/** When old reports of undos are looked for. */
const FIRST_SWEEP_MS = 600_000;
const SWEEP_MS = 6 * 3_600_000;
/** After a failed upload the stream is read for this long, since a server that is stopping will not send it again. */
const READ_ON_MS = 2000;
/** The shortest time between uploads for the sake of a restamped transaction. */
const URGENT_MS = 3000;
/** MariaDB stamps a transaction a moment before the transaction shows in its position. */
const MARIADB_MARGIN_MS = 1000;

/** The archiver: streams binlogs to storage until it is stopped, through restarts and fail-overs. */
export async function archiveBinlogs(input: ArchiverInput, context: AgentContext): Promise<void> {
  const times = new CommitTimes();
  const timedSince = async (now: number): Promise<number> => {
    times.watch(input.access, context);
    return times.timedSince(now);
  };
  await keepArchiving("Binlogs are not being archived", context, () =>
    withSource(input, context, timedSince, (source, store) =>
      whileCompacting(store, source.writer, { merging: binlogMerging, compact: input.compact }, context, () =>
        follow(source, store, times, input, context),
      ),
    ),
  );
}

/** Stores all that a running database has committed so far, without waiting for its archiver's next upload. */
export function catchUp(input: LiveArchive, context: AgentContext): Promise<void> {
  // An archiver that runs has noted the commits' times, and has stored any whose stamp it corrected.
  const timedSince = async (now: number): Promise<number> =>
    (await isFollowed(input.access, context.readSecret)) ? 0 : now;
  return withSource(input, context, timedSince, async (source) => {
    const { writer } = source;
    const mark = await takeMark(source);
    const scanner = new BinlogScanner("stream");
    for await (const chunk of startDump(source, input, context)) {
      context.signal.throwIfAborted();
      await writer.accept(scanner.push(chunk));
      if (scanner.atBoundary && writer.position.contains(mark.position)) break;
    }
    await writer.storeSegment();
    await writer.storeHead(writer.stored.contains(mark.position) ? mark.time : 0);
  });
}

/** `timedSince` is asked only of MariaDB. */
function withSource(
  input: LiveArchive,
  context: AgentContext,
  timedSince: (now: number) => Promise<number>,
  use: (source: Source, store: ObjectStore) => Promise<void>,
): Promise<void> {
  const { database, access } = input;
  return withTaskStore(input.storage, context, (store) =>
    acrossReset(async () => {
      const resume = async ({ timeline, galera, mariadb }: ServerState, session: Session): Promise<ArchiveWriter> => {
        const now = await readClock(session);
        const replicated = access.replicated !== undefined;
        return ArchiveWriter.resume(store, {
          database,
          timeline,
          galera,
          replicated,
          now,
          timedSince: mariadb ? await timedSince(now) : undefined,
        });
      };
      const source = await (access.replicated ? primarySource : chooseSource)(access, context.readSecret, resume, {
        store,
        database,
      });
      try {
        if (input.origin?.timeline === source.state.timeline) await recordOrigin(store, database, input.origin);
        await source.writer.passOver(source.before);
        source.writer.beginFile(source.file);
        source.writer.columns = new ColumnBook(source.session);
        await use(source, store);
      } finally {
        source.session.destroy();
        await source.writer.close();
      }
    }),
  );
}

async function follow(
  source: Source,
  store: ObjectStore,
  times: CommitTimes,
  input: ArchiverInput,
  context: AgentContext,
): Promise<void> {
  const { writer } = source;
  const intervalMs = input.intervalSeconds * 1000;
  const scanner = new BinlogScanner("stream");
  let marks: Mark[] = [];
  let published = { position: writer.stored, at: 0, changedAt: Date.now(), inHead: true };
  let uploadedAt = 0;
  let sweepAt = performance.now() + FIRST_SWEEP_MS;
  const confirmPrimary = await watchPrimary(source, input.access, context.readSecret);
  const { timeline, version } = source.state;
  const server = input.access.replicated && {
    timeline,
    version,
    primary: source.address.name,
    origin: await readPromotion(store, timeline),
  };
  times.forget(writer.stored);
  const isDue = (): boolean => Date.now() - uploadedAt >= Math.min(intervalMs, times.isUrgent ? URGENT_MS : intervalMs);

  const upload = async (): Promise<void> => {
    uploadedAt = Date.now();
    times.isUrgent = false;
    // What a server that has stopped answering has sent is stored all the same.
    writer.passOverUnlogged(await readUnlogged(source).catch(() => GtidSet.EMPTY));
    await writer.storeSegment();
    times.forget(writer.stored);
    await confirmPrimary();
    if (performance.now() > sweepAt) {
      sweepAt = performance.now() + SWEEP_MS;
      // A report that cannot be deleted now is tried again, and must not hold the archive up.
      expireReports(store, Date.now()).catch(() => {});
    }
    const changed = writer.stored !== published.position;
    const changedAt = changed ? Date.now() : published.changedAt;
    if (Date.now() - changedAt > IDLE_MS && Date.now() - published.at < IDLE_MS) return;
    // The oldest open mark is kept, so that an archiver which lags still gets to close one.
    marks = [...marks.slice(0, 1), await takeMark(source)];
    const reached = marks.filter((mark) => writer.stored.contains(mark.position));
    marks = marks.filter((mark) => !reached.includes(mark));
    const inHead = await writer.storeHead(reached.at(-1)?.time, { routine: true });
    published = { position: writer.stored, at: inHead ? Date.now() : published.at, changedAt, inHead };
    context.report({
      message: `Archiving binlogs from ${source.address.name ?? source.address.host} to ${store.url(timelineFolder(writer.timeline))}.`,
      server,
    });
  };

  let failure: { error: unknown; readUntil: number } | undefined;
  const readOn = (error: unknown): void => {
    if (error instanceof Refusal || error instanceof NewTimeline) throw error;
    failure = { error, readUntil: performance.now() + READ_ON_MS };
  };
  const heartbeatMs = Math.min(intervalMs / 4, LONGEST_HEARTBEAT_MS);
  const patienceMs = (): number | undefined => failure && READ_ON_MS;

  try {
    for await (const chunk of startDump(source, input, context, { heartbeatMs, patienceMs })) {
      const receivedAt = performance.now();
      await writer.accept(source.state.mariadb ? times.restamp(scanner.push(chunk)) : scanner.push(chunk));
      if (context.signal.aborted) return;
      if (failure && receivedAt > failure.readUntil) break;
      // Accepting may store a whole segment, which is no time spent on reading.
      if (failure) failure.readUntil += performance.now() - receivedAt;
      if (!failure && scanner.atBoundary && isDue()) await upload().catch(readOn);
    }
    throw new Error(`${source.address.host} ended its binlog stream`);
  } catch (error) {
    throw failure ? failure.error : error;
  } finally {
    // The server may be gone for good, and the spool then holds the only copy of these transactions.
    await writer.storeSegment();
    if (writer.stored !== published.position || !published.inHead) await writer.storeHead();
  }
}

async function* startDump(
  source: Source,
  input: LiveArchive,
  context: AgentContext,
  following?: Omit<DumpOptions, "file">,
): AsyncGenerator<Buffer> {
  const session = await connect(source.address, input.access, context.readSecret);
  const id = await session.value("SELECT CONNECTION_ID()", [], QUERY_TIMEOUT_MS);
  try {
    yield* dumpBinlogs(session, { file: source.file, ...following });
  } finally {
    // The server would notice only two heartbeats later, and a shutdown that begins before then takes ten seconds.
    if (context.signal.aborted) await source.session.query("KILL ?", [Number(id)], KILL_TIMEOUT_MS).catch(() => {});
  }
}

async function takeMark({ session, state, writer }: Source): Promise<Mark> {
  const { timeline, unlogged } = await readServerState(session);
  if (timeline !== state.timeline) throw new NewTimeline("the database moved to a new timeline");
  if (unlogged) await writer.seal();
  const time = (await readClock(session)) - (state.mariadb ? MARIADB_MARGIN_MS : 0);
  await refuseRewrittenHistory(session, state, writer);
  return { time, position: await readPosition(session, state) };
}
