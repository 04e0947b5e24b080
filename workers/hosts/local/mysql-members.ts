import { existsSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import type { RowDataPacket } from "mysql2/promise";
import { withTlsIfRequired } from "../../../shared/engines/mysql/secure-transport.ts";
import { accountStatements, SYSTEM_USERS, usersSecretName } from "../../../shared/engines/mysql/system-users.ts";
import { isNamedZone, ZONE_FOLDER } from "../../../shared/engines/mysql/time-zones.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { deleteFiles } from "../../../shared/repository/deletion/delete.ts";
import { isPaused, type PxcCluster } from "../../../shared/resources/percona/pxc-cluster.ts";
import { entriesOf, processFolder, volumeFolder } from "../../platform/local/layout.ts";
import { baseEnvironment, installedProgram, type Machine } from "../../platform/local/machine.ts";
import { type ProcessSpec, readIfPresent, replaceFile } from "../../platform/local/process-folder.ts";
import { inspectProcess, isActive, keepRunning, removeProcess, stopProcess } from "../../platform/local/processes.ts";
import type { Members, MembersView } from "../host.ts";
import { memberHealth, noteInitialised, PROBE_TIMEOUT_MS, prepareVolume, refusalToInitialise } from "./local-member.ts";
import { ensurePort, LOOPBACK, recordedPort } from "./member-port.ts";
import { mysqlOptions } from "./mysql-options.ts";

export function localMysql(host: Machine): Members<PxcCluster> {
  return {
    async ensure(cluster) {
      if (isPaused(cluster)) {
        await stopProcess(processFolder(host.home, "mysql", cluster.metadata));
        return observe(host, cluster);
      }
      const { args, ignored } = mysqlOptions(cluster.spec?.pxc?.configuration);
      const current = await runServer(host, cluster, args);
      return { ...(await observe(host, cluster, !current)), warnings: warningsFor(cluster, ignored) };
    },
    observe: (cluster) => observe(host, cluster),
    release: (id) => removeProcess(processFolder(host.home, "mysql", id)),
    deleteData: (id, proof) => deleteFiles(volumeFolder(host.home, "mysql", id), proof),
  };
}

async function runServer(host: Machine, cluster: PxcCluster, options: string[]): Promise<boolean> {
  const volume = volumeFolder(host.home, "mysql", cluster.metadata);
  const folder = processFolder(host.home, "mysql", cluster.metadata);
  const data = join(volume, "data");
  const shared = prepareVolume(volume, "cluster", cluster);
  const port = await ensurePort(volume, await inspectProcess(folder));

  const mysqld = installedProgram(
    host.programs.mysqlBin,
    "mysqld",
    "Set REFLOAT_MYSQL_BIN to the folder of MySQL's programs.",
  );
  const asRoot = process.getuid?.() === 0 ? ["--user=root"] : [];
  const command = (...args: string[]): ProcessSpec["command"] => [mysqld, "--no-defaults", ...asRoot, ...args];

  const env = baseEnvironment(host, volume);

  if (entriesOf(data).length === 0) {
    const refusal = refusalToInitialise(volume, cluster.metadata);
    if (refusal) throw refusal;
    const builds = { staging: join(volume, "initialising"), target: data };
    // lower_case_table_names and innodb_page_size are fixed when the data folder is made.
    const layout = options.filter((option) => /^--(loose_)?(lower_case_table_names|innodb_page_size)=/.test(option));
    const zones = await timeZoneArgs(host, options, volume);
    const initialise = command(...layout, ...zones, "--initialize-insecure", `--datadir=${builds.staging}`);
    return keepRunning(host.bundleDir, folder, { ...shared, command: initialise, builds, stopSignal: "SIGKILL" }, env);
  }

  noteInitialised(volume);
  const initFile = join(volume, "accounts.sql");
  const accounts = await accountsScript(host, cluster);
  if (readIfPresent(initFile) !== accounts) replaceFile(initFile, accounts);
  const serve = command(
    ...options,
    `--datadir=${data}`,
    `--bind-address=${LOOPBACK}`,
    `--port=${port}`,
    // No Unix socket, so no path can be too long for one.
    "--socket=",
    `--pid-file=${join(volume, "mysqld.pid")}`,
    `--init-file=${initFile}`,
    "--plugin-load-add=mysql_clone.so",
  );
  const spec: ProcessSpec = { ...shared, command: serve, stopSignal: "SIGTERM", readyText: "ready for connections" };
  return keepRunning(host.bundleDir, folder, spec, env, accounts);
}

/** A server does not start under a named time zone that is not in its tables. */
async function timeZoneArgs(host: Machine, options: string[], volume: string): Promise<string[]> {
  const zone = options.findLast((option) => /^--(loose_)?default_time_zone=/.test(option))?.split("=")[1];
  if (!isNamedZone(zone)) return [];
  const file = join(volume, "time-zones.sql");
  if (!existsSync(file)) {
    const mend = "A named default_time_zone needs it. Give an offset instead, such as +01:00.";
    const converter = installedProgram(host.programs.mysqlBin, "mysql_tzinfo_to_sql", mend);
    const { stdout } = await execa(converter, [ZONE_FOLDER], { env: baseEnvironment(host, volume), extendEnv: false });
    replaceFile(file, `USE mysql;\n${stdout}\n`);
  }
  return [`--init-file=${file}`];
}

/** SQL that is run at every start, so that the Secret's passwords hold even on data restored from another cluster. */
async function accountsScript(host: Machine, cluster: PxcCluster): Promise<string> {
  const passwordOf = passwordReader(host, cluster);
  const accounts = await Promise.all(SYSTEM_USERS.map(async (user) => accountStatements(user, await passwordOf(user))));
  return ["SET SESSION sql_log_bin = 0", ...accounts.flat()].map((statement) => `${statement};\n`).join("");
}

function passwordReader(host: Machine, cluster: PxcCluster): (user: string) => Promise<string> {
  const readSecret = secretReader(host.kube, cluster.metadata.namespace);
  return async (user) => (await readSecret({ secretName: usersSecretName(cluster), secretKey: user })) ?? "";
}

async function observe(host: Machine, cluster: PxcCluster, beingReplaced = false): Promise<MembersView> {
  const port = recordedPort(volumeFolder(host.home, "mysql", cluster.metadata));
  const server = await inspectProcess(processFolder(host.home, "mysql", cluster.metadata));
  const wanted = isPaused(cluster) ? 0 : 1;
  const view = { wanted, volumes: 1, host: port ? `${LOOPBACK}:${port}` : "", secretName: usersSecretName(cluster) };
  if (!wanted && !isActive(server)) return { ...view, members: [] };

  const leaving = isActive(server) && (beingReplaced || !wanted);
  let timeline: string | undefined;
  const { version, ...health } = await memberHealth(leaving ? { ...server, phase: "stopping" } : server, async () => {
    const answer = await askServer(port, await passwordReader(host, cluster)("root"));
    timeline = answer.timeline;
    return answer.version;
  });
  const member = { ordinal: 0, name: `${cluster.metadata.name}-pxc-0`, host: LOOPBACK, port, ...health };
  return { ...view, members: [member], version, timeline };
}

async function askServer(port: number, password: string): Promise<{ version: string; timeline: string }> {
  // Loaded only now, since a worker that starts from zero may have no use for it.
  const { default: mysql } = await import("mysql2/promise");
  const login = { host: LOOPBACK, port, user: "root", password, allowPublicKeyRetrieval: true };
  const connection = await withTlsIfRequired((tls) =>
    mysql.createConnection({ ...login, ...tls, connectTimeout: PROBE_TIMEOUT_MS }),
  );
  connection.on("error", () => {});
  try {
    const [rows] = await connection.query<RowDataPacket[]>({
      sql: "SELECT VERSION() AS version, @@server_uuid AS timeline",
      timeout: PROBE_TIMEOUT_MS,
    });
    await connection.end();
    return { version: String(rows[0]?.version), timeline: String(rows[0]?.timeline) };
  } catch (error) {
    connection.destroy();
    throw error;
  }
}

function warningsFor(cluster: PxcCluster, ignored: string[]): MembersView["warnings"] {
  const size = cluster.spec?.pxc?.size ?? 1;
  const warnings = [];
  if (size !== 1) {
    warnings.push({
      reason: "SizeNotServed",
      message: `spec.pxc.size is ${size}, but the local platform runs exactly one member.`,
    });
  }
  if (ignored.length > 0) {
    const message = `These parts of spec.pxc.configuration have no effect on the local platform's MySQL server: ${ignored.join(", ")}.`;
    warnings.push({ reason: "OptionsNotServed", message });
  }
  return warnings;
}
