import type { KubeClient } from "../../shared/kube/kube-client.ts";
import type { AgentImage } from "../platform/kubernetes/agent-pod.ts";
import { deploymentArchivers } from "../platform/kubernetes/deployment-archivers.ts";
import { jobTasks } from "../platform/kubernetes/tasks/job-tasks.ts";
import type { Platform } from "../platform/platform.ts";
import { postgresMembers } from "./postgres/postgres-members.ts";
import { postgresPods } from "./postgres/postgres-pods.ts";
import { galeraMembers } from "./pxc/members/galera-members.ts";
import { platformFinder } from "./pxc/pods/openshift.ts";

/** Tasks are Jobs, archivers are Deployments, and members are the pods of a StatefulSet. */
export function kubernetesPlatform({
  kube,
  agent,
  upgradeImage,
}: {
  kube: KubeClient;
  agent: AgentImage;
  upgradeImage?: string;
}): Platform {
  const withPlatform = platformFinder(kube);
  const through = (client: KubeClient): Platform => ({
    agentImage: agent,
    withPlatform,
    through,
    tasks: jobTasks(client, agent, withPlatform),
    archivers: deploymentArchivers(client, agent, withPlatform),
    mysql: galeraMembers(client, agent, withPlatform),
    postgres: postgresMembers(client),
    postgresPods: postgresPods(client, upgradeImage),
  });
  return through(kube);
}
