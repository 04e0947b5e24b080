import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Archives } from "../../../../shared/archive/archives.ts";
import { formatTime } from "../../../../shared/format.ts";
import { GtidSet } from "../../../../shared/recovery/gtid-set.ts";
import type { Route } from "../../../../shared/recovery/route.ts";
import type { Target } from "../../../../shared/recovery/target.ts";
import type { SecretRef } from "../../../../shared/secret-ref.ts";
import { accountStatements, SYSTEM_USERS, type SystemUser } from "../../../cluster/users.ts";
import type { AgentContext } from "../../protocol.ts";
import { findInstallation } from "../installation.ts";
import { type PrivateServer, withPrivateServer } from "../private-server.ts";
import { noteTimelineStart } from "../timeline-start.ts";
import { applierFor } from "./applier.ts";
import { type ReplayEnd, RouteReader } from "./read-route.ts";
import { replay } from "./replay.ts";
import type { Workspace } from "./workspace.ts";

export type Passwords = Partial<Record<SystemUser, SecretRef>>;

export interface Replay {
  archives: Archives;
  route: Route;
  /** The binlogs are those of Percona's collector. */
  collected?: boolean;
  target: Target;
  crossGaps: boolean;
}

/**
 * Starts a private server on the staged copy, which stands at `start`. Replays binlogs if there are any,
 * gives the system users those of the target cluster's passwords that it is given, and shuts down cleanly.
 */
export async function rollForward(
  workspace: Workspace,
  request: { start: ReplayEnd; settings: Record<string, string>; passwords: Passwords; replay?: Replay },
  context: AgentContext,
): Promise<ReplayEnd> {
  const { start, settings, passwords } = request;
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
    relayLog,
    signal: context.signal,
  };
  const landing = await withPrivateServer(options, async (server) => {
    await markExecuted(server, start.position);
    if (!request.replay) return start;
    const { archives, route, target, crossGaps } = request.replay;
    const setPasswords = async (): Promise<void> => {
      for (const statement of accounts) await server.session.query(statement);
    };
    const reader = new RouteReader(archives, target, { crossGaps });
    context.report({ reason: "Replaying", message: "Replaying binlogs." });
    await replay(reader.read(route), applierFor(server, relayLog, setPasswords, context.signal), (last, count) =>
      context.report({
        reason: "Replaying",
        message: `Replaying binlogs: ${count} transactions so far, up to ${formatTime(new Date(last.committedAt))}.`,
      }),
    );
    await markExecuted(server, reader.omitted);
    // The replay may have changed them again.
    await setPasswords();
    return {
      timeline: reader.timeline,
      position: reader.position,
      omitted: start.omitted.union(reader.omitted),
      skipped: start.skipped.union(reader.skipped),
    };
  });
  await rm(workspace.relay, { recursive: true, force: true });
  if (options.installation.engine === "mariadb") await noteTimelineStart(workspace.staged, landing.position.toString());
  return landing;
}

export function endAsText({ timeline, position, omitted, skipped }: ReplayEnd): Record<keyof ReplayEnd, string> {
  return { timeline, position: `${position}`, omitted: `${omitted}`, skipped: `${skipped}` };
}

/** Makes MySQL count transactions as done: omitted ones, and those that XtraBackup records only in a binlog. */
async function markExecuted({ installation, session }: PrivateServer, gtids: GtidSet): Promise<void> {
  if (installation.engine === "mariadb") return;
  const unknown = gtids.minus(GtidSet.parse(await session.value("SELECT @@global.gtid_executed")));
  if (!unknown.isEmpty) await session.query("SET GLOBAL gtid_purged = ?", [`+${unknown}`]);
}
