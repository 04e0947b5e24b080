import { type WalTimeline, walTimelines } from "../../../../../shared/engines/postgres/history-file.ts";
import { formatLsn, historyFileName, parseLsn } from "../../../../../shared/engines/postgres/lsn.ts";
import { EMIT_FLUSH } from "../../../../../shared/engines/postgres/wal-records.ts";
import { WAL_PAGE } from "../../../../../shared/engines/postgres/wal-scanner.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import type { ReadSecret } from "../../../../../shared/kube/secret-ref.ts";
import type { TimelineOrigin } from "../../../../../shared/recovery/origin.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import type { Access } from "../../access.ts";
import { Session } from "./session.ts";

const OLDEST_VERSION = 13;
const NEWEST_VERSION = 18;

export interface ServerState {
  systemId: string;
  version: string;
  major: number;
  segmentBytes: number;
  /** PostgreSQL's number of the timeline. Null for a replica. */
  number: number | null;
}

/** The member that takes writes. */
export interface Primary extends ServerState {
  session: Session;
  number: number;
  /** The text of its timeline's history file. */
  history: Buffer;
  /** Oldest first. */
  timelines: WalTimeline[];
  timeline: WalTimeline;
}

const STATE = `SELECT system_identifier::text AS "systemId", split_part(current_setting('server_version'), ' ', 1) AS version,
  current_setting('server_version_num')::int / 10000 AS major, pg_size_bytes(current_setting('wal_segment_size'))::int AS "segmentBytes",
  CASE WHEN NOT pg_is_in_recovery() THEN ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int END AS number
  FROM pg_control_system()`;

const FITNESS = `SELECT current_setting('is_superuser') = 'on' AS "isSuperuser", current_setting('wal_level') AS level,
  current_setting('wal_block_size')::int AS page`;

export function readState(session: Session): Promise<ServerState> {
  return session.row<ServerState>(STATE);
}

/** Asks every member. Of two that take writes, the one on the later timeline has replaced the other. */
export async function connectPrimary(access: Access, readSecret: ReadSecret): Promise<Primary> {
  const opened: Session[] = [];
  const answers = await Promise.allSettled(
    access.members.map(async (address) => {
      const session = await Session.open(address, access, readSecret);
      opened.push(session);
      return { session, ...(await readState(session)) };
    }),
  );
  let chosen: Primary | undefined;
  try {
    const states = answers.flatMap((answer) => (answer.status === "fulfilled" ? [answer.value] : []));
    const [first, second] = states.filter(({ number }) => number).sort((a, b) => (b.number ?? 0) - (a.number ?? 0));
    if (!first?.number)
      throw noPrimary(answers.flatMap((answer) => (answer.status === "rejected" ? [answer.reason] : [])));
    if (second && (second.number === first.number || second.systemId !== first.systemId)) {
      const both = `${first.session.address.name} and ${second.session.address.name} both take writes.`;
      throw new Refusal(
        "SeveralPrimaries",
        `${both} Make one a replica of the other, or give each a StatefulSet of its own.`,
      );
    }
    const { session, systemId, number } = first;
    await refuseUnfitServer(first);
    const { history } = await session.row<{ history: Buffer }>(
      "SELECT coalesce(pg_read_binary_file($1, 0, 1048576, true), '') AS history",
      [`pg_wal/${historyFileName(number)}`],
    );
    const timelines = walTimelines(access.replicated?.database ?? "", systemId, number, history.toString());
    chosen = { ...first, number, history, timelines, timeline: timelines.at(-1) as WalTimeline };
    return chosen;
  } finally {
    for (const session of opened) if (session !== chosen?.session) session.close();
  }
}

export async function withPrimary<T>(
  access: Access,
  { readSecret, signal }: Pick<AgentContext, "readSecret" | "signal">,
  use: (primary: Primary) => Promise<T>,
): Promise<T> {
  const primary = await connectPrimary(access, readSecret);
  const close = (): void => primary.session.close();
  signal.addEventListener("abort", close);
  try {
    signal.throwIfAborted();
    return await use(primary);
  } finally {
    signal.removeEventListener("abort", close);
    close();
  }
}

/** The server's clock, in milliseconds since 1970, and how far its WAL is on disk. */
export async function readFlushed(session: Session): Promise<{ lsn: number; now: number }> {
  const { lsn, now } = await session.row<{ lsn: string; now: number }>(
    "SELECT extract(epoch FROM clock_timestamp())::float8 * 1000 AS now, pg_current_wal_flush_lsn()::text AS lsn",
  );
  return { lsn: parseLsn(lsn), now };
}

/** Puts every commit so far on disk, asynchronous ones too, by a commit that changes nothing. Gives its time and its end. */
export async function flushCommits(session: Session): Promise<{ lsn: number; now: number }> {
  const { now } = await readFlushed(session);
  await session.query("SET synchronous_commit = local");
  const { lsn } = await session.row<{ lsn: string }>(`SELECT ${EMIT_FLUSH}::text AS lsn`);
  return { lsn: parseLsn(lsn), now };
}

/** The fail-over that began the primary's timeline, as far as its history file tells. */
export async function promotionOf({
  session,
  timelines,
  timeline,
  number,
}: Primary): Promise<TimelineOrigin | undefined> {
  const parent = timelines.at(-2)?.id;
  if (!parent || timeline.restored) return undefined;
  const { at } = await session.row<{ at: Date }>("SELECT modification AS at FROM pg_stat_file($1)", [
    `pg_wal/${historyFileName(number)}`,
  ]);
  const fork = {
    parent,
    replaced: parent,
    forkedAt: formatLsn(timeline.begin),
    skipped: "",
    startedAt: at.toISOString(),
  };
  return { timeline: timeline.id, ...fork, promoted: session.address.name ?? session.address.host, lossless: true };
}

function noPrimary(faults: unknown[]): unknown {
  return faults.find((fault) => fault instanceof Refusal) ?? faults[0] ?? new Error("no member is a primary");
}

async function refuseUnfitServer({ session, major, version }: ServerState & { session: Session }): Promise<void> {
  const { isSuperuser, level, page } = await session.row<{ isSuperuser: boolean; level: string; page: number }>(
    FITNESS,
  );
  const unsupported = (why: string): Refusal => new Refusal("UnsupportedServer", why);
  if (major < OLDEST_VERSION || major > NEWEST_VERSION)
    throw unsupported(
      `The server is PostgreSQL ${version}, and Refloat backs up ${OLDEST_VERSION} to ${NEWEST_VERSION}.${major < OLDEST_VERSION ? " Run `refloat upgrade` first." : ""}`,
    );
  if (!isSuperuser)
    throw new Refusal(
      "AccessDenied",
      `${session.endpoint.user} is no superuser. Name one in spec.connection.user of the BackupPolicy.`,
    );
  if (level === "minimal")
    throw unsupported(
      "The server's wal_level is minimal, with which it cannot be copied while it runs. Set it to replica, and restart.",
    );
  if (page !== WAL_PAGE)
    throw unsupported(`The server was built with WAL pages of ${page} bytes. Use a build with the usual ${WAL_PAGE}.`);
}
