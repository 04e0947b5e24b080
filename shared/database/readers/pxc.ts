import { SYSTEM_USERS, usersSecretName } from "../../engines/mysql/system-users.ts";
import { pxcBackupKind } from "../../resources/operations/backup.ts";
import { isLeaving, type PxcCluster } from "../../resources/percona/pxc-cluster.ts";
import { type Database, SHORTEST_INTERVAL_SECONDS, type Terms } from "../database.ts";
import { taskImage } from "../image.ts";

const DEFAULT_INTERVAL_SECONDS = 60;
const TERMS: Terms = {
  resource: "pxc",
  storages: "spec.backup.storages",
  archive: "spec.backup.pitr",
  resume: "Set its spec.pause to false.",
};

export function readPxc(cluster: PxcCluster): Database {
  const { apiVersion, kind, metadata, spec = {}, status } = cluster;
  const { backup = {}, pxc = {} } = spec;
  const { pitr = {}, serviceAccountName, imagePullSecrets, annotations } = backup;
  const { nodeSelector, runtimeClassName, resources } = pxc;
  const secretName = usersSecretName(cluster);
  return {
    apiVersion,
    kind,
    metadata,
    family: "mysql",
    source: cluster,
    terms: TERMS,
    storages: backup.storages ?? {},
    archive: {
      enabled: pitr.enabled === true,
      storageName: pitr.storageName,
      intervalSeconds: Math.max(SHORTEST_INTERVAL_SECONDS, pitr.timeBetweenUploads || DEFAULT_INTERVAL_SECONDS),
      resources: pitr.resources,
    },
    schedules: (backup.schedule ?? []).map((entry) => ({
      ...entry,
      kind: pxcBackupKind,
      field: `spec.backup.schedule[${entry.name}]`,
    })),
    backups: {
      serial: backup.allowParallel === false,
      limits: {
        starting: backup.startingDeadlineSeconds,
        running: backup.runningDeadlineSeconds,
        active: backup.activeDeadlineSeconds,
        suspended: backup.suspendedDeadlineSeconds,
        retries: backup.backoffLimit,
      },
      // Percona's operator restores by these fields of a backup's status, even after the database is gone.
      recorded: {
        image: taskImage(cluster),
        sslSecretName: spec.sslSecretName ?? `${metadata.name}-ssl`,
        sslInternalSecretName: spec.sslInternalSecretName ?? `${metadata.name}-ssl-internal`,
        vaultSecretName: spec.vaultSecretName ?? `${metadata.name}-vault`,
      },
    },
    passwords: Object.fromEntries(
      SYSTEM_USERS.map((user) => [user, { secretName, secretKey: user, optional: user !== "root" }]),
    ),
    taskPod: { serviceAccountName, imagePullSecrets, annotations },
    members: {
      size: pxc.size ?? 1,
      image: pxc.image,
      configuration: pxc.configuration,
      pod: { nodeSelector, serviceAccountName: pxc.serviceAccountName, runtimeClassName, resources },
    },
    paused: spec.pause === true,
    leaving: isLeaving(cluster),
    status: {
      state: status?.state,
      membersState: status?.pxc?.status,
      readyMembers: status?.pxc?.ready,
      current: status?.observedGeneration === metadata.generation,
      message: status?.message?.join(" "),
      version: status?.pxc?.version,
      pausedAt: status?.conditions?.findLast(({ type }) => type === "paused")?.lastTransitionTime,
    },
  };
}
