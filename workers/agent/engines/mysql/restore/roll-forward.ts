import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type ReplayEnd, RouteReader } from "../../../../../shared/database/history/route-reader.ts";
import type { Transaction } from "../../../../../shared/engines/mysql/binlog/event-fields.ts";
import { changedSettings } from "../../../../../shared/engines/mysql/replay-settings.ts";
import { accountStatements, SYSTEM_USERS } from "../../../../../shared/engines/mysql/system-users.ts";
import { formatTime } from "../../../../../shared/format.ts";
import { GtidSet } from "../../../../../shared/recovery/gtid-set.ts";
import type { StoredBackup } from "../../../../../shared/repository/stored-backup.ts";
import { readIfPresent } from "../../../../../shared/storage/files.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import type { Purpose, Replay } from "../../../restore/request.ts";
import type { StagedCopy } from "../../../restore/workspace.ts";
import { type ExactReplay, type ReplayState, replayExactly } from "../replay/exact-replay.ts";
import { findInstallation } from "../server/installation.ts";
import { setMark } from "../server/mark.ts";
import { type PrivateServer, withPrivateServer } from "../server/private-server.ts";
import { readExecuted } from "../server/server-state.ts";
import { noteTimelineStart } from "../server/timeline-start.ts";
import { holdBackEvents, type Noteworthy, remarksOn, switchOffEvents } from "./before-serving.ts";
import { checkCopy } from "./check-copy.ts";
import { agreeWithSecrets, detachChannels, removeChannelFiles, setMariadbPosition } from "./take-over.ts";
import type { MysqlWorkspace } from "./workspace.ts";

export interface RollForward {
  /** Where the staged copy stands. */
  start: ReplayEnd;
  settings: Record<string, string>;
  purpose: Purpose;
  replay?: Replay;
  /** Given for a copy that has just been unpacked. Any other goes on from the last time. */
  backup?: StoredBackup;
}

/** What a copy carries from one roll forward to the next. */
interface Carried extends ReplayState, Noteworthy {}

/**
 * Starts a private server on the staged copy. Replays binlogs if there are any, gives the system users those of the
 * target cluster's passwords that it is given, holds back overdue events, and shuts down cleanly.
 */
export async function rollForward(
  workspace: MysqlWorkspace,
  request: RollForward,
  context: AgentContext,
): Promise<ReplayEnd & Required<Pick<StagedCopy, "remarks" | "settings">>> {
  const { start, settings, purpose, backup } = request;
  const { replicated, clone, replica } = purpose;
  // Only a cluster that Refloat runs has the system users.
  const passwords = replicated ? {} : purpose.passwords;
  const carriedFile = join(workspace.root, "carried.json");
  let carried: Carried = backup
    ? { changedSettings: changedSettings(backup.facts.settings, request.replay?.settings ?? {}) }
    : JSON.parse((await readIfPresent(carriedFile)) ?? "{}");
  const accounts: string[] = [];
  for (const user of SYSTEM_USERS) {
    const password = passwords[user] && (await context.readSecret(passwords[user]));
    if (password !== undefined) accounts.push(...accountStatements(user, password));
  }
  const password = passwords.root && (await context.readSecret(passwords.root));
  const relayLog = join(workspace.relay, "relay");
  await rm(workspace.relay, { recursive: true, force: true });
  await mkdir(workspace.relay, { recursive: true });

  context.report({ message: "Starting a private server on the staged copy." });
  const options = {
    installation: await findInstallation(),
    dataDir: workspace.staged,
    settings,
    password,
    startupSql: accounts,
    relayLog: request.replay && relayLog,
    signal: context.signal,
  };
  const landing = await withPrivateServer(options, async (server) => {
    await markExecuted(server, start.position);
    if (backup) await checkCopy(server, workspace.staged, backup);
    let end = start;
    if (request.replay) {
      const allowLogin = async (): Promise<void> => {
        for (const statement of accounts) await server.session.query(statement);
      };
      const replayed = await replayRoute(server, request.replay, { relayLog, allowLogin, state: carried }, context);
      carried = { ...carried, ...replayed.state };
      const { timeline, position, omitted, skipped } = replayed.end;
      end = { timeline, position, omitted: start.omitted.union(omitted), skipped: start.skipped.union(skipped) };
      // The replay may have changed the passwords again.
      await allowLogin();
    }
    carried.heldBack = [...(carried.heldBack ?? []), ...(await holdBackEvents(server.session))];
    if (clone || replica)
      carried.switchedOff = [...(carried.switchedOff ?? []), ...(await switchOffEvents(server.session, purpose))];
    if (clone || replicated)
      carried.detachedFrom = [...(carried.detachedFrom ?? []), ...(await detachChannels(server))];
    await setMark(server.session, replicated?.timeline);
    if (replicated) {
      await agreeWithSecrets(
        server,
        { ...replicated, passwords: purpose.passwords, serverFiles: workspace.serverFiles },
        context.readSecret,
      );
      if (server.installation.engine === "mariadb") await setMariadbPosition(server.session, end.position);
    }
    // MySQL starts only under the value that its files were made with. MariaDB starts under any, so it proves nothing.
    const proved =
      server.installation.engine === "mariadb"
        ? {}
        : await server.session.globals("VARIABLES", ["lower_case_table_names"]);
    return { ...end, remarks: await remarksOn(server, carried), settings: { ...settings, ...proved } };
  });
  await writeFile(carriedFile, JSON.stringify(carried), { flush: true });
  await rm(workspace.relay, { recursive: true, force: true });
  if (clone || replicated) await removeChannelFiles(workspace.staged);
  if (options.installation.engine === "mariadb" && !replicated)
    await noteTimelineStart(workspace.staged, landing.position.toString());
  return landing;
}

async function replayRoute(
  server: PrivateServer,
  { archives, route, target, crossGaps }: Replay,
  request: Pick<ExactReplay, "relayLog" | "allowLogin" | "state">,
  { report, signal }: AgentContext,
): Promise<{ end: ReplayEnd; state: ReplayState }> {
  const reader = new RouteReader(archives, target, { crossGaps, withSkipped: true });
  const skip = GtidSet.parse(target.type === "skip" ? target.gtids : "");
  const onProgress = (last: Transaction, count: number): void =>
    report({
      reason: "Replaying",
      message: `Replaying binlogs: ${count} transactions so far, up to ${formatTime(new Date(last.committedAt))}.`,
    });
  report({ reason: "Replaying", message: "Replaying binlogs." });
  const state = await replayExactly(server, reader.read(route), { ...request, skip, onProgress, signal });
  await markExecuted(server, reader.omitted);
  return { end: reader, state };
}

export function endAsText({ timeline, position, omitted, skipped }: ReplayEnd): Record<keyof ReplayEnd, string> {
  return { timeline, position: `${position}`, omitted: `${omitted}`, skipped: `${skipped}` };
}

/** Makes MySQL count transactions as done: omitted ones, and those that XtraBackup records only in a binlog. */
async function markExecuted({ installation, session }: PrivateServer, gtids: GtidSet): Promise<void> {
  if (installation.engine === "mariadb") return;
  const unknown = gtids.minus(await readExecuted(session));
  if (!unknown.isEmpty) await session.query("SET GLOBAL gtid_purged = ?", [`+${unknown}`]);
}
