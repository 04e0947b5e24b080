import type { PxcCluster } from "../../../../shared/resources/pxc-cluster.ts";
import { componentLabels, type Workload } from "../names.ts";

export function affinityOf(cluster: PxcCluster, workload: Workload): object | undefined {
  const { advanced, antiAffinityTopologyKey } = cluster.spec?.[workload]?.affinity ?? {};
  if (advanced) return advanced;
  if (antiAffinityTopologyKey === "none") return undefined;
  const term = {
    topologyKey: antiAffinityTopologyKey || "kubernetes.io/hostname",
    labelSelector: { matchLabels: componentLabels(cluster.metadata.name, workload) },
  };
  return { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
}
