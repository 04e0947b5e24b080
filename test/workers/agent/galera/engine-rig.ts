import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { onTestFinished, vi } from "vitest";
import { choosePorts } from "../../../../infra/stack/ports.ts";
import { Session } from "../../../../workers/agent/engines/mysql/server/session.ts";
import { MARIADB, PERCONA } from "../../../../workers/agent/galera/flavours.ts";
import { optionFile, type ServerSettings } from "../../../../workers/agent/galera/start/server-files.ts";
import { programs } from "../../../support/programs.ts";
import { until } from "../../../support/until.ts";

/** One member's files under a real server without Galera. Plain MySQL stands in for Percona's. */
export async function engineRig(vendor: "mysql" | "mariadb") {
  const folder = mkdtempSync(join(tmpdir(), "refloat-test-"));
  const [bin, dataDir] = [join(folder, "bin"), join(folder, "data")];
  for (const made of [bin, dataDir]) mkdirSync(made);
  const stops: (() => Promise<unknown>)[] = [];
  onTestFinished(async () => {
    for (const stop of stops) await stop();
    vi.unstubAllEnvs();
    rmSync(folder, { recursive: true });
  });
  // Pods do not run as root, and have the programs where they were built for.
  const wrap = (name: string, program: string, more = "") =>
    writeFileSync(join(bin, name), `#!/bin/sh\nexec '${program}' "$@" --user=${userInfo().username} ${more}\n`, {
      mode: 0o755,
    });
  let server = join(bin, "mysqld");
  if (vendor === "mysql") {
    wrap("mysqld", join(programs.mysqlBin, "mysqld"));
    vi.stubEnv("PATH", `${bin}:${programs.mysqlBin}:${process.env.PATH}`);
  } else {
    const { mariadbEnv, mariadbRoot } = await import("../../../support/mariadb-programs.ts");
    wrap("mariadb-install-db", join(mariadbRoot, "usr/bin/mariadb-install-db"), `--basedir='${mariadbRoot}/usr'`);
    server = join(mariadbRoot, "usr/sbin/mariadbd");
    vi.stubEnv("PATH", `${bin}:${mariadbEnv.PATH}:${process.env.PATH}`);
    vi.stubEnv("LD_LIBRARY_PATH", mariadbEnv.LD_LIBRARY_PATH);
  }
  const flavour = vendor === "mysql" ? PERCONA : MARIADB;
  const settings = (configuration: string): ServerSettings => ({
    installation: { flavour, server, provider: "none" },
    dataDir,
    clusterName: "db-pxc",
    name: "db-pxc-0",
    address: "127.0.0.1",
    memberPassword: "Members-0wn-password",
    configuration,
  });

  /** Under the member's own option file. `initSql` must give root the password. */
  async function start(configuration: string, initSql: string, password: string) {
    const [options, init] = [join(folder, "member.cnf"), join(folder, "init.sql")];
    const text = optionFile(settings(configuration))
      .replace(/^(wsrep_on|admin_address|extra_port|mysqlx_socket)=.*$/gm, "")
      .replace(/^(wsrep|pxc)_/gm, "loose_$&");
    writeFileSync(options, text);
    writeFileSync(init, `${initSql}SET GLOBAL max_connections = 77;\n`);
    const { port } = await choosePorts(["port"] as const);
    const socketPath = join(folder, "socket");
    const own = [`--port=${port}`, "--bind-address=127.0.0.1", `--socket=${socketPath}`, `--pid-file=${folder}/pid`];
    const args = [`--defaults-file=${options}`, `--init-file=${init}`, ...own, "--loose-mysqlx=OFF"];
    const child = execa(server, [...args, `--user=${userInfo().username}`], { reject: false });
    const stop = () => {
      child.kill("SIGTERM");
      return child;
    };
    stops.push(stop);
    const session = await until(async () =>
      child.exitCode === null ? Session.open({ socketPath, password }) : undefined,
    );
    if (!session) throw new Error((await child).stderr);
    stops.unshift(async () => session.destroy());
    // MySQL serves even if its init file has stopped at an error.
    if ((await session.value("SELECT @@max_connections")) !== "77") throw new Error((await stop()).stderr);
    return { session, port, stop };
  }

  return { folder, dataDir, flavour, settings, start };
}
