import { messageOf, Refusal } from "../../../../../shared/errors.ts";
import type { ReadSecret } from "../../../../../shared/kube/secret-ref.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import type { DatabaseIdentity } from "../../../../../shared/repository/manifest-schema.ts";
import type { ObjectStore } from "../../../../../shared/storage/object-store.ts";
import { NewTimeline } from "../../../archive/timeline-end.ts";
import type { Access, Address } from "../../access.ts";
import { ensureMark } from "../server/mark.ts";
import { connectFirst } from "../server/roles.ts";
import { readPosition, readServerState, type ServerState } from "../server/server-state.ts";
import { connect, QUERY_TIMEOUT_MS, type Session, userOf } from "../server/session.ts";
import type { ArchiveWriter } from "./archive-writer.ts";
import { settleFailover } from "./failover.ts";

type Resume = (state: ServerState, session: Session) => Promise<ArchiveWriter>;

/** A member to read binlogs from, and where to begin. */
export interface Source {
  address: Address;
  session: Session;
  state: ServerState;
  writer: ArchiveWriter;
  file: string;
  /** What the member executed but has in no binlog from `file` on. */
  before: GtidSet;
}

/**
 * Takes the first member that can continue the archive. A gap is accepted only when no member
 * that answers still has the missing transactions, and then the smallest one.
 */
export async function chooseSource(access: Access, readSecret: ReadSecret, resume: Resume): Promise<Source> {
  const lost = (source: Source): number => source.before.minus(source.writer.position).size;
  const errors: unknown[] = [];
  let best: Source | undefined;
  for (const address of access.members) {
    let session: Session | undefined;
    try {
      session = await connect(address, access, readSecret);
      const state = await readServerState(session);
      const writer = await resume(state, session);
      await refuseRewrittenHistory(session, state, writer);
      const source = { address, session, state, writer, ...(await findStart(session, state, writer.position)) };
      const [kept, dropped] = !best || lost(source) < lost(best) ? [source, best] : [best, source];
      dropped?.session.close();
      best = kept;
      if (lost(best) === 0) break;
    } catch (error) {
      session?.destroy();
      if (error instanceof NewTimeline) throw error;
      errors.push(error instanceof Refusal ? error : new Error(`${address.host}:${address.port}: ${messageOf(error)}`));
    }
  }
  if (best) return best;
  throw (
    errors.find((error) => error instanceof Refusal) ??
    new Error(errors.map(messageOf).join("; ") || "no member is running")
  );
}

/** Of a replicated database only the primary is read: a replica may lag, filter, or have transactions of its own. */
export async function primarySource(
  access: Access,
  readSecret: ReadSecret,
  resume: Resume,
  archive: { store: ObjectStore; database: DatabaseIdentity },
): Promise<Source> {
  const primary = await connectFirst(access, readSecret);
  const { session } = primary;
  try {
    await ensureMark(session);
    const state = await readServerState(session);
    const writer = await resume(state, session);
    if (state.unlogged) {
      // What it commits now is in no GTID set, so no earlier backup may be rolled past this moment.
      if (writer.lastStoredCommit || writer.completeUntil) await writer.seal();
      throw new Refusal("GtidsOff", state.unlogged);
    }
    await settleFailover(primary, state, writer, archive);
    const { afterUnlogged, ...start } = await findStart(session, state, writer.position);
    if (afterUnlogged && writer.lastStoredCommit) await writer.seal();
    return { ...primary, state, writer, ...start };
  } catch (error) {
    session.destroy();
    throw error;
  }
}

/** After its GTIDs were reset, a server would give old numbers to new transactions. */
export async function refuseRewrittenHistory(
  session: Session,
  state: ServerState,
  writer: ArchiveWriter,
): Promise<void> {
  // A Galera member may lack what another one wrote to its own binlog alone.
  if (!state.galera && !(await readPosition(session, state)).contains(writer.position)) await writer.seal();
}

/** Whether an archiver follows any of the members now. */
export async function isFollowed(access: Access, readSecret: ReadSecret): Promise<boolean> {
  const sql = "SELECT 1 FROM information_schema.processlist WHERE command = 'Binlog Dump' AND user = ?";
  for (const address of access.members) {
    const session = await connect(address, access, readSecret).catch(() => undefined);
    const found = await session
      ?.value(sql, [userOf(access)], QUERY_TIMEOUT_MS)
      .catch(() => "")
      .finally(() => session.close());
    if (found) return true;
  }
  return false;
}

/** Loading a dump sets `gtid_purged`, which adds transactions to the server's position and nothing to its stream. */
export async function readUnlogged({ session, state, writer }: Source): Promise<GtidSet> {
  const unread = (await readPurged(session, state)).minus(writer.position);
  if (unread.isEmpty) return unread;
  // The transactions of a purged file may still be in the stream, so they do not count.
  const [oldest = ""] = await listFiles(session);
  return unread.minus((await readOpening(session, oldest)).previous ?? GtidSet.EMPTY);
}

/** The newest file that starts within the archive, or else the oldest. */
async function findStart(
  session: Session,
  state: ServerState,
  archived: GtidSet,
): Promise<{ file: string; before: GtidSet; afterUnlogged?: boolean }> {
  // On a restored MySQL server, the transactions of the backup are in no file's list of earlier ones.
  const purged = await readPurged(session, state);
  let start: { file: string; before: GtidSet } | undefined;
  for (const file of (await listFiles(session)).reverse()) {
    const { previous, isUnlogged } = await readOpening(session, file);
    if (start && isUnlogged && session.replicated) return { ...start, afterUnlogged: true };
    if (!previous) continue;
    start = { file, before: previous.union(purged) };
    // A lone server must resend one archived transaction, whose commit time shows whether its GTID was reused.
    const overlaps = state.galera || !start.before.contains(archived);
    if (archived.union(purged).contains(previous) && !archived.isEmpty && overlaps) break;
  }
  if (!start) throw new Error("the server lists no binlog");
  return start;
}

async function readPurged(session: Session, { mariadb }: ServerState): Promise<GtidSet> {
  return GtidSet.parse(mariadb ? "" : await session.value("SELECT @@global.gtid_purged", [], QUERY_TIMEOUT_MS));
}

async function listFiles(session: Session): Promise<string[]> {
  const files = await session.query<{ Log_name: string }>("SHOW BINARY LOGS", [], QUERY_TIMEOUT_MS);
  return files.map(({ Log_name }) => Log_name);
}

/** What a binlog file lists as having come before it, and whether it was written without GTIDs. */
async function readOpening(session: Session, file: string): Promise<{ previous?: GtidSet; isUnlogged: boolean }> {
  const sql = "SHOW BINLOG EVENTS IN ? LIMIT 3";
  const events = await session.query<{ Event_type: string; Info: string }>(sql, [file], QUERY_TIMEOUT_MS);
  const list = events.find(({ Event_type }) => /^(Previous_gtids|Gtid_list)$/.test(Event_type));
  const isUnlogged = events.some(({ Event_type }) => Event_type === "Anonymous_Gtid");
  return { previous: list && GtidSet.parsePosition(list.Info.replace(/[[\]]/g, "")), isUnlogged };
}
