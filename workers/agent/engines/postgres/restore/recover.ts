import { writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { historyLine } from "../../../../../shared/engines/postgres/history-file.ts";
import { formatLsn, historyFileName } from "../../../../../shared/engines/postgres/lsn.ts";
import { walFactsOf } from "../../../../../shared/engines/postgres/scan-wal.ts";
import { readRareEvent } from "../../../../../shared/engines/postgres/wal-records.ts";
import { findWalEnd, openListedWal, readWalRoute } from "../../../../../shared/engines/postgres/wal-route.ts";
import type { WalRecord } from "../../../../../shared/engines/postgres/wal-scanner.ts";
import { Refusal } from "../../../../../shared/errors.ts";
import { formatTime } from "../../../../../shared/format.ts";
import { ProgramFailed } from "../../../../../shared/process/run-program.ts";
import { segmentsOf } from "../../../../../shared/recovery/survey-route.ts";
import { readIfPresent } from "../../../../../shared/storage/files.ts";
import { remove } from "../../../files/durable-files.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import type { Replay } from "../../../restore/request.ts";
import type { DataFolder } from "../../../upgrade/site.ts";
import { readControlFile } from "../control-file.ts";
import { startPrivateServer, withPrivateServer, withSocketDir } from "../private-server.ts";
import type { Endpoint } from "../session.ts";
import { withoutConfiguration } from "./copy-server.ts";
import { replayStart, StoredWal } from "./stored-wal.ts";
import { defused, type Patch, WalSpool } from "./wal-spool.ts";
import type { PostgresWorkspace } from "./workspace.ts";

/** Where a copy stands between two recoveries. It is kept in the copy's settings. */
export interface Standing {
  /** The end of the WAL that it has. */
  lsn: number;
  timeline: number;
  tablespaces: Record<string, string>;
}

export interface Recovery {
  folder: DataFolder;
  from: Standing;
  replay?: Replay;
  /** Given to end the recovery on a new timeline, and called with the server then. Otherwise more can be replayed later. */
  promoted?: (server: Endpoint) => Promise<void>;
  /** Gets the files and the databases that the replay drops. */
  dropped?: Set<string>;
}

/** Replays a route on a private server. The WAL is cut at the target, so the server needs none of its own. */
export async function recover(
  workspace: PostgresWorkspace,
  recovery: Recovery,
  context: AgentContext,
): Promise<Standing> {
  const { folder, from, replay, promoted } = recovery;
  const end = replay ? await findWalEnd(replay) : { lsn: from.lsn };
  const hasWal = end.lsn > from.lsn;
  if (!promoted && !hasWal) return from;
  if (!promoted && !end.last) {
    const why = `The archive does not show the last record before ${formatLsn(end.lsn)}, so the replay cannot pause there.`;
    throw new Refusal("ReplayFailed", `${why} Restore to a date or a transaction.`);
  }
  const control = await readControlFile(folder);
  const wal = await StoredWal.open(folder.path, control);
  const history = (await readIfPresent(join(wal.folder, historyFileName(from.timeline)))) ?? "";
  const spool = new WalSpool(workspace.relay, control.segmentBytes, from.timeline, history);
  for (const [number, begin] of replay ? await switchesOf(replay, end.lsn) : []) {
    if (number === spool.timeline) continue;
    [spool.history, spool.timeline] = [spool.history + historyLine(spool.timeline, begin), number];
  }
  await spool.begin(wal, from.lsn);
  await spool.offerHistory(Math.max((await workspace.readHome())?.timeline ?? 0, wal.timeline));
  await writeFile(join(folder.path, "recovery.signal"), "");
  const standing = { lsn: end.lsn, timeline: spool.timeline, tablespaces: { ...from.tablespaces } };
  const failed = new AbortController();
  const signal = AbortSignal.any([context.signal, failed.signal]);
  const target = promoted ? {} : { recovery_target_lsn: formatLsn(end.last ?? 0), recovery_target_action: "shutdown" };
  const own = {
    restore_command: WalSpool.command(relative(folder.path, workspace.relay)),
    recovery_target_timeline: `${spool.timeline}`,
    ...target,
  };
  const running = withoutConfiguration(folder, (common) => {
    const settings = { ...common, ...own } as Record<string, string>;
    return promoted
      ? withPrivateServer(folder, { login: { user: "" }, signal, settings, recovers: true }, promoted)
      : runToTarget(folder, settings, signal);
  });
  const feeding = feed(spool, recovery, standing, control.segmentBytes, { ...context, signal });
  await Promise.all([running, feeding].map((work) => work.catch((error) => failed.abort(error))));
  if (failed.signal.aborted) throw explained(failed.signal.reason, hasWal);
  await remove(workspace.relay);
  return standing;
}

/** Replays a fresh copy's own WAL, and leaves it as a replica that was shut down. */
export async function recoverAsReplica(folder: DataFolder, signal: AbortSignal): Promise<void> {
  const control = await readControlFile(folder);
  let last = 0;
  await (await StoredWal.open(folder.path, control)).scan(await replayStart(folder.path, control), ({ start }) => {
    last = start;
  });
  const own = {
    restore_command: "false",
    // The target "immediate" is noticed only at the record after the copy's end, and an idle primary has written none.
    recovery_target_lsn: formatLsn(last),
    recovery_target_action: "shutdown",
    recovery_target_timeline: "current",
    archive_mode: "off",
  };
  await writeFile(join(folder.path, "recovery.signal"), "");
  await withoutConfiguration(folder, (common) => runToTarget(folder, { ...common, ...own }, signal));
  await remove(join(folder.path, "recovery.signal"));
  await writeFile(join(folder.path, "standby.signal"), "", { mode: 0o600 });
}

/** Each timeline that the replay has WAL of, and where that begins. The server must know them all before it starts. */
async function switchesOf(replay: Replay, end: number): Promise<[number: number, begin: number][]> {
  const { archives, route } = replay;
  const switches: [number, number][] = [];
  for (const range of route.filter(({ from, until }) => from.size < (until?.size ?? end))) {
    for await (const [segment, { header }] of openListedWal(replay, segmentsOf(range).slice(0, 1))) {
      switches.push([walFactsOf(archives.storeOf(segment), segment, header).timeline, range.from.size]);
      break;
    }
  }
  return switches;
}

async function feed(
  spool: WalSpool,
  { replay, folder, dropped }: Recovery,
  standing: Standing,
  segmentBytes: number,
  { signal, report }: AgentContext,
): Promise<void> {
  const patches: Patch[] = [];
  let committedAt = 0;
  const visit = (record: WalRecord): void => {
    const event = readRareEvent(record, folder.version);
    if (event?.kind === "commit") {
      committedAt = event.at;
      for (const file of event.dropped) dropped?.add(file);
    } else if (event?.kind === "dropDatabase") dropped?.add(event.database);
    else if (event?.kind === "createTablespace" && event.location) {
      standing.tablespaces[event.oid] = event.location;
      patches.push(...defused(record, event.locationAt, segmentBytes));
    }
  };
  for await (const chunk of replay ? readWalRoute(replay, standing.lsn, visit) : []) {
    signal.throwIfAborted();
    await spool.write(chunk, patches.splice(0), signal);
    report({
      reason: "Replaying",
      message: committedAt ? `Replaying WAL, up to ${formatTime(new Date(committedAt))}.` : "Replaying WAL.",
    });
  }
  await spool.end(signal);
}

function runToTarget(folder: DataFolder, settings: Record<string, string>, signal: AbortSignal): Promise<void> {
  return withSocketDir(async (dir) => {
    const server = startPrivateServer(folder, dir, { settings });
    const stop = (): void => void server.child.kill("SIGINT");
    signal.addEventListener("abort", stop);
    if (signal.aborted) stop();
    await server.ended.finally(() => signal.removeEventListener("abort", stop));
    signal.throwIfAborted();
  });
}

function explained(error: unknown, hasWal: boolean): unknown {
  const output = error instanceof ProgramFailed && error.status !== null ? error.message : undefined;
  const said =
    error instanceof Refusal && error.reason === "ServerWillNotStart"
      ? error.message.replace(/^.*?configuration: |\. Mend what it names\.$/g, "")
      : output;
  if (said === undefined) return error;
  if (/No space left/.test(said))
    return new Refusal(
      "NoSpace",
      `The volume filled up during the replay. Enlarge it or free some space, then try again.`,
    );
  return hasWal
    ? new Refusal(
        "ReplayFailed",
        `PostgreSQL could not replay the WAL: ${said}. Restore to an earlier point, or from another backup.`,
      )
    : new Refusal(
        "CopyWillNotStart",
        `PostgreSQL does not start on the backup: ${said}. Use another backup, and take a new one.`,
      );
}
