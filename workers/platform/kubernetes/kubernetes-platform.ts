import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { Platform } from "../platform.ts";
import type { AgentImage } from "./agent-pod.ts";
import { deploymentArchivers } from "./deployment-archivers.ts";
import { galeraMembers } from "./members/galera-members.ts";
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
  return {
    agentImage: agent,
    tasks: jobTasks(kube, agent),
    archivers: deploymentArchivers(kube, agent),
    mysql: galeraMembers(kube, agent),
    postgres: postgresMembers(kube),
    postgresPods: postgresPods(kube, upgradeImage),
  };
}
