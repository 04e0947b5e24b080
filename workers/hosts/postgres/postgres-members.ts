import { postgresSecretName } from "../../../shared/engines/mysql/system-users.ts";
import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import { type Pod, podKind } from "../../../shared/resources/workloads.ts";
import { selectorOf } from "../../platform/kubernetes/marks.ts";
import { endOf, hasEnded, logTail, startTrouble } from "../../platform/kubernetes/pod-state.ts";
import { CRUNCHY_CONTAINER, crunchyInstances, crunchyPods, INSTANCE_LABEL } from "../crunchy/crunchy.ts";
import type { Member, Members, MembersView } from "../host.ts";
import { databaseContainer } from "../statefulset/plain-stateful-set.ts";
import type { PostgresTarget } from "./contract.ts";

const POSTGRES_PORT = 5432;

/** Only looks: Crunchy's operator, or the StatefulSet's owner, runs them. The primary comes first. */
export function postgresMembers(kube: KubeClient): Members<PostgresTarget> {
  async function observe(target: PostgresTarget): Promise<MembersView> {
    const { metadata, spec, statefulSets, connection = {} } = target;
    const pods = (await podsOf(kube, target)).filter((pod) => !hasEnded(pod));
    const primary = statefulSets ? target.status?.startupInstance : (await crunchyInstances(kube, target)).primary;
    const container = statefulSets?.[0] ? databaseContainer(statefulSets[0], connection).name : CRUNCHY_CONTAINER;
    const nameOf = (pod: Pod): string => (!statefulSets && pod.metadata.labels?.[INSTANCE_LABEL]) || pod.metadata.name;
    pods.sort((a, b) => Number(nameOf(b) === primary) - Number(nameOf(a) === primary));
    const port = spec?.port ?? POSTGRES_PORT;
    const members = await Promise.all(
      pods.map(async (pod, ordinal) => ({
        ordinal,
        name: nameOf(pod),
        port,
        ...(await healthOf(kube, pod, container)),
      })),
    );
    const sizes = (statefulSets?.map((set) => set.spec) ?? spec?.instances ?? []).map(({ replicas = 1 }) => replicas);
    return {
      members,
      wanted: spec?.shutdown ? 0 : sizes.reduce((sum, size) => sum + size, 0),
      host: `${statefulSets ? metadata.name : `${metadata.name}-primary`}.${metadata.namespace}`,
      secretName: postgresSecretName(target),
    };
  }
  return { observe, ensure: observe, release: () => Promise.resolve(true) };
}

async function podsOf(kube: KubeClient, target: PostgresTarget): Promise<Pod[]> {
  if (!target.statefulSets) return crunchyPods(kube, target);
  const lists = target.statefulSets.map(async ({ metadata: { namespace, uid }, spec }) => {
    const selected = await kube.list(podKind, {
      namespace,
      labelSelector: selectorOf(spec.selector.matchLabels ?? {}),
    });
    return selected.filter(({ metadata }) => metadata.ownerReferences?.some((owner) => owner.uid === uid));
  });
  return (await Promise.all(lists)).flat();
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
