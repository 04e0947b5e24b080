import { existsSync } from "node:fs";
import { RouteReader } from "../../../../shared/database/history/route-reader.ts";
import type { AgentContext } from "../../protocol/protocol.ts";
import type { Access } from "../access.ts";
import type { Engine } from "../engine.ts";
import { drainBinlogs } from "./binlog/drain.ts";
import { catchUp } from "./binlog/follow.ts";
import { hasCommits, readBinlogEnd, readFirstBinlogAt } from "./binlog/stored-binlogs.ts";
import { withReadOnlyCopy } from "./preview/read-only-copy.ts";
import { buildCopy, rollOn } from "./restore/build-copy.ts";
import { MysqlWorkspace } from "./restore/workspace.ts";
import { findInstallation, refuseIncompatible } from "./server/installation.ts";
import { fileSettings } from "./server/private-server.ts";
import { connectFirst } from "./server/roles.ts";
import { hasDatabases, readPosition, readServerState, readStoredTimeline } from "./server/server-state.ts";
import { QUERY_TIMEOUT_MS, type Session } from "./server/session.ts";

/** Fixed when a data folder is made. Under another value a server does not start, or does not find its tables. */
const FIXED = ["lower_case_table_names", "innodb_page_size"];

/** Even without a database, the binlogs may hold the only trace of one that was dropped. */
export async function holdsUserData(dataDir: string): Promise<boolean> {
  if (!existsSync(dataDir)) return false;
  return (await hasDatabases(dataDir)) || hasCommits(dataDir).catch(() => true);
}

async function askPrimary<T>(
  access: Access,
  { readSecret }: AgentContext,
  ask: (session: Session) => Promise<T>,
): Promise<T> {
  const { session } = await connectFirst(access, readSecret);
  return ask(session).finally(() => session.close());
}

export const mysqlEngine: Engine = {
  workspace: (owner, context) => new MysqlWorkspace(owner, context),
  async admission() {
    const installation = await findInstallation();
    return (facts) => refuseIncompatible(facts, installation);
  },
  buildCopy,
  rollOn,
  readLog: (replay) => new RouteReader(replay.archives, replay.target, replay).read(replay.route),
  startCommand: (dir, { engine }, settings) => [
    engine === "mariadb" ? "mariadbd" : "mysqld",
    "--no-defaults",
    `--datadir=${dir}`,
    ...Object.entries(settings).map(([name, value]) => `--${name}=${value}`),
  ],
  fileSettings,
  withReadOnlyCopy,
  server: {
    readEnd: (access, context) =>
      askPrimary(access, context, async (session) => {
        const state = await readServerState(session);
        return { server: state.timeline, position: `${await readPosition(session, state)}` };
      }),
    readLayout: (access, context) =>
      askPrimary(access, context, (session) => session.globals("VARIABLES", FIXED, QUERY_TIMEOUT_MS)),
    catchUp,
  },
  files: {
    timeline: readStoredTimeline,
    end: async (dataDir) => (await readBinlogEnd(dataDir))?.position,
    firstBinlogAt: readFirstBinlogAt,
    holdsUserData,
    hasCommits,
    async describe(dataDir, _, settings) {
      const [{ engine, version }, end] = [await findInstallation(), await readBinlogEnd(dataDir)];
      return { engine, version: end?.version ?? version, position: `${end?.position ?? ""}`, settings };
    },
    drain: drainBinlogs,
  },
};
