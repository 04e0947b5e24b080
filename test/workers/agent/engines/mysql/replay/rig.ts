import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { createConnection } from "mysql2/promise";
import { vi } from "vitest";
import { GtidSet } from "../../../../../../shared/recovery/gtid-set.ts";
import { listBinlogs, scanFile } from "../../../../../../workers/agent/engines/mysql/binlog/stored-binlogs.ts";
import type { ReplayState } from "../../../../../../workers/agent/engines/mysql/replay/exact-replay.ts";
import { replayExactly } from "../../../../../../workers/agent/engines/mysql/replay/exact-replay.ts";
import { findInstallation } from "../../../../../../workers/agent/engines/mysql/server/installation.ts";
import type { PrivateServer } from "../../../../../../workers/agent/engines/mysql/server/private-server.ts";
import { withPrivateServer } from "../../../../../../workers/agent/engines/mysql/server/private-server.ts";
import { rows } from "../../../../../support/ledger.ts";
import { programs } from "../../../../../support/programs.ts";
export type Engine = "mysql" | "mariadb";
export type Rig = Awaited<ReturnType<typeof startRig>>;

const SOURCE = ["--log-bin=binlog", "--binlog-format=ROW", "--server-id=1", "--sync-binlog=0"];

/** Puts one engine's programs on this process's PATH, and gives the command that makes a data folder. */
async function useEngine(engine: Engine) {
  const asRoot = process.getuid?.() === 0 ? ["--user=root"] : [];
  if (engine === "mysql") {
    vi.stubEnv("PATH", `${programs.mysqlBin}:${process.env.PATH}`);
    return ["mysqld", "--no-defaults", ...asRoot, "--initialize-insecure"];
  }
  const { mariadbEnv, mariadbRoot } = await import("../../../../../support/mariadb-programs.ts");
  vi.stubEnv("PATH", `${mariadbEnv.PATH}:${process.env.PATH}`);
  vi.stubEnv("LD_LIBRARY_PATH", mariadbEnv.LD_LIBRARY_PATH);
  const options = [`--basedir=${mariadbRoot}/usr`, "--skip-test-db", "--auth-root-authentication-method=normal"];
  return ["mariadb-install-db", "--no-defaults", ...asRoot, ...options];
}

/** A server that writes binlogs, and another that replays them as a restore's does. */
export async function startRig(engine: Engine) {
  const [initialise, ...args] = await useEngine(engine);
  const installation = await findInstallation();
  const folder = mkdtempSync(join(tmpdir(), "refloat-test-"));
  const { signal } = new AbortController();
  const relayLog = join(folder, "relay");
  const ended = Promise.withResolvers<void>();
  const runs: Promise<unknown>[] = [];

  async function start(name: string, options: object) {
    const dataDir = join(folder, name);
    // A server that starts deletes the temporary tables in its tmpdir, even those of another.
    await execa(initialise, [...args, `--datadir=${dataDir}`, `--tmpdir=${mkdtempSync(join(folder, "tmp-"))}`]);
    const started = Promise.withResolvers<PrivateServer>();
    const run = withPrivateServer(
      { installation, dataDir, settings: {}, password: "", signal, ...options },
      (server) => {
        started.resolve(server);
        return ended.promise;
      },
    );
    runs.push(run.catch(started.reject));
    const server = await started.promise;
    const connect = () => createConnection({ socketPath: server.socket, user: "root", multipleStatements: true });
    const connection = await connect();
    const sql = async (text: string) => (await rows(connection, text)) as unknown[][];
    return { server, dataDir, connect, sql };
  }

  const [source, copy] = await Promise.all([start("source", { args: SOURCE }), start("copy", { relayLog })]);
  const position = async () =>
    GtidSet.parsePosition(
      await source.server.session.value(`SELECT @@global.${engine === "mysql" ? "gtid_executed" : "gtid_binlog_pos"}`),
    );
  let replayedFiles = 0;

  return {
    source,
    copy,
    /** Starts one more server, which ends with the rig. */
    start,
    /** Runs SQL on the source, and gives the transactions that it logged. */
    async commit(sql: string) {
      const before = await position();
      await source.sql(sql);
      return (await position()).minus(before);
    },
    /** Replays what the source has logged since the last time. */
    async replay(skip = GtidSet.EMPTY, state: ReplayState = {}) {
      await source.sql("FLUSH BINARY LOGS");
      const files = (await listBinlogs(source.dataDir)).slice(replayedFiles, -1);
      replayedFiles += files.length;
      async function* pieces() {
        for (const file of files) for await (const chunk of scanFile(file)) yield [...chunk];
      }
      const request = { relayLog, skip, state, signal, allowLogin: async () => {}, onProgress: () => {} };
      return JSON.parse(JSON.stringify(await replayExactly(copy.server, pieces(), request))) as ReplayState;
    },
    async stop() {
      ended.resolve();
      await Promise.all(runs);
      vi.unstubAllEnvs();
      rmSync(folder, { recursive: true });
    },
  };
}
