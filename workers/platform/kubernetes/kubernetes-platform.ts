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
