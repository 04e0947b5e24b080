import { parseQuantity } from "../../../../shared/kube/quantity.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import type { PodPart } from "./pod-part.ts";

const MIB = 2 ** 20;
const GIB = 2 ** 30;
const TUNING_DIR = "/etc/refloat/tuning";
const TUNING_FILE = "auto-config.cnf";
const BYTES_A_CONNECTION = 12 * MIB;
const SERVERS_DEFAULT_CONNECTIONS = 151;
const SERVERS_MOST_CONNECTIONS = 100_000;

/** Sizes for a container with this many bytes, which also holds the entrypoint and state transfers. */
export function tunedSettings(limit: number): { bufferPool: number; connections: number } {
  const share = limit * (limit >= 4 * GIB ? 0.75 : 0.5);
  // MySQL would round up to a multiple of this step, and so past the share.
  const step = share >= GIB ? GIB : share >= 128 * MIB ? 128 * MIB : MIB;
  const connections = Math.max(SERVERS_DEFAULT_CONNECTIONS, Math.floor(limit / BYTES_A_CONNECTION));
  return { bufferPool: Math.floor(share / step) * step, connections: Math.min(connections, SERVERS_MOST_CONNECTIONS) };
}

/** Tunes the server for its memory limit. The user's own settings come later, and win. */
export function memoryTuningPart(cluster: PxcCluster): PodPart {
  const limit = parseQuantity((cluster.spec?.pxc?.resources?.limits as { memory?: unknown } | undefined)?.memory);
  if (!limit) return {};
  const { bufferPool, connections } = tunedSettings(limit);
  const name = `auto-${cluster.metadata.name}-pxc`;
  const text = `[mysqld]\ninnodb_buffer_pool_size=${bufferPool}\nmax_connections=${connections}\n`;
  return {
    configMaps: { [name]: { [TUNING_FILE]: text } },
    mounts: [{ name: "auto-config", mountPath: TUNING_DIR, source: { configMap: { name } } }],
    input: { tuningFile: `${TUNING_DIR}/${TUNING_FILE}` },
  };
}
