/**
 * The fields of Percona's kinds that have an effect, by their paths below `spec`. A text says how that differs from
 * Percona's operator. Any other field raises a warning. docs/percona-fields.md is made from these.
 */
export type ServedFields = Record<string, true | string>;

const same = (...paths: string[]): ServedFields => Object.fromEntries(paths.map((path) => [path, true]));
const under = (front: string, fields: ServedFields): ServedFields =>
  Object.fromEntries(Object.entries(fields).map(([path, difference]) => [`${front}.${path}`, difference]));

const POD = same(
  ...["affinity", "annotations", "containerSecurityContext", "labels", "nodeSelector", "podSecurityContext"],
  ...[
    "priorityClassName",
    "resources",
    "runtimeClassName",
    "schedulerName",
    "tolerations",
    "topologySpreadConstraints",
  ],
);

const XTRABACKUP_ARGS = "Options that would change the stream's format are refused.";

const DEADLINES: ServedFields = {
  activeDeadlineSeconds: "When left out, 48 hours without progress.",
  startingDeadlineSeconds: "One hour when left out.",
  runningDeadlineSeconds: true,
  suspendedDeadlineSeconds: "A backup is `Suspended` only when its copy was interrupted and no member is ready.",
};

const STORAGE: ServedFields = {
  ...POD,
  ...same("type", "verifyTLS", "volume.persistentVolumeClaim", "containerOptions.env"),
  ...under("s3", same("bucket", "caBundle", "endpointUrl", "region", "serverSideEncryption", "storageClass")),
  "s3.credentialsSecret": "Without it, only tasks reach the bucket, unless the administrator lends Refloat's identity.",
  ...under("azure", same("container", "credentialsSecret", "endpointUrl", "storageClass")),
  "containerOptions.args.xtrabackup": XTRABACKUP_ARGS,
  "containerOptions.args.xbcloud": "Only the storage class and the server-side encryption headers are taken.",
};

export const BACKUP_FIELDS: ServedFields = {
  ...same("pxcCluster", "storageName", "containerOptions.env"),
  ...DEADLINES,
  "containerOptions.args.xtrabackup": XTRABACKUP_ARGS,
};

export const RESTORE_FIELDS: ServedFields = {
  ...same("pxcCluster", "backupName", "backupSource", "resources", "containerOptions.env"),
  ...same("tables.name", "tables.as", "replace", "pitr.type", "pitr.gtid"),
  "pitr.date": "UTC unless it names a zone. A date before the backup, or past the archive, is refused.",
  "pitr.backupSource": "May be left out: the cluster's own archive is then used.",
};

/** The cluster's fields that are served on every platform. */
export const CLUSTER_FIELDS: ServedFields = {
  ...same("pause", "secretsName", "unsafeFlags.pxcSize", "pxc.size"),
  crVersion:
    "It chooses the spelling of scheduled backups' labels and finalizers, and below 1.19 native passwords for ProxySQL.",
  allowUnsafeConfigurations: "Without it an unsafe size is refused, not corrected.",
  "unsafeFlags.backupIfUnhealthy": "Always so: one ready member is enough for a backup.",
  "pxc.configuration": "Refloat's own settings for paths, binlogs, GTIDs and state transfer come last, and win.",
  ...under("backup", {
    ...DEADLINES,
    ...same("backoffLimit", "pitr.enabled", "pitr.storageName", "pitr.resources"),
    allowParallel: "Backups of one member take turns even when it is true.",
    schedule: "The latest missed tick runs after downtime, and ticks do not pile up.",
    "pitr.timeBetweenUploads": "May be a second or less, since binlogs are streamed rather than flushed.",
    ...under("storages.*", STORAGE),
  }),
};

/** For members and proxies alike. */
const WORKLOAD: ServedFields = {
  ...POD,
  ...same("imagePullPolicy", "imagePullSecrets", "serviceAccountName", "podDisruptionBudget", "gracePeriod"),
  ...same("sidecars", "sidecarVolumes", "extraPVCs", "lifecycle", "hookScript", "envVarsSecret"),
  ...same("readinessProbes", "readinessDelaySec", "livenessProbes", "livenessDelaySec"),
  ...same("serviceLabels", "serviceAnnotations"),
  sidecarPVCs: "None can be added once the StatefulSet exists.",
};

