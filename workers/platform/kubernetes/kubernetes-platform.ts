import type { KubeClient } from "../../../shared/kube/kube-client.ts";
import type { Platform } from "../platform.ts";
import type { AgentImage } from "./agent-pod.ts";
import { deploymentArchivers } from "./deployment-archivers.ts";
import { jobTasks } from "./tasks/job-tasks.ts";
import type { FindSite } from "./tasks/task-job.ts";

/** Tasks are Jobs, and archivers are Deployments. */
export function kubernetesPlatform(kube: KubeClient, agent: AgentImage, findSite: FindSite): Platform {
  return {
    tasks: jobTasks(kube, agent, findSite),
    archivers: deploymentArchivers(kube, agent, findSite),
    through: (client) => kubernetesPlatform(client, agent, findSite),
  };
}
