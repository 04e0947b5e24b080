import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";

export const STRATEGIES = ["SmartUpdate", "RollingUpdate", "OnDelete"] as const;
export type Strategy = (typeof STRATEGIES)[number];

/** SmartUpdate unless the spec names another. It needs no proxy. */
export function strategyOf({ spec }: PxcCluster): Strategy {
  return STRATEGIES.find((strategy) => strategy === spec?.updateStrategy) ?? "SmartUpdate";
}
