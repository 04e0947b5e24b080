import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { containerBasics, fieldVariable, variables } from "../../../platform/kubernetes/pod-basics.ts";
import { DATA_DIR } from "../objects/names.ts";
import type { PodPart } from "./pod-part.ts";
import { hookPart } from "./user-parts.ts";

const LOG_DIR = "/var/log/mysql";

/**
 * The `logs` and `logrotate` sidecars of Percona's image. They look for logs in the data folder, and are given a
 * folder of logs in its place, so they never touch the data.
 */
export function logCollectorPart(cluster: PxcCluster): PodPart {
  const { name } = cluster.metadata;
  const { logcollector = {}, logCollectorSecretName } = cluster.spec ?? {};
  if (!logcollector.enabled) return {};
  if (!logcollector.image) {
    const message = "The members have no log collector: set spec.logcollector.image.";
    return { warnings: [{ reason: "LogsNotCollected", message }] };
  }
  const { configuration, image, imagePullPolicy } = logcollector;
  const hook = hookPart(cluster, "logcollector");
  const configMap = { name: `${name}-logcollector` };
  const custom = { name: "logcollector-config", mountPath: "/etc/fluentbit/custom", source: { configMap } };
  const files = [...(hook.mounts ?? []), ...(configuration ? [custom] : [])];
  const logs = { name: "server-logs", mountPath: DATA_DIR };
  const common = { image, imagePullPolicy, ...containerBasics(logcollector) };
  const collect = {
    name: "logs",
    env: [
      ...variables({ LOG_DATA_DIR: DATA_DIR }),
      fieldVariable("POD_NAME", "metadata.name"),
      // The image spells this variable both ways, by version.
      ...["POD_NAMESPACE", "POD_NAMESPASE"].map((variable) => fieldVariable(variable, "metadata.namespace")),
    ],
    envFrom: [{ secretRef: { name: logCollectorSecretName || `${name}-log-collector`, optional: true } }],
    volumeMounts: [logs, ...files.map(({ source, ...mount }) => mount)],
    ...common,
  };
  const rotate = {
    name: "logrotate",
    args: ["logrotate"],
    env: variables({ SERVICE_TYPE: "mysql" }),
    volumeMounts: [logs],
  };
  return {
    sidecars: [collect, { ...rotate, ...common }],
    mounts: [{ name: logs.name, mountPath: LOG_DIR, source: { emptyDir: {} } }],
    volumes: files.map(({ name, source }) => ({ ...source, name })),
    configMaps: {
      ...hook.configMaps,
      ...(configuration && { [configMap.name]: { "fluentbit_custom.conf": configuration } }),
    },
    input: { logFile: `${LOG_DIR}/mysqld-error.log` },
  };
}
