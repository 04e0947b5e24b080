import { checkSecrets } from "../../../shared/database/lookup.ts";
import { Refusal } from "../../../shared/errors.ts";
import { secretReader } from "../../../shared/kube/secrets.ts";
import { KEEP_STOPPED } from "../../../shared/resources/annotations.ts";
import type { Layout, Server, UpgradeInput } from "../../agent/protocol/tasks.ts";
import type { InstanceAccess, PostgresDatabase } from "../../hosts/postgres/contract.ts";
import type { PodOptions, Task } from "../../platform/platform.ts";
import { fail, type Outcome, wait } from "../../runtime/step.ts";
import {
  changeDatabase,
  databaseOf,
  isKeptStopped,
  plannedHost,
  primaryMember,
  requireDatabase,
  untilStopped,
} from "./database.ts";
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
  const database = await requireDatabase(run);
  const { name } = database.metadata;
  if (database.paused) return fail("ClusterChanged", `Someone else shut down ${name} during the upgrade.`);
  const member = await primaryMember(run, database);
  if (member?.ready) {
    const { pods } = run.noted("plan");
    const access = pods && (await plannedHost(run).access(database, pods.primary));
    const { tls, replication } = access ?? {};
    if (access) await requirePassword(run, database, access);
    const server = { host: member.socketDir ?? member.host, port: member.port, tls, replication };
    return onVolume(run, { ...extra, server });
  }
  const absent = `${name} does not answer. ${member?.problem ?? ""}`.trim();
  return run.secondsInStep > ABSENCE_SECONDS
    ? fail("ClusterNotReady", absent)
    : wait("WaitingForCluster", absent, 1000);
}

/** A task that has the primary's files to itself. */
export async function whileStopped<Extra>(run: UpgradeRun, extra: Extra): Promise<Planned<Extra> | Outcome> {
  const database = await requireDatabase(run);
  const { pods } = run.noted("plan");
  if (!isKeptStopped(run, database) || (pods && !run.notes.stoppedAt)) {
    const { name } = database.metadata;
    if (!database.paused) return fail("ClusterChanged", `Someone else started ${name} during the upgrade.`);
    const stoppedAt = Date.now();
    const stopped = await untilStopped(run, database);
    if (stopped.next !== "continue") return stopped;
    const primary = database.startupInstance;
    if (pods && primary !== pods.primary && !run.progress.failure) {
      return fail(
        "ClusterChanged",
        `The primary of ${name} moved from ${pods.primary} to ${primary} during the upgrade.`,
      );
    }
    if (pods) await run.note({ stoppedAt });
    // Anyone may start the database, and what the old version then committed would be missing from the new one.
    await changeDatabase(run, database, { annotations: { [KEEP_STOPPED]: run.reference } });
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
  const database = await requireDatabase(run);
  return database.paused || isKeptStopped(run, database) ? whileStopped(run, {}) : besideServer(run, {});
}

/** A task on the primary's volume, or on a replica's, whether or not its server runs. */
export async function onVolume<Extra>(run: UpgradeRun, extra: Extra, replica?: string): Promise<Planned<Extra>> {
  return onVolumeOf(run, await requireDatabase(run), extra, replica);
}

export async function onVolumeOf<Extra>(
  run: UpgradeRun,
  database: PostgresDatabase,
  extra: Extra,
  replica?: string,
): Promise<Planned<Extra>> {
  const { from, to, method, jobs, pods } = run.noted("plan");
  const instance = replica ?? pods?.primary;
  const { user, password, layout } = await plannedHost(run).access(database, instance);
  return {
    database,
    member: PRIMARY,
    instance,
    pod: podOptions(run, replica),
    input: { id: run.object.metadata.uid, from, to, method, jobs, user, password, layout: layout as Layout, ...extra },
  };
}

/** Refuses a missing Secret, for which the task's pod would wait. Some hosts make no password unless asked to. */
async function requirePassword(run: UpgradeRun, database: PostgresDatabase, access: InstanceAccess): Promise<void> {
  const { kube } = run.services;
  const { namespace, name } = database.metadata;
  await checkSecrets(kube, namespace, access);
  const { addPassword } = plannedHost(run).words;
  if (!addPassword || (await secretReader(kube, namespace)(access.password))) return;
  throw new Refusal(
    "SecretMissing",
    `To check ${name} while it serves, a task signs in as postgres, and Secret ${access.password.secretName} is missing. ` +
      `${addPassword}, or set spec.connection.passwordSecret in its BackupPolicy.`,
  );
}

function podOptions(run: UpgradeRun, replica: string | undefined): PodOptions {
  const { spec, metadata } = run.object;
  const { to, pods, dryRun } = run.noted("plan");
  const { imagePullPolicy, imagePullSecrets, resources, affinity, tolerations } = spec ?? {};
  const { metadata: marks, priorityClassName } = pods?.options ?? {};
  const job = { upgrade: metadata.name, cluster: databaseOf(run).name, version: to, onReplica: !!replica };
  return {
    labels: { ...marks?.labels, ...plannedHost(run).jobLabels?.(job) },
    annotations: marks?.annotations,
    image: taskImage(run),
    // The new image is pulled before the stop, so a mistyped one shows early and the right one costs no downtime.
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

/** Undefined stands for the instance's own image. */
function taskImage(run: UpgradeRun): string | undefined {
  // The image may be why the rehearsal failed, and tidying up after it needs no PostgreSQL.
  if (run.progress.failure && !hasReached(run, "copy")) return undefined;
  const { from, pods } = run.noted("plan");
  // The database's own image changes midway, so the one that it began with is named.
  return pods?.taskImage ?? pods?.images?.[from] ?? undefined;
}