const PROXY: ServedFields = {
  ...WORKLOAD,
  ...same("enabled", "image", "configuration"),
  ...same("serviceType", "externalTrafficPolicy", "loadBalancerIP", "loadBalancerSourceRanges"),
  size: "Without an unsafe flag, fewer than two become two, with a warning.",
};

const SIDECAR = same("enabled", "image", "imagePullPolicy", "resources", "containerSecurityContext");
const SCRIPTS_ONLY = "Only ProxySQL's pods use it, and need 1.19 or newer. Members get Refloat's agent instead.";
const ONLY_OURS = "Refloat never removes one that it did not write.";

/** Fields whose objects are checked against the API server, but whose images have never been run. */
export const UNTESTED_FIELDS = ["proxysql", "pmm", "logcollector", "logCollectorSecretName", "initImage"];

/** The fields that are served beyond CLUSTER_FIELDS where members and tasks are pods. */
export const KUBERNETES_FIELDS: ServedFields = {
  ...same("unsafeFlags.tls", "sslSecretName", "sslInternalSecretName", "tls.SANs", "tls.issuerConf"),
  "tls.enabled": "On a running cluster, traffic between members follows it only after a full stop.",
  "tls.certValidityDuration": "One year when left out.",
  "tls.caValidityDuration": "Ten years when left out.",
  users:
    "A user or grant that is removed is dropped or revoked. A replica leaves the list alone, and gets its source's users.",
  platform: "Read from the API server when left out. On `openshift`, pods name no user, `fsGroup` or SELinux level.",
  initImage: SCRIPTS_ONLY,
  "initContainer.image": SCRIPTS_ONLY,
  "pxc.replicationChannels":
    "A member checks its source every two seconds, and moves on after `sourceRetryCount` failures.",
  updateStrategy: "SmartUpdate when left out. It needs no proxy.",
  upgradeOptions: "The service is told only `crVersion` and the server's version. `backup.image` is not changed.",
  "pxc.autoRecovery": "When it is false, the annotation `refloat.dev/recover` lets one recovery go ahead.",
  ...under("backup", same("annotations", "imagePullSecrets", "serviceAccountName")),
  ...under("pxc", {
    ...WORKLOAD,
    expose: true,
    livenessProbes: "Members have a liveness probe only if this or `livenessDelaySec` is set.",
    image: "A new one is first tried on a backup. Tasks run in it too. It may also be MariaDB with Galera.",
    volumeSpec: "Only a claim's size can change. Data on an `emptyDir` or a `hostPath` cannot be backed up.",
  }),
  ...under("haproxy", {
    ...PROXY,
    ...same("exposePrimary", "exposeReplicas", "healthCheck", "replicasServiceEnabled", "replicasServiceType"),
    ...same("replicasServiceLabels", "replicasServiceAnnotations", "replicasExternalTrafficPolicy"),
    ...same("replicasLoadBalancerIP", "replicasLoadBalancerSourceRanges"),
    image: "Any image with `haproxy` 2.4 or newer. Refloat writes the backends, and there is no `pxc-monit` container.",
  }),
  ...under("proxysql", {
    ...PROXY,
    ...same("expose", "volumeSpec", "sidecarResources"),
    enabled: "Accounts are copied to it only when its pods start or the members change.",
  }),
  ...under("pmm", {
    ...SIDECAR,
    ...same("serverHost", "serverUser", "customClusterName", "pxcParams", "proxysqlParams"),
    ...same("livenessProbes", "readinessProbes"),
  }),
  ...under("logcollector", { ...SIDECAR, ...same("configuration", "hookScript") }),
  ...same("logCollectorSecretName", "unsafeFlags.proxySize", "initContainer.resources"),
  "initContainer.containerSecurityContext": true,
  enableVolumeExpansion: "True when left out.",
  ignoreAnnotations: ONLY_OURS,
  ignoreLabels: ONLY_OURS,
  vaultSecretName:
    "Refloat loads no keyring. While the Secret has `keyring_vault.conf`, a cluster is neither created nor adopted.",
};
