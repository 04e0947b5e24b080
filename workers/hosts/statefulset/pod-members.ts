import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { type Pod, podKind, type StatefulSet } from "../../../shared/resources/workloads.ts";
import { selectorOf } from "../../platform/kubernetes/marks.ts";
import { endOf, hasEnded, logTail, startTrouble } from "../../platform/kubernetes/pod-state.ts";
import type { Member } from "../host.ts";

/** The primary comes first. A member is named as its pod is, unless the pod has the label `nameLabel`. */
export function podMembers(
  kube: KubeClient,
  pods: Pod[],
  server: { primary?: string; container: string; port?: number; nameLabel?: string },
): Promise<Member[]> {
  const { primary, container, port = 5432, nameLabel = "" } = server;
  const nameOf = ({ metadata }: Pod): string => metadata.labels?.[nameLabel] || metadata.name;
  const live = pods.filter((pod) => !hasEnded(pod));
  live.sort((a, b) => Number(nameOf(b) === primary) - Number(nameOf(a) === primary));
  return Promise.all(
    live.map(async (pod, ordinal) => ({ ordinal, name: nameOf(pod), port, ...(await healthOf(kube, pod, container)) })),
  );
}

async function healthOf(
  kube: KubeClient,
  pod: Pod,
  container: string,
): Promise<Pick<Member, "host" | "ready" | "crashes" | "problem">> {
  const { podIP = "", initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  const database = containerStatuses.find(({ name }) => name === container);
  const ready = Boolean(database?.ready && podIP && !pod.metadata.deletionTimestamp);
  const watched = [...initContainerStatuses, ...(database ? [database] : [])];
  const crashes = Math.max(0, ...watched.map(({ restartCount }) => restartCount));
  if (ready) return { host: podIP, ready, crashes };
  const failed = watched.find(({ state, lastState }) => (state?.terminated ?? lastState?.terminated)?.exitCode);
  const end = failed?.state?.terminated ?? failed?.lastState?.terminated;
  if (!failed || !end) return { host: podIP, ready, crashes, problem: startTrouble(pod)?.message };
  const message = end.message ?? (await logTail(kube, pod, failed.name));
  const problem = `Container ${failed.name} of pod ${pod.metadata.name} failed. ${endOf({ ...end, message }).message}`;
  return { host: podIP, ready, crashes, problem };
}

export async function podsOf(kube: KubeClient, { metadata: { namespace, uid }, spec }: StatefulSet): Promise<Pod[]> {
  const selected = await kube.list(podKind, { namespace, labelSelector: selectorOf(spec.selector.matchLabels ?? {}) });
  return selected.filter(({ metadata }) => metadata.ownerReferences?.some((owner) => owner.uid === uid));
}
