import type { KubeClient } from "../../shared/kube/kube-client.ts";
import { type FindOperator, leaseHolder } from "./lease-holder.ts";

export const PERCONA_LEASE = "08db1feb.percona.com";

/** `homes` are the namespaces of operators that serve others than their own. */
export function perconaOperator(kube: KubeClient, homes: readonly string[]): FindOperator {
  return leaseHolder(kube, PERCONA_LEASE, homes);
}
