import type { Kind, KubeClient, KubeObject, NewObject, ObjectName } from "../../../../shared/kube/kube-client.ts";
import { ownerReference } from "../../../../shared/kube/owner.ts";
import { ADOPT } from "../../../../shared/resources/annotations.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { configMapKind, type StatefulSet, statefulSetKind } from "../../../../shared/resources/workloads.ts";
import { selectorOf } from "../../../platform/kubernetes/marks.ts";
import { isOurs, WRITTEN, writeObject } from "../../../platform/kubernetes/write-object.ts";
import { type Component, type Workload, workloadName } from "./names.ts";

/** A label on objects that come and go with the spec: the part of the cluster that they belong to. */
const PART = "refloat.dev/part";

export function mayAdopt(cluster: PxcCluster): boolean {
  return cluster.metadata.annotations?.[ADOPT] === "true";
}

/**
 * Makes `wanted` the objects of one kind that a part of the cluster has, and returns them as they now are.
 * Someone else's object of a wanted name is used as it is, unless the cluster is being adopted.
 */
export async function keepOwned<T extends KubeObject>(
  kube: KubeClient,
  cluster: PxcCluster,
  part: Component,
  kind: Kind<T>,
  wanted: NewObject[],
): Promise<T[]> {
  const { namespace, name } = cluster.metadata;
  const labels = { "app.kubernetes.io/instance": name, [PART]: part };
  const listed = await kube.list(kind, { namespace, labelSelector: selectorOf(labels) });
  const kept: T[] = [];
  for (const object of wanted) {
    const id = { namespace, name: object.metadata.name };
    let live = listed.find(({ metadata }) => metadata.name === id.name) ?? (await kube.get(kind, id));
    // A ConfigMap that nothing owns is the user's own configuration.
    const isUsers = kind === configMapKind && !live?.metadata.ownerReferences?.length;
    if (live && !isOurs(live) && !isUsers && mayAdopt(cluster)) {
      const metadata = { annotations: { [WRITTEN]: "" }, ownerReferences: [ownerReference(cluster)] };
      live = await kube.patch(kind, id, { metadata });
    }
    const metadata = { ...object.metadata, labels: { ...object.metadata.labels, ...labels } };
    kept.push(await writeObject(kube, kind, { ...object, metadata }, live));
  }
  for (const { metadata } of listed.filter(isOurs)) {
    const isLeft = !metadata.deletionTimestamp && !wanted.some((object) => object.metadata.name === metadata.name);
    if (isLeft) await kube.delete(kind, metadata);
  }
  return kept;
}

export function findWorkload(kube: KubeClient, cluster: ObjectName, name: Workload): Promise<StatefulSet | undefined> {
  return kube.get(statefulSetKind, { namespace: cluster.namespace, name: workloadName(cluster.name, name) });
}
