import { withKeys } from "../../../shared/database/encryption/encryption.ts";
import { listRecords } from "../../../shared/database/history/load-history.ts";
import { lineageOf } from "../../../shared/database/lineage.ts";
import { archiveStorage, checkSecrets, isArchiving } from "../../../shared/database/lookup.ts";
import { refOf } from "../../../shared/database/policy.ts";
import { configuredReplaySettings } from "../../../shared/engines/mysql/replay-settings.ts";
import { SYSTEM_USERS, usersSecretName } from "../../../shared/engines/mysql/system-users.ts";
import { Refusal } from "../../../shared/errors.ts";
import { isToTheEnd } from "../../../shared/recovery/target.ts";
import { type PxcCluster, pxcClusterKind } from "../../../shared/resources/percona/pxc-cluster.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";
import { claimOf } from "../../../shared/storage/storage-from-spec.ts";
import type { LiveArchive } from "../../agent/engines/mysql/binlog/follow.ts";
import type { RestoreInput } from "../../agent/engines/mysql/restore/request.ts";
import type { Access } from "../../agent/engines/mysql/server/session.ts";
import { accessTo, archiveSource, podOptions } from "../../hosts/task-input.ts";
import type { Task } from "../../platform/platform.ts";
import type { RestoreRun } from "./notes.ts";
import { safetyStorage } from "./safety-backups.ts";

export async function targetCluster(run: RestoreRun): Promise<PxcCluster> {
  const { into } = run.noted("request");
  const cluster = await run.services.kube.get(pxcClusterKind, into);
  if (cluster?.metadata.uid === into.uid) return cluster;
  throw new Refusal(
    "ClusterDeleted",
    `Cluster ${into.name} was deleted during the restore. Create it, and the restore, again.`,
  );
}

/** Changes only what it names, and only once for each step, so that users' edits survive. */
export async function patchClusterOnce(
  run: RestoreRun,
  change: { pause?: boolean; annotations: Record<string, string | null> },
): Promise<PxcCluster> {
  const cluster = await targetCluster(run);
  const { step } = run.progress;
  const patched = run.notes.patched ?? [];
  if (patched.includes(step)) return cluster;
  // A write with this run's resourceVersion fences off a worker that was frozen and replaced.
  await run.patchMetadata({});
  const spec = change.pause === undefined ? {} : { spec: { pause: change.pause } };
  const changed = await run.services.kube.patch(pxcClusterKind, cluster.metadata, {
    metadata: { annotations: change.annotations },
    ...spec,
  });
  await run.note({ patched: [...patched, step] });
  return changed;
}

/** Where a task of this restore runs. */
export function besideMember(
  run: RestoreRun,
  cluster: PxcCluster,
  member = 0,
): Pick<Task, "database" | "member" | "pod"> {
  const { spec } = run.object;
  const { storageName = "", containerOptions } = run.noted("request");
  const pod = podOptions(cluster, cluster.spec?.backup?.storages?.[storageName], containerOptions);
  return {
    database: { engine: "mysql", cluster },
    member,
    pod: { ...pod, resources: spec?.resources ?? pod.resources },
  };
}

/** The stage and swap tasks: on the first member, with the backup's claim if it is on one. */
export async function planDataTask(
  run: RestoreRun,
): Promise<Pick<Task, "database" | "member" | "pod" | "claimName"> & { input: RestoreInput }> {
  const { kube } = run.services;
  const { uid, namespace } = run.object.metadata;
  const { into, backup } = run.noted("request");
  const cluster = await targetCluster(run);
  const secretName = usersSecretName(cluster);
  const passwords = Object.fromEntries(
    SYSTEM_USERS.map((user) => [user, { secretName, secretKey: user, optional: user !== "root" }]),
  );
  const { pitr, live, serving, target } = await replayInput(run, cluster);
  const input = {
    owner: uid,
    into,
    backup,
    pitr,
    passwords,
    canStore: (await safetyStorage(run, cluster)) !== undefined,
    archiveOff: !isArchiving(cluster),
    ownArchive: await ownArchive(run, cluster),
    live,
    serving,
    target,
    oldTimeline: run.notes.oldTimeline,
  };
  await checkSecrets(kube, namespace, input);
  return {
    ...besideMember(run, cluster),
    claimName: "storage" in backup ? claimOf(backup.storage) : undefined,
    input,
  };
}

/** The request with the clusters' history as it is now, since a restore may have waited for another. */
export async function replayInput(
  run: RestoreRun,
  cluster: PxcCluster,
): Promise<Pick<RestoreInput, "pitr" | "live" | "serving" | "target">> {
  const { kube, platform } = run.services;
  const { into, pitr, plannedOn, sourceCluster: name } = run.noted("request");
  const origin = name && pitr ? await kube.get(pxcClusterKind, { namespace: into.namespace, name }) : undefined;
  const live: LiveArchive[] = [];
  const serving: Access[] = [];
  let target: Access | undefined;
  for (const one of origin ? [cluster, origin] : [cluster]) {
    const view = await platform.mysql.observe(one);
    const access = accessTo(
      view,
      view.members.filter(({ ready }) => ready),
    );
    if (access.members.length === 0) continue;
    if (one === cluster) target = access;
    if (pitr && isToTheEnd(pitr.target)) serving.push(access);
    const storage = await ownArchive(run, one).catch((error) => {
      if (!(error instanceof Refusal)) throw error;
    });
    if (storage) live.push({ ...archiveSource(one, access), storage, off: !isArchiving(one) });
  }
  if (!pitr) return { live, target };
  const { sources } = await listRecords(kube, cluster);
  const lineage = lineageOf(cluster, origin ? [origin, ...sources] : sources);
  return {
    pitr: { ...pitr, plannedOn, lineage, settings: configuredReplaySettings(cluster, origin) },
    live,
    serving,
    target,
  };
}

/**
 * Where the cluster's last transactions go. Refuses one whose archive is on but cannot be used. One that is off is
 * used only on the way to the end of history, since Percona's manual has users turn it off before a restore.
 */
export async function ownArchive(run: RestoreRun, cluster: PxcCluster): Promise<Storage | undefined> {
  const { pitr, tables } = run.noted("request");
  const isNeeded = pitr && !tables && isToTheEnd(pitr.target) && cluster.spec?.backup?.pitr?.storageName;
  if (!isArchiving(cluster) && !isNeeded) return undefined;
  try {
    const storage = await withKeys(run.services.kube, refOf(cluster), archiveStorage(cluster));
    await checkSecrets(run.services.kube, cluster.metadata.namespace, storage);
    return storage;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (!isArchiving(cluster)) return undefined;
    const why = `Cluster ${cluster.metadata.name} cannot archive its last transactions: ${error.message}`;
    throw new Refusal(
      error.reason,
      `${why} To leave them to the safety backup alone, turn its spec.backup.pitr.enabled off.`,
    );
  }
}
