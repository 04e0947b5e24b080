import { z } from "zod";
import type { Kind } from "../../kube/kube-client.ts";
import { KEEP_STOPPED } from "../annotations.ts";
import { fields, flag, integer, open, type Resource, text, textMap, texts, time } from "../fields.ts";
import { storageSchema } from "../policy/storage-spec.ts";
import {
  componentFields,
  exposeSchema,
  haproxySchema,
  imageFields,
  logCollectorSchema,
  pmmSchema,
  proxysqlSchema,
} from "./pxc-components.ts";

export type { StorageSpec } from "../policy/storage-spec.ts";

export const unsafeFlagsSchema = fields({ tls: flag, pxcSize: flag, proxySize: flag, backupIfUnhealthy: flag });

const channelOptions = {
  sourceRetryCount: integer,
  sourceConnectRetry: integer,
  ssl: flag,
  sslSkipVerify: flag,
  ca: text,
};

const channelSchema = fields({
  name: text,
  isSource: flag,
  sourcesList: z.array(fields({ host: text, port: integer, weight: integer })),
  configuration: fields(channelOptions),
});

const membersSchema = fields({
  ...componentFields,
  size: integer.describe("How many members the cluster has."),
  configuration: text.describe("Added to the servers' my.cnf."),
  autoRecovery: flag,
  expose: exposeSchema,
  replicationChannels: z.array(channelSchema),
});

const scheduleSchema = fields({
  keep: integer,
  retention: fields({ type: text, count: integer, deleteFromStorage: flag }),
}).extend({ name: text, schedule: text, storageName: text });

const backupSchema = fields({
  ...imageFields,
  annotations: textMap,
  storages: z.record(text, storageSchema).describe("The places that backups and binlogs can go to, by name."),
  pitr: fields({
    enabled: flag.describe("Archive binlogs, for point-in-time restores."),
    storageName: text,
    timeBetweenUploads: z.number().describe("Seconds between uploads."),
    timeoutSeconds: z.number(),
    resources: open,
  }),
  schedule: z.array(scheduleSchema),
  allowParallel: flag,
  backoffLimit: integer.describe("How often a backup's task is tried again."),
  activeDeadlineSeconds: integer,
  startingDeadlineSeconds: integer,
  runningDeadlineSeconds: integer,
  suspendedDeadlineSeconds: integer,
  ttlSecondsAfterFinished: integer,
});

export const pxcClusterSpec = fields({
  crVersion: text,
  pause: flag.describe("Stop every member and keep its data."),
  secretsName: text.describe("The Secret with the system users' passwords. NAME-secrets when left out."),
  allowUnsafeConfigurations: flag,
  unsafeFlags: unsafeFlagsSchema,
  updateStrategy: text.describe("SmartUpdate, RollingUpdate or OnDelete."),
  upgradeOptions: fields({ apply: text, schedule: text, versionServiceEndpoint: text }),
  sslSecretName: text,
  sslInternalSecretName: text,
  tls: fields({
    enabled: flag,
    SANs: texts,
    issuerConf: fields({ name: text, kind: text, group: text }),
    caValidityDuration: text,
    certValidityDuration: text,
  }),
  users: z.array(
    fields({
      name: text,
      passwordSecretRef: fields({ name: text, key: text }),
      dbs: texts,
      hosts: texts,
      grants: texts,
      withGrantOption: flag,
    }),
  ),
  vaultSecretName: text,
  platform: text.describe("kubernetes or openshift. Read from the API server when left out."),
  enableVolumeExpansion: flag,
  ignoreAnnotations: texts,
  ignoreLabels: texts,
  initImage: text.describe("The older name of initContainer.image."),
  initContainer: fields({ image: text, resources: open, containerSecurityContext: open }),
  pxc: membersSchema,
  haproxy: haproxySchema,
  proxysql: proxysqlSchema,
  pmm: pmmSchema,
  logcollector: logCollectorSchema,
  logCollectorSecretName: text,
  backup: backupSchema,
});

const componentStatus = fields({
  status: text,
  size: integer,
  ready: integer,
  message: text,
  version: text,
  image: text,
  labelSelectorPath: text,
});

export const pxcClusterStatus = fields({
  state: text.describe("initializing, ready, stopping, paused or error."),
  host: text,
  size: integer,
  ready: integer,
  message: texts,
  observedGeneration: integer,
  conditions: z.array(fields({ type: text, status: text, reason: text, message: text, lastTransitionTime: time })),
  pxc: componentStatus,
  haproxy: componentStatus,
  proxysql: componentStatus,
  backup: componentStatus,
  pmm: componentStatus,
  logcollector: componentStatus,
  pxcReplication: fields({ replicationChannels: z.array(fields({ name: text, ...channelOptions })) }),
});

export type PxcClusterSpec = z.infer<typeof pxcClusterSpec>;
export type PxcClusterStatus = z.infer<typeof pxcClusterStatus>;
export type PxcCluster = Resource<PxcClusterSpec, PxcClusterStatus>;

export const pxcClusterKind: Kind<PxcCluster> = {
  apiVersion: "pxc.percona.com/v1",
  kind: "PerconaXtraDBCluster",
  plural: "perconaxtradbclusters",
};

/** No member may run: the spec says so, or a restore is moving the files. */
export function isPaused({ spec, metadata }: PxcCluster): boolean {
  return spec?.pause === true || metadata.annotations?.[KEEP_STOPPED] !== undefined;
}

/** Percona's finalizers on a cluster that has been deleted. It stays until they are served. */
export function holdingFinalizers({ metadata }: PxcCluster): string[] {
  const finalizers = metadata.deletionTimestamp ? (metadata.finalizers ?? []) : [];
  return finalizers.filter((name) => /^(percona\.com\/)?delete-/.test(name));
}

/** A deleted cluster that a finalizer holds may still take writes, so it is looked after until it goes. */
export function isLeaving(cluster: PxcCluster): boolean {
  return cluster.metadata.deletionTimestamp !== undefined && holdingFinalizers(cluster).length === 0;
}
