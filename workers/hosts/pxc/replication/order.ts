import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { type ConfigMap, configMapKind } from "../../../../shared/resources/workloads.ts";
import { ownIdentity } from "../../../agent/protocol/member-identity.ts";
import { REPLICATION_KEY, REVISION_KEY, type ReplicationOrder } from "../../../agent/protocol/member-settings.ts";
import { digestOf, writeObject } from "../../../platform/kubernetes/write-object.ts";
import { ownedBy } from "../members/cluster-objects.ts";
import { replicationOrderName } from "../members/mounted-files.ts";

export interface StoredOrder {
  live?: ConfigMap;
  order: ReplicationOrder;
}

/** Without a ConfigMap, the order is that of a cluster which has never been a replica. */
export async function readOrder(kube: KubeClient, { metadata }: PxcCluster): Promise<StoredOrder> {
  const live = await kube.get(configMapKind, {
    namespace: metadata.namespace,
    name: replicationOrderName(metadata.name),
  });
  const text = live?.data?.[REPLICATION_KEY];
  return { live, order: text ? JSON.parse(text) : { identity: ownIdentity(metadata.uid), channels: [], followed: {} } };
}

/** Returns the revision that a member reports once it follows this order. */
export async function writeOrder(kube: KubeClient, cluster: PxcCluster, { live, order }: StoredOrder): Promise<string> {
  const { identity, channels, replicator, followed } = order;
  const text = JSON.stringify({ identity, channels, replicator, followed });
  // The revision leaves out `followed`: a member reported that itself, so none needs to reload for it.
  const revision = digestOf([identity, channels, replicator]);
  const data = { [REPLICATION_KEY]: text, [REVISION_KEY]: revision };
  const metadata = ownedBy(cluster, replicationOrderName(cluster.metadata.name));
  await writeObject(kube, configMapKind, { metadata, data }, live);
  return revision;
}
