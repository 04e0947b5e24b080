import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { type Component, componentLabels, type Workload } from "../objects/names.ts";

export function affinityOf(cluster: PxcCluster, workload: Workload): object | undefined {
  const { advanced, antiAffinityTopologyKey } = cluster.spec?.[workload]?.affinity ?? {};
  if (advanced) return advanced;
  if (antiAffinityTopologyKey?.toLowerCase() === "none") return undefined;
  const term = {
    topologyKey: antiAffinityTopologyKey || "kubernetes.io/hostname",
    labelSelector: { matchLabels: componentLabels(cluster.metadata.name, workload) },
  };
  return { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
}

/** Fills in the spread constraints' defaults, as Percona's operator does. Without a selector one spreads nothing. */
export function spreadOf(cluster: PxcCluster, component: Component, constraints?: object[]): object[] | undefined {
  const labelSelector = { matchLabels: componentLabels(cluster.metadata.name, component) };
  const usual = {
    maxSkew: 1,
    topologyKey: "kubernetes.io/hostname",
    whenUnsatisfiable: "ScheduleAnyway",
    labelSelector,
  };
  return constraints?.map((constraint) => ({ ...usual, ...constraint }));
}
