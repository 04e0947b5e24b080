import { readDatabase } from "../../../shared/database/kinds.ts";
import { checkSecrets } from "../../../shared/database/lookup.ts";
import { Refusal } from "../../../shared/errors.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import type { Layout, Server, UpgradeInput } from "../../agent/protocol/tasks.ts";
import { crunchyJobLabels } from "../../hosts/crunchy/crunchy.ts";
import type { InstanceAccess, PostgresTarget } from "../../hosts/postgres/contract.ts";
import type { PodOptions, Task } from "../../platform/platform.ts";
import { fail, type Outcome, wait } from "../../runtime/step.ts";
import { isKeptStopped, keepStopped, primaryMember, readCluster, untilStopped } from "./cluster.ts";
import { hasReached, type UpgradeRun } from "./notes.ts";

type Planned<Extra> = Pick<Task, "database" | "member" | "instance" | "pod"> & {
  /** `layout` is there only in pods, as are the actions that read it. */
  input: UpgradeInput & { layout: Layout } & Extra;
};

const PRIMARY = 0;
/** How long a server that should be serving may be away, as in a restart. */
const ABSENCE_SECONDS = 900;

/** A task beside the serving primary. */
export async function besideServer<Extra>(
  run: UpgradeRun,
  extra: Extra,
): Promise<Planned<Extra & { server: Server }> | Outcome> {
  const cluster = await readCluster(run);
  const { name } = cluster.metadata;
  if (cluster.spec?.shutdown) return fail("ClusterChanged", `Someone else shut down ${name} during the upgrade.`);
  const member = await primaryMember(run, cluster);
  if (member?.ready) {
    const access = await accessTo(run, cluster);
    const { tls, replication } = access ?? {};
    if (access) await requirePassword(run, cluster, access);
    return onVolume(run, {
      ...extra,
      server: { host: member.socketDir ?? member.host, port: member.port, tls, replication },
    });
  }
  const absent = `${name} does not answer. ${member?.problem ?? ""}`.trim();
  return run.secondsInStep > ABSENCE_SECONDS
    ? fail("ClusterNotReady", absent)
    : wait("WaitingForCluster", absent, 1000);
}

/** A task that has the primary's files to itself. */
export async function whileStopped<Extra>(run: UpgradeRun, extra: Extra): Promise<Planned<Extra> | Outcome> {
  const cluster = await readCluster(run);
  const { pods } = run.noted("plan");
  if (!isKeptStopped(run, cluster) || (pods && !run.notes.stoppedAt)) {
    const { name } = cluster.metadata;
    if (!cluster.spec?.shutdown) return fail("ClusterChanged", `Someone else started ${name} during the upgrade.`);
    const stoppedAt = Date.now();
    const stopped = await untilStopped(run, cluster);
    if (stopped.next !== "continue") return stopped;
    const primary = cluster.status?.startupInstance;
    if (pods && primary !== pods.primary && !run.progress.failure) {
      return fail(
        "ClusterChanged",
        `The primary of ${name} moved from ${pods.primary} to ${primary} during the upgrade.`,
      );
    }
    if (pods) await run.note({ stoppedAt });
    await keepStopped(run, cluster);
  }
  const planned = await onVolume(run, extra);
  if (pods) planned.input.layout.stoppedAt = run.notes.stoppedAt;
  return planned;
}

/** A task that talks to the old version, in the state in which the upgrade found it. */
export function asFound<Extra>(run: UpgradeRun, extra: Extra): Promise<Planned<Extra> | Outcome> {
  return run.noted("plan").online ? besideServer(run, extra) : whileStopped(run, extra);
}

/** A task that talks to the old version, whether or not someone has stopped or started it since. */
export async function asNow(run: UpgradeRun): Promise<Planned<object> | Outcome> {
  const cluster = await readCluster(run);
  return cluster.spec?.shutdown || isKeptStopped(run, cluster) ? whileStopped(run, {}) : besideServer(run, {});
}

