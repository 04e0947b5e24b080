import { splitAvoided } from "../../../shared/database/avoided.ts";
import { withKeys } from "../../../shared/database/encryption/encryption.ts";
import { archiveStorage, checkSecrets, isArchiving } from "../../../shared/database/lookup.ts";
import { findPolicy, refOf } from "../../../shared/database/policy.ts";
import { Refusal } from "../../../shared/errors.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { OPERATION } from "../../../shared/resources/annotations.ts";
import { readProgress } from "../../../shared/resources/operations/progress.ts";
import { restoreKind } from "../../../shared/resources/operations/restore.ts";
import { isLeaving, type PxcCluster } from "../../../shared/resources/percona/pxc-cluster.ts";
import { accessTo, archiveSource, podOptions } from "../../hosts/task-input.ts";
import { databaseHolder } from "../../runtime/database-lease.ts";
import type { Run } from "../../runtime/run.ts";
import { ownerReference } from "../../runtime/run-task.ts";

export type ArchiverState =
  /** Not wanted now. `gone` is false while it is still stopping. */
  | { state: "off"; gone: boolean }
  | { state: "starting" }
  | { state: "working"; encrypts?: boolean }
  | { state: "stuck"; reason: string; message: string };

const DEFAULT_INTERVAL_SECONDS = 60;
const SHORTEST_INTERVAL_SECONDS = 0.1;
/** A pod needs this long to be scheduled and started before its wait counts as a problem. */
const PATIENCE_MS = 60_000;
const LAST_UPLOAD_MS = 15_000;

export function uploadSeconds(cluster: PxcCluster): number {
  return Math.max(
    SHORTEST_INTERVAL_SECONDS,
    cluster.spec?.backup?.pitr?.timeBetweenUploads || DEFAULT_INTERVAL_SECONDS,
  );
}

/** Keeps the cluster's archiver running while it has members, and off during a pause or a restore. */
export async function runArchiver({ object: cluster, services }: Run<PxcCluster>): Promise<ArchiverState> {
  const { mysql, archivers } = services.platform;
  const { namespace, name, annotations } = cluster.metadata;
  const off = async (): Promise<ArchiverState> => ({
    state: "off",
    gone: await archivers.remove(cluster.metadata),
  });
  if (!isArchiving(cluster) || isLeaving(cluster)) return off();
  try {
    const view = await mysql.observe(cluster);
    // While members stop, it reads their last transactions.
    if (cluster.spec?.pause)
      return view.members.length > 0 || mayStillUpload(cluster) ? { state: "off", gone: false } : off();
    // A restore records the new timeline first.
    if (annotations?.[OPERATION]) return off();
    if (services.besidePercona && (await isBeingRestored(services.kube, cluster)))
      return off().then(() => ({ state: "off", gone: false }));
    const keyed = await withKeys(services.kube, refOf(cluster), archiveStorage(cluster)).catch(async (error) => {
      // One that was started before the policy asked for encryption would go on storing in the clear.
      if (error instanceof Refusal) await archivers.remove(cluster.metadata);
      throw error;
    });
    // The archiver opens no plain segment, and a new timeline in its input would restart it.
    const storage = { ...keyed, encryption: keyed.encryption && { ...keyed.encryption, required: undefined } };
    await checkSecrets(services.kube, namespace, storage);
    // A member that is missing for a moment must not change the input, which would restart the archiver.
    if (!view.members.some(({ ready }) => ready)) return { state: "starting" };
    const policy = await findPolicy(services.kube, refOf(cluster));
    const pitr = cluster.spec?.backup?.pitr;
    const pod = podOptions(cluster, cluster.spec?.backup?.storages?.[pitr?.storageName ?? ""]);
    // It takes the first member that can continue the archive.
    const { preferred, avoided } = splitAvoided(cluster, view.members);
    const status = await archivers.ensure(
      {
        namespace,
        name,
        owner: ownerReference(cluster),
        wake: { queue: "archive", key: { kind: cluster.kind, namespace, name } },
        database: { engine: "mysql", cluster },
        action: "archiveBinlogs",
        input: {
          ...archiveSource(cluster, accessTo(view, [...preferred, ...avoided])),
          storage,
          intervalSeconds: uploadSeconds(cluster),
          ...(policy?.spec?.retention?.compact === false && { compact: false }),
        },
        pod: { ...pod, resources: pitr?.resources ?? pod.resources },
      },
      { aside: services.besidePercona },
    );
    if (
      status.state === "failed" ||
      (status.state === "pending" && Date.now() - status.since.getTime() > PATIENCE_MS)
    ) {
      return { state: "stuck", reason: status.reason, message: status.message };
    }
    if (status.state !== "running" || !status.progress) return { state: "starting" };
    const { problem, message } = status.progress;
    return problem
      ? { state: "stuck", reason: problem, message }
      : { state: "working", encrypts: keyed.encryption !== undefined };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { state: "stuck", reason: error.reason, message: `Binlogs are not being archived: ${error.message}` };
  }
}

/** One that is stopped in the middle of an upload drops what it has not read yet. A restore reads that from the files. */
function mayStillUpload({ metadata, status }: PxcCluster): boolean {
  const pausedAt = status?.conditions?.findLast(({ type }) => type === "paused")?.lastTransitionTime;
  const justStopped = status?.state === "stopping" || Date.now() - Date.parse(pausedAt ?? "") < LAST_UPLOAD_MS;
  return justStopped && !metadata.annotations?.[OPERATION];
}

/** A cluster that Percona's operator runs carries no word of that, so the restore itself is asked. */
async function isBeingRestored(kube: KubeClient, { kind, metadata }: PxcCluster): Promise<boolean> {
  const holder = await databaseHolder(kube, metadata.namespace, { kind, name: metadata.name });
  const restore = holder && (await kube.get(restoreKind, { namespace: metadata.namespace, name: holder.name }));
  return Boolean(restore && readProgress(restore)?.notes.stopping);
}
