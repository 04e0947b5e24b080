import { lstatSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { postgresSecretName } from "../../../shared/engines/mysql/system-users.ts";
import { Refusal } from "../../../shared/errors.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { timelinePrefix } from "../../../shared/recovery/timeline-id.ts";
import { KEEP_STOPPED } from "../../../shared/resources/annotations.ts";
import { type PostgresCluster, postgresClusterKind } from "../../../shared/resources/crunchy/postgres-cluster.ts";
import { entriesOf, processFolder, socketFolder, socketRoot, volumeFolder } from "../../platform/local/layout.ts";
import { baseEnvironment, installedProgram, type Machine } from "../../platform/local/machine.ts";
import type { ProcessSpec } from "../../platform/local/process-folder.ts";
import { inspectProcess, isActive, keepRunning, removeProcess, stopProcess } from "../../platform/local/processes.ts";
import type { Unprivileged } from "../../platform/local/unprivileged.ts";
import type { Members, MembersView } from "../host.ts";
import { memberHealth, noteInitialised, prepareVolume, refusalToInitialise } from "./local-member.ts";
import { ensurePort, LOOPBACK, recordedPort } from "./member-port.ts";
import { askServer, askServerSettingPassword, unlessStopping } from "./postgres-probe.ts";

const INITDB_OPTIONS = [
  "--username=postgres",
  "--encoding=UTF8",
  "--locale=C",
  "--data-checksums",
  "--auth-host=scram-sha-256",
  // Only the socket's owner can enter its folder.
  "--auth-local=trust",
];

export function localPostgres(host: Machine, unprivileged: Unprivileged): Members<PostgresCluster> {
  return {
    async ensure(cluster) {
      if (cluster.spec?.shutdown) await stopProcess(processFolder(host.home, "postgres", cluster.metadata));
      else await runServer(host, cluster, unprivileged);
      return { ...(await observe(host, cluster, askServerSettingPassword)), warnings: warningsFor(cluster) };
    },
    observe: (cluster) => observe(host, cluster, askServer),
    release: (id) => removeProcess(processFolder(host.home, "postgres", id)),
  };
}

async function runServer(host: Machine, cluster: PostgresCluster, unprivileged: Unprivileged): Promise<void> {
  const volume = volumeFolder(host.home, "postgres", cluster.metadata);
  const folder = processFolder(host.home, "postgres", cluster.metadata);
  const data = dataFolder(volume, cluster);
  const refusal = refusalToStart(volume, cluster);
  if (refusal) throw refusal;

  const bin = host.programs.postgresBin.replaceAll("{version}", String(cluster.spec?.postgresVersion));
  const program = (file: string): string =>
    installedProgram(
      bin,
      file,
      "Set spec.postgresVersion to an installed version, or REFLOAT_POSTGRES_BIN to where this one is.",
    );
  const shared = prepareVolume(volume, "postgres", cluster);
  const port = await ensurePort(volume, await inspectProcess(folder));

  let spec: ProcessSpec;
  if (dataFolders(volume).length === 0) {
    const builds = { staging: join(volume, "initialising"), target: data };
    const command = await unprivileged([program("initdb"), "-D", builds.staging, ...INITDB_OPTIONS]);
    spec = { ...shared, command, builds, stopSignal: "SIGKILL" };
  } else {
    noteInitialised(volume);
    // On the command line, the address outlives an upgrade's new configuration files.
    const address = [
      `--port=${port}`,
      `--listen_addresses=${LOOPBACK}`,
      `--unix_socket_directories=${makeSocketFolder(host, cluster)}`,
    ];
    const command = await unprivileged([program("postgres"), "-D", data, ...address]);
    spec = { ...shared, command, stopSignal: "SIGINT", readyText: "ready to accept connections" };
  }
  await keepRunning(host.bundleDir, folder, spec, baseEnvironment(host, volume));
}

function dataFolder(volume: string, cluster: PostgresCluster): string {
  return join(volume, `pg${cluster.spec?.postgresVersion}`);
}

function dataFolders(volume: string): string[] {
  return entriesOf(volume).filter((name) => /^pg\d+$/.test(name));
}

function refusalToStart(volume: string, cluster: PostgresCluster): Refusal | undefined {
  const holder = cluster.metadata.annotations?.[KEEP_STOPPED];
  if (holder) {
    return new Refusal(
      "KeptStopped",
      `${holder} is working on the data, so the server starts only after it. If it no longer exists, remove the annotation ${KEEP_STOPPED}.`,
    );
  }
  const version = cluster.spec?.postgresVersion;
  if (!version)
    return new Refusal("InvalidSpec", "spec.postgresVersion is missing. Set it to a major version, such as 18.");
  const present = dataFolders(volume);
  if (present.length === 0) return refusalToInitialise(volume, cluster.metadata);
  if (present.includes(`pg${version}`)) return undefined;
  return new Refusal(
    "DataOfAnotherVersion",
    `spec.postgresVersion is ${version}, but the volume holds only ${present.join(", ")}. No empty database is made beside it. Set the version back, and change it with a PGUpgrade.`,
  );
}

function makeSocketFolder({ home }: Machine, cluster: PostgresCluster): string {
  const root = socketRoot(home);
  mkdirSync(root, { recursive: true, mode: 0o700 });
  const found = lstatSync(root);
  if (!found.isDirectory() || found.uid !== process.getuid?.() || found.mode & 0o077) {
    throw new Refusal(
      "SocketFolderUnsafe",
      `${root} is not a private folder of this user, so PostgreSQL's socket cannot go there. Remove it.`,
    );
  }
  const folder = socketFolder(home, cluster.metadata);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  return folder;
}

async function observe(host: Machine, cluster: PostgresCluster, ask: typeof askServer): Promise<MembersView> {
  const volume = volumeFolder(host.home, "postgres", cluster.metadata);
  const port = recordedPort(volume);
  const socketDir = socketFolder(host.home, cluster.metadata);
  const secretName = postgresSecretName(cluster);
  const server = await inspectProcess(processFolder(host.home, "postgres", cluster.metadata));
  const wanted = cluster.spec?.shutdown ? 0 : 1;
  const view = { wanted, host: port ? `${LOOPBACK}:${port}` : "", secretName };
  if (!wanted && !isActive(server)) return { ...view, members: [] };

  const onOtherVersion =
    isActive(server) && !server.spec.builds && !server.spec.command.includes(dataFolder(volume, cluster));
  const leaving = isActive(server) && (onOtherVersion || !wanted);
  let timeline: string | undefined;
  const { version, ...health } = await memberHealth(leaving ? { ...server, phase: "stopping" } : server, async () => {
    const password = await secretReader(host.kube, cluster.metadata.namespace)({ secretName, secretKey: "password" });
    const answer = await unlessStopping(
      ask({ port, socketDir, password: password ?? "", prefix: timelinePrefix(cluster.metadata) }),
      () => isAskedToStop(host, cluster),
    );
    timeline = answer.timeline;
    return answer.version;
  });
  const problem = (wanted && !health.ready ? refusalToStart(volume, cluster)?.message : undefined) ?? health.problem;
  const name = `${cluster.metadata.name}-${cluster.spec?.instances?.[0]?.name || "00"}`;
  return {
    ...view,
    members: [{ ordinal: 0, name, host: LOOPBACK, port, socketDir, ...health, problem }],
    version,
    timeline,
  };
}

async function isAskedToStop({ kube }: Machine, { metadata }: PostgresCluster): Promise<boolean> {
  // A fault of the API server says nothing of the database.
  return (await kube.get(postgresClusterKind, metadata).catch(() => undefined))?.spec?.shutdown === true;
}

function warningsFor(cluster: PostgresCluster): MembersView["warnings"] {
  const asked = (cluster.spec?.instances ?? []).reduce((sum, instances) => sum + (instances.replicas ?? 1), 0);
  const message = `spec.instances asks for ${asked} members, but the local platform runs exactly one.`;
  return asked > 1 ? [{ reason: "SizeNotServed", message }] : [];
}
