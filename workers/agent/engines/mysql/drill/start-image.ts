import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../../../../shared/errors.ts";
import { findInstallation, MARIADB } from "../../../galera/flavours.ts";
import { GaleraServer } from "../../../galera/galera-server.ts";
import { MemberLog } from "../../../galera/member-log.ts";
import { prepareBootstrap } from "../../../galera/start/prepare-start.ts";
import { accountsFile, optionFile, type ServerSettings } from "../../../galera/start/server-files.ts";
import type { AgentContext } from "../../../protocol/protocol.ts";
import { ProgramFailed } from "../../../run-program.ts";
import { seriesOf } from "../server/installation.ts";

/** Not the cluster's own settings, which are sized for a member's pod and may name its files. */
const CONFIGURATION = `[mysqld]
bind_address=127.0.0.1
innodb_buffer_pool_size=32M
wsrep_provider_options="gcache.size=16M;gmcast.listen_addr=tcp://127.0.0.1:4567"`;
const START_LIMIT_MS = 600_000;
const POLL_MS = 250;

/** Starts this image's server as a Galera cluster of one, on an empty folder. `running` is the members' version. */
export async function startImage(input: { running?: string }, context: AgentContext): Promise<{ version: string }> {
  const path = process.env.PATH ?? "";
  const installation = findInstallation(path);
  // Percona's image keeps its XtraBackup off the PATH.
  refuseWithout(installation.flavour === MARIADB ? ["socat", "mariadb-backup", "mbstream"] : ["socat"], path);
  const scratchDir = context.setting("scratchDir");
  const version = await startOnce(scratchDir, context.signal, {
    installation,
    dataDir: join(scratchDir, "data"),
    clusterName: "trial",
    name: "trial-0",
    address: "127.0.0.1",
    memberPassword: randomBytes(16).toString("hex"),
    configuration: CONFIGURATION,
  });
  if (input.running) refuseSuccessor(input.running, version);
  return { version };
}

/** Neither another make of server nor an older series can open the members' data. */
export function refuseSuccessor(running: string, offered: string): void {
  const sameMake = running.includes("MariaDB") === offered.includes("MariaDB");
  if (sameMake && seriesOf(offered).localeCompare(seriesOf(running), "en", { numeric: true }) >= 0) return;
  throw new Refusal("IncompatibleVersion", `Its server is ${offered}, which cannot open the data of ${running}.`);
}

function refuseWithout(programs: string[], path: string): void {
  const folders = path.split(delimiter);
  const missing = programs.filter((program) => !folders.some((folder) => existsSync(join(folder, program))));
  if (missing.length > 0)
    throw new Refusal("ProgramMissing", `The image lacks ${missing.join(", ")}, which state transfers need.`);
}

async function startOnce(folder: string, signal: AbortSignal, settings: ServerSettings): Promise<string> {
  const refuse = (why: string): Refusal => new Refusal("ImageWillNotStart", `The image's server ${why}`);
  const [options, accounts] = [join(folder, "trial.cnf"), join(folder, "accounts.sql")];
  await mkdir(settings.dataDir, { recursive: true });
  await writeFile(options, optionFile(settings), { mode: 0o600 });
  await writeFile(accounts, accountsFile(settings, {}), { mode: 0o600 });
  const bootstrap = await prepareBootstrap(settings, { kind: "empty" }, signal).catch((error: unknown) => {
    const gaveUp = error instanceof ProgramFailed && error.status !== null;
    throw gaveUp ? refuse(`could not make a data folder: ${error.message}`) : error;
  });

  const log = new MemberLog(() => {}, [settings.memberPassword]);
  const args = [`--defaults-file=${options}`, `--init-file=${accounts}`, ...bootstrap];
  const server = new GaleraServer(settings.installation.server, args, settings.memberPassword, log);
  const deadline = Date.now() + START_LIMIT_MS;
  try {
    while (server.running) {
      const status = await server.status();
      if (status?.ready) return status.version;
      if (Date.now() > deadline) throw refuse(`was not ready within ${START_LIMIT_MS / 1000} s: ${log.cause()}`);
      await sleep(POLL_MS, undefined, { signal });
    }
    throw refuse(`${await server.ended}: ${log.cause()}`);
  } finally {
    await server.stop();
  }
}