/** A task on the primary's volume, or on a replica's, whether or not its server runs. */
export async function onVolume<Extra>(run: UpgradeRun, extra: Extra, replica?: string): Promise<Planned<Extra>> {
  return onVolumeOf(run, await readCluster(run), extra, replica);
}

export async function onVolumeOf<Extra>(
  run: UpgradeRun,
  cluster: PostgresTarget,
  extra: Extra,
  replica?: string,
): Promise<Planned<Extra>> {
  const { from, to, method, jobs, pods } = run.noted("plan");
  const { user, password, layout } = (await accessTo(run, cluster, replica)) ?? (await localLogin(run, cluster));
  return {
    database: readDatabase(cluster),
    member: PRIMARY,
    instance: replica ?? pods?.primary,
    pod: podOptions(run, replica),
    input: { id: run.object.metadata.uid, from, to, method, jobs, user, password, layout: layout as Layout, ...extra },
  };
}

async function accessTo(
  run: UpgradeRun,
  cluster: PostgresTarget,
  replica?: string,
): Promise<InstanceAccess | undefined> {
  const { pods } = run.noted("plan");
  return pods && run.services.hosts.postgresPods?.access(cluster, replica ?? pods.primary);
}

async function localLogin(
  run: UpgradeRun,
  cluster: PostgresTarget,
): Promise<Pick<UpgradeInput, "user" | "password"> & { layout?: Layout }> {
  const { secretName } = await run.services.hosts.postgres.observe(cluster);
  const readSecret = secretReader(run.services.kube, cluster.metadata.namespace);
  const user = (await readSecret({ secretName, secretKey: "user", optional: true })) ?? "postgres";
  return { user, password: { secretName, secretKey: "password", optional: true } };
}

/** A pod would wait for a Secret that is missing. Crunchy's superuser has no password unless one is asked for. */
async function requirePassword(run: UpgradeRun, cluster: PostgresTarget, access: InstanceAccess): Promise<void> {
  const { kube } = run.services;
  const { namespace, name } = cluster.metadata;
  await checkSecrets(kube, namespace, access);
  if (cluster.statefulSets || (await secretReader(kube, namespace)(access.password))) return;
  throw new Refusal(
    "SecretMissing",
    `To check ${name} while it serves, a task signs in as postgres, and Secret ${access.password.secretName} is missing. ` +
      "Add {name: postgres} to the cluster's spec.users, or set spec.connection.passwordSecret in its BackupPolicy.",
  );
}

function podOptions(run: UpgradeRun, replica: string | undefined): PodOptions {
  const { spec, metadata } = run.object;
  const { cluster, to, pods, dryRun } = run.noted("plan");
  const { imagePullPolicy, imagePullSecrets, resources, affinity, tolerations } = spec ?? {};
  const { metadata: marks, priorityClassName } = pods?.options ?? {};
  const crunchy = { upgrade: metadata.name, cluster: cluster.name, version: to, onReplica: !!replica };
  return {
    labels: { ...marks?.labels, ...(!pods?.sizes && crunchyJobLabels(crunchy)) },
    annotations: marks?.annotations,
    image: taskImage(run),
    // A mistyped image shows while the database still serves, and the right one is on the node before the stop.
    alsoPull:
      (!dryRun && ["rehearse", "stage-snapshot"].includes(run.progress.step) && pods?.images?.[to]) || undefined,
    imagePullPolicy,
    imagePullSecrets,
    resources,
    affinity,
    tolerations,
    priorityClassName,
  };
}

/** Undefined stands for the instance's own. */
function taskImage(run: UpgradeRun): string | undefined {
  // The image may be why the rehearsal failed, and tidying up after it needs no PostgreSQL.
  if (run.progress.failure && !hasReached(run, "snapshot")) return undefined;
  const { from, pods } = run.noted("plan");
  // The cluster's own image changes midway, so the one that it began with is named.
  return pods?.taskImage ?? pods?.images?.[from] ?? undefined;
}
