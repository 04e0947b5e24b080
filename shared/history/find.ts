import { Refusal } from "../errors.ts";
import type { KubeClient } from "../kube/kube-client.ts";
import type { PxcCluster } from "../resources/pxc-cluster.ts";
import type { ChangeQuery, FoundChanges } from "./changes.ts";

export { type Change, type ChangeQuery, changeSchema, type FoundChanges, foundChangesSchema } from "./changes.ts";

/** Searches a cluster's binlog archive for DDL and large changes. */
export async function findChanges(
  _kube: KubeClient,
  _cluster: PxcCluster,
  _query: ChangeQuery,
  _signal?: AbortSignal,
): Promise<FoundChanges> {
  throw new Refusal("SearchUnavailable", "This build cannot search the archive yet.");
}
