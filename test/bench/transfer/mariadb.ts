import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { userInfo } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createConnection } from "mysql2/promise";
import { choosePorts, LOOPBACK } from "../../../infra/stack/ports.ts";
import { accountStatements } from "../../../shared/engines/mysql/system-users.ts";
import { MARIADB } from "../../../workers/agent/galera/flavours.ts";
import { command } from "../../cluster/support/command.ts";
import { mariadbRoot } from "../../support/mariadb-programs.ts";
import { programEnv } from "./programs.ts";

export const ROOT_PASSWORD = "benchmark-password";

export type Mariadb = Awaited<ReturnType<typeof startMariadb>>;

const COMMON = ["--no-defaults", `--user=${userInfo().username}`, `--basedir=${join(mariadbRoot, "usr")}`];

export async function initialiseMariadb(dataDir: string) {
  const args = [...COMMON, `--datadir=${dataDir}`, "--skip-test-db", "--skip-name-resolve"];
  await command("mariadb-install-db", args, { env: programEnv });
}

/** A Galera cluster of one member, set up as Refloat's own are. Returns as soon as it answers a query. */
export async function startMariadb(dataDir: string, more: string[] = []) {
  const { port, galera } = await choosePorts(["port", "galera"] as const);
  const accounts = ["SET wsrep_on = OFF, sql_log_bin = 0", ...accountStatements("root", ROOT_PASSWORD)];
  await writeFile(`${dataDir}.sql`, accounts.map((statement) => `${statement};\n`).join(""));
  const settings = [
    ...MARIADB.defaults,
    ...MARIADB.settings({ ordinal: 0, donorLogin: `root:${ROOT_PASSWORD}`, hiddenFolders: [] }),
    `datadir=${dataDir}`,
    `init_file=${dataDir}.sql`,
    `bind_address=${LOOPBACK}`,
    `port=${port}`,
    "socket=",
    "skip_name_resolve",
    "server_id=1",
    "log_bin=binlog",
    "binlog_format=ROW",
    "log_slave_updates=ON",
    "innodb_autoinc_lock_mode=2",
    `wsrep_provider=${join(mariadbRoot, "usr/lib/galera/libgalera_smm.so")}`,
    `wsrep_provider_options=gmcast.listen_addr=tcp://${LOOPBACK}:${galera}`,
    `wsrep_node_address=${LOOPBACK}:${galera}`,
    "wsrep_cluster_address=gcomm://",
    ...more,
  ];
  const args = [...COMMON, ...settings.map((setting) => `--${setting}`)];
  const server = spawn("mariadbd", args, { env: programEnv, cwd: dataDir, stdio: ["ignore", "ignore", "pipe"] });
  let log = "";
  server.stderr.setEncoding("utf8").on("data", (text: string) => {
    log = (log + text).slice(-4000);
  });
  const ended = once(server, "close");
  const address = { host: LOOPBACK, port };
  const connect = () =>
    createConnection({ ...address, user: "root", password: ROOT_PASSWORD, multipleStatements: true });
  const answers = async () => {
    const connection = await connect();
    return connection.query("SELECT 1 FROM mysql.global_priv").finally(() => connection.destroy());
  };
  while (!(await answers().catch(() => false))) {
    if (server.exitCode !== null || server.signalCode) throw new Error(`MariaDB did not start:\n${log}`);
    await sleep(20);
  }
  return {
    address,
    dataDir,
    connect,
    async kill() {
      server.kill("SIGKILL");
      await ended;
    },
  };
}
