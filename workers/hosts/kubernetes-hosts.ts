import type { ProtectedCluster } from "../../shared/database/readers/postgres.ts";
import type { ProtectedSet } from "../../shared/database/readers/protected-set.ts";
import type { KubeClient } from "../../shared/kube/kube-client.ts";
import { postgresClusterKind } from "../../shared/resources/crunchy/postgres-cluster.ts";
import type { PxcCluster } from "../../shared/resources/percona/pxc-cluster.ts";
import { statefulSetKind } from "../../shared/resources/workloads.ts";
import type { AgentImage } from "../platform/kubernetes/agent-pod.ts";
import { kubernetesPlatform } from "../platform/kubernetes/kubernetes-platform.ts";
import type { FindSite } from "../platform/kubernetes/tasks/task-job.ts";
import type { Seams } from "../runtime/run.ts";
import { clusterSite, crunchyHost, crunchyInstance } from "./crunchy/crunchy.ts";
import type { Hosts } from "./hosts.ts";
import { galeraMembers } from "./pxc/members/galera-members.ts";
import { platformFinder } from "./pxc/pods/openshift.ts";
import { pxcTaskSite } from "./pxc/task-site.ts";
import { plainHost, plainInstance } from "./statefulset/postgres-host.ts";
import { setSite } from "./statefulset/set-site.ts";
import { instanceTaskSite } from "./statefulset/task-site.ts";

export function onKubernetes({
  kube,
  agent,
  upgradeImage,
}: {
  kube: KubeClient;
  agent: AgentImage;
  upgradeImage?: string;
}): Seams {
  const withPlatform = platformFinder(kube);
  const through = (client: KubeClient): Hosts => ({
    agentImage: agent,
    withPlatform,
    through,
    pxc: galeraMembers(client, agent, withPlatform),
    postgres: (own) => [crunchyHost(own, upgradeImage), plainHost(own, upgradeImage)],
  });
  const findSite: FindSite = async (client, task) => {
    const { database, instance } = task;
    if (database.replicated && database.kind === postgresClusterKind.kind)
      return clusterSite(client, task, database as ProtectedCluster);
    if (database.replicated) return setSite(client, task, database as ProtectedSet);
    if (database.family === "mysql")
      return pxcTaskSite(client, task, await withPlatform(database.source as PxcCluster));
    if (!instance) throw new Error(`Task ${task.name} names no instance.`);
    if (database.kind === statefulSetKind.kind)
      return instanceTaskSite(client, task, plainInstance(database, instance));
    return instanceTaskSite(client, task, await crunchyInstance(client, database, instance));
  };
  return { hosts: through(kube), platform: kubernetesPlatform(kube, agent, findSite) };
}
