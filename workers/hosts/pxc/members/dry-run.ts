import { readPxc } from "../../../../shared/database/readers/pxc.ts";
import {
  isConflict,
  type Kind,
  type KubeClient,
  KubeError,
  type NewObject,
} from "../../../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../../../shared/resources/percona/pxc-cluster.ts";
import { podKind, type StatefulSet, statefulSetKind } from "../../../../shared/resources/workloads.ts";
import { type AgentImage, agentPodSpec } from "../../../platform/kubernetes/agent-pod.ts";
import { ARCHIVER_RESOURCES } from "../../../platform/kubernetes/deployment-archivers.ts";
import { marksOf } from "../../../platform/kubernetes/marks.ts";
import type { PodOptions } from "../../../platform/platform.ts";
import { archiverPod, podOptions } from "../../task-input.ts";
import { componentLabels } from "../objects/names.ts";
import { agentOptions } from "../pods/cluster-pod.ts";
import { readPodSecrets } from "../pods/user-parts.ts";
import { haproxy } from "../proxies/haproxy.ts";
import { proxyParts, proxyStatefulSet } from "../proxies/proxy-objects.ts";
import { proxysql } from "../proxies/proxysql.ts";
import { memberParts } from "./member-options.ts";
import { mountedFiles } from "./mounted-files.ts";
import { memberStatefulSet } from "./stateful-set.ts";

/** The pods that are about to be replaced still count against a quota. Kubernetes checks that last. */
const QUOTA_IN_USE = /exceeded quota/;

/**
 * Kubernetes' error for the first of the cluster's objects that it would not admit. Nothing is stored.
 * Pod Security, OpenShift and most policies judge only pods, so a StatefulSet that passes proves little.
 */
export async function firstRejection(
  kube: KubeClient,
  cluster: PxcCluster,
  agent: AgentImage,
): Promise<string | undefined> {
  const sets = await statefulSetsOf(kube, cluster, agent);
  const tried: [Kind, NewObject][] = [
    ...sets.map((set): [Kind, NewObject] => [statefulSetKind, set]),
    ...[...sets.map(firstPodOf), ...backupPods(cluster, agent)].map((pod): [Kind, NewObject] => [podKind, pod]),
  ];
  for (const [kind, object] of tried) {
    try {
      await kube.dryRunCreate(kind, object);
    } catch (error) {
      // A conflict counts as admitted, since Kubernetes checks for a taken name only after admission.
      if (isConflict(error)) continue;
      if (!(error instanceof KubeError) || ![400, 403, 422].includes(error.status)) throw error;
      if (!QUOTA_IN_USE.test(error.message)) return `${kind.kind} ${object.metadata.name}: ${error.message}`;
    }
  }
  return undefined;
}

async function statefulSetsOf(kube: KubeClient, cluster: PxcCluster, agent: AgentImage): Promise<NewObject[]> {
  const parts = memberParts(cluster, await readPodSecrets(kube, cluster, "pxc"));
  const additions = [await mountedFiles(kube, cluster), ...parts];
  const sets = [memberStatefulSet(cluster, agent, { replicas: 1, record: { holders: 0 }, additions })];
  for (const proxy of [haproxy, proxysql].filter(({ name }) => cluster.spec?.[name]?.enabled)) {
    const secrets = await readPodSecrets(kube, cluster, proxy.name);
    sets.push(proxyStatefulSet(cluster, proxy, 1, proxyParts(cluster, proxy, { services: [], secrets }), undefined));
  }
  return sets;
}

/** Member 0's pod, as the StatefulSet's controller would make it. */
function firstPodOf({ metadata, spec }: NewObject): NewObject {
  const { template, volumeClaimTemplates = [] } = spec as StatefulSet["spec"];
  const name = `${metadata.name}-0`;
  const claims = volumeClaimTemplates.map((claim) => ({
    name: claim.metadata?.name,
    persistentVolumeClaim: { claimName: `${claim.metadata?.name}-${name}` },
  }));
  return {
    metadata: { ...template.metadata, namespace: metadata.namespace, name },
    spec: { ...template.spec, volumes: [...claims, ...(template.spec.volumes ?? [])] },
  };
}

/** The pods of the archiver and of scheduled backups, without which the cluster would run unprotected. */
function backupPods(cluster: PxcCluster, agent: AgentImage): NewObject[] {
  const { namespace, name } = cluster.metadata;
  const database = readPxc(cluster);
  const { storages, archive, schedules } = database;
  const wake = { queue: "cluster", key: { kind: cluster.kind, namespace, name } } as const;
  const pod = (use: string, options: PodOptions): NewObject => ({
    metadata: {
      namespace,
      name: `${name}-${use}`,
      ...marksOf(wake, { labels: componentLabels(name, "task") }, options),
    },
    spec: agentPodSpec({
      agent,
      container: "agent",
      action: use,
      input: {},
      env: [],
      mounts: [],
      options: agentOptions(cluster, "task", options),
    }),
  });
  const backups = schedules.map(({ storageName }) => pod("backup", podOptions(database, storages[storageName])));
  if (!archive.enabled) return backups;
  const options = archiverPod(database);
  return [pod("pitr", { ...options, resources: options.resources ?? ARCHIVER_RESOURCES }), ...backups];
}
