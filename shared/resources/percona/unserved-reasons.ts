const each = (reason: string, ...paths: string[]): Record<string, string> =>
  Object.fromEntries(paths.map((path) => [path, reason]));
const inWorkloads = (...fields: string[]): string[] =>
  ["pxc", "haproxy", "proxysql"].flatMap((workload) => fields.map((field) => `${workload}.${field}`));
const inBlock = (block: string, ...fields: string[]): string[] => fields.map((field) => `${block}.${field}`);

const REPLICAS = [
  "replicasServiceType",
  "replicasServiceLabels",
  "replicasServiceAnnotations",
  "replicasExternalTrafficPolicy",
];

const OWN_TRANSFER = "Refloat moves the stream itself. The storage's own options set the class and the encryption.";

/** Why each field of Percona's that has no effect has none, by kind and path. docs/percona-fields.md shows them. */
export const UNSERVED_REASONS: Record<string, Record<string, string>> = {
  PerconaXtraDBCluster: {
    ...each("Tasks run in the database's own image.", "backup.image", "backup.imagePullPolicy"),
    "backup.pitr.timeoutSeconds": "The archiver streams without end, so it has no round to limit.",
    "backup.storages.*.containerOptions.args.xbstream": "Refloat chooses how a stream is unpacked.",
    ...each(
      "A backup on it would go with its pod or its node.",
      ...inBlock("backup.storages.*.volume", "emptyDir", "hostPath"),
    ),
    enableCRValidationWebhook: "Refloat has no webhook. A refused spec shows in status.",
    ...each("Starting from a member that may be behind loses commits.", ...inWorkloads("forceUnsafeBootstrap")),
    ...each(
      "The field of that name directly under `spec` holds for all pods.",
      ...inWorkloads("sslSecretName", "sslInternalSecretName", "vaultSecretName"),
    ),
    ...each(
      "Only HAProxy has a replicas Service.",
      ...inBlock("pxc", ...REPLICAS),
      ...inBlock("proxysql", ...REPLICAS),
    ),
    ...each(
      "The members' own Services are headless. Use `pxc.expose`.",
      ...inBlock("pxc", "serviceType", "externalTrafficPolicy", "loadBalancerIP", "loadBalancerSourceRanges"),
    ),
    ...each("These pods have no sidecar that it would size.", "pxc.sidecarResources", "haproxy.sidecarResources"),
    ...each(
      "A runtime class holds for a whole pod. Set that of `pxc` or of the proxy.",
      "pmm.runtimeClassName",
      "logcollector.runtimeClassName",
    ),
    "pxc.enabled": "Members always run. Use `pause`.",
    "haproxy.volumeSpec": "HAProxy stores nothing.",
    "pxc.mysqlAllocator": "Set `LD_PRELOAD` in the Secret that `envVarsSecret` names.",
    "proxysql.scheduler": "ProxySQL's own Galera checks choose the writer.",
    passwordGenerationOptions: "Put passwords of your own form in the users Secret.",
    ...each(
      "Refloat sizes and paces its uploads itself.",
      ...inBlock("backup.storages.*.azure", "blockSize", "concurrency"),
    ),
    "backup.ttlSecondsAfterFinished": "A task's Job is removed when its operation ends.",
  },
  PerconaXtraDBClusterBackup: each(OWN_TRANSFER, ...inBlock("containerOptions.args", "xbcloud", "xbstream")),
  PerconaXtraDBClusterRestore: {
    "containerOptions.args": "Refloat chooses how a backup is fetched, unpacked and prepared.",
  },
};
