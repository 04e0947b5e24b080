import { Refusal } from "../../../../shared/errors.ts";
import type { KubeClient, NewObject } from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import {
  configMapKind,
  disruptionBudgetKind,
  type Service,
  type StatefulSet,
  serviceKind,
  statefulSetKind,
} from "../../../../shared/resources/workloads.ts";
import { marksOf } from "../../../platform/kubernetes/marks.ts";
import { containerBasics, podBasics } from "../../../platform/kubernetes/pod-basics.ts";
import { isOurs, writeObject } from "../../../platform/kubernetes/write-object.ts";
import type { MembersWarning } from "../../host.ts";
import { disruptionBudget, ownedBy } from "../members/cluster-objects.ts";
import { joinAdditions, type PodAddition } from "../members/pod-addition.ts";
import { componentLabels, workloadName } from "../objects/names.ts";
import { keepOwned } from "../objects/owned-objects.ts";
import { affinityOf } from "../pods/affinity.ts";
import { clusterPod } from "../pods/cluster-pod.ts";
import { claimTemplates } from "../pods/data-volume.ts";
import { pmmPart } from "../pods/pmm.ts";
import { type PodPart, writeConfigMaps } from "../pods/pod-part.ts";
import { extraClaimsPart, readPodSecrets, variablesPart, withSidecars } from "../pods/user-parts.ts";
import type { ProxyFound, ProxyKind } from "./proxy.ts";

const DEFAULT_GRACE_SECONDS = 30;

type ProxySite = { kube: KubeClient; cluster: PxcCluster; proxy: ProxyKind };

export interface ProxyObjects {
  statefulSet?: StatefulSet;
  /** The Service for clients. */
  service?: Service;
  warnings?: MembersWarning[];
  /** Why the spec was refused. The proxy's objects are then unchanged. */
  refusal?: Refusal;
}

/** Writes a proxy's objects. Another controller's StatefulSet is replaced, so the user must have allowed that. */
export async function writeProxy(site: ProxySite, replicas: number, found?: StatefulSet): Promise<ProxyObjects> {
  const { kube, cluster, proxy } = site;
  const live = found && isOurs(found) ? found : undefined;
  try {
    const services = await keepOwned(kube, cluster, proxy.name, serviceKind, proxy.services(cluster));
    const secrets = await readPodSecrets(kube, cluster, proxy.name);
    const parts = proxyParts(cluster, proxy, { services, secrets, live });
    const files = await writeConfigMaps(kube, cluster, proxy.name, parts);
    await keepOwned(kube, cluster, proxy.name, disruptionBudgetKind, [disruptionBudget(cluster, proxy.name)]);
    if (found && !live)
      await kube.delete(statefulSetKind, found.metadata, { preconditions: { uid: found.metadata.uid } });
    const wanted = proxyStatefulSet(cluster, proxy, replicas, [...parts, files], live);
    const drifted = live?.spec.replicas !== replicas;
    const statefulSet = await writeObject(kube, statefulSetKind, wanted, live, { drifted });
    return { statefulSet, service: services[0], warnings: parts.flatMap(({ warnings }) => warnings ?? []) };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { ...(await keepProxy(site, replicas, live)), refusal: error };
  }
}

/** Under a spec that cannot be followed, the proxy that runs still pauses and resumes. */
export async function keepProxy(site: ProxySite, replicas: number, live?: StatefulSet): Promise<ProxyObjects> {
  const { kube, cluster, proxy } = site;
  if (!live) return {};
  const name = workloadName(cluster.metadata.name, proxy.name);
  const service = await kube.get(serviceKind, { ...cluster.metadata, name });
  if ((live.spec.replicas === 0) === (replicas === 0)) return { statefulSet: live, service };
  return { statefulSet: await kube.patch(statefulSetKind, live.metadata, { spec: { replicas } }), service };
}

/** Removes a proxy, but keeps its claims. */
export async function removeProxy({ kube, cluster, proxy }: ProxySite, live?: StatefulSet): Promise<void> {
  await keepOwned(kube, cluster, proxy.name, serviceKind, []);
  await keepOwned(kube, cluster, proxy.name, configMapKind, []);
  await keepOwned(kube, cluster, proxy.name, disruptionBudgetKind, []);
  if (live && isOurs(live)) await kube.delete(statefulSetKind, live.metadata);
}

export function proxyParts(cluster: PxcCluster, proxy: ProxyKind, found: ProxyFound): PodPart[] {
  const spec = cluster.spec?.[proxy.name] ?? {};
  return withSidecars(proxy.name, spec, [
    ...proxy.parts(cluster, found),
    variablesPart(proxy.name, spec, found.secrets),
    extraClaimsPart(spec),
    pmmPart(cluster, proxy.name, found.secrets),
  ]);
}

export function proxyStatefulSet(
  cluster: PxcCluster,
  proxy: ProxyKind,
  replicas: number,
  additions: PodAddition[],
  live: StatefulSet | undefined,
): NewObject {
  const { namespace, name } = cluster.metadata;
  const spec = cluster.spec?.[proxy.name] ?? {};
  const wake = { queue: "cluster", key: { kind: cluster.kind, namespace, name } } as const;
  const labels = componentLabels(name, proxy.name);
  const added = joinAdditions(additions);
  const container = {
    name: proxy.name,
    image: spec.image,
    imagePullPolicy: spec.imagePullPolicy,
    env: added.env,
    volumeMounts: added.mounts.map(({ source, ...mount }) => mount),
    ...containerBasics(spec),
    ...added.container,
  };
  const mounted = added.mounts.flatMap(({ name, source }) => (source ? [{ ...source, name }] : []));
  const pod = {
    ...podBasics(clusterPod(cluster, proxy.name, { ...spec, affinity: affinityOf(cluster, proxy.name) })),
    terminationGracePeriodSeconds: spec.gracePeriod ?? DEFAULT_GRACE_SECONDS,
    initContainers: added.initContainers,
    containers: [container, ...added.sidecars],
    volumes: [...mounted, ...added.volumes],
  };
  return {
    metadata: { ...ownedBy(cluster, workloadName(name, proxy.name), proxy.name), ...marksOf(wake, { labels }) },
    spec: {
      replicas,
      serviceName: proxy.governingService(name),
      // With OrderedReady, a pod that a bad spec broke would hold up its own replacement.
      podManagementPolicy: "Parallel",
      // An apply can later remove only the options that it has set itself, and OnDelete allows none.
      updateStrategy:
        cluster.spec?.updateStrategy === "OnDelete"
          ? { type: "OnDelete" }
          : { type: "RollingUpdate", rollingUpdate: { partition: 0, maxUnavailable: 1 } },
      selector: { matchLabels: labels },
      template: { metadata: marksOf(wake, { labels, annotations: added.annotations }, spec), spec: pod },
      volumeClaimTemplates: claimTemplates(proxy.name, added.claims, live),
    },
  };
}
