import { Refusal } from "../../../../shared/errors.ts";
import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { statefulSetKind } from "../../../../shared/resources/workloads.ts";
import { isOurs } from "../../../platform/kubernetes/write-object.ts";
import { findWorkload } from "../objects/owned-objects.ts";
import { readRecord } from "./cluster-record.ts";
import { readMembers } from "./member-pods.ts";
import { goalOf } from "./members-view.ts";
import { nextReplicas } from "./plan-members.ts";
import { isObserved } from "./revision.ts";

/** Stops the members as a pause does. It creates nothing, which a namespace that is being deleted would forbid. */
export async function stopInOrder(kube: KubeClient, cluster: PxcCluster): Promise<boolean> {
  const live = await findWorkload(kube, cluster.metadata, "pxc");
  const pods = await readMembers(kube, cluster.metadata, false);
  if (!live) return pods.length === 0;
  if (!isOurs(live)) {
    throw new Refusal(
      "ForeignObject",
      `The deletion is held, since Refloat did not make StatefulSet ${live.metadata.name}. Delete that, or remove the cluster's finalizers.`,
    );
  }
  const replicas = nextReplicas(readRecord(live), { ...goalOf(cluster), paused: true }, pods, live.spec.replicas);
  if (replicas === live.spec.replicas) return pods.length === 0 && isObserved(live);
  await kube.patch(statefulSetKind, live.metadata, { spec: { replicas } });
  return false;
}
