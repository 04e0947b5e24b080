import type { KubeClient } from "../../../../shared/kube/kube-client.ts";
import type { Job, Pod } from "../../../../shared/resources/workloads.ts";
import { readAgentOutput } from "../../agent-output.ts";
import type { TaskStatus } from "../../platform.ts";
import {
  type Cause,
  containerOf,
  disruptionOf,
  endOf,
  hasEnded,
  logTail,
  whyNoPod,
  whyNotStarted,
} from "../pod-state.ts";
import { TASK_CONTAINER } from "./task-job.ts";

/** A task's pod is never restarted, so its container's end is its own, a moment before its phase says so. */
export function mayRun(pod: Pod): boolean {
  return !hasEnded(pod) && !containerOf(pod, TASK_CONTAINER)?.state?.terminated;
}

/** `pods` are all that carry the task's name, also those of an earlier Job of that name. */
export async function taskStatus(kube: KubeClient, job: Job | undefined, pods: Pod[]): Promise<TaskStatus> {
  const current = job?.metadata.deletionTimestamp ? undefined : job;
  const own = pods.filter(({ metadata }) => metadata.ownerReferences?.some(({ uid }) => uid === current?.metadata.uid));
  const leaving = pods.find((pod) => mayRun(pod) && (pod.metadata.deletionTimestamp || !own.includes(pod)));
  if (leaving) return stopping(`pod ${leaving.metadata.name}`);
  if (!current) return job ? stopping(`Job ${job.metadata.name}`) : { state: "missing" };

  const pod = own.find(mayRun) ?? own[0];
  if (!pod) return statusWithoutPod(kube, current);
  if (!mayRun(pod)) return endedStatus(kube, pod);
  if (!containerOf(pod, TASK_CONTAINER)?.state?.running) return pending(current, await whyNotStarted(kube, pod));
  const { progress } = readAgentOutput(await logTail(kube, pod, TASK_CONTAINER));
  return { state: "running", progress, pod: pod.metadata.name };
}

async function statusWithoutPod(kube: KubeClient, job: Job): Promise<TaskStatus> {
  const { name } = job.metadata;
  if (job.status?.failed || job.status?.succeeded) {
    return killed({ reason: "PodDeleted", message: `The pod of Job ${name} was deleted before its result was read.` });
  }
  return pending(job, (await whyNoPod(kube, job)) ?? { reason: "Starting", message: `Job ${name} has no pod yet.` });
}

async function endedStatus(kube: KubeClient, pod: Pod): Promise<TaskStatus> {
  const { name } = pod.metadata;
  const disruption = disruptionOf(pod);
  if (disruption) return killed(disruption);

  const termination = containerOf(pod, TASK_CONTAINER)?.state?.terminated;
  if (!termination) {
    const install = pod.status?.initContainerStatuses?.find(({ state }) => state?.terminated?.exitCode);
    const { reason, message, lasting } = install?.state?.terminated
      ? endOf(install.state.terminated)
      : {
          reason: pod.status?.reason ?? "TaskKilled",
          message: pod.status?.message ?? "It gave no reason.",
          lasting: false,
        };
    if (lasting) return { state: "failed", reason, message, lasting, neverRan: true };
    return killed({ reason, message: `Pod ${name} ended before the agent started. ${message}` });
  }
  // The termination message outlives the log, but holds only 4 KiB.
  const end =
    readAgentOutput(termination.message ?? "").end ?? readAgentOutput(await logTail(kube, pod, TASK_CONTAINER)).end;
  if (termination.exitCode === 0) {
    if (end?.type === "result") return { state: "succeeded", result: end.result };
    return killed({ reason: "ResultLost", message: `Pod ${name} ended, but its result is no longer in its log.` });
  }
  const cause = endOf(termination, end);
  const agentsOwn = end?.type === "failure" && cause.reason === end.reason;
  return { state: "failed", ...cause, message: agentsOwn ? cause.message : `Pod ${name} failed. ${cause.message}` };
}

function stopping(what: string): TaskStatus {
  return { state: "running", progress: { message: `The task was deleted. Waiting for ${what} to stop.` } };
}

function pending(job: Job, cause: Cause): TaskStatus {
  return { state: "pending", ...cause, since: new Date(job.metadata.creationTimestamp) };
}

function killed(cause: Cause): TaskStatus {
  return { state: "failed", ...cause, lasting: false };
}
