import { withBandwidth } from "../../../shared/database/bandwidth.ts";
import { withKeys } from "../../../shared/database/encryption/encryption.ts";
import { taskImage } from "../../../shared/database/image.ts";
import { checkSecrets, findCluster, findStorage, remoteStorage } from "../../../shared/database/lookup.ts";
import { isSafetyBackup } from "../../../shared/database/operations/safety-backups.ts";
import { refOf } from "../../../shared/database/policy.ts";
import { refuseUnsafeOptions } from "../../../shared/engines/mysql/extra-args.ts";
import { Refusal } from "../../../shared/errors.ts";
import { ENCRYPTION_SECRET } from "../../../shared/resources/annotations.ts";
import type { PxcCluster, StorageSpec } from "../../../shared/resources/percona/pxc-cluster.ts";
import { BACKUP_FIELDS } from "../../../shared/resources/percona/served-fields.ts";
import type { Storage } from "../../../shared/storage/object-store.ts";
import { refuseOwnVariables } from "../../runtime/own-variables.ts";
import { CONTINUE, wait } from "../../runtime/step.ts";
import { warnOfUnservedFields } from "../../runtime/unserved-fields.ts";
import { claimName } from "./destination.ts";
import type { BackupNotes, BackupRun, BackupStep } from "./notes.ts";
import { requireSafety } from "./safety-backup.ts";

/** One `kubectl apply` may create a backup a moment before its cluster or its Secret. */
const GRACE_SECONDS = 2;

export const checkRequest: BackupStep = {
  name: "check",
  state: "Starting",
  deadlineSeconds: 300,
  cancellable: true,
  async run(run) {
    await warnOfUnservedFields(run, Object.keys(BACKUP_FIELDS));
    if (isSafetyBackup(run.object)) {
      requireSafety(run.object);
      if (!run.object.spec?.storageName) return CONTINUE;
    }
    try {
      const notes = await resolve(run);
      // A restore then finds the keys even after the policy has gone.
      const secretName = notes.storage?.encryption?.current?.secretName;
      if (secretName) await run.patchMetadata({ annotations: { [ENCRYPTION_SECRET]: secretName } });
      await run.note(notes);
      return CONTINUE;
    } catch (error) {
      if (error instanceof Refusal && run.secondsInStep < GRACE_SECONDS) return wait(error.reason, error.message, 500);
      throw error;
    }
  },
};

async function resolve({ object, services: { kube } }: BackupRun): Promise<Partial<BackupNotes>> {
  const { spec = {}, metadata } = object;
  const cluster = await findCluster(kube, metadata.namespace, spec.pxcCluster);
  const block = findStorage(cluster, spec.storageName, "spec.storageName");
  refuseUnsafeOptions(spec, block);
  refuseOwnVariables(spec.containerOptions, block);
  const place: Storage =
    block.type === "filesystem"
      ? { type: "filesystem", claimName: claimName(metadata), prefix: "" }
      : remoteStorage(cluster, spec.storageName, "spec.storageName");
  const database = refOf(cluster);
  const storage = await withBandwidth(kube, database, "backups", await withKeys(kube, database, place));
  await checkSecrets(kube, metadata.namespace, storage);
  const defaults = cluster.spec?.backup;
  const limits = {
    starting: spec.startingDeadlineSeconds ?? defaults?.startingDeadlineSeconds,
    running: spec.runningDeadlineSeconds ?? defaults?.runningDeadlineSeconds,
    active: spec.activeDeadlineSeconds ?? defaults?.activeDeadlineSeconds,
    suspended: spec.suspendedDeadlineSeconds ?? defaults?.suspendedDeadlineSeconds,
    retries: defaults?.backoffLimit,
  };
  return {
    cluster: cluster.metadata.name,
    storage,
    containerOptions: spec.containerOptions,
    limits,
    serial: defaults?.allowParallel === false,
    shown: { ...describe(cluster, block, storage), storageName: spec.storageName },
  };
}

/** Upstream's status fields. A restore finds the backup by them, even after the cluster is gone. */
function describe(cluster: PxcCluster, block: StorageSpec, { type }: Storage): BackupNotes["shown"] {
  const { metadata, spec } = cluster;
  const secret = (field: string, suffix: string): string =>
    String((spec as Record<string, unknown> | undefined)?.[field] ?? `${metadata.name}-${suffix}`);
  return {
    storage_type: type,
    ...(type === "filesystem"
      ? { pvc: block.volume?.persistentVolumeClaim }
      : { [type]: block[type], verifyTLS: block.verifyTLS ?? true }),
    image: taskImage(cluster),
    sslSecretName: secret("sslSecretName", "ssl"),
    sslInternalSecretName: secret("sslInternalSecretName", "ssl-internal"),
    vaultSecretName: secret("vaultSecretName", "vault"),
  };
}
