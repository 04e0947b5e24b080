import type { KubeClient } from "../../shared/kube/kube-client.ts";
import type { PxcCluster } from "../../shared/resources/percona/pxc-cluster.ts";
import type { AgentImage } from "../platform/kubernetes/agent-pod.ts";
import { kubernetesPlatform } from "../platform/kubernetes/kubernetes-platform.ts";
import type { FindSite } from "../platform/kubernetes/tasks/task-job.ts";
import type { Seams } from "../runtime/run.ts";
import type { Hosts } from "./host.ts";
import type { PostgresTarget } from "./postgres/contract.ts";
import { postgresMembers } from "./postgres/postgres-members.ts";
import { postgresPods } from "./postgres/postgres-pods.ts";
import { postgresTaskSite } from "./postgres/task-site.ts";
import { galeraMembers } from "./pxc/members/galera-members.ts";
import { platformFinder } from "./pxc/pods/openshift.ts";
import { pxcTaskSite } from "./pxc/task-site.ts";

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
    postgres: postgresMembers(client),
    postgresPods: postgresPods(client, upgradeImage),
  });
  const findSite: FindSite = async (client, task) =>
    task.database.family === "postgres"
      ? postgresTaskSite(client, task, task.database.source as PostgresTarget)
      : pxcTaskSite(client, task, await withPlatform(task.database.source as PxcCluster));
  return { hosts: through(kube), platform: kubernetesPlatform(kube, agent, findSite) };
}
