import { Refusal } from "../../../shared/errors.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { type Container, type StatefulSet, statefulSetKind } from "../../../shared/resources/workloads.ts";
import { CRUNCHY_CONTAINER } from "../crunchy/crunchy.ts";
import { databaseContainer, setNameOf } from "../statefulset/plain-stateful-set.ts";
import type { PostgresTarget } from "./contract.ts";

/** What an instance's pod is made from, whether or not it runs. */
export interface Instance {
  set: StatefulSet;
  podName: string;
  container: Container;
}

export async function readInstance(kube: KubeClient, target: PostgresTarget, name: string): Promise<Instance> {
  const { statefulSets, connection = {}, metadata } = target;
  const set = statefulSets
    ? statefulSets.find((candidate) => candidate.metadata.name === setNameOf(name))
    : await kube.get(statefulSetKind, { namespace: metadata.namespace, name });
  if (!set) throw new Refusal("InstanceDeleted", `The StatefulSet of instance ${name} was deleted.`);
  return statefulSets
    ? { set, podName: name, container: databaseContainer(set, connection) }
    : { set, podName: `${name}-0`, container: databaseContainer(set, { container: CRUNCHY_CONTAINER }) };
}
