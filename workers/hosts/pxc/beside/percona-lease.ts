import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { isSelftestName } from "../../../../shared/resources/selftest-name.ts";
import { type FindOperator, leaseHolder } from "../../../runtime/lease-holder.ts";

export const PERCONA_LEASE = "08db1feb.percona.com";

/** `homes` are the namespaces of operators that also serve other namespaces. */
export function perconaOperator(kube: KubeClient, homes: readonly string[]): FindOperator {
  const findOperator = leaseHolder(kube, PERCONA_LEASE, homes);
  // `refloat selftest` creates its namespace only where no operator watches it.
  return async (namespace) => (isSelftestName(namespace) ? undefined : findOperator(namespace));
}
