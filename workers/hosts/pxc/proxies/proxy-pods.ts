import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import { type Pod, podKind, type StatefulSet } from "../../../../shared/resources/workloads.ts";
import { selectorOf } from "../../../platform/kubernetes/marks.ts";
import { endOf, whyNoPod, whyNotStarted } from "../../../platform/kubernetes/pod-state.ts";

export interface ProxyPods {
  ready: number;
  /** Each way in which the pods are not yet as the StatefulSet asks. */
  problems: string[];
}

export async function proxyPods(kube: KubeClient, statefulSet: StatefulSet): Promise<ProxyPods> {
  const { metadata, spec, status } = statefulSet;
  const labelSelector = selectorOf(spec.selector.matchLabels ?? {});
  const pods = await kube.list(podKind, { namespace: metadata.namespace, labelSelector });
  const isOwn = (pod: Pod): boolean => pod.metadata.ownerReferences?.some(({ uid }) => uid === metadata.uid) ?? false;
  const own = pods.filter(isOwn);
  const problems: string[] = [];
  for (const pod of own.filter((candidate) => !isReady(candidate)))
    problems.push(`${pod.metadata.name}: ${await problemOf(kube, pod)}`);
  if (own.length < spec.replicas) {
    const lack = `StatefulSet ${metadata.name} has ${own.length} of ${spec.replicas} pods.`;
    problems.push((await whyNoPod(kube, statefulSet))?.message ?? lack);
  }
  const isOld = (pod: Pod): boolean => pod.metadata.labels?.["controller-revision-hash"] !== status?.updateRevision;
  const isBehind =
    status?.observedGeneration !== metadata.generation ||
    own.length > spec.replicas ||
    (spec.updateStrategy?.type !== "OnDelete" && own.some(isOld));
  if (isBehind && problems.length === 0) problems.push(`StatefulSet ${metadata.name} is being updated.`);
  return { ready: own.filter(isReady).length, problems };
}

function isReady({ metadata, status }: Pod): boolean {
  return !metadata.deletionTimestamp && !!status?.conditions?.some((c) => c.type === "Ready" && c.status === "True");
}

async function problemOf(kube: KubeClient, pod: Pod): Promise<string> {
  if (pod.metadata.deletionTimestamp) return "It is stopping.";
  const containers = pod.status?.containerStatuses ?? [];
  const ended = containers.find(({ state }) => state?.terminated);
  if (ended?.state?.terminated) return `Container ${ended.name}: ${endOf(ended.state.terminated).message}`;
  const runs = containers.length > 0 && containers.every(({ state }) => state?.running);
  return runs ? "It runs, and is not ready until it reaches a ready member." : (await whyNotStarted(kube, pod)).message;
}
