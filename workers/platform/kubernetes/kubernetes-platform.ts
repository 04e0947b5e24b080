import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { Platform } from "../platform.ts";
import type { AgentImage } from "./agent-pod.ts";
import { deploymentArchivers } from "./deployment-archivers.ts";
import { galeraMembers } from "./members/galera-members.ts";
import { platformFinder } from "./openshift.ts";
import { postgresMembers } from "./postgres/postgres-members.ts";
import { postgresPods } from "./postgres/postgres-pods.ts";
import { jobTasks } from "./tasks/job-tasks.ts";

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
  return {
    agentImage: agent,
    withPlatform,
    tasks: jobTasks(kube, agent, withPlatform),
    archivers: deploymentArchivers(kube, agent, withPlatform),
    mysql: galeraMembers(kube, agent, withPlatform),
    postgres: postgresMembers(kube),
    postgresPods: postgresPods(kube, upgradeImage),
  };
}
