import { isConflict, type KubeClient } from "../../../../shared/kube/kube-client.ts";
import { jobKind, podKind } from "../../../../shared/resources/workloads.ts";
import type { Tasks } from "../../platform.ts";
import type { AgentImage } from "../agent-pod.ts";
import { refuseIfInvalid } from "../write-object.ts";
import { type FindSite, OWNER_LABEL, TASK_LABEL, taskJob } from "./task-job.ts";
import { mayRun, taskStatus } from "./task-status.ts";

/** One Job a task, on its member's node and volume. */
export function jobTasks(kube: KubeClient, agent: AgentImage, findSite: FindSite): Tasks {
  return {
    async start(task) {
      const job = taskJob(task, await findSite(kube, task), agent);
      try {
        await kube.create(jobKind, job);
      } catch (error) {
        if (!isConflict(error)) refuseIfInvalid(error);
      }
    },

    async status(id) {
      // The Job is read first: a pod that it had by then is in the list, or has gone for good.
      const job = await kube.get(jobKind, id);
      const pods = await kube.list(podKind, { namespace: id.namespace, labelSelector: `${TASK_LABEL}=${id.name}` });
      return taskStatus(kube, job, pods);
    },

    async removeAll(namespace, ownerUid) {
      const owned = { namespace, labelSelector: `${OWNER_LABEL}=${ownerUid}` };
      const jobs = await kube.list(jobKind, owned);
      for (const { metadata } of jobs) await kube.delete(jobKind, metadata, { propagationPolicy: "Background" });
      const pods = await kube.list(podKind, owned);
      for (const { metadata } of pods) {
        if (!metadata.deletionTimestamp) await kube.delete(podKind, metadata);
      }
      return jobs.length === 0 && !pods.some(mayRun);
    },
  };
}
