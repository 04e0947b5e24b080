import type { Node } from "../../resources/fleet/cluster-api.ts";
import type { KubeClient, ObjectName } from "../kube-client.ts";
import { secretReader } from "../secrets.ts";
import type { ConnectRemote, RemoteKube } from "./connect.ts";

/** The cluster that one of Cluster API's Clusters stands for, through the Secret that Cluster API keeps beside it. */
export async function connectWorkload(
  kube: KubeClient,
  cluster: ObjectName,
  connect: ConnectRemote,
): Promise<RemoteKube> {
  const secretName = `${cluster.name}-kubeconfig`;
  const text = await secretReader(kube, cluster.namespace)({ secretName, secretKey: "value" });
  return connect(text ?? "", `Secret "${secretName}"`);
}

/** Only what a check reads. The rest, such as its images and heartbeats, is large and changes all the time. */
export function slimNode({ apiVersion, kind, metadata, status }: Node): Node {
  const { name, namespace, uid, resourceVersion, creationTimestamp } = metadata;
  const conditions = status?.conditions?.map(({ type, status, lastTransitionTime }) => ({
    type,
    status,
    lastTransitionTime,
  }));
  return {
    apiVersion,
    kind,
    metadata: { name, namespace, uid, resourceVersion, creationTimestamp },
    status: { conditions },
  };
}
